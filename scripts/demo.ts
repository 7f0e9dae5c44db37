// `npm start [-- <repository>]`: a real Pi delegates to two workers, on a scripted model and a throwaway clone.
import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { styleText } from "node:util";
import type { Applied, Report } from "../src/contract/results.ts";
import { printable } from "../src/text/terminal.ts";
import { cloneInto, type Git, gitIn, INVENTORY, LINTER, makeDirty } from "./demo-checkout.ts";
import { PiHome, ROOT } from "./scripted/home.ts";
import { bash, held } from "./scripted/replies.ts";
import type { RpcPi } from "./scripted/rpc.ts";

type Stage = { home: PiHome; pi: RpcPi; git: Git; edited: string };

const SESSION_FOLDER = /\/\S*\/\.pi\/agent\/crews\/--\S+?--\/[\w-]+/g;

const heading = (text: string) => console.log(`\n${styleText("bold", text)}`);

function show(action: string, output: string): string {
  console.log(styleText("cyan", `  ${action}`));
  const short = output.trimEnd().replaceAll(SESSION_FOLDER, "<records>");
  console.log(printable(short).replace(/^(?=.)/gm, "    "));
  return output;
}

const showGit = (git: Git, ...args: string[]) => show(`$ git ${args.join(" ")}`, git(...args) || "(nothing)");
const showCommand = async (pi: RpcPi, line: string) => show(`> ${line}`, await pi.command(line));

async function showTool<Details>(pi: RpcPi, name: string, args: object, summary: string): Promise<Details> {
  const { text, details, isError } = await pi.call(name, args);
  show(`${name} ${summary}`, text);
  expect(!isError, `${name} to succeed`);
  return details as Details;
}

/** The demo says nothing that it has not seen. */
function expect(holds: boolean, what: string): void {
  if (!holds) throw new Error(`The demo expected ${what}.`);
}

async function delegate({ home, pi, edited }: Stage): Promise<Report> {
  heading(
    "2. The main agent starts two workers. Each worktree has those changes and the dependencies, but no other ignored file.",
  );
  const tasks = [
    { agent: "worker", name: "banner", task: `Put a banner at the top of ${edited}.` },
    { agent: "worker", name: "inventory", task: `List the files at the top of the repository in ${INVENTORY}.` },
  ];
  const steps = [
    held(bash(`text=$(cat ${edited}) && printf 'Kept in shape by a crew.\\n\\n%s\\n' "$text" > ${edited}`)),
    held(bash(`ls > ${INVENTORY}`)),
  ];
  home.model.child(tasks[0].task, steps[0], `The banner is at ${edited}:1.`);
  home.model.child(tasks[1].task, steps[1], `Ran ls, and saved its output in ${INVENTORY}.`);

  const report = showTool<Report>(pi, "spawn_agent", { tasks }, "banner, inventory");
  // Neither gets its first reply until both have asked for one.
  const together = await Promise.race([Promise.all(steps.map((step) => step.reached)), report]);
  expect(Array.isArray(together), "both workers to be running at once");
  console.log("  Both are running at once.");
  for (const step of steps) step.release();
  return report;
}

async function applyBoth({ home, pi, git, edited }: Stage): Promise<void> {
  heading(`4. You edit ${edited} meanwhile. Both results are merged with that, checked together, and then applied.`);
  appendFileSync(join(home.cwd, edited), "Another edit, made while the workers ran.\n");
  const state = () => git("rev-parse", "HEAD") + readFileSync(join(home.cwd, ".git", "index"), "hex");
  const before = state();
  const group = { name: "banner", with: ["inventory"], verify: true };
  const applied = await showTool<Applied>(pi, "apply_agent", group, "banner with inventory, verify");
  expect(applied.state === "applied", "both results to be applied");
  expect(state() === before, "HEAD and the index to be unchanged");
  expect(
    !readFileSync(join(home.cwd, INVENTORY), "utf8").includes("crew-demo.secret"),
    "no ignored file in a worktree",
  );
  showGit(git, "diff", "--unified=1", "--", edited);
}

async function removeBoth({ home, pi, git }: Stage, worktree: string): Promise<void> {
  heading("5. Someone makes a commit in banner's worktree, resets it away, and leaves a file. Removal refuses.");
  const inWorktree = gitIn(worktree, home.launch().env);
  inWorktree("commit", "--quiet", "--all", "--message", "An idea that only the reflog remembers");
  inWorktree("reset", "--quiet", "HEAD~");
  writeFileSync(join(worktree, "stray-notes.txt"), "Saved nowhere else.\n");
  const refusal = await showCommand(pi, "/crew remove banner");
  expect(refusal.startsWith("kept banner: WORKSPACE_DIRTY"), "the worktree of banner to be kept");

  heading("6. The worktree of inventory holds nothing beyond its patch, so it goes, with its refs.");
  const removal = await showCommand(pi, "/crew remove inventory");
  expect(removal.startsWith("removed inventory"), "the worktree of inventory to be removed");
  showGit(git, "for-each-ref", "--format=%(refname)", "refs/pi-crews");
}

async function run(home: PiHome, source: string): Promise<void> {
  const git = cloneInto(home, source);
  console.log("A real Pi and real git, with a scripted model. Nothing outside a temporary folder is changed.");
  console.log("<records> stands for the session's folder under ~/.pi/agent/crews.");
  heading(`1. A clone of ${printable(source)}, with staged, unstaged, untracked and ignored changes.`);
  const stage = { home, git, edited: makeDirty(home.cwd, git), pi: home.rpc() };
  showGit(git, "status", "--short", "--ignored");

  const { results } = await delegate(stage);
  const worktree = results.find(({ name }) => name === "banner")?.artifacts?.worktreePath;
  if (!worktree) throw new Error("The demo expected a result from banner.");

  heading("3. A result can become a branch, which holds none of your uncommitted work.");
  const made = await showCommand(stage.pi, "/crew branch banner crew-demo");
  expect(made.startsWith("Made branch"), "a branch");
  const branch = showGit(git, "show", "--format=%an: %s", "--unified=0", "crew-demo");
  expect(!branch.includes("not committed"), "a branch without the uncommitted edit");

  await applyBoth(stage);
  await removeBoth(stage, worktree);

  heading("7. The crew's report, with the cost and the object store that did the work.");
  await showCommand(stage.pi, "/crew");
  console.log(`\nTo use it with your own model: pi install ${ROOT}`);
}

const home = await PiHome.create({ files: { "agents/worker.yml": `check: sh ${LINTER}\n` } });
// Ctrl+C arrives twice, from the terminal and from npm, and the second must not cut the cleanup short.
const interrupted = new Promise((_, reject) => process.on("SIGINT", () => reject(new Error("Interrupted."))));
try {
  // npm runs a script in the package's folder, and says in INIT_CWD where the user was.
  const source = process.argv[2] ? resolve(process.env.INIT_CWD ?? "", process.argv[2]) : ROOT;
  await Promise.race([run(home, source), interrupted]);
} catch (error) {
  console.error(`\n${printable((error as Error).message)}`);
  process.exitCode = 1;
} finally {
  await home.dispose();
}
