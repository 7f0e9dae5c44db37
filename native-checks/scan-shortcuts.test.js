// What a scan takes from elsewhere than the files and git: earlier answers, and an index that the engine wrote.
import { execFileSync } from "node:child_process";
import fs, { renameSync } from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import test from "ava";
import { mayHaveAttributes } from "../src/engine/git/filters.ts";
import { readIndex } from "../src/engine/git/index-file.ts";
import { RepoOpener } from "../src/engine/git/repo.ts";
import { settle, statAt } from "../src/engine/system/file-stats.ts";
import { targetOf } from "../src/engine/worktree/work/reading.ts";
import { openReadyWorktree } from "../src/engine/worktree/work/registration.ts";
import { CONTEXT } from "../src/engine/worktree/worktree.ts";
import { START } from "../test/support/edits.js";
import { aPlace, atStep, aWorker } from "../test/support/engine.js";
import { treeOnDisk } from "../test/support/gits-answers.js";
import { aRepo, executable, link, tempFolder, WorkTree } from "../test/support/repos.js";

const checkoutOf = (t, repo) => aPlace(t, repo.path).repository.checkout;
const snapshotOf = async (checkout) => (await checkout.snapshot()).tree;

/** A scan caches only what was written before the present tick of the file system's clock. */
async function cachedSnapshotOf(checkout) {
  await settle(Date.now());
  return snapshotOf(checkout);
}

test.serial("a process inside the checkout sees its edits, even after a copy took the checkout's place", async (t) => {
  const repo = aRepo(t, START);
  const [checkout, before] = [checkoutOf(t, repo), process.cwd()];
  t.teardown(() => process.chdir(before));
  process.chdir(repo.path);
  t.is(await snapshotOf(checkout), treeOnDisk(repo));
  repo.write({ a: "9\n", "b/a": null });
  t.is(await snapshotOf(checkout), treeOnDisk(repo));

  const old = `${tempFolder(t)}/old`;
  renameSync(repo.path, old);
  execFileSync("cp", ["-a", old, repo.path]);
  repo.write({ "c.txt": "8\n" });
  t.is(await snapshotOf(checkout), treeOnDisk(repo));
});

const FILTER = { "filter.rot.clean": "tr A-Z N-ZA-M", "filter.rot.smudge": "tr A-Z N-ZA-M" };

for (const folder of ["b", "new"]) {
  test(`a file that had no filter gets the one that its folder ${folder}/ comes back with`, async (t) => {
    const repo = aRepo(t, START, { config: FILTER }).write({ [`${folder}/key`]: "OPEN\n" });
    const checkout = checkoutOf(t, repo);
    t.is(await cachedSnapshotOf(checkout), treeOnDisk(repo));
    repo.write({ [folder]: null });
    await checkout.watch().started;
    repo.write({ [`${folder}/.gitattributes`]: "key filter=rot\n", [`${folder}/key`]: "SECRET\n" });
    t.is(repo.git("show", `${await snapshotOf(checkout)}:${folder}/key`), "FRPERG");
  });
}

test("with no attributes file on disk, a setting or a file outside a sparse checkout still converts", async (t) => {
  const bySetting = aRepo(t, START, { config: { "core.autocrlf": "input" } }).write({ dos: "one\r\n" });
  t.is(bySetting.git("cat-file", "-s", `${await snapshotOf(checkoutOf(t, bySetting))}:dos`), "4");

  const sparse = aRepo(t, { ...START, ".gitattributes": "key filter=rot\n" }, { config: FILTER });
  sparse.git("sparse-checkout", "set", "--no-cone", "/b/");
  t.false(sparse.has(".gitattributes"));
  sparse.write({ "b/key": "SECRET\n" });
  t.is(sparse.git("show", `${await snapshotOf(checkoutOf(t, sparse))}:b/key`), "FRPERG");
});

test.serial("a rule that is written after the scan still filters the file that is stored", async (t) => {
  const repo = aRepo(t, START, { config: FILTER }).write({ key: "OPEN\n" });
  const checkout = checkoutOf(t, repo);
  await cachedSnapshotOf(checkout);
  repo.write({ key: "STILL OPEN\n" });
  atStep(t, "snapshot:scanned", () => repo.write({ ".gitattributes": "key filter=rot\n", key: "SECRET\n" }));
  t.is(repo.git("show", `${await snapshotOf(checkout)}:key`), "FRPERG");
});

test("git is asked about a path whenever an attributes file has a say for it, and not otherwise", async (t) => {
  const [repo, outside] = [aRepo(t, START), new WorkTree(tempFolder(t))];
  repo.config({ "core.attributesFile": outside.at("user") });
  const opened = { ...(await new RepoOpener(repo.path).open()), systemAttributes: outside.at("system") };
  const isAsked = async (changes) =>
    (await mayHaveAttributes({ ...opened, ...changes }, ["b/c/a"], new Map())).includes("b/c/a");
  t.false(await isAsked());
  repo.write({ "d/.gitattributes": "* text\n" });
  t.false(await isAsked());
  const inRepo = [".git/info/attributes", ".gitattributes", "b/.gitattributes", "b/c/.gitattributes"];
  for (const [tree, file] of [[outside, "system"], [outside, "user"], ...inRepo.map((file) => [repo, file])]) {
    tree.write({ [file]: "* text\n" });
    t.true(await isAsked(), file);
    tree.write({ [file]: null });
    t.false(await isAsked(), file);
  }
  t.true(await isAsked({ systemAttributes: undefined }));
  t.true(await isAsked({ config: new Map([["attr.tree", "HEAD"]]) }));
  t.true(await isAsked({ config: new Map([["core.attributesfile", "~root/attributes"]]) }));
});

/** Runs `work`, and calls `act` just after the `nth` `lstat` of `file`. Says whether there were that many. */
async function afterLstat(file, nth, act, work) {
  const { lstatSync } = fs;
  let calls = 0;
  fs.lstatSync = (path, options) => {
    const stat = lstatSync(path, options);
    if (path === file && ++calls === nth) act();
    return stat;
  };
  syncBuiltinESMExports();
  await work();
  fs.lstatSync = lstatSync;
  syncBuiltinESMExports();
  return calls >= nth;
}

test.serial("an ignore file that is edited at any moment of a scan counts from the next one on", async (t) => {
  let nth = 0;
  for (let edited = true; edited; ) {
    const repo = aRepo(t, START).write({ "b/x.log": "1\n" });
    const checkout = checkoutOf(t, repo);
    await cachedSnapshotOf(checkout);
    // A new name beside it has its folder listed again.
    repo.write({ beside: "1\n" });
    const edit = () => repo.write({ ".gitignore": "# nothing\n" });
    edited = await afterLstat(repo.at(".gitignore"), ++nth, edit, () => checkout.watch().started);
    t.is(await snapshotOf(checkout), treeOnDisk(repo), `after lstat ${nth}`);
  }
  t.true(nth > 3, "the scan looks at it as a tracked file, as a cached rule file, and before git reads it");
});

test("a folder that is moved behind a link and back keeps its untracked files", async (t) => {
  const repo = aRepo(t, START).write({ "b/c/untracked": "1\n" });
  const checkout = checkoutOf(t, repo);
  const steps = [
    () => {},
    () => [renameSync(repo.at("b"), repo.at("away")), repo.write({ b: link("away") })],
    () => repo.write({ "away/c/another": "2\n" }),
    () => renameSync(repo.write({ b: null }).at("away"), repo.at("b")),
  ];
  for (const step of steps) {
    step();
    t.is(await cachedSnapshotOf(checkout), treeOnDisk(repo), String(step));
    t.is(await snapshotOf(checkout), treeOnDisk(repo), `from the cache: ${step}`);
  }
});

test("what is staged counts after a soft reset, which leaves the index a tree of its own", async (t) => {
  const repo = aRepo(t, START);
  repo.commit({ a: "later\n" });
  repo.git("reset", "--soft", "HEAD~");
  t.is(await snapshotOf(checkoutOf(t, repo)), treeOnDisk(repo));
});

test("the table of a new worktree is the one in its index, and serves only until that changes", async (t) => {
  // Enough for the index to be written in several chunks.
  const many = Array.from({ length: 1500 }, (_, n) => [`folder-${n % 7}/${"long-".repeat(9)}${n}`, `${n}\n`]);
  const repo = aRepo(t, { ...Object.fromEntries(many), empty: "", run: executable("1"), to: link("empty") });
  const worker = await aWorker(t, repo.write({ untracked: "1\n" }));
  const context = worker.worktree[CONTEXT];
  const target = targetOf(await openReadyWorktree(context));
  const tableNow = async () => (await context.files.scan.anew().read(target)).cache.table;
  const rowsOf = ({ count, stats, tree }) => [tree, Array.from({ length: count }, (_, row) => statAt(stats, row))];

  const written = await tableNow();
  t.is(await tableNow(), written);
  t.deepEqual(rowsOf(written), rowsOf(await readIndex(target.repo)));
  t.deepEqual(worker.status(), []);

  worker.git("update-index", "--chmod=+x", "empty");
  t.not(await tableNow(), written);
  const read = (await context.files.scan.read(target)).cache.table;
  t.is(await tableNow(), read, "a proof shares the table of an index that has not changed since");
  t.like(await worker.judge(), { outcome: "kept", reasons: [{ kind: "staged-content" }] });
});
