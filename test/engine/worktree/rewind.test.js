import { spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import test from "ava";
import fc from "fast-check";
import { apply, prune } from "../../support/applying.js";
import { seeded } from "../../support/edits.js";
import { aWorker, failsWith, listed, NO_TRACES, tracesOf } from "../../support/engine.js";
import { patchPath, stepsRef } from "../../support/records.js";
import { aRepo, inScope, lines } from "../../support/repos.js";
import { aCommand, aProjectToStepIn, stateOf } from "../../support/steps.js";

const rewind = (worker, step) => worker.place.leased("rewind", step);
const statesOf = async (worker, ...steps) => (await worker.worktree.steps(steps)).map(({ state }) => state);

/** The trees of the commits under the checkpoints' ref. */
function heldBy(repo, worker) {
  return new Set(lines(repo.git("log", "--format=%T", stepsRef(worker.place))));
}

/** The tree that git itself makes of the files. */
function treeOf(worker) {
  const env = { GIT_INDEX_FILE: join(worker.place.agentDir, "index") };
  const git = (...args) => worker.gitBytes(args, { env }).toString().trim();
  fs.copyFileSync(worker.gitPath("index"), env.GIT_INDEX_FILE);
  git("add", "--all");
  return git("write-tree");
}

test("after random steps and rewinds, the worktree is as it was at the step, and what was left can be read", async (t) => {
  const actions = fc.array(fc.oneof({ weight: 3, arbitrary: aCommand }, fc.nat()), {
    minLength: 8,
    maxLength: 12,
    size: "max",
  });
  let rewinds = 0;
  const holds = async (scope, all) => {
    const repo = aProjectToStepIn(scope);
    const worker = await aWorker(scope, repo);
    const steps = [];
    const left = [];
    for (const [n, action] of all.entries()) {
      if (typeof action === "string") {
        spawnSync("sh", ["-c", `n=w${n}; ${action}`], { cwd: worker.path });
        await worker.step(`${n}`);
        const { tree } = await worker.capture(worker.worktree.results.lastRun + 1);
        steps.push({
          name: `${n}`,
          state: stateOf(worker),
          tree,
          merging: worker.tryGit("ls-files", "-u").stdout !== "" || fs.existsSync(worker.gitPath("MERGE_HEAD")),
        });
        continue;
      }
      const step = steps[action % steps.length];
      if (step.merging) {
        await failsWith(t, rewind(worker, step.name), { reason: "no-checkpoint" });
        continue;
      }
      left.push(treeOf(worker));
      await rewind(worker, step.name);
      rewinds++;
      t.deepEqual(stateOf(worker), step.state);
      t.like(await worker.capture(worker.worktree.results.lastRun + 1), { tree: step.tree, unsettled: undefined });
    }
    prune(repo);
    t.deepEqual(new Set(left).difference(heldBy(repo, worker)), new Set());
    t.is(repo.damage(), "");
    t.like(await worker.remove({ salvage: true }), { outcome: "removed" });
    t.deepEqual([tracesOf(repo, worker.place), fs.existsSync(join(worker.place.folder, "steps"))], [NO_TRACES, false]);
  };
  const property = fc.asyncProperty(aCommand, actions, fc.nat(), (first, rest, last) =>
    inScope((scope) => holds(scope, [first, ...rest, last])),
  );
  await fc.assert(property, { ...seeded(2), endOnFailure: true });
  t.true(rewinds >= 2);
});

test("a rewind out of a rebase ends it, and saves what it leaves as a result with its patch", async (t) => {
  const worker = await aWorker(t, aProjectToStepIn(t));
  worker.commit({ b: "mine\n" });
  await worker.step("committed");
  const before = stateOf(worker);
  t.is(worker.tryGit("rebase", "side").status, 1);
  await worker.write({ notes: "half done\n" }).step("rebasing");
  t.like(await worker.worktree.steps(["committed", "rebasing"]), [{ state: "saved" }, { halfway: "rebase" }]);

  t.deepEqual(await rewind(worker, "committed"), {
    step: "committed",
    leftRun: 1,
    otherPatches: [],
    leftAlone: listed(),
  });
  t.regex(fs.readFileSync(patchPath(worker.place, 1), "utf8"), /^\+half done$/m);
  t.deepEqual(stateOf(worker), before);
  t.like(await worker.capture(2), { changed: listed("b"), unsettled: undefined });
});

test("a step that only reads after a rewind is saved as the rewind left the worktree", async (t) => {
  const worker = await aWorker(t, aRepo(t));
  await worker.write({ a: "good\n" }).step("1");
  await worker.worktree.withLease(async (leased) => {
    worker.write({ a: "bad\n" });
    leased.checkpoints.stepEnded("2");
    await leased.rewind("1");
    leased.checkpoints.stepEnded("3", { mayHaveWritten: false });
    await leased.checkpoints.settle();
  });
  const steps = await worker.worktree.steps(["2", "3"]);
  t.deepEqual(
    steps.map(({ commit }) => worker.git("show", `${commit}:a`)),
    ["bad", "good"],
  );
});

test("after a rewind, an apply takes the later work back out of the checkout", async (t) => {
  const repo = aRepo(t, { a: "1\n" });
  const worker = await aWorker(t, repo);
  await worker.write({ good: "1\n" }).step("1");
  await worker.write({ a: "bad\n", bad: "1\n" }).capture();
  await apply(worker);
  await rewind(worker, "1");
  await worker.capture(2);
  await apply(worker);
  t.deepEqual(repo.status(), ["?? good"]);
});

test("a rewind moves no branch, and returns to one that is still at the step and free", async (t) => {
  const repo = aRepo(t);
  const worker = await aWorker(t, repo);
  const branch = () => worker.git("branch", "--show-current");
  worker.git("switch", "--create", "topic");
  await worker.step("on-topic");
  worker.git("switch", "--create", "next");
  await worker.step("on-next");
  const tip = worker.commit({ a: "1\n" });

  t.like(await rewind(worker, "on-next"), { detachedFrom: "next" });
  t.deepEqual([branch(), repo.git("rev-parse", "next")], ["", tip]);
  t.like(await rewind(worker, "on-topic"), { detachedFrom: undefined });
  t.is(branch(), "topic");
  await rewind(worker, "on-next");
  repo.git("switch", "topic");
  t.like(await rewind(worker, "on-topic"), { detachedFrom: "topic" });
});

test("ignored files and large untracked ones are left alone, and one that only a later rule ignored goes to a patch", async (t) => {
  const repo = aRepo(t, { ".gitignore": "*.log\n" });
  const worker = await aWorker(t, repo);
  const large = Buffer.alloc(10 * 2 ** 20 + 1);
  await worker.write({ "run.log": "1\n", shrinks: large }).step("first");
  t.is(repo.git("ls-tree", "--name-only", stepsRef(worker.place)), ".gitignore");

  worker.write({ ".gitignore": "*.log\nnotes\n", notes: "by hand\n", "run.log": "2\n", shrinks: "small\n", large });
  const { otherPatches, leftAlone } = await rewind(worker, "first");
  t.deepEqual(leftAlone.paths, ["large", "shrinks"]);
  t.deepEqual(Object.keys(worker.files()).sort(), [".gitignore", "large", "run.log", "shrinks"]);
  t.deepEqual([worker.read("run.log"), worker.read("shrinks")], ["2\n", "small\n"]);
  t.regex(fs.readFileSync(otherPatches[0], "latin1"), /^\+by hand$/m);
});

test("a file that has grown too large for a checkpoint goes back, and only the result keeps what it had become", async (t) => {
  const worker = await aWorker(t, aRepo(t));
  await worker.write({ grows: "small\n" }).step("first");
  worker.write({ grows: Buffer.alloc(10 * 2 ** 20 + 1) });
  const { otherPatches, leftAlone, leftRun } = await rewind(worker, "first");
  t.deepEqual([worker.read("grows"), otherPatches, leftAlone.paths], ["small\n", [], []]);
  t.regex(fs.readFileSync(patchPath(worker.place, leftRun), "latin1"), /^literal 10485761$/m);
});

test("no checkpoint holds a secret, or a copy of one, even when the child stages it", async (t) => {
  const repo = aRepo(t).write({ ".env": "hunter2\n" });
  const worker = await aWorker(t, repo);
  await worker.write({ copy: "hunter2\n", plain: "work\n" }).step("copied");
  t.notRegex(repo.git("cat-file", "--batch-all-objects", "--batch"), /hunter2/);
  worker.git("add", "--force", ".env", "copy", "plain");
  await worker.step("staged");
  await worker.write({ ".env": null }).step("deleted");

  const held = repo.git("log", "--patch", "-m", stepsRef(worker.place));
  t.deepEqual([/hunter2/.test(held), /\+work/.test(held)], [false, true]);
  await rewind(worker, "copied");
  t.is(worker.read("copy"), "hunter2\n");
});

test("a checkpoint that fails leaves a gap, and a refresh bars the steps before it", async (t) => {
  const repo = aRepo(t, { a: "1\n" });
  const worker = await aWorker(t, repo);
  await worker.write({ a: "1\n2\n3\n" }).step("1");
  const log = join(worker.place.folder, "steps/checkpoints.jsonl");
  fs.renameSync(log, `${log}.aside`);
  fs.mkdirSync(log);
  await worker.write({ b: "1\n" }).step("2");
  fs.rmdirSync(log);
  fs.renameSync(`${log}.aside`, log);
  fs.appendFileSync(log, '\n{"steps":["cut sh');
  await worker.write({ c: "1\n" }).step("3");
  await worker.write({ a: "2\n" }).step("4");

  t.deepEqual(
    (await worker.worktree.steps(["1", "2", "3", "4"])).map(({ state, changes }) => [state, changes]),
    [
      ["saved", { files: 1, added: 2, removed: 0 }],
      ["not-saved", undefined],
      ["saved", undefined],
      ["saved", { files: 1, added: 0, removed: 2 }],
    ],
  );
  await failsWith(t, rewind(worker, "2"), { reason: "no-checkpoint" });
  repo.write({ other: "1\n" });
  await worker.refresh();
  await worker.step("5");
  t.deepEqual(await statesOf(worker, "4", "5"), ["before-refresh", "saved"]);
  await failsWith(t, rewind(worker, "4"), { reason: "no-checkpoint" });
});

test("a rewind that finds an ignored file in its way changes nothing", async (t) => {
  const worker = await aWorker(t, aRepo(t, { ".gitignore": "*.log\n" }));
  await worker.write({ out: "a file\n" }).step("1");
  worker.write({ out: null }).write({ "out/run.log": "kept\n", ".gitignore": "*.log\n#\n", staged: "1\n" });
  worker.git("add", "staged");
  const before = stateOf(worker);
  await failsWith(t, rewind(worker, "1"), { reason: "in-the-way" });
  t.deepEqual([stateOf(worker), await worker.place.leased("lastRewind")], [before, undefined]);
});

test("while a child works, its diff is its latest checkpoint, and the capture serves the steps that end the run", async (t) => {
  const worker = await aWorker(t, aRepo(t, { a: "1\n" }));
  await worker.worktree.withLease(async (leased) => {
    const { checkpoints } = leased;
    const counted = new Promise((resolve) =>
      worker.repository.subscribe(() => worker.worktree.changesSoFar && resolve(worker.worktree.changesSoFar)),
    );
    worker.write({ a: "2\n3\n" });
    checkpoints.stepEnded("1");
    t.deepEqual(await counted, { files: 1, added: 2, removed: 1 });
    await checkpoints.settle();
    worker.write({ b: "later\n" });
    const { text, soFar } = await worker.worktree.diff();
    t.deepEqual([soFar, /^\+3$/m.test(text), /later/.test(text)], [true, true, false]);

    checkpoints.stepEnded("2");
    checkpoints.stepEnded("3", { mayHaveWritten: false });
    await leased.capture({ run: 1, agent: "worker", task: "Work" });
    t.like(await worker.worktree.diff(), { run: 1, soFar: undefined });
  });
  const [, second, third] = await worker.worktree.steps(["1", "2", "3"]);
  t.deepEqual([second.changes.files, third.commit], [1, second.commit]);
});
