// How soon the `pi-crews` command and each `/crew` command answer.
import { randomUUID } from "node:crypto";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { BenchPi } from "./cycle.ts";
import { median, type Sample, timed, timedAtOnce } from "./measure.ts";
import { type Checkout, makeDirty } from "./shapes.ts";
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

/** One sample of each command, on a result of 50 edited and 20 new files. */
export async function commandsOn(checkout: Checkout, agentDir: string): Promise<[string, Sample][]> {
  const samples: [string, Sample][] = [];
  const onResult = ["diff api", "apply api", "undo api", "branch api bench-api", "refresh api"];
  const deleteBranch = () => git(checkout.path, ["branch", "--delete", "--force", "bench-api"]);
  await BenchPi.run(checkout, 1, async (pi) => {
    await pi.delegate({ writingMs: 2000 }, "api");
    pi.keepSpares(0);
    for (const words of ["", "rewind api", ...onResult, "remove api"]) {
      const [sample, answer] = await pi.command(`/crew ${words}`);
      if (/^[A-Z_]+: /.test(answer)) throw new Error(answer);
      samples.push([`Pi: /crew ${words}`, sample]);
    }
  });
  await deleteBranch();

  await run(ROOT, process.execPath, ["scripts/build.mjs", "--if-needed"]);
  writeFileSync(join(agentDir, "crews.yml"), `worktreeRoot: ${JSON.stringify(join(agentDir, "worktrees"))}\n`);
  const env = { PI_CODING_AGENT_DIR: agentDir, GIT_CONFIG_GLOBAL: join(agentDir, "gitconfig") };
  writeFileSync(env.GIT_CONFIG_GLOBAL, "[user]\nname = Bench\nemail = bench@example.invalid\n");
  for (const words of ["new api", "list", ...onResult, "remove api"]) {
    const args = [join(ROOT, "entries", "command.js"), ...words.split(" ")];
    const [sample, answer] = await timed(() => run(checkout.path, process.execPath, args, env));
    if (words === "new api") makeDirty(checkout, answer, 1, randomUUID());
    samples.push([`pi-crews ${words}`, sample]);
  }
  await deleteBranch();
  return samples;
}
