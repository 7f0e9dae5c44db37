// What children do outside their own files, in a real Pi.
import { readFileSync } from "node:fs";
import test from "ava";
import { bash, held, startPi } from "../../support/pi.js";
import { aRepo, executable, tempFolder } from "../../support/repos.js";
import { sh, sharedStateOf, takeBackAll } from "../../support/shared-state.js";
import { runAgain } from "../../support/workers.js";

async function spawn(pi, name, agent, command, more) {
  const task = `The task of ${name}.`;
  pi.model.child(task, bash(command), "Done.");
  const { details, text } = await pi.call("spawn_agent", { tasks: [{ agent, name, task, ...more }] });
  return { ...details.results[0], task, report: text };
}

const restoreCommand = (report) => /losing what that holds now: (.*)/.exec(report)[1];

test("setup, a worker's commands, its check and its reviewer are all watched", async (t) => {
  const repo = aRepo(t, { "a.txt": "one\n" }).write({ ".git/hooks/pre-commit": executable("#!/bin/sh\nexit 0\n") });
  sh(repo.path, "git branch topic $(git commit-tree -p HEAD -m unmerged HEAD^{tree})");
  const start = sharedStateOf(repo);
  const setup = 'echo "exec $PWD/venv/bin/lint" > "$(git rev-parse --git-path hooks/pre-commit)"';
  const builder = `---\n${JSON.stringify({ isolation: "worktree", setup, check: "git tag checked" })}\n---\nWork.`;
  const { pi } = await startPi(t, { cwd: repo.path, files: { "agents/builder.md": builder } });

  const harm =
    "echo two > a.txt; git branch -D topic; git config user.email child@example.invalid; git config core.bare true";
  const built = await spawn(pi, "b", "builder", harm);
  t.like(built, { status: "completed", artifacts: { changed: { paths: ["a.txt"] }, check: { exitCode: 0 } } });
  t.regex(built.report, /hook "pre-commit" changed\. .* put back/);
  t.regex(built.report, /branch "topic" deleted\. To take/);

  const review = await spawn(pi, "r", "reviewer", "for n in $(seq 25); do git tag t$n; done", { target: "b" });
  t.like(review.shared, { more: { count: 5 } });
  t.notRegex((await spawn(pi, "quiet", "worker", "git commit --allow-empty -m work")).report, /repository|share/);

  t.regex(await pi.command("/crew remove b"), /^removed b/);
  takeBackAll(repo, `${built.report}\n${readFileSync(review.shared.more.file, "utf8")}`);
  t.deepEqual(sharedStateOf(repo), start);
  t.notThrows(() => repo.commit());
});

test("what a reviewer destroys in the shared folder is named, and can be restored until it is removed", async (t) => {
  const repo = aRepo(t, { ".gitignore": "*.log\n", "my file.txt": "one\n", "b.txt": "one\n" });
  repo.write({ "my file.txt": "the user's edit\n", "b.txt": "another\n", "run.log": "log\n" });
  const { pi } = await startPi(t, { cwd: repo.path });
  const bases = () => repo.refs("refs/pi-crews-base");

  const quiet = await spawn(pi, "quiet", "reviewer", "git diff");
  t.like(quiet, { status: "completed", sourceChanges: undefined, snapshot: undefined, shared: undefined });
  t.deepEqual(bases(), []);

  const first = await spawn(pi, "r", "reviewer", "git checkout 'my file.txt'; rm run.log");
  t.deepEqual(first.sourceChanges.paths, ["my file.txt", "run.log"]);
  t.regex(first.report, /Not in that snapshot.*: run\.log/);
  t.like(await runAgain(pi, first, "git stash"), {
    sourceChanges: { paths: ["b.txt"] },
    shared: { changes: [{ kind: "stash" }] },
  });
  t.is((await runAgain(pi, first, "true")).snapshot, undefined);
  repo.git("gc", "--quiet", "--prune=now");
  sh("/", restoreCommand(first.report));
  t.is(repo.read("my file.txt"), "the user's edit\n");
  t.deepEqual(repo.status(), [' M "my file.txt"']);

  t.regex(await pi.command("/crew remove r --salvage"), /r has no worktree of its own/);
  t.is(bases().length, 1);
  t.regex(await pi.command("/crew remove r"), /^removed the snapshot/);
  t.deepEqual(bases(), []);

  repo.write({ ".git/refs/pi-crews-base": null }).write({ ".git/refs/pi-crews-base": "in the way" });
  const unprotected = await spawn(pi, "u", "reviewer", "true");
  t.is(unprotected.status, "completed");
  t.regex(unprotected.report, /was not protected/);
});

test("the snapshot outlives a crash, and another session can remove it", async (t) => {
  const repo = aRepo(t, { "a.txt": "one\n" }).write({ "a.txt": "the user's edit\n" });
  const { pi, model, home } = await startPi(t, { cwd: repo.path });
  const step = held("Done.");
  model.child("Review", bash("git checkout a.txt"), step);
  await pi.call("spawn_agent", { tasks: [{ agent: "reviewer", name: "r", task: "Review" }], background: true });
  await step.reached;
  t.regex(await pi.command("/crew remove r"), /still at work/);

  const reopened = await home.reopen(pi, { crash: true });
  await reopened.prompt("What happened?");
  const [{ content }] = await reopened.news();
  sh("/", restoreCommand(content).replace("<path>", "a.txt"));
  t.is(repo.read("a.txt"), "the user's edit\n");

  await reopened.quit();
  const address = repo.refs("refs/pi-crews-base")[0].replace("refs/pi-crews-base/", "");
  t.regex(await (await home.rpc()).command(`/crew remove ${address}`), /^removed/);
  t.deepEqual(repo.refs("refs/pi-crews-base"), []);
});

test("outside a repository, a reviewer's result says nothing of a snapshot", async (t) => {
  const { pi } = await startPi(t, { cwd: tempFolder(t) });
  const { status, report } = await spawn(pi, "r", "reviewer", "touch a.txt");
  t.is(status, "completed");
  t.notRegex(report, /snapshot|watched|checkout/i);
});
