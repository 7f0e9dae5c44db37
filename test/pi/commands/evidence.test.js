import { writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import test from "ava";
import { listed } from "../../support/engine.js";
import { bash, call, held, startPi, write } from "../../support/pi.js";
import { aRepo } from "../../support/repos.js";
import { runWorkers } from "../../support/workers.js";

const FIXER = { "agents/fixer.md": "---\ntools: read, write\n---\nFix." };
const task = (agent, name, target) => ({ agent, name, target, task: `Task of ${name}.` });
const dryRun = (pi, name) => pi.call("apply_agent", { name, dryRun: true });

/** Starts a child, and gives the step at which it waits after `steps`. */
async function startUntil(pi, started, steps, last) {
  const step = held(last);
  pi.model.child(started.task, ...steps, step);
  await pi.call("spawn_agent", { tasks: [started], background: true });
  await step.reached;
  return step;
}

async function finish(pi, name, step) {
  const release = () => step.release() ?? call("wait_agent", { names: [name] });
  const { results } = await pi.prompt(`Wait for ${name}.`, release, "Done.");
  const { details, content, text } = results[0].details.results.length > 0 ? results[0] : await pi.nextNews();
  return { ...details.results[0], told: content ?? text };
}

test("every answer about the work of a cancelled or crashed run says that it is unfinished, in any session", async (t) => {
  const repo = aRepo(t, { "a.txt": "1\n" });
  const { pi, home, model } = await startPi(t, { cwd: repo.path, files: FIXER });
  const { sessionId, sessionFile } = await pi.state();
  const { whole } = await runWorkers(pi, { whole: "touch whole", owner: "touch owner" });
  await startUntil(pi, task("worker", "stopped"), [write("stopped", "half")]);
  await startUntil(pi, task("fixer", "fixer", "owner"), [write("owner", "half")]);
  await pi.call("cancel_agent", { name: "stopped" });
  await pi.call("cancel_agent", { name: "fixer" });
  t.regex(model.parentRequests.at(-1).latest.join(), /Result of fixer.*may be unfinished/s);
  await startUntil(pi, task("worker", "crashed"), [write("crashed", "half")]);
  await pi.kill();

  const endings = {
    stopped: "unfinished: the run of stopped was cancelled",
    owner: "unfinished: the run of fixer was cancelled",
    crashed: "unfinished: the run of crashed failed or was interrupted",
  };
  const reopened = home.rpc({ args: ["--session", sessionFile] });
  const roster = (await reopened.call("wait_agent", { timeoutSeconds: 0 })).text;
  const listing = await reopened.command("/crew");
  for (const [name, ending] of Object.entries(endings)) {
    const answers = [
      roster,
      listing,
      await reopened.command(`/crew diff ${name}`),
      (await dryRun(reopened, name)).text,
    ];
    for (const answer of answers) t.regex(answer, new RegExp(ending));
  }
  t.notRegex((await dryRun(reopened, "whole")).text, /unfinished/);
  await reopened.prompt(
    "Finish.",
    [call("send_agent", { name: "stopped", message: "Go on." }), call("wait_agent")],
    "Done.",
  );
  await reopened.quit();

  const other = home.rpc();
  for (const name of ["owner", "crashed"]) {
    t.regex(await other.command(`/crew diff ${sessionId}/${name}`), new RegExp(endings[name]));
    t.regex(await other.command(`/crew apply ${sessionId}/${name}`), new RegExp(`^Applied.*${endings[name]}`, "s"));
  }
  t.notRegex(await other.command(`/crew diff ${sessionId}/stopped`), /unfinished/);
  writeFileSync(join(dirname(whole.outputPath), "evidence.json"), "{");
  t.regex(await other.command(`/crew apply ${sessionId}/whole`), /^Applied.*has no end on record/s);
});

test("a review is quoted in every session, and a writer's report or a stopped check is no verdict", async (t) => {
  const repo = aRepo(t, { "a.txt": "1\n" });
  const files = { ...FIXER, "agents/worker.yml": "check: test ! -e slow || while kill -0 $PPID; do sleep 0.1; done\n" };
  const { pi, home, model } = await startPi(t, { cwd: repo.path, files });
  const { sessionId } = await pi.state();
  await runWorkers(pi, { fix: "echo 2 > a.txt" });
  model.child("Task of strict.", "\nDo not merge: it loses \x1b data.\n\nThe details.");
  model.child("Task of mute.", [], [], []);
  await pi.call("spawn_agent", { tasks: [task("reviewer", "strict", "fix"), task("reviewer", "mute", "fix")] });
  await pi.call("spawn_agent", { tasks: [task("fixer", "fixer", "fix")] });

  const untilCheck = async (name) => {
    (await startUntil(pi, task("worker", name), [write("slow", "")])).release();
    await pi.event(({ entry }) => entry?.data?.name === name && entry.data.facts?.checkedCommit);
  };
  await untilCheck("slow");
  await pi.call("cancel_agent", { name: "slow" });
  const stopped = await dryRun(pi, "slow");
  t.is(stopped.details.checkPassed, null);
  t.notRegex(stopped.text, /FAILED/);

  const own = await dryRun(pi, "fix");
  await untilCheck("lost");
  await pi.kill();
  const other = home.rpc();
  const lost = (await dryRun(other, `${sessionId}/lost`)).details;
  t.deepEqual([lost.checkPassed, lost.unfinished], [null, [{ by: "lost", how: "unknown" }]]);
  for (const { text, details } of [own, await dryRun(other, `${sessionId}/fix`)]) {
    t.deepEqual([details.reviewedBy, details.checkPassed, details.unfinished], [["strict"], true, []]);
    t.regex(text, /The report of strict begins: "Do not merge: it loses \\u001b data\."/);
  }
});

test("a check of other files than the result's is no verdict on it, and an idle writer uses up no run", async (t) => {
  const repo = aRepo(t, { "a.txt": "1\n", "b.txt": "1\n" });
  repo.write({ "b.txt": "the user's\n" });
  const { pi } = await startPi(t, { cwd: repo.path, files: { ...FIXER, "agents/worker.yml": "check: touch junk\n" } });
  const { moved } = await runWorkers(pi, { moved: "git checkout -b fix main; echo 2 > a.txt", plain: "touch new" });
  t.deepEqual([moved.artifacts.changed, moved.artifacts.check.exitCode], [listed("a.txt"), 0]);
  t.deepEqual([moved.tree.read("b.txt"), moved.tree.has("junk")], ["1\n", false]);
  t.is((await dryRun(pi, "moved")).details.checkPassed, null);

  await pi.call("spawn_agent", { tasks: [task("fixer", "fixer", "plain")] });
  t.is((await dryRun(pi, "plain")).details.checkPassed, true);
  t.is((await pi.call("send_agent", { name: "plain", message: "More." })).details.run, 2);
});

test("what reviewers leave is set aside when the last has ended or crashed, and earlier hand edits stay", async (t) => {
  const repo = aRepo(t, { "a.txt": "1\n" });
  const { pi, home } = await startPi(t, { cwd: repo.path });
  const { tree } = (await runWorkers(pi, { fix: "echo 2 > a.txt" })).fix;
  tree.write({ "hand.txt": "by hand\n" });
  const state = () => [tree.read("a.txt"), tree.read("hand.txt"), tree.has("one.log"), tree.has("two.log")];
  const before = state();
  const first = await startUntil(pi, task("reviewer", "one", "fix"), [
    bash("touch one.log; echo 3 | tee a.txt >> hand.txt"),
  ]);
  const second = await startUntil(pi, task("reviewer", "two", "fix"), [bash("touch two.log")]);
  const messy = state();
  const left = listed("a.txt", "hand.txt", "one.log", "two.log");

  const one = await finish(pi, "one", first);
  t.deepEqual([one.reviewed.left, state()], [{ paths: left }, messy]);
  const two = await finish(pi, "two", second);
  t.deepEqual([two.reviewed.left.paths, two.reviewed.changed, state()], [left, listed("hand.txt"), before]);
  tree.git("apply", /"two\.log".*git apply in the worktree brings it again from (.*)/.exec(two.told)[1]);
  t.deepEqual(state(), messy);

  await startUntil(pi, task("reviewer", "lost", "fix"), [bash("touch lost.log")]);
  const { details } = await (await home.reopen(pi, { crash: true })).call("wait_agent", { timeoutSeconds: 0 });
  t.like(details.children.at(-1), { name: "lost", state: "failed" });
  t.deepEqual([tree.has("lost.log"), state()], [false, messy]);
});
