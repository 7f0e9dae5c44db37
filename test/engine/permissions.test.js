// Root may read and write everything, so under root this file runs as another user, if that user can load the engine.
import { spawnSync } from "node:child_process";
import { chmodSync, readdirSync } from "node:fs";
import { dirname } from "node:path";
import test from "ava";
import { aPlace, aWorker, failsWith, listed, NO_TRACES, startWorker, tracesOf } from "../support/engine.js";
import { aRepo, tempFolder } from "../support/repos.js";
import { summaryOf, watchRun } from "../support/shared-state.js";

const NOBODY = 65534;
const PROJECT = { ".gitignore": "cache/\nnode_modules/\n", "a.txt": "a\n", "src/b.txt": "b\n" };

function giveUpRoot() {
  if (process.getuid() !== 0) return true;
  if (spawnSync("cat", [import.meta.filename], { uid: NOBODY, gid: NOBODY }).status !== 0) return false;
  process.setgid(NOBODY);
  process.setuid(NOBODY);
  return true;
}

const check = giveUpRoot() ? test : test.skip;

/** Narrows permissions until the test ends, wherever under `root` the paths are by then. */
function restrict(t, root, modes) {
  for (const [path, mode] of Object.entries(modes)) chmodSync(root.at(path), mode);
  t.teardown(() => spawnSync("chmod", ["-R", "u+rwX", dirname(root.path), root.place?.folder ?? root.path]));
}

for (const path of ["a.txt", "src"]) {
  check(`when ${path} in the checkout cannot be read, the error names it and nothing is left`, async (t) => {
    const repo = aRepo(t, PROJECT);
    const place = aPlace(t, repo.path);
    restrict(t, repo, { [path]: 0 });
    await failsWith(t, startWorker(place), { code: "WORKSPACE_UNAVAILABLE", text: path });
    t.deepEqual(tracesOf(repo, place), NO_TRACES);
  });
}

check("untracked files that cannot be read are left out and named, and the others come along", async (t) => {
  const repo = aRepo(t, PROJECT).write({ locked: "x\n", "others-only": "x\n", "shut/a": "x\n", "new.txt": "x\n" });
  restrict(t, repo, { locked: 0, "others-only": 0o044, shut: 0o644 });
  const worker = await aWorker(t, repo);
  t.deepEqual(Object.keys(worker.files()).sort(), [...Object.keys(PROJECT), "new.txt"].sort());
  t.deepEqual([worker.ready.leftOut, worker.ready.secrets], [["locked", "others-only"], []]);
});

check(
  "an untracked folder that cannot be read, such as a container's data, is left out as git leaves it",
  async (t) => {
    const repo = aRepo(t, PROJECT).write({ "data/db": "x\n" });
    restrict(t, repo, { data: 0 });
    t.deepEqual(Object.keys((await aWorker(t, repo)).files()).sort(), Object.keys(PROJECT));
  },
);

check("a read-only repository is refused, and nothing is left", async (t) => {
  const repo = aRepo(t, PROJECT).write({ "a.txt": "dirty\n" });
  const place = aPlace(t, repo.path);
  restrict(t, repo, { ".git": 0o555, ".git/objects": 0o555, ".git/refs": 0o555 });
  await failsWith(t, startWorker(place), { code: "WORKSPACE_UNAVAILABLE", text: /permission/i });
  t.deepEqual(tracesOf(repo, place), NO_TRACES);
});

check(
  "a folder of the child's that cannot be read is named, keeps the worktree, and is set aside by salvage",
  async (t) => {
    const worker = await aWorker(t, aRepo(t, PROJECT));
    restrict(t, worker.write({ "locked/work.txt": "x\n", "saved.txt": "x\n" }), { locked: 0 });
    t.like(await worker.capture(), { changed: listed("saved.txt"), notInPatch: listed("locked/") });
    t.deepEqual((await worker.remove()).reasons, [{ kind: "outside-git", paths: listed("locked/") }]);
    t.like(await worker.remove({ salvage: true }), { outcome: "removed", leftovers: { paths: listed("locked/") } });
  },
);

check("a file of the child's that cannot be read is never deleted", async (t) => {
  const worker = await aWorker(t, aRepo(t, PROJECT));
  restrict(t, worker.write({ "locked.txt": "x\n" }), { "locked.txt": 0 });
  await failsWith(t, worker.capture(), { text: /locked\.txt/ });
  await failsWith(t, worker.remove({ salvage: true }), { code: "WORKSPACE_UNAVAILABLE" });
  t.true(worker.has("locked.txt"));
});

check("read-only folders, as Go leaves them, are set aside or deleted like any other", async (t) => {
  const worker = await aWorker(t, aRepo(t, PROJECT));
  worker.write({ "cache/mod/a.go": "x\n", "src/cache/a": "x\n", "node_modules/a/index.js": "x\n" });
  worker.write({ "node_modules/.package-lock.json": "{}\n" });
  restrict(t, worker, { "cache/mod": 0o555, cache: 0o555, src: 0o555, "node_modules/a": 0o555 });
  t.like(await worker.remove(), { outcome: "removed", leftovers: { paths: listed("cache/", "src/cache/") } });
  await worker.repository.close();
  t.deepEqual(readdirSync(worker.place.folder).sort(), ["leftovers", "worktree.json"]);
  t.is(worker.leftovers.read("cache/mod/a.go"), "x\n");
});

check("a hooks folder that cannot be read is reported as not watched, and the rest is watched", async (t) => {
  const repo = aRepo(t, PROJECT).write({ ".git/hooks/pre-commit": "exit 0\n" });
  restrict(t, repo, { ".git/hooks": 0 });
  const worker = await aWorker(t, repo);
  const run = await watchRun(worker);
  await run.command(() => worker.git("config", "some.setting", "1"));
  const report = await run.finish();
  t.regex(report.text, /^Hooks could not be watched: .*permission denied/m);
  t.deepEqual(summaryOf(report), ["setting some.setting added"]);
});

check("what cannot be read among the ignored paths is left out, and stops no worktree", async (t) => {
  const files = ["cache/db", ...["a", "locked", "closed/a", "shut/a"].map((name) => `node_modules/${name}`)];
  const repo = aRepo(t, { ...PROJECT, ".worktreeinclude": "*.json\n" });
  repo.write(Object.fromEntries(files.map((path) => [path, "x\n"])));
  const modes = { "node_modules/closed": 0, "node_modules/locked": 0, "node_modules/shut": 0o644 };
  restrict(t, repo, { cache: 0, ...modes });
  const worker = await aWorker(t, repo);
  t.deepEqual([worker.read("node_modules/a"), worker.ready.leftOut.toSorted()], ["x\n", Object.keys(modes)]);
  t.like(await worker.remove(), { outcome: "removed" });
});

check("where the parent folder cannot be written to, a worktree lies in the home folder", async (t) => {
  const repo = aRepo(t, PROJECT);
  restrict(t, repo, { "..": 0o500 });
  await failsWith(t, aWorker(t, repo, { worktreeRoot: "../trees" }), { code: "CONFIG_INVALID", text: /denied/ });
  process.env.HOME = tempFolder(t);
  t.is((await aWorker(t, repo)).path, `${process.env.HOME}/pi-crews/project-worker`);
});
