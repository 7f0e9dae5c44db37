// What a scan takes from elsewhere than the files and git: the process's folder, earlier answers, an index that we wrote.
import { execFileSync } from "node:child_process";
import { renameSync } from "node:fs";
import { setImmediate } from "node:timers/promises";
import test from "ava";
import { attributeStamps, NO_RULES } from "../src/engine/git/attribute-stamp.ts";
import { toGitPath } from "../src/engine/git/git-path.ts";
import { readIndex } from "../src/engine/git/index-file.ts";
import { packPaths } from "../src/engine/git/path-list.ts";
import { openRepo } from "../src/engine/git/repo.ts";
import { newStatRows, statAt } from "../src/engine/system/file-stats.ts";
import { freshScanOf } from "../src/engine/working-copy/scan/scan.ts";
import { findUnlike } from "../src/engine/working-copy/scan/stat-jobs.ts";
import { readCheckout, takeSnapshot } from "../src/engine/working-copy/snapshot.ts";
import { watchCheckout } from "../src/engine/working-copy/watch.ts";
import { targetOf } from "../src/engine/worktree/work/reading.ts";
import { attach } from "../src/engine/worktree/work/registration.ts";
import { START } from "../test/support/edits.js";
import { atStep, aWorker } from "../test/support/engine.js";
import { treeOnDisk } from "../test/support/gits-answers.js";
import { aRepo, executable, link, tempFolder, WorkTree } from "../test/support/repos.js";

const snapshotOf = async (repo) => (await takeSnapshot(await openRepo(repo.path))).tree;

function enter(t, folder) {
  const before = process.cwd();
  t.teardown(() => process.chdir(before));
  process.chdir(folder);
}

test.serial("a process inside the checkout sees its edits, even after a copy took the checkout's place", async (t) => {
  const repo = aRepo(t, START);
  enter(t, repo.path);
  t.is(await snapshotOf(repo), treeOnDisk(repo));
  repo.write({ a: "9\n", "b/a": null });
  t.is(await snapshotOf(repo), treeOnDisk(repo));

  const old = `${tempFolder(t)}/old`;
  renameSync(repo.path, old);
  execFileSync("cp", ["-a", old, repo.path]);
  repo.write({ "c.txt": "8\n" });
  t.is(await snapshotOf(repo), treeOnDisk(repo));
});

test.serial("a change of the process's folder during a scan changes no answer", (t) => {
  const tree = new WorkTree(tempFolder(t)).write({ here: "1", both: "22" });
  enter(t, new WorkTree(tempFolder(t)).write({ both: "333", there: "4444" }).path);
  const input = { root: tree.path, list: packPaths(["both", "here", "there"].map(toGitPath)), stats: newStatRows(3) };
  const found = findUnlike({ ...input, fromHere: true }, 0, 3);
  t.like(found, { rows: [0, 1], absent: [2] });
  t.deepEqual(found, findUnlike({ ...input, fromHere: false }, 0, 3));
});

const FILTER = { "filter.rot.clean": "tr A-Z N-ZA-M", "filter.rot.smudge": "tr A-Z N-ZA-M" };

for (const folder of ["b", "new"]) {
  test.serial(`a file that had no filter gets the one that its folder ${folder}/ comes back with`, async (t) => {
    const repo = aRepo(t, START, { config: FILTER }).write({ [`${folder}/key`]: "OPEN\n" });
    for (let again = 0; again < 3; again++) t.is(await snapshotOf(repo), treeOnDisk(repo));
    await watchCheckout({ checkout: repo.write({ [folder]: null }).path });
    repo.write({ [`${folder}/.gitattributes`]: "key filter=rot\n", [`${folder}/key`]: "SECRET\n" });
    t.is(repo.git("show", `${await snapshotOf(repo)}:${folder}/key`), "FRPERG");
  });
}

test.serial(
  "with no attributes file on disk, a setting or a file outside a sparse checkout still converts",
  async (t) => {
    const bySetting = aRepo(t, START, { config: { "core.autocrlf": "input" } }).write({ dos: "one\r\n" });
    t.is(bySetting.git("cat-file", "-s", `${await snapshotOf(bySetting)}:dos`), "4");

    const sparse = aRepo(t, { ...START, ".gitattributes": "key filter=rot\n" }, { config: FILTER });
    sparse.git("sparse-checkout", "set", "--no-cone", "/b/");
    t.false(sparse.has(".gitattributes"));
    t.is(sparse.git("show", `${await snapshotOf(sparse.write({ "b/key": "SECRET\n" }))}:b/key`), "FRPERG");
  },
);

test.serial("a rule that is written after the scan still filters the file that is stored", async (t) => {
  const repo = aRepo(t, START, { config: FILTER }).write({ key: "OPEN\n" });
  for (let again = 0; again < 3; again++) await snapshotOf(repo);
  repo.write({ key: "STILL OPEN\n" });
  atStep(t, "snapshot:scanned", () => repo.write({ ".gitattributes": "key filter=rot\n", key: "SECRET\n" }));
  t.is(repo.git("show", `${await snapshotOf(repo)}:key`), "FRPERG");
});

test.serial("a path's stamp follows every attributes file that has a say, and no other", async (t) => {
  const [repo, outside] = [aRepo(t, START), new WorkTree(tempFolder(t))];
  repo.config({ "core.attributesFile": outside.at("user") });
  const opened = { ...(await openRepo(repo.path)), systemAttributes: outside.at("system") };
  const stamp = (changes) => attributeStamps({ ...opened, ...changes })("b/c/a");
  const first = stamp();
  t.is(first, NO_RULES);
  repo.write({ "d/.gitattributes": "* text\n" });
  t.is(stamp(), first);
  const inRepo = [".git/info/attributes", ".gitattributes", "b/.gitattributes", "b/c/.gitattributes"];
  for (const [tree, file] of [[outside, "system"], [outside, "user"], ...inRepo.map((file) => [repo, file])]) {
    tree.write({ [file]: "* text\n" });
    t.not(stamp(), first, file);
    tree.write({ [file]: null });
    t.is(stamp(), first, file);
  }
  t.is(stamp({ systemAttributes: undefined }), undefined);
  t.is(stamp({ config: new Map([["attr.tree", "HEAD"]]) }), undefined);
  t.is(stamp({ config: new Map([["core.attributesfile", "~root/attributes"]]) }), undefined);
});

test.serial("an ignore file that is edited at any moment of a scan counts from the next one on", async (t) => {
  for (let turns = 0; turns < 6; turns++) {
    const repo = aRepo(t, START).write({ "b/x.log": "1\n" });
    for (let again = 0; again < 3; again++) await snapshotOf(repo);
    // A new name beside it has its folder listed again.
    const scanning = readCheckout(await openRepo(repo.write({ beside: "1\n" }).path));
    for (let turn = 0; turn < turns; turn++) await setImmediate();
    repo.write({ ".gitignore": "# nothing\n" });
    await scanning;
    t.is(await snapshotOf(repo), treeOnDisk(repo), `after ${turns} turns`);
  }
});

test.serial("a folder that is moved behind a link and back keeps its untracked files", async (t) => {
  const repo = aRepo(t, START).write({ "b/c/untracked": "1\n" });
  const steps = [
    () => {},
    () => [renameSync(repo.at("b"), repo.at("away")), repo.write({ b: link("away") })],
    () => repo.write({ "away/c/another": "2\n" }),
    () => renameSync(repo.write({ b: null }).at("away"), repo.at("b")),
  ];
  for (const step of steps) {
    step();
    for (let again = 0; again < 2; again++) t.is(await snapshotOf(repo), treeOnDisk(repo), String(step));
  }
});

test.serial("what is staged counts after a soft reset, which leaves the index a tree of its own", async (t) => {
  const repo = aRepo(t, START);
  repo.commit({ a: "later\n" });
  repo.git("reset", "--soft", "HEAD~");
  t.is(await snapshotOf(repo), treeOnDisk(repo));
});

test.serial("the table of a new worktree is the one in its index, and serves only until that changes", async (t) => {
  // Enough for the index to be written in several chunks.
  const many = Array.from({ length: 1500 }, (_, n) => [`folder-${n % 7}/${"long-".repeat(9)}${n}`, `${n}\n`]);
  const repo = aRepo(t, { ...Object.fromEntries(many), empty: "", run: executable("1"), to: link("empty") });
  const worker = await aWorker(t, repo.write({ untracked: "1\n" }));
  const target = targetOf(await attach(worker.place));
  const tableNow = async () => (await freshScanOf(target.repo.top).read(target)).memory.table;
  const rowsOf = ({ count, stats, tree }) => [tree, Array.from({ length: count }, (_, row) => statAt(stats, row))];

  const written = await tableNow();
  t.is(await tableNow(), written);
  t.deepEqual(rowsOf(written), rowsOf(await readIndex(target.repo)));
  t.deepEqual(worker.status(), []);

  worker.git("update-index", "--chmod=+x", "empty");
  t.not(await tableNow(), written);
  t.like(await worker.judge(), { outcome: "kept", reasons: [{ kind: "staged-content" }] });
});
