import { subscribe, unsubscribe } from "node:diagnostics_channel";
import * as fs from "node:fs";
import test from "ava";
import { apply, aResult, forecast, numbered, prune, undo } from "../../support/applying.js";
import { atStep, aWorker, failsWith, listed, OTHER_SESSION, withVariables } from "../../support/engine.js";
import { worktreeRecordPath } from "../../support/records.js";
import { aRepo, executable, tempFolder } from "../../support/repos.js";

test("a refresh moves the worker onto the checkout, and earlier results and the proof stay valid", async (t) => {
  const repo = aRepo(t, { a: numbered(), old: "old\n" }).write({ draft: "first base\n" });
  const worker = await aWorker(t, repo);
  worker.commit({ a: numbered({ 2: "worker" }) });
  const first = await worker.capture();
  const before = repo.write({ a: numbered({ 9: "user" }), old: null, draft: "second base\n" }).state();

  const { baseCommit, conflicts } = await worker.refresh();
  t.deepEqual(conflicts, listed());
  t.deepEqual(repo.state(), before);
  prune(repo);
  t.is(worker.git("rev-parse", "HEAD"), baseCommit);
  t.deepEqual(worker.status(), [" M a"]);
  t.is(worker.read("a"), numbered({ 2: "worker", 9: "user" }));
  t.is(repo.git("show", `${first.ref}^:draft`), "first base");

  t.like(await worker.capture(2), { baseCommit, changed: listed("a"), commits: [] });
  t.like(await apply(worker), { state: "applied", merged: false });
  t.deepEqual(repo.files(), worker.files());
});

test("a refreshed worktree can be removed, by its own session and by another", async (t) => {
  const repo = aRepo(t, { a: "1\n" }).write({ draft: "1\n" });
  const worker = await aResult(t, repo, { a: "2\n" });
  repo.write({ draft: "2\n" });
  await worker.refresh();
  await worker.capture(2);
  t.deepEqual(await worker.seenFrom(t, OTHER_SESSION).judge(), { outcome: "removable" });
  t.like(await worker.remove(), { outcome: "removed" });
});

test("conflicts are marked in the worktree, and apply refuses until the markers are gone", async (t) => {
  const example = "<<<<<<< HEAD\nan example in a manual\n=======\n>>>>>>> topic\n";
  const repo = aRepo(t, { a: "1\n", "b.bin": "\0a" });
  const worker = await aResult(t, repo, { a: "worker\n", manual: example });
  // Not in any result, so the worktree has the only copy.
  worker.write({ "b.bin": "\0worker" });
  repo.write({ a: "user\n", "b.bin": "\0user" });
  t.like(await worker.refresh(), { conflicts: listed("a", "b.bin"), unmarked: listed("b.bin") });
  t.regex(worker.read("a"), /^<{7} checkout\nuser\n={7}\nworker\n>{7} result\n$/);
  t.is(worker.read("b.bin"), "\0worker");

  await worker.write({ moved: worker.read("a").replace(/^<.*\n/, ""), a: null }).capture(2);
  t.like(await t.throwsAsync(apply(worker)), {
    code: "WORKSPACE_DIRTY",
    problem: { reason: "barred", barrier: { kind: "markers-left", paths: listed("moved") } },
  });
  await worker.write({ moved: null, a: "both\n" }).capture(3);
  t.like(await apply(worker), { state: "applied", changed: listed("a", "b.bin", "manual") });
});

test("after an apply, a refresh takes the user's edits to the applied lines without a conflict", async (t) => {
  const repo = aRepo(t, { a: numbered() });
  const worker = await aResult(t, repo, { a: numbered({ 2: "worker" }) });
  await apply(worker);
  repo.write({ a: numbered({ 2: "polished" }) });
  t.like(await worker.refresh(), { conflicts: listed() });
  await worker.write({ b: "new\n" }).capture(2);
  t.like(await apply(worker), { changed: listed("b") });
  t.is(repo.read("a"), numbered({ 2: "polished" }));
});

test("a refresh that would overwrite an ignored file or staged content changes nothing", async (t) => {
  const repo = aRepo(t, { ".gitignore": "*.local\n", a: "1\n" });
  const worker = await aResult(t, repo, { "x.local": "worker's" });
  repo.write({ "x.local": "user's", b: "new" }).git("add", "--force", "x.local");
  const ignoredInTheWay = worker.state();
  await failsWith(t, worker.refresh(), { code: "WORKSPACE_DIRTY", text: /x\.local/ });
  t.deepEqual(worker.state(), ignoredInTheWay);

  worker.write({ "x.local": null, a: "staged\n" }).git("add", "a");
  const staged = worker.write({ a: "on disk\n" }).state();
  await failsWith(t, worker.refresh(), { code: "WORKSPACE_DIRTY", text: /staged.*"a"/ });
  t.deepEqual(worker.state(), staged);
});

test.serial("a refresh that is disturbed halfway takes its writes back", async (t) => {
  const repo = aRepo(t, { a: "1\n", b: "1\n" });
  const worker = await aResult(t, repo, {});
  repo.write({ a: "2\n", b: "2\n" });
  atStep(t, "update:changed", () => worker.write({ b: "by hand\n" }));
  await t.throwsAsync(worker.refresh(), { code: "WORKSPACE_BUSY" });
  t.deepEqual(worker.status(), [" M b"]);
  t.like(await worker.capture(2), { changed: listed("b") });
});

test("a sparse worktree stays sparse through a refresh", async (t) => {
  const repo = aRepo(t, { "in/a": "1\n", "out/b": "1\n", "out/c": "1\n" });
  repo.git("sparse-checkout", "set", "--cone", "in");
  const worker = await aResult(t, repo, { "in/a": "2\n" });
  repo.git("sparse-checkout", "disable");
  repo.commit({ "out/b": "2\n", "out/c": null, "out/d": "2\n", "in/e": "2\n" });
  repo.git("sparse-checkout", "set", "--cone", "in");
  await worker.refresh();
  t.deepEqual(worker.status(), [" M in/a"]);
  t.like(await worker.capture(2), { changed: listed("in/a") });
});

test("a check's changes are undone, and ignored files stay even if it edits the ignore rules", async (t) => {
  const repo = aRepo(t, { ".gitignore": "out/\n", a: "1\n", b: "1\n" });
  const worker = await aWorker(t, repo);
  const { commit, tree } = await worker.write({ a: "worker\n", "out/report": "only here" }).capture();
  const before = worker.files();
  worker.write({ ".gitignore": "", a: executable("formatted\n"), b: null, "coverage/index": "x" });
  await worker.place.leased("restore", commit);
  t.deepEqual(worker.files(), before);
  t.false(worker.has("coverage"));
  t.like(await worker.capture(), { tree });
});

test("a forecast names the results that clash, also across different bases", async (t) => {
  const repo = aRepo(t, { a: numbered() });
  const same = await aResult(t, repo, { a: numbered({ 11: "same" }) }, { name: "same" });
  const result = (name, lines) => aResult(t, repo, { a: numbered(lines) }, { name, beside: same });
  const early = [same, await result("far", { 19: "far" }), await result("idle", {})];
  repo.write({ a: numbered({ 3: "user" }) });
  const late = await result("late", { 3: "user", 4: "late", 11: "late" });

  t.like(await forecast(late, early), {
    state: "clean",
    conflicts: listed(),
    rivals: [{ address: "same", paths: listed("a") }],
  });
  t.like(await forecast(early[2], [late]), { state: "empty" });
  await apply(early[0]);
  t.deepEqual(await forecast(late, early), { state: "conflict", conflicts: listed("a"), conflictsWith: [] });
});

function withOldGit(t, work) {
  const folder = tempFolder(t);
  const script = `#!/bin/sh\n[ "$1" = version ] && echo "git version 2.34.1" && exit\nPATH="${process.env.PATH}" exec git "$@"\n`;
  fs.writeFileSync(`${folder}/git`, script, { mode: 0o755 });
  return withVariables({ PATH: `${folder}:${process.env.PATH}` }, work);
}

test.serial("without a path changed on both sides there is no merge, so an older git will do", async (t) => {
  const repo = aRepo(t, { "src/a": "1\n", "src/b": "1\n", "src/c": numbered() });
  const apart = await aResult(t, repo, { "src/a": "2\n", "src/new": "" });
  const together = await aResult(t, repo, { "src/c": numbered({ 1: "worker" }) }, { name: "other", beside: apart });
  repo.write({ "src/b": null, "src/moved": "1\n", "src/c": numbered({ 9: "user" }) });
  await withOldGit(t, async () => {
    t.like(await forecast(apart, [together]), { state: "clean", conflictsWith: [] });
    t.like(await apply(apart), { state: "applied" });
    await failsWith(t, apply(together), { text: /^This takes a merge, which needs git 2\.38 or later.*2\.34\.1/ });
  });
});

test.serial("a git that cannot merge still saves the work of a child that rebased", async (t) => {
  const repo = aRepo(t, { a: numbered() }).write({ a: numbered({ 2: "user" }) });
  const worker = await aWorker(t, repo);
  repo.git("commit", "--allow-empty", "--message", "Later");
  worker.commit({ a: numbered({ 2: "user", 15: "worker" }) });
  worker.git("rebase", repo.git("rev-parse", "HEAD"));
  await withOldGit(t, async () => {
    const { ref } = await worker.capture();
    t.is(`${repo.git("show", `${ref}:a`)}\n`, numbered({ 2: "user", 15: "worker" }));
    await failsWith(t, apply(worker), { text: /moved to another commit/ });
  });
});

test("work that was applied and then stashed away survives a refresh, and applies in full", async (t) => {
  const repo = aRepo(t, { a: "1\n" });
  const worker = await aResult(t, repo, { a: "2\n" });
  await apply(worker);
  repo.git("stash");
  await worker.refresh();
  await worker.write({ b: "new\n" }).capture(2);
  t.like(await apply(worker), { changed: listed("a", "b") });
});

test("a refresh keeps a file that was forced past an ignore rule, and follows submodules", async (t) => {
  const repo = aRepo(t, { ".gitignore": "*.gen\n" });
  const pointTo = (name, digit) => {
    fs.mkdirSync(repo.at(name), { recursive: true });
    repo.git("update-index", "--add", "--cacheinfo", `160000,${digit.repeat(40)},${name}`);
    repo.git("commit", "--message", "Move a submodule");
  };
  pointTo("lib", "1");
  const worker = await aWorker(t, repo);
  worker.write({ "a.gen": "forced\n" }).git("add", "--force", "a.gen");
  await worker.capture();
  pointTo("lib", "2");
  pointTo("vendor", "3");
  await worker.refresh();
  t.like(await worker.capture(2), { changed: listed("a.gen"), notInPatch: listed() });
  await worker.refresh();
  await worker.capture(3);
  t.deepEqual(await worker.judge(), { outcome: "removable" });
});

test("a refresh that cannot write the index leaves none of the user's changes in the worktree", async (t) => {
  const repo = aRepo(t, { a: "1\n", b: "1\n" });
  const worker = await aResult(t, repo, { a: "2\n" });
  repo.write({ b: "user\n" });
  fs.writeFileSync(worker.gitPath("index.lock"), "");
  await failsWith(t, worker.refresh(), { text: /index\.lock/ });
  t.like(await worker.capture(2), { changed: listed("a") });
});

test("an apply from before a refresh that was undone comes again with the next, even after git gc", async (t) => {
  const repo = aRepo(t, { a: "1\n" });
  const worker = await aResult(t, repo, { a: "2\n" });
  await apply(worker);
  await worker.refresh();
  await worker.write({ b: "new\n" }).capture(2);
  await apply(worker);
  t.like(await undo(worker), { run: 2, onlyIn: undefined });
  t.like(await undo(worker), { run: 1, onlyIn: undefined });
  prune(repo);
  t.like(await apply(worker), { changed: listed("a", "b"), again: listed("a") });
  t.is(repo.read("a"), "2\n");
});

test.serial(
  "other results cost a forecast no git process until they change, and a damaged one is passed over",
  async (t) => {
    const repo = aRepo(t, { shared: "1\n" });
    const workers = [];
    for (const name of ["a", "b", "c", "d"])
      workers.push(await aResult(t, repo, { [name]: "own" }, { name, beside: workers[0] }));
    const [own, ...others] = workers;
    const processesFor = async (rivals, earlierRounds = 3) => {
      let count = 0;
      const counted = () => count++;
      // Records that were written in this tick of the file system's clock are not remembered yet.
      for (let round = 0; round < earlierRounds; round++) await forecast(own, rivals);
      subscribe("child_process", counted);
      await forecast(own, rivals).finally(() => unsubscribe("child_process", counted));
      return count;
    };
    t.true((await processesFor(others, 0)) > 0);
    const alone = await processesFor([]);
    t.true((await processesFor(others)) <= alone);

    await workers[1].write({ a: "clash" }).capture(2);
    fs.writeFileSync(worktreeRecordPath(others[1].place), "{");
    t.like(await forecast(own, others), { state: "clean", conflictsWith: ["b"] });
  },
);

test("a merge driver that keeps one side does not drop the user's edit unnoticed", async (t) => {
  const repo = aRepo(t, { ".gitattributes": "settings merge=ours\n", settings: "1\n", a: numbered() });
  repo.config({ "merge.ours.driver": "true" });
  const worker = await aResult(t, repo, { settings: "worker\n", a: numbered({ 2: "worker" }) });
  repo.write({ settings: "user\n", a: numbered({ 9: "user" }) });
  const { conflicts, unmarked } = await worker.refresh();
  t.deepEqual([conflicts, unmarked], [listed("settings"), listed("settings")]);
});
