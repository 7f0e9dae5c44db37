import { closeSync, ftruncateSync, linkSync, openSync, watch, writeFileSync } from "node:fs";
import test from "ava";
import { aPlace, aWorker, failsWith, NO_TRACES, reserve, startWorker, tracesOf } from "../../support/engine.js";
import { treeOf, treeOnDisk } from "../../support/gits-answers.js";
import { baseRef } from "../../support/records.js";
import { aRepo, initRepo, lines, tempFolder, WorkTree } from "../../support/repos.js";

const MIB = 2 ** 20;
const baseOf = (place, options) => reserve([place], options);
const namesIn = (repo, commit) => lines(repo.git("ls-tree", "-r", "--name-only", commit));

function writeSparse(repo, name, bytes) {
  const file = openSync(repo.write({ [name]: "" }).at(name), "w");
  ftruncateSync(file, bytes);
  closeSync(file);
}

test("the base of a clean checkout is HEAD itself", async (t) => {
  const repo = aRepo(t, { ".gitignore": "*.log\n" }).write({ "ignored.log": "x\n" });
  const base = await baseOf(aPlace(t, repo.path));
  t.is(base.commit, repo.git("rev-parse", "HEAD"));
});

test("the base of a dirty checkout is a child of HEAD", async (t) => {
  const repo = aRepo(t).write({ "new.txt": "x\n" });
  const base = await baseOf(aPlace(t, repo.path));
  t.is(repo.git("rev-parse", `${base.commit}^@`), repo.git("rev-parse", "HEAD"));
});

test("before the first commit the base has no parent, and HEAD stays unborn", async (t) => {
  const repo = aRepo(t, null).write({ "first.txt": "x\n" });
  const worker = await aWorker(t, repo);
  t.is(repo.git("rev-parse", `${worker.ready.baseCommit}^@`), "");
  t.is(worker.read("first.txt"), "x\n");
  t.is(repo.tryGit("rev-parse", "--quiet", "--verify", "HEAD").status, 1);
  t.false(repo.has(".git/index"));
});

test("a repository with no commit and no file gives an empty worktree that can be used and removed", async (t) => {
  const worker = await aWorker(t, aRepo(t, null));
  t.deepEqual(worker.files(), {});
  t.deepEqual((await worker.write({ "first.txt": "x\n" }).capture()).changed.paths, ["first.txt"]);
  t.like(await worker.remove(), { outcome: "removed" });
});

const NOT_CHECKOUTS = {
  "a folder that is no repository": (t) => tempFolder(t),
  "a folder that is gone": (t) => `${tempFolder(t)}/gone`,
  "a checkout with a line break in its path": (t) => initRepo(`${tempFolder(t)}/two\nlines`, {}).path,
  "a bare repository"(t) {
    const folder = new WorkTree(tempFolder(t));
    folder.git("init", "--quiet", "--bare");
    return folder.path;
  },
  "the inside of a git directory": (t) => aRepo(t).at(".git"),
};

for (const [name, make] of Object.entries(NOT_CHECKOUTS)) {
  test(`${name} is refused, and no record is made`, async (t) => {
    const place = aPlace(t, make(t));
    await failsWith(t, baseOf(place), { code: "WORKSPACE_UNAVAILABLE", text: place.repository.folder.split("\n")[0] });
    t.false(new WorkTree(place.folder).has("."));
  });
}

test("a start in a subfolder snapshots the whole repository, and the child starts in the same subfolder", async (t) => {
  const repo = aRepo(t, { "pkg/a/index.js": "a\n", "root.txt": "root\n" }).write({ "root.txt": "dirty\n" });
  const worker = await startWorker(aPlace(t, repo.at("pkg/a")));
  t.like(worker.ready, { path: worker.path, cwd: worker.at("pkg/a"), checkout: repo.path });
  t.is(worker.read("root.txt"), "dirty\n");
  const result = await worker.write({ "pkg/a/index.js": "b\n", "root.txt": "child\n" }).capture();
  t.deepEqual(result.changed.paths, ["pkg/a/index.js", "root.txt"]);
});

test("a child that starts in an ignored subfolder finds that folder", async (t) => {
  const repo = aRepo(t, { ".gitignore": "scratch/\n" }).write({ "scratch/notes.txt": "x\n" });
  const worker = await startWorker(aPlace(t, repo.at("scratch")));
  t.is(worker.ready.cwd, worker.at("scratch"));
  t.true(worker.has("scratch"));
  t.deepEqual(await worker.remove(), { outcome: "removed", salvaged: [] });
});

test("nested repositories are left out, and their neighbours are saved", async (t) => {
  const repo = aRepo(t).write({ "sub-notes.txt": "x\n" });
  initRepo(repo.at("sub"), null).write({ "inner.txt": "x\n" });
  initRepo(repo.at("deep/clone"), { "inner.txt": "x\n" });
  const base = await baseOf(aPlace(t, repo.path));
  t.deepEqual(namesIn(repo, base.commit), ["README.md", "sub-notes.txt"]);
});

test("a child that waits in line gets the checkout as it was at admission, even after git gc", async (t) => {
  const repo = aRepo(t, { "a.txt": "committed\n", "b/c.txt": "c\n", "d.txt": "d\n" }).write({
    "a.txt": "at admission\n",
  });
  const atAdmission = repo.files();
  const first = aPlace(t, repo.path);
  const second = first.sibling("second");
  const base = await reserve([first, second]);
  await first.leased("cancelReservation");

  repo.write({ "a.txt": "later\n", b: "now a file\n", "d.txt": null, "d.txt/e": "e\n", "later.txt": "x\n" });
  repo.git("gc", "--quiet", "--prune=now");
  const worker = await second.create(base);
  t.deepEqual(worker.files(), atAdmission);
  t.deepEqual(worker.status(), []);
  t.deepEqual(repo.refs("refs/pi-crews-base"), [baseRef(second)]);
});

test("a snapshot is whole when git gc has pruned the objects of the one before", async (t) => {
  const repo = aRepo(t).write({ "deep/untracked.txt": "only on disk\n" });
  const place = aPlace(t, repo.path);
  await baseOf(place);
  await place.leased("cancelReservation");
  repo.git("gc", "--quiet", "--prune=now");
  const base = await baseOf(place);
  t.is(repo.damage(), "");
  t.is(treeOf(repo, base.commit), treeOnDisk(repo));
});

test("an untracked file of 2 GB is refused by name before anything is stored", async (t) => {
  const repo = aRepo(t).write({ "small.txt": "x\n" });
  writeSparse(repo, "data/dump.bin", 2000 * MIB);
  const objects = repo.git("count-objects");
  const place = aPlace(t, repo.path);
  await failsWith(t, baseOf(place), { code: "LIMIT_EXCEEDED", text: /data\/dump\.bin[\s\S]*ignore/ });
  t.is(repo.git("count-objects"), objects);
  t.deepEqual(tracesOf(repo, place), NO_TRACES);

  repo.write({ ".gitignore": "data/\n" });
  t.deepEqual(namesIn(repo, (await baseOf(place)).commit), [".gitignore", "README.md", "small.txt"]);
});

test("untracked files of over 4 GiB together are refused, naming the largest", async (t) => {
  const repo = aRepo(t);
  for (let n = 0; n < 9; n++) writeSparse(repo, `part-${n}.bin`, (490 + n) * MIB);
  await failsWith(t, baseOf(aPlace(t, repo.path)), { code: "LIMIT_EXCEEDED", text: /part-8\.bin/ });
});

test("an untracked file that grows past the limit between two snapshots is refused", async (t) => {
  const repo = aRepo(t).write({ "grows.bin": "small\n" });
  const place = aPlace(t, repo.path);
  await baseOf(place);
  writeSparse(repo, "grows.bin", 2000 * MIB);
  await failsWith(t, baseOf(place.sibling("second")), { code: "LIMIT_EXCEEDED", text: /grows\.bin/ });
});

test.serial("a cancel stops a snapshot of 100,000 files early, and the next one is whole", async (t) => {
  const repo = aRepo(t);
  const contents = 3000;
  const file = (n) => repo.at(`${n}.txt`);
  for (let n = 0; n < contents; n++) writeFileSync(file(n), `${n}\n`);
  // Hard links are made many times faster than files.
  for (let n = contents; n < 100_000; n++) linkSync(file(n % contents), file(n));
  const place = aPlace(t, repo.path);
  const cancel = new AbortController();
  const reason = new Error("Cancelled");
  const firstObject = watch(repo.at(".git/objects"), () => cancel.abort(reason));
  t.teardown(() => firstObject.close());
  await t.throwsAsync(baseOf(place, { signal: cancel.signal }), { is: reason });
  t.true(Number.parseInt(repo.git("count-objects"), 10) < contents);
  t.deepEqual(tracesOf(repo, place), NO_TRACES);
  t.is(treeOf(repo, (await baseOf(place)).commit), treeOnDisk(repo));
});

test("a snapshot goes ahead while the user's git holds the index lock", async (t) => {
  const repo = aRepo(t).write({ "new.txt": "x\n", ".git/index.lock": "" });
  t.deepEqual(namesIn(repo, (await baseOf(aPlace(t, repo.path))).commit), ["README.md", "new.txt"]);
  t.true(repo.has(".git/index.lock"));
});

test("when one child of a call cannot be reserved, none is", async (t) => {
  const repo = aRepo(t);
  const first = aPlace(t, repo.path);
  const second = first.sibling("second");
  repo.write({ [`.git/${baseRef(second)}.lock`]: "" });
  await t.throwsAsync(reserve([first, second]), {
    name: "EngineError",
  });
  t.deepEqual(tracesOf(repo, first), NO_TRACES);
});

test("the limits on untracked bytes take exactly their amount, and not one byte more", async (t) => {
  // A filter that fails stops a snapshot which the limits let through, so that it stores no gigabytes.
  const repo = aRepo(t, { ".gitattributes": "*.bin filter=stop\n" }, { config: { "filter.stop.process": "false" } });
  const place = aPlace(t, repo.path);
  writeSparse(repo, "0.bin", 512 * MIB + 1);
  const { problem } = await t.throwsAsync(baseOf(place), { code: "LIMIT_EXCEEDED" });
  t.deepEqual(problem.largest, [{ path: "0.bin", bytes: 512 * MIB + 1, files: 1 }]);
  for (let n = 0; n < 8; n++) writeSparse(repo, `${n}.bin`, 512 * MIB);
  await failsWith(t, place.repository.checkout.snapshot(), { reason: "git-failed" });
  repo.write({ "one-more.txt": "x" });
  await failsWith(t, baseOf(place), { code: "LIMIT_EXCEEDED", text: /0\.bin/ });
});
