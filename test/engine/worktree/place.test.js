// Where a worktree lies, and how it is found again.
import { spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { basename, dirname, join } from "node:path";
import test from "ava";
import { aPlace, aWorker, failsWith, listed, startWorker, withVariables } from "../../support/engine.js";
import { aRepo, executable, initRepo, inScope, link, tempFolder, WorkTree } from "../../support/repos.js";
import { aSmallDisk } from "../../support/small-disk.js";

const PROJECT = { ".gitignore": "out/\n", "a.txt": "a\n" };
const rootOf = (repo) => `${repo.path}.worktrees`;
const modeOf = (path) => fs.statSync(path).mode & 0o777;
const around = (repo) => new WorkTree(dirname(repo.path));

/** Also waits for the files to be deleted. */
async function removes(t, worker, options) {
  t.like(await worker.remove(options), { outcome: "removed" });
  await worker.repository.close();
}

test("worktrees lie beside the checkout in a private folder, which goes with the last of them", async (t) => {
  const repo = aRepo(t, PROJECT);
  fs.chmodSync(repo.path, 0o750);
  const [first, second] = await Promise.all(["a", "b"].map((sessionId) => aWorker(t, repo, { sessionId })));
  const names = ["project-worker", "project-worker-2"];
  t.deepEqual(
    [first.path, second.path].sort(),
    names.map((name) => join(rootOf(repo), name)),
  );
  t.deepEqual([modeOf(rootOf(repo)), modeOf(first.path)], [0o700, 0o750]);
  await removes(t, first);
  t.is(second.read("a.txt"), "a\n");
  await removes(t, second);
  t.deepEqual(fs.readdirSync(dirname(repo.path)), ["project"]);
});

test("the user's folders with the same names are neither written into nor removed", async (t) => {
  const repo = aRepo(t, PROJECT);
  const root = new WorkTree(rootOf(repo)).write({ "project-worker/notes.txt": "mine\n", shared: link("../shared") });
  fs.mkdirSync(root.at("project-worker-2"));
  const before = root.files();
  const worker = await aWorker(t, repo);
  t.deepEqual([basename(worker.path), modeOf(worker.path)], ["project-worker-3", 0o700]);
  await removes(t, worker);
  t.deepEqual([root.files(), fs.readdirSync(root.at("project-worker-2"))], [before, []]);

  root.write({ "project-worker": null, "project-worker-2": null, shared: null });
  await removes(t, await aWorker(t, repo));
  t.deepEqual(fs.readdirSync(root.path), []);
});

test("a worktree that took the name of a deleted one is not mistaken for it", async (t) => {
  const repo = aRepo(t, PROJECT);
  const old = await aWorker(t, repo, { sessionId: "old" });
  fs.rmSync(old.path, { recursive: true });
  t.not((await aWorker(t, repo, { sessionId: "early" })).path, old.path, "git still has that path on record");
  repo.git("worktree", "prune");
  const later = (await aWorker(t, repo, { sessionId: "later" })).write({ "work.txt": "work\n" });
  t.is(later.path, old.path);
  await failsWith(t, old.capture(), { reason: "worktree-removed" });
  await removes(t, old, { salvage: true });
  t.deepEqual((await later.capture()).changed, listed("work.txt"));
});

const NOT_BESIDE = {
  "lies in a repository": (parent) => initRepo(parent.path, null),
  "holds a workspace manifest": (parent) => parent.write({ "package.json": '{ "workspaces": ["*"] }' }),
  "has a file in the way": (parent) => parent.write({ "project.worktrees": "mine\n" }),
};

for (const [name, spoil] of Object.entries(NOT_BESIDE)) {
  test.serial(`where the parent folder ${name}, the worktree lies in the home folder`, async (t) => {
    const [repo, HOME] = [aRepo(t, PROJECT), tempFolder(t)];
    spoil(around(repo));
    const worker = await withVariables({ HOME }, () => aWorker(t, repo));
    t.is(worker.path, join(HOME, "pi-crews/project-worker"));
    await removes(t, worker);
    t.deepEqual(fs.readdirSync(HOME), []);
  });
}

test.serial(
  "a home folder that is the checkout does not see its worktrees, and a clone named pi-crews is left alone",
  async (t) => {
    const repo = aRepo(t, { ".gitignore": "/pi-crews/\n" });
    initRepo(repo.at("pi-crews"), null);
    initRepo(dirname(repo.path), null);
    const worker = await withVariables({ HOME: repo.path }, () => aWorker(t, repo));
    t.deepEqual([worker.path, repo.status()], [repo.at("pi-crews-2/project-worker"), []]);
  },
);

test("an unusable worktreeRoot is refused before anything is made", async (t) => {
  const repo = aRepo(t, PROJECT);
  around(repo).write({ file: "x\n", alias: link("project") });
  const before = [around(repo).files(), repo.refs()];
  const roots = {
    trees: /inside/,
    ".": /inside/,
    "../alias/new": /inside/,
    "../file": /written/,
    "../file/x": /written/,
  };
  for (const [worktreeRoot, text] of Object.entries(roots)) {
    const place = aPlace(t, repo.path, { worktreeRoot });
    await failsWith(t, startWorker(place), { code: "CONFIG_INVALID", text });
    t.false(fs.existsSync(place.folder));
  }
  t.deepEqual([around(repo).files(), repo.refs()], before);
});

const MOVES = {
  "the folder around both is renamed"(repo, _worker, elsewhere) {
    for (const path of [repo.path, rootOf(repo)]) fs.renameSync(path, join(elsewhere, basename(path)));
    return [join(elsewhere, "project"), join(elsewhere, "project.worktrees/project-worker")];
  },
  "the project and its worktrees are renamed"(repo, _worker, elsewhere) {
    fs.renameSync(rootOf(repo), join(elsewhere, "new.worktrees"));
    fs.renameSync(repo.path, join(elsewhere, "new"));
    return [join(elsewhere, "new"), join(elsewhere, "new.worktrees/project-worker")];
  },
  "git worktree move"(repo, worker, elsewhere) {
    repo.git("worktree", "move", worker.path, join(elsewhere, "moved"));
    return [repo.path, join(elsewhere, "moved")];
  },
};

for (const [name, move] of Object.entries(MOVES)) {
  test(`after ${name}, the worktree is found, repaired and removed`, async (t) => {
    const repo = aRepo(t, PROJECT);
    const old = (await aWorker(t, repo)).write({ "work.txt": "work\n" });
    const [checkout, path] = move(repo, old, tempFolder(t));
    const worker = old.seenFrom(t, { checkout });
    t.deepEqual((await worker.repository.list())[0].items, [{ kind: "worktree", path }]);
    t.like(await worker.capture(), { worktreePath: path, changed: listed("work.txt") });
    t.deepEqual([worker.status(), new WorkTree(checkout).worktrees()], [["?? work.txt"], [path]]);
    await removes(t, worker);
    t.deepEqual([[path, rootOf(repo)].filter(fs.existsSync), new WorkTree(checkout).worktrees()], [[], []]);
  });
}

test("a worktree whose records were deleted is still listed, and keeps its work", async (t) => {
  const repo = aRepo(t, PROJECT);
  const old = (await aWorker(t, repo)).write({ "work.txt": "work\n" });
  fs.rmSync(old.place.folder, { recursive: true });
  const worker = old.seenFrom(t);
  t.deepEqual((await worker.repository.list())[0].items, [{ kind: "worktree", path: old.path }]);
  t.like(await worker.remove(), { outcome: "kept" });
  await removes(t, worker, { salvage: true });
  t.is(repo.git("show", "refs/pi-crews-salvage/session/worker/files:work.txt"), "work");
  t.false(fs.existsSync(rootOf(repo)));
});

function pruneWhileAway(repo) {
  fs.renameSync(rootOf(repo), `${repo.path}.away`);
  repo.git("worktree", "prune");
  fs.renameSync(`${repo.path}.away`, rootOf(repo));
}

test("after git worktree prune, capture, apply and salvage work, and the child's commit is still its HEAD", async (t) => {
  const repo = aRepo(t, { ...PROJECT, "in/b.txt": "b\n", "outside/c.txt": "c\n" });
  repo.git("sparse-checkout", "set", "in");
  const worker = await aWorker(t, repo.write({ ".env": "SECRET\n" }));
  worker.write({ "own.txt": "own\n" }).git("add", "own.txt");
  worker.git("commit", "--message", "Own");
  const head = worker.git("rev-parse", "HEAD");
  await worker.write({ "a.txt": "saved\n" }).capture();
  worker.write({ "in/late.txt": "late\n" });

  pruneWhileAway(repo);
  t.deepEqual(repo.worktrees(), []);
  const copy = join(tempFolder(t), "copy");
  fs.cpSync(repo.path, copy, { recursive: true });
  await failsWith(t, worker.seenFrom(t, { checkout: copy }).capture(2), { reason: "not-our-worktree" });
  t.deepEqual((await worker.capture(2)).changed, listed("a.txt", "in/late.txt", "own.txt"));
  t.deepEqual([worker.git("rev-parse", "HEAD"), repo.worktrees()], [head, [worker.path]]);
  const settings = (await worker.place.leased("open")).gitSettings.flatMap(({ key, value }) => [
    "-c",
    `${key}=${value}`,
  ]);
  t.is(worker.git(...settings, "check-ignore", ".env"), ".env");

  pruneWhileAway(repo);
  t.like(await worker.repository.checkout.apply(worker.worktree), { state: "applied" });
  t.is(repo.read("in/late.txt"), "late\n");

  pruneWhileAway(repo);
  worker.write({ "stray.txt": "stray\n" });
  t.like(await worker.judge(), { reasons: [{ kind: "changed-files", paths: listed("stray.txt") }] });
  await removes(t, worker, { salvage: true });
  t.deepEqual([repo.git("show", "refs/pi-crews-salvage/session/worker/files:stray.txt"), repo.damage()], ["stray", ""]);
});

test("a pruned worktree with a submodule is captured, and the submodule's files are set aside", async (t) => {
  const repo = aRepo(t, PROJECT);
  repo.git("-c", "protocol.file.allow=always", "submodule", "add", aRepo(t).path, "sub");
  repo.commit();
  const worker = (await aWorker(t, repo)).write({ "a.txt": "work\n", "sub/new.txt": "new\n" });
  pruneWhileAway(repo);
  t.like(await worker.capture(), { changed: listed("a.txt") });
  t.deepEqual(worker.status(), [" M a.txt"]);
  t.like(await worker.remove(), { outcome: "kept" });
  await removes(t, worker, { salvage: true });
  t.is(worker.leftovers.read("sub/new.txt"), "new\n");
});

const crate = (name, dependency, source) => ({
  "Cargo.toml": `[package]\nname = "${name}"\nversion = "0.1.0"\nedition = "2021"\n[dependencies]\n${dependency}\n`,
  "src/lib.rs": source,
});

test("what manifests and links reach by ../ is reached from the worktree, and outlives its removal", async (t) => {
  const repo = initRepo(join(tempFolder(t), "code/project"), {
    ...crate("project", 'shared = { path = "../my shared" }\nfar = { path = "../../far" }', ""),
    "requirements.txt": "\ufeff-e ../tools\r\n-e ../absent\r\n",
    "docs/theme": link("../../theme/dark"),
  });
  const parent = around(repo).write({
    "tools/x": "1",
    "theme/dark/x": "2",
    "util/x": "3",
    "other/x": "4",
    "../far/x": "5",
  });
  new WorkTree(parent.at("my shared")).write(crate("shared", 'util = { path = "../util" }', "shared"));
  const before = parent.files();
  const worker = await aWorker(t, repo);
  const read = ["../my shared/src/lib.rs", "../tools/x", "docs/theme/x", "../util/x"].map((path) => worker.read(path));
  t.deepEqual(
    [read, worker.has("../other"), worker.ready.notCopied],
    [["shared", "1", "2", "3"], false, ["../../far"]],
  );
  await removes(t, worker);
  const isOutsideGit = ([path]) => !path.startsWith("project/.git/");
  t.deepEqual(Object.entries(parent.files()).filter(isOutsideGit), Object.entries(before).filter(isOutsideGit));
});

test("two projects with one worktreeRoot each reach their own ../shared", async (t) => {
  const worktreeRoot = join(tempFolder(t), "trees");
  const workers = [];
  for (const text of ["first", "second"]) {
    const repo = aRepo(t, { "go.mod": "replace example.invalid/shared => ../shared\n" });
    around(repo).write({ "shared/x": text });
    workers.push(await aWorker(t, repo, { worktreeRoot }));
  }
  t.deepEqual(
    workers.map((worker) => worker.read("../shared/x")),
    ["first", "second"],
  );
  for (const worker of workers) await removes(t, worker);
  t.false(fs.existsSync(worktreeRoot));
});

const withDisks = (await inScope(aSmallDisk)) ? test.serial : test.serial.skip;

withDisks("a checkout that is a disk of its own has its worktrees in the home folder", async (t) => {
  const [repo, HOME] = [initRepo(aSmallDisk(t).path, PROJECT), tempFolder(t)];
  t.is(dirname((await withVariables({ HOME }, () => aWorker(t, repo))).path), join(HOME, "pi-crews"));
});

withDisks("leftovers cross to the disk of the records whole, and stay where they are while that is full", async (t) => {
  const disk = aSmallDisk(t);
  const worker = await aWorker(t, aRepo(t, PROJECT), { agentDir: disk.path });
  worker.write({ "out/run": executable("1\n"), "out/ü/large": Buffer.alloc(600_000, 7), "out/latest": link("run") });
  fs.chmodSync(worker.at("out/ü"), 0o700);
  spawnSync("mkfifo", [worker.at("out/pipe")]);
  const { "out/pipe": _, ".gitignore": __, "a.txt": ___, ...work } = worker.files();
  const ballast = new WorkTree(disk.path).write({ ballast: Buffer.alloc(1_700_000) });
  await failsWith(t, worker.remove(), { reason: "disk-full" });
  ballast.write({ ballast: null });
  await removes(t, worker);
  t.deepEqual([worker.leftovers.files(), modeOf(worker.leftovers.at("out/ü"))], [work, 0o700]);
  t.deepEqual(fs.readdirSync(worker.place.folder).sort(), ["leftovers", "worktree.json"]);
  t.false(fs.existsSync(dirname(worker.path)));
});
