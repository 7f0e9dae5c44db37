import { existsSync, readFileSync, rmSync, truncateSync, utimesSync, writeFileSync } from "node:fs";
import test from "ava";
import { addSubmodule } from "../../../native-checks/support/kinds.js";
import { aWorker, listed, NO_TRACES, OTHER_SESSION, tracesOf } from "../../support/engine.js";
import { gitIsAtLeast } from "../../support/gits-answers.js";
import { baseRef, bundlePath, worktreeRecordPath } from "../../support/records.js";
import { aRepo, WorkTree } from "../../support/repos.js";
import { PROJECT, UNSAVED } from "../../support/unsaved.js";

async function aFinishedWorker(t, { before, init } = {}) {
  const repo = aRepo(t, PROJECT, { init });
  before?.(t, repo);
  const worker = await aWorker(t, repo);
  const result = await worker.write({ "work.txt": "captured\n" }).capture();
  return { repo, worker, result };
}

const everythingOf = (repo, worker) => ({
  traces: tracesOf(repo, worker.place),
  gitDirectory: new WorkTree(worker.git("rev-parse", "--absolute-git-dir")).files(),
});

for (const [name, unsaved] of Object.entries(UNSAVED)) {
  const check = gitIsAtLeast(unsaved.since ?? 0) ? test : test.skip;
  check(`a worktree is kept for ${name}`, async (t) => {
    const { repo, worker } = await aFinishedWorker(t, unsaved);
    const reason = await unsaved.act(worker, repo);
    const before = everythingOf(repo, worker);
    const removal = await worker.remove();
    t.like(removal, { outcome: "kept", worktreePath: worker.path, reasons: [reason] });
    t.deepEqual(removal.reasons?.slice(1), [], "no other reason");
    t.deepEqual(everythingOf(repo, worker), before);
  });
}

test("a kept worktree comes with every reason at once", async (t) => {
  const { repo, worker } = await aFinishedWorker(t, { before: addSubmodule });
  const expected = [
    "a commit that was reset away",
    "content that was staged and then overwritten",
    "a new file",
    "a cloned repository",
    "an edit in a submodule",
    "a ref of its own, refs/worktree/mark",
    "a bisect under way",
    "a lock",
  ].map((name) => UNSAVED[name].act(worker, repo));
  const byKind = (reasons) => reasons.toSorted((a, b) => a.kind.localeCompare(b.kind));
  const removal = await worker.remove();
  t.deepEqual(byKind(removal.reasons), byKind(expected));
  t.deepEqual(await worker.judge(), removal);
});

test("of many lost commits, twenty are named and the rest are counted", async (t) => {
  const { worker } = await aFinishedWorker(t);
  for (let n = 0; n < 23; n++) worker.git("commit", "--quiet", "--allow-empty", "--message", `Draft ${n}`);
  const [reason] = (await worker.remove()).reasons;
  t.deepEqual([reason.commits.length, reason.omitted], [20, 3]);
});

test("a worktree with no result is kept when it has changed", async (t) => {
  const worker = await aWorker(t, aRepo(t, PROJECT));
  t.like(await worker.write({ "a.txt": "never captured\n" }).remove(), { reasons: [{ kind: "changed-files" }] });
});

const NOTHING_TO_LOSE = {
  "files that were only touched": (worker) => worker.write({ "a.txt": "aaaa\n", "work.txt": "captured\n" }),
  "files that went back to the base": (worker) => worker.write({ "work.txt": null }),
  "staged content that equals the files": (worker) => worker.git("add", "--all"),
  "an intent to add": (worker) => worker.git("add", "--intent-to-add", "work.txt"),
  "a file that is only unstaged": (worker) => worker.git("rm", "--quiet", "--cached", "a.txt"),
  "an empty folder": (worker) => worker.write({ "empty/gone": null }),
  "staged content that an earlier result holds"(worker) {
    worker.git("add", "--all");
    return worker.write({ "work.txt": "second\n" }).capture(2);
  },
  "commits that a result holds"(worker) {
    worker.commit();
    return worker.capture(2);
  },
  async "commits that only an earlier result holds"(worker) {
    worker.commit();
    await worker.capture(2);
    worker.git("reset", "--quiet", worker.ready.baseCommit);
    await worker.capture(3);
  },
  "a HEAD that visited an older commit"(worker) {
    worker.git("checkout", "--quiet", "--detach", "HEAD~1");
    worker.git("checkout", "--quiet", "--detach", worker.ready.baseCommit);
  },
};

for (const [name, act] of Object.entries(NOTHING_TO_LOSE)) {
  test(`a worktree is removed despite ${name}`, async (t) => {
    const { repo, worker, result } = await aFinishedWorker(t, { before: (_t, repo) => repo.commit() });
    await act(worker);
    t.deepEqual(await worker.remove(), { outcome: "removed", salvaged: [] });
    t.deepEqual(tracesOf(repo, worker.place), NO_TRACES);
    t.true(existsSync(result.patchPath));
  });
}

const SPOILED_PATCHES = {
  missing: { kind: "patch-missing", spoil: (path) => rmSync(path) },
  emptied: { kind: "patch-incomplete", spoil: (path) => truncateSync(path) },
  "cut between two files": {
    kind: "patch-incomplete",
    spoil: (path) => truncateSync(path, readFileSync(path).lastIndexOf("diff --git")),
  },
  "altered but as long as before": {
    kind: "patch-incomplete",
    spoil: (path) => writeFileSync(path, readFileSync(path, "utf8").replace("+captured", "+CAPTURED")),
  },
};

for (const [name, { kind, spoil }] of Object.entries(SPOILED_PATCHES)) {
  test(`a patch that is ${name} keeps another session's worktree, and is written again for our own`, async (t) => {
    const { worker } = await aFinishedWorker(t);
    const { patchPath } = await worker.write({ "more.txt": "more\n" }).capture(2);
    const whole = readFileSync(patchPath);
    spoil(patchPath);
    t.deepEqual((await worker.seenFrom(t, OTHER_SESSION).remove()).reasons, [{ kind, run: 2 }]);
    t.like(await worker.remove(), { outcome: "removed" });
    t.deepEqual(readFileSync(patchPath), whole);
  });
}

test("the patch of an earlier run is checked as well", async (t) => {
  const { worker, result } = await aFinishedWorker(t);
  await worker.write({ "work.txt": "second\n" }).capture(2);
  rmSync(result.patchPath);
  t.deepEqual((await worker.seenFrom(t, OTHER_SESSION).remove()).reasons, [{ kind: "patch-missing", run: 1 }]);
});

test("a damaged bundle keeps another session's worktree, and is written again for our own", async (t) => {
  const { repo, worker } = await aFinishedWorker(t);
  const commit = worker.commit();
  await worker.capture(2);
  truncateSync(bundlePath(worker.place, 2), 200);
  t.deepEqual((await worker.seenFrom(t, OTHER_SESSION).remove()).reasons, [{ kind: "patch-incomplete", run: 2 }]);
  t.like(await worker.remove(), { outcome: "removed" });
  repo.git("gc", "--quiet", "--prune=now");
  t.is(repo.git("bundle", "unbundle", bundlePath(worker.place, 2)), `${commit} HEAD`);
});

test("without a record, the refs tell the base and the results, and the patch is checked against them", async (t) => {
  const { worker, result } = await aFinishedWorker(t);
  rmSync(worktreeRecordPath(worker.place));
  t.deepEqual(await worker.seenFrom(t, OTHER_SESSION).judge(), { outcome: "removable" });
  truncateSync(result.patchPath, 10);
  t.deepEqual((await worker.seenFrom(t, OTHER_SESSION).remove()).reasons, [{ kind: "patch-incomplete", run: 1 }]);
});

test("without a record, commits that the child made need their bundle", async (t) => {
  const { worker } = await aFinishedWorker(t);
  worker.commit();
  await worker.capture(2);
  for (const file of [worktreeRecordPath(worker.place), bundlePath(worker.place, 2)]) rmSync(file);
  t.deepEqual((await worker.seenFrom(t, OTHER_SESSION).remove()).reasons, [{ kind: "patch-incomplete", run: 2 }]);
});

test("without a record or a ref, a worktree can go only while its HEAD has never moved", async (t) => {
  const repo = aRepo(t, PROJECT);
  const worker = await aWorker(t, repo);
  rmSync(worktreeRecordPath(worker.place));
  repo.git("update-ref", "-d", baseRef(worker.place));
  t.deepEqual(await worker.seenFrom(t, OTHER_SESSION).judge(), { outcome: "removable" });
  worker.commit({ "a.txt": "committed\n" });
  t.deepEqual((await worker.seenFrom(t, OTHER_SESSION).remove()).reasons, [{ kind: "base-unknown" }]);
});

test("a file that the child left alone keeps nothing when the rule that converted it is gone", async (t) => {
  const repo = aRepo(t, { "dos.txt": "one\r\n" }, { config: { "core.autocrlf": true } });
  utimesSync(repo.at("dos.txt"), 1, 1);
  repo.git("update-index", "--refresh");
  const worker = await aWorker(t, repo.config({ "core.autocrlf": false }));
  t.deepEqual(await worker.judge(), { outcome: "removable" });

  repo.write({ "dos.txt": "two\r\n" });
  t.like(await worker.judge(), { reasons: [{ kind: "changed-files" }] }, "now these bytes are nowhere else");
  worker.write({ "dos.txt": "two\r\n" });
  t.like(await worker.judge(), { reasons: [{ kind: "changed-files" }] }, "an edit counts, whatever the checkout holds");
});

test("judging writes no patch and removes nothing", async (t) => {
  const { repo, worker, result } = await aFinishedWorker(t);
  rmSync(result.patchPath);
  const before = everythingOf(repo, worker);
  t.deepEqual(await worker.judge(), { outcome: "removable" });
  t.deepEqual(everythingOf(repo, worker), before);
  t.false(existsSync(result.patchPath));
});

test("a result that lost its ref, its objects and its patch no longer counts as saved", async (t) => {
  const { repo, worker, result } = await aFinishedWorker(t);
  repo.git("update-ref", "-d", result.ref);
  repo.git("gc", "--quiet", "--prune=now");
  rmSync(result.patchPath);
  t.deepEqual((await worker.remove()).reasons, [{ kind: "changed-files", paths: listed("work.txt") }]);
  t.is(worker.read("work.txt"), "captured\n");
});
