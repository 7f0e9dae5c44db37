import { chmodSync, statSync, utimesSync } from "node:fs";
import test from "ava";
import { errorText } from "../../../src/text/failures.ts";
import { aPlace, aWorker, listed, reserve, startWorker } from "../../support/engine.js";
import { aRepo, initRepo, link, tempFolder, WorkTree } from "../../support/repos.js";

const PROJECT = { ".gitignore": "*.log\n", "a.txt": "aaaa\n", "src/b.txt": "b\n", "src/c.txt": "c\n", to: link("src") };

async function watchCheckout({ repository }) {
  const watch = repository.checkout.watch();
  await watch.started;
  return watch;
}

test("nothing is reported when the checkout's files did not change", async (t) => {
  const repo = aRepo(t, PROJECT).write({ "a.txt": "dirty\n", "untracked.txt": "x\n" });
  const worker = await aWorker(t, repo);
  const watch = await watchCheckout(worker.place);
  worker.write({ "a.txt": "child\n" });
  repo.write({ "ignored.log": "x\n" }).commit();
  t.deepEqual(await watch.finish(), { sourceChanges: listed() });
});

test("edits, new files, deletions, modes and links are reported from the top of the repository", async (t) => {
  const repo = aRepo(t, PROJECT).write({ "untracked.txt": "x\n" });
  const watch = await watchCheckout(aPlace(t, repo.at("src")));
  const { atime, mtime } = statSync(repo.at("a.txt"));
  repo.write({ "a.txt": "bbbb\n", "new/é.txt": "x\n", "src/b.txt": null, to: link("a.txt"), "untracked.txt": null });
  utimesSync(repo.at("a.txt"), atime, mtime);
  chmodSync(repo.at("src/c.txt"), 0o755);
  t.deepEqual(
    (await watch.finish()).sourceChanges,
    listed("a.txt", "new/é.txt", "src/b.txt", "src/c.txt", "to", "untracked.txt"),
  );
});

test("each watch reports its own interval, whatever snapshots are taken meanwhile", async (t) => {
  const repo = aRepo(t, PROJECT);
  const place = aPlace(t, repo.path);
  const early = await watchCheckout(place);
  repo.write({ "a.txt": "first\n" });
  await startWorker(place);
  const late = await watchCheckout(place);
  repo.write({ "src/b.txt": "second\n" });
  t.deepEqual((await late.finish()).sourceChanges, listed("src/b.txt"));
  t.deepEqual((await early.finish()).sourceChanges, listed("a.txt", "src/b.txt"));
});

test("a watch runs no filter, stores nothing and does not look inside nested repositories", async (t) => {
  const repo = aRepo(t, { ...PROJECT, ".gitattributes": "*.txt filter=spy\n" });
  const nested = initRepo(repo.at("nested"), { "deep/a.txt": "x\n" });
  repo.config({ "filter.spy.clean": "touch .git/filter-ran; cat" }).write({ "a.txt": "bbbb\n" });
  const gitDirectory = new WorkTree(repo.at(".git"));
  const before = gitDirectory.files();
  const watch = await watchCheckout(aPlace(t, repo.path));
  repo.write({ "a.txt": "cccc\n" });
  nested.write({ "deep/a.txt": "y\n" });
  t.deepEqual((await watch.finish()).sourceChanges, listed("a.txt"));
  t.deepEqual(gitDirectory.files(), before);
});

test("a stash made in the worktree is reported with its commit, and so is one that was dropped", async (t) => {
  const repo = aRepo(t, PROJECT);
  repo.write({ "a.txt": "the user's\n" }).git("stash");
  const worker = await aWorker(t, repo);

  const stashing = await watchCheckout(worker.place);
  worker.write({ "a.txt": "the child's\n" }).git("stash");
  t.is(repo.git("show", `${(await stashing.finish()).stash}:a.txt`), "the child's");

  const clearing = await watchCheckout(worker.place);
  worker.git("stash", "clear");
  t.is((await clearing.finish()).stash, "");
});

test("a checkout that cannot be read gives an error in place of the paths", async (t) => {
  const neverRead = await watchCheckout(aPlace(t, tempFolder(t)));
  t.regex(errorText((await neverRead.finish()).sourceChanges.error), /repository/);

  const repo = aRepo(t, PROJECT);
  const watch = await watchCheckout(aPlace(t, repo.path));
  repo.write({ ".git": null });
  t.regex(errorText((await watch.finish()).sourceChanges.error), /repository/);
});

test("ignored files that were there at the start count, and an ignored folder only if it goes", async (t) => {
  const repo = aRepo(t, { ...PROJECT, ".gitignore": "*.log\nout/\ncache/\n" });
  repo.write({ "same.log": "1\n", "src/edited.log": "1\n", "gone.log": "1\n", "out/a": "1\n", "cache/a": "1\n" });
  const watch = await watchCheckout(aPlace(t, repo.path));
  repo.write({ "src/edited.log": "22\n", "gone.log": null, "new.log": "1\n", "out/b": "1\n", cache: null });
  t.deepEqual((await watch.finish()).sourceChanges, listed("cache", "gone.log", "src/edited.log"));
});

test("our own applies and undos are left out, but not what someone else did to the same files", async (t) => {
  const lines = "1\n2\n3\n4\n5\n6\n7\n8\n";
  const repo = aRepo(t, { ...PROJECT, "before.txt": lines, "after.txt": lines });
  const worker = await aWorker(t, repo);
  const edited = lines.replace("1", "one");
  worker.write({
    "a.txt": "child\n",
    "new/d.txt": "d\n",
    "src/b.txt": null,
    "before.txt": edited,
    "after.txt": edited,
  });
  await worker.capture();
  const { checkout } = worker.repository;
  const [applying, both] = [await watchCheckout(worker.place), await watchCheckout(worker.place)];
  repo.write({ "before.txt": `${lines}more\n` });
  t.like(await checkout.apply(worker.worktree), { state: "applied" });
  repo.write({ "after.txt": `${edited}more\n` });
  t.deepEqual((await applying.finish()).sourceChanges, listed("after.txt", "before.txt"));
  t.like(await checkout.undo(worker.worktree), { state: "undone" });
  t.deepEqual((await both.finish()).sourceChanges, listed("after.txt", "before.txt"));
});

test("a watch starts from the scan of a base, unless a result has been applied since", async (t) => {
  const repo = aRepo(t, PROJECT);
  const worker = await aWorker(t, repo);
  await worker.write({ "src/b.txt": "child\n" }).capture();
  const { checkout } = worker.repository;
  const changesAfter = async (name, act) => {
    const base = await reserve([worker.place.sibling(name)]);
    await act();
    return (await checkout.watch(base).finish()).sourceChanges;
  };
  t.deepEqual(await changesAfter("second", () => repo.write({ "a.txt": "user\n" })), listed("a.txt"));
  t.deepEqual(await changesAfter("third", () => checkout.apply(worker.worktree)), listed());
  t.is(repo.read("src/b.txt"), "child\n");
});
