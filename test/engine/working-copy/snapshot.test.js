import { closeSync, ftruncateSync, openSync, watch, writeFileSync } from "node:fs";
import test from "ava";
import { openRepo } from "../../../src/engine/git/repo.ts";
import { baseRef, childPlace } from "../../../src/engine/storage.ts";
import { findOversize } from "../../../src/engine/working-copy/scan/oversize.ts";
import { readCheckout } from "../../../src/engine/working-copy/snapshot.ts";
import { createWorktree } from "../../../src/engine/worktree/creation/create.ts";
import { releaseReservation, reserveWorktrees } from "../../../src/engine/worktree/creation/reservation.ts";
import { aPlace, aWorker, NO_TRACES, startWorker, tracesOf, Worker } from "../../support/engine.js";
import { treeOf, treeOnDisk } from "../../support/gits-answers.js";
import { aRepo, initRepo, lines, tempFolder, WorkTree } from "../../support/repos.js";

const MIB = 2 ** 20;
const reserve = (place, effort) => reserveWorktrees([{ place, includes: [] }], effort);
const namesIn = (repo, commit) => lines(repo.git("ls-tree", "-r", "--name-only", commit));

function writeSparse(repo, name, bytes) {
  const file = openSync(repo.write({ [name]: "" }).at(name), "w");
  ftruncateSync(file, bytes);
  closeSync(file);
}

test("the base of a clean checkout is HEAD itself", async (t) => {
  const repo = aRepo(t, { ".gitignore": "*.log\n" }).write({ "ignored.log": "x\n" });
  const base = await reserve(aPlace(t, repo.path));
  t.is(base.commit, repo.git("rev-parse", "HEAD"));
});

test("the base of a dirty checkout is a child of HEAD", async (t) => {
  const repo = aRepo(t).write({ "new.txt": "x\n" });
  const base = await reserve(aPlace(t, repo.path));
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
    const error = await t.throwsAsync(reserve(place), { code: "WORKSPACE_UNAVAILABLE" });
    t.true(error.message.includes(place.checkout.split("\n")[0]), error.message);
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
  const base = await reserve(aPlace(t, repo.path));
  t.deepEqual(namesIn(repo, base.commit), ["README.md", "sub-notes.txt"]);
});

test("a child that waits in line gets the checkout as it was at admission, even after git gc", async (t) => {
  const repo = aRepo(t, { "a.txt": "committed\n", "b/c.txt": "c\n", "d.txt": "d\n" }).write({
    "a.txt": "at admission\n",
  });
  const atAdmission = repo.files();
  const first = aPlace(t, repo.path);
  const second = childPlace(first, "second");
  const base = await reserveWorktrees([first, second].map((place) => ({ place, includes: [] })));
  await releaseReservation(first);

  repo.write({ "a.txt": "later\n", b: "now a file\n", "d.txt": null, "d.txt/e": "e\n", "later.txt": "x\n" });
  repo.git("gc", "--quiet", "--prune=now");
  const worker = new Worker(second, await createWorktree(second, base));
  t.deepEqual(worker.files(), atAdmission);
  t.deepEqual(worker.status(), []);
  t.deepEqual(repo.refs("refs/pi-crews-base"), [baseRef(second)]);
});

test("a snapshot is whole when git gc has pruned the objects of the one before", async (t) => {
  const repo = aRepo(t).write({ "deep/untracked.txt": "only on disk\n" });
  const place = aPlace(t, repo.path);
  await reserve(place);
  await releaseReservation(place);
  repo.git("gc", "--quiet", "--prune=now");
  const base = await reserve(place);
  t.is(repo.damage(), "");
  t.is(treeOf(repo, base.commit), treeOnDisk(repo));
});

test("an untracked file of 2 GB is refused by name before anything is stored", async (t) => {
  const repo = aRepo(t).write({ "small.txt": "x\n" });
  writeSparse(repo, "data/dump.bin", 2000 * MIB);
  const objects = repo.git("count-objects");
  const place = aPlace(t, repo.path);
  await t.throwsAsync(reserve(place), { code: "LIMIT_EXCEEDED", message: /data\/dump\.bin[\s\S]*ignore/ });
  t.is(repo.git("count-objects"), objects);
  t.deepEqual(tracesOf(repo, place), NO_TRACES);

  repo.write({ ".gitignore": "data/\n" });
  t.deepEqual(namesIn(repo, (await reserve(place)).commit), [".gitignore", "README.md", "small.txt"]);
});

test("untracked files of over 4 GiB together are refused, naming the largest", async (t) => {
  const repo = aRepo(t);
  for (let n = 0; n < 9; n++) writeSparse(repo, `part-${n}.bin`, (490 + n) * MIB);
  await t.throwsAsync(reserve(aPlace(t, repo.path)), { code: "LIMIT_EXCEEDED", message: /part-8\.bin/ });
});

test("an untracked file that grows past the limit between two snapshots is refused", async (t) => {
  const repo = aRepo(t).write({ "grows.bin": "small\n" });
  const place = aPlace(t, repo.path);
  await reserve(place);
  writeSparse(repo, "grows.bin", 2000 * MIB);
  await t.throwsAsync(reserve(childPlace(place, "second")), { code: "LIMIT_EXCEEDED", message: /grows\.bin/ });
});

test.serial("a cancel stops a snapshot of 100,000 files early, and the next one is whole", async (t) => {
  const repo = aRepo(t);
  const contents = 3000;
  for (let n = 0; n < 100_000; n++) writeFileSync(repo.at(`${n}.txt`), `${n % contents}\n`);
  const place = aPlace(t, repo.path);
  const cancel = new AbortController();
  const reason = new Error("Cancelled");
  const firstObject = watch(repo.at(".git/objects"), () => cancel.abort(reason));
  t.teardown(() => firstObject.close());
  await t.throwsAsync(reserve(place, { signal: cancel.signal }), { is: reason });
  t.true(Number.parseInt(repo.git("count-objects"), 10) < contents);
  t.deepEqual(tracesOf(repo, place), NO_TRACES);
  t.is(treeOf(repo, (await reserve(place)).commit), treeOnDisk(repo));
});

test("a snapshot goes ahead while the user's git holds the index lock", async (t) => {
  const repo = aRepo(t).write({ "new.txt": "x\n", ".git/index.lock": "" });
  t.deepEqual(namesIn(repo, (await reserve(aPlace(t, repo.path))).commit), ["README.md", "new.txt"]);
  t.true(repo.has(".git/index.lock"));
});

test("when one child of a call cannot be reserved, none is", async (t) => {
  const repo = aRepo(t);
  const first = aPlace(t, repo.path);
  const second = childPlace(first, "second");
  repo.write({ [`.git/${baseRef(second)}.lock`]: "" });
  await t.throwsAsync(reserveWorktrees([first, second].map((place) => ({ place, includes: [] }))), {
    name: "CrewError",
  });
  t.deepEqual(tracesOf(repo, first), NO_TRACES);
});

test("the limits on untracked bytes take exactly their amount, and not one byte more", async (t) => {
  const repo = aRepo(t);
  const oversize = async () =>
    (await findOversize(await readCheckout(await openRepo(repo.path)))).map(({ path }) => path);
  writeSparse(repo, "0.bin", 512 * MIB + 1);
  t.deepEqual(await oversize(), ["0.bin"]);
  for (let n = 0; n < 8; n++) writeSparse(repo, `${n}.bin`, 512 * MIB);
  t.deepEqual(await oversize(), []);
  repo.write({ "one-more.txt": "x" });
  await t.throwsAsync(reserve(aPlace(t, repo.path)), { code: "LIMIT_EXCEEDED", message: /0\.bin/ });
});
