import * as fs from "node:fs";
import test from "ava";
import { addSubmodule } from "../../../native-checks/support/kinds.js";
import { atStep, aWorker, listed, NO_TRACES, tracesOf } from "../../support/engine.js";
import { aRepo, WorkTree } from "../../support/repos.js";
import { watchRun } from "../../support/shared-state.js";

const [LIB, INNER] = ["vendor/lib", "vendor/lib/inner"];
const inside = (tree, path = LIB) => new WorkTree(tree.at(path));
const kept = (...paths) => ({ outcome: "kept", reasons: [{ kind: "submodule-files", paths: listed(...paths) }] });

function aProject(t, { nested = false } = {}) {
  const repo = aRepo(t);
  const lib = addSubmodule(t, repo);
  const inner = nested ? addSubmodule(t, lib, "inner") : undefined;
  lib.commit({ ".gitignore": "*.o\n", "old.txt": "old\n" });
  repo.commit();
  return { repo, lib, inner };
}

/** What a user sees of a submodule. */
const viewOf = (tree) => ({
  files: Object.entries(tree.files()).filter(([path]) => !path.endsWith("/.git")),
  head: tree.git("rev-parse", "HEAD", "--symbolic-full-name", "HEAD"),
  index: tree.git("ls-files", "--stage"),
  status: tree.status(),
});

test("submodules are filled as the checkout has them, without their remotes, and do not keep the worktree", async (t) => {
  const { repo, lib, inner } = aProject(t, { nested: true });
  lib.commit({ "lib.txt": "not pushed\n" });
  lib.git("tag", "--annotate", "--message", "One", "v1");
  lib.write({ "lib.txt": "staged\n" }).git("add", "lib.txt");
  lib.write({ "lib.txt": "on disk\n", "new.txt": "new\n", "old.txt": null });
  inner.git("switch", "--quiet", "--detach");
  inner.write({ "lib.txt": "dirty\n" });
  for (const each of [lib, inner]) fs.rmSync(each.git("remote", "get-url", "origin"), { recursive: true });
  const ofUser = () => [
    repo.read(".git/config"),
    ...[lib, inner].map((each) => [each.state(), each.git("config", "-l")]),
  ];
  const before = ofUser();

  const worker = await aWorker(t, repo);
  const views = () => [LIB, INNER].map((path) => viewOf(inside(worker, path)));
  t.deepEqual(views(), [lib, inner].map(viewOf));
  worker.git("submodule", "update", "--init", "--recursive");
  worker.git("submodule", "foreach", "--recursive", "git gc --quiet --prune=now");
  t.deepEqual(views(), [lib, inner].map(viewOf));
  t.is(inside(worker).git("describe"), "v1");

  t.like(await worker.capture(), { changed: listed(), notInPatch: listed() });
  t.deepEqual(await worker.remove(), { outcome: "removed", salvaged: [] });
  t.deepEqual([tracesOf(repo, worker.place), ofUser()], [NO_TRACES, before]);
});

test("a submodule's commits outlive a gc in the checkout's, and its own stay out of the checkout's", async (t) => {
  const { repo, lib } = aProject(t);
  const worker = await aWorker(t, repo);
  const own = inside(worker).commit({ "lib.txt": "the child's\n" });
  lib.git("reset", "--quiet", "--hard", "origin/main");
  lib.git("reflog", "expire", "--expire=now", "--all");
  lib.git("gc", "--quiet", "--prune=now");
  t.deepEqual([inside(worker).damage(), inside(worker).git("show", "HEAD~:old.txt")], ["", "old"]);
  t.not(lib.tryGit("cat-file", "-e", own).status, 0);
});

test("a submodule that setup clones does not keep the worktree until it holds work", async (t) => {
  const repo = aRepo(t);
  const origin = new WorkTree(addSubmodule(t, repo).git("remote", "get-url", "origin"));
  origin.git(
    "tag",
    "--annotate",
    "--message",
    "Off any branch",
    "v0",
    origin.git("commit-tree", "-m", "x", "HEAD^{tree}"),
  );
  repo.git("submodule", "deinit", "--quiet", "--all");
  const worker = await aWorker(t, repo);
  t.deepEqual(fs.readdirSync(worker.at(LIB)), []);
  worker.git("-c", "protocol.file.allow=always", "submodule", "update", "--quiet", "--init");
  t.like(await worker.capture(), { notInPatch: listed() });
  t.deepEqual(await worker.judge(), { outcome: "removable" });
  const lib = inside(worker).config({ "user.name": "A", "user.email": "a@example.invalid" });
  lib.git("tag", "--annotate", "--message", "Notes", "v2");
  lib.git("pack-refs", "--all");
  t.like(await worker.judge(), kept(LIB));
});

const WORK = {
  "an edit in a nested submodule": (lib) => lib.write({ "inner/lib.txt": "edited\n" }),
  "content that is only staged"(lib) {
    lib.write({ "lib.txt": "staged\n" }).git("add", "lib.txt");
    lib.write({ "lib.txt": "library\n" });
  },
  "a stash": (lib) => lib.write({ "lib.txt": "stashed\n" }).git("stash"),
  "a commit that was reset away"(lib) {
    lib.commit({ "lib.txt": "draft\n" });
    lib.git("reset", "--hard", "HEAD~");
  },
};
for (const [name, act] of Object.entries(WORK)) {
  test(`${name} is notInPatch, and keeps the worktree`, async (t) => {
    const worker = await aWorker(t, aProject(t, { nested: name.includes("nested") }).repo);
    act(inside(worker));
    t.like(await worker.capture(), { changed: listed(), notInPatch: listed(`${LIB}/`) });
    t.like(await worker.remove(), kept(LIB));
  });
}

test("a salvage sets aside the changed submodule with those in it, and no other", async (t) => {
  const { repo } = aProject(t, { nested: true });
  addSubmodule(t, repo, "other");
  const worker = await aWorker(t, repo);
  const commit = inside(worker, INNER).commit({ "lib.txt": "committed\n" });
  t.like(await worker.remove({ salvage: true }), { outcome: "removed", leftovers: { paths: listed(`${LIB}/`) } });
  t.is(inside(worker.leftovers, INNER).git("rev-parse", "HEAD"), commit);
  t.deepEqual(inside(worker.leftovers).status(), [" M inner"]);
  t.false(worker.leftovers.has("git~1/modules/other"));
});

test("build output in a submodule is named and set aside, and keeps nothing", async (t) => {
  const worker = await aWorker(t, aProject(t).repo);
  inside(worker).write({ "lib.o": "built\n" });
  t.like(await worker.capture(), { notInPatch: listed(`${LIB}/lib.o`) });
  t.like(await worker.remove(), { outcome: "removed", leftovers: { paths: listed(`${LIB}/lib.o`) } });
});

test("a submodule's secret is copied, and enters no repository's objects", async (t) => {
  const { repo, lib } = aProject(t);
  const blob = lib.write({ ".env": "TOKEN=1\n", "new.txt": "x\n" }).git("hash-object", ".env");
  const worker = await aWorker(t, repo);
  t.deepEqual([worker.ready.secrets, inside(worker).read(".env")], [[`${LIB}/.env`], "TOKEN=1\n"]);
  inside(worker).git("add", "--all");
  worker.write({ "copy.txt": "TOKEN=1\n" });
  t.like(await worker.capture(), { changed: listed(), notInPatch: listed("copy.txt") });
  for (const each of [repo, lib, inside(worker)]) t.not(each.tryGit("cat-file", "-e", blob).status, 0);
  t.deepEqual(await worker.write({ "copy.txt": null }).remove(), { outcome: "removed", salvaged: [] });
});

test("a refresh follows submodules that moved, changed, came and went, and keeps their build output", async (t) => {
  const { repo, lib, inner } = aProject(t, { nested: true });
  addSubmodule(t, repo, "gone");
  const worker = await aWorker(t, repo);
  for (const each of [lib, inside(worker)]) each.write({ "lib.o": "built\n" });
  inner.commit({ "lib.txt": "newer\n" });
  lib.commit({ "old.txt": null });
  lib.write({ "lib.txt": "dirty\n" });
  repo.git("rm", "--quiet", "gone");
  const added = addSubmodule(t, repo, "added");
  t.like(await worker.refresh(), { conflicts: listed() });
  t.deepEqual(
    [LIB, INNER, "added"].map((path) => viewOf(inside(worker, path))),
    [lib, inner, added].map(viewOf),
  );
  t.like(await worker.capture(), { changed: listed(), notInPatch: listed(`${LIB}/lib.o`) });
  t.like(await worker.remove(), { outcome: "removed" });
});

test("a refresh leaves and names a submodule that both sides changed, and the result does not move it back", async (t) => {
  const { repo, lib } = aProject(t);
  const worker = await aWorker(t, repo);
  inside(worker).write({ "old.txt": "the child's\n" });
  t.like(await worker.refresh(), { conflicts: listed() });
  lib.commit({ "lib.txt": "newer\n" });
  t.like(await worker.refresh(), { unmarked: listed(LIB) });
  t.like(await worker.capture(), { changed: listed(), notInPatch: listed(`${LIB}/`) });
  worker.git("submodule", "update", "--no-fetch");
  t.deepEqual([inside(worker).read("lib.txt"), inside(worker).read("old.txt")], ["newer\n", "the child's\n"]);
});

test("a worktree can be removed after a deinit of an untouched submodule, and after its folder was deleted", async (t) => {
  const { repo } = aProject(t, { nested: true });
  const worker = await aWorker(t, repo);
  inside(worker).git("submodule", "deinit", "--quiet", "--all");
  t.deepEqual(await worker.judge(), { outcome: "removable" });
  t.is(inside(repo).git("config", "submodule.inner.active"), "true");
  fs.rmSync(worker.path, { recursive: true });
  t.like(await worker.remove(), { outcome: "removed" });
});

test("submodules work after the project was moved", async (t) => {
  const { repo } = aProject(t, { nested: true });
  const worker = await aWorker(t, repo);
  fs.renameSync(repo.path, `${repo.path}-moved`);
  const moved = worker.seenFrom(t, { checkout: `${repo.path}-moved` });
  t.like(await moved.capture(), { changed: listed(), notInPatch: listed() });
  t.deepEqual(inside(moved, INNER).status(), []);
});

test.serial("a write into a submodule after the proof stops the removal", async (t) => {
  const worker = await aWorker(t, aProject(t).repo);
  atStep(t, "removal:proved", () => inside(worker).write({ "lib.txt": "late\n" }));
  t.like(await worker.remove(), { reasons: [{ kind: "changed-during-removal", paths: listed(`${LIB}/lib.txt`) }] });
  t.is(inside(worker).read("lib.txt"), "late\n");
});

test("a child's deinit leaves the checkout's submodule registered, and the user's own deinit stands", async (t) => {
  const { repo } = aProject(t);
  const worker = await aWorker(t, repo);
  const statusAfterDeinitIn = async (tree) => {
    const run = await watchRun(worker);
    await run.command(() => tree.git("submodule", "deinit", "--quiet", "--all"));
    await run.finish();
    return [repo.git("submodule", "status")[0], repo.read(".git/config").includes("url =")];
  };
  t.deepEqual(await statusAfterDeinitIn(worker), [" ", true]);
  t.deepEqual(await statusAfterDeinitIn(repo), ["-", false]);
});

test("a submodule gets its dependencies, or the paths that are listed in it, and they leave nothing over", async (t) => {
  const { repo, lib } = aProject(t);
  lib.write({ ".gitignore": "*.o\nnode_modules\n", "node_modules/a/index.js": "a\n", "lib.o": "built\n" });
  for (const includes of [undefined, [`${LIB}/*.o`]]) {
    const worker = await aWorker(t, repo, { includes });
    t.deepEqual([inside(worker).has("node_modules/a/index.js"), inside(worker).has("lib.o")], [!includes, !!includes]);
    t.deepEqual(worker.ready.missingDependencies, includes ? [`${LIB}/node_modules`] : []);
    t.deepEqual(await worker.remove(), { outcome: "removed", salvaged: [] });
  }
});
