// How much later than a bare Node the `pi-crews` command answers.
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { median, type Sample, timedAtOnce } from "./measure.ts";
import { git, run } from "./shell.ts";

const ROOT = dirname(import.meta.dirname);
const ROUNDS = 11;
const WORKTREES = 3;
const FILES = 200;

/** The CPU time of a program with its threads and git processes. Other load on the machine hardly changes it. */
async function cpuMsOf(cwd: string, args: string[], env: object): Promise<number> {
  const times = await run(cwd, "bash", ["-c", '"$@" > /dev/null && times', "bash", process.execPath, ...args], env);
  const ofChildren = [...times.split("\n")[1].matchAll(/(\d+)m(\d+)[.,](\d+)s/g)];
  return ofChildren.reduce((sum, [, m, s, ms]) => sum + Number(m) * 60_000 + Number(`${s}.${ms}`) * 1000, 0);
}

/** Rows of a label and a figure. */
export async function measureCommand(): Promise<string[][]> {
  await run(ROOT, process.execPath, ["scripts/build.mjs", "--if-needed"]);
  const folder = mkdtempSync(join(tmpdir(), "pi-crews-bench-command-"));
  try {
    const [repo, command] = [join(folder, "project"), join(ROOT, "entries", "command.js")];
    const env = { HOME: folder, PI_CODING_AGENT_DIR: join(folder, "agent") };
    await git(folder, ["init", "--quiet", repo]);
    for (let n = 0; n < FILES; n++) writeFileSync(join(repo, `${n}.txt`), `${n}\n`);
    await git(repo, ["add", "."]);
    await git(repo, ["commit", "--quiet", "--message", "Start"]);
    for (let n = 0; n < WORKTREES; n++) await run(repo, process.execPath, [command, "new", `try-${n}`], env);

    const sample = async (...args: string[]): Promise<Sample> => {
      const [timing, cpuMs] = await timedAtOnce(() => cpuMsOf(repo, args, env));
      return { ...timing, cpuMs };
    };
    const pairs: Sample[][] = [];
    for (let round = 0; round < ROUNDS; round++) pairs.push([await sample(command, "list"), await sample("-e", "")]);
    const added = (field: keyof Sample): number =>
      Math.round(median(pairs.map(([ours, bare]) => ours[field] - bare[field])));
    const label = `pi-crews list over a bare node, with ${WORKTREES} worktrees of ${FILES} files`;
    return [[label, `${added("ms")} ms (CPU ${added("cpuMs")} ms)`]];
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
