import { readFileSync, rmSync, truncateSync } from "node:fs";
import test from "ava";
import { addSubmodule } from "../../../native-checks/support/kinds.js";
import { atStep, aWorker, listed } from "../../support/engine.js";
import { treeOf } from "../../support/gits-answers.js";
import { bundlePath, patchPath, resultRef } from "../../support/records.js";
import { aRepo, executable, initRepo, lines, link } from "../../support/repos.js";

const PROJECT = {
  ".gitignore": "out/\n*.log\nnode_modules/\n__pycache__/\n",
  "a.txt": "one\ntwo\n",
  "b.sh": "exit 0\n",
};

test("binary, mode, link and deletion changes survive git apply in the dirty checkout", async (t) => {
  const repo = aRepo(t, { ...PROJECT, "old.txt": "old\n" }).write({ "a.txt": "one\ntwo\nuser\n" });
  const worker = await aWorker(t, repo);
  worker.write({
    "a.txt": "one\nuser\nchild\nchild\n",
    "b.sh": executable("exit 0\n"),
    "c.bin": Buffer.from([0, 255, 1]),
    "old.txt": null,
    shortcut: link("a.txt"),
  });
  const result = await worker.capture();
  t.like(result, {
    worktreePath: worker.path,
    ref: resultRef(worker.place, 1),
    patchPath: patchPath(worker.place, 1),
    changed: listed("a.txt", "b.sh", "c.bin", "old.txt", "shortcut"),
    commits: [],
  });
  t.deepEqual(result.files.slice(0, 3), [
    { path: "a.txt", added: 2, removed: 1 },
    { path: "b.sh", added: 0, removed: 0 },
    { path: "c.bin", added: null, removed: null },
  ]);
  repo.git("apply", "--binary", result.patchPath);
  t.deepEqual(repo.files(), worker.files());
});

test("a result commit has the base as its parent, and tells git log whose work it is", async (t) => {
  const repo = aRepo(t, PROJECT).write({ "dirty.txt": "x\n" });
  const worker = await aWorker(t, repo, { name: "fix-login" });
  const result = await worker.write({ "a.txt": "new\n" }).capture(3);
  t.is(repo.git("rev-parse", result.ref), result.commit);
  t.is(repo.git("rev-parse", `${result.commit}^@`), worker.ready.baseCommit);
  const message = repo.git("log", "-1", "--format=%B", result.ref);
  for (const fact of [/fix-login/, /worker/, /\b3\b/, /Do the work/]) t.regex(message, fact);
});

test("each patch holds everything since the base, and an unchanged run gives an empty one", async (t) => {
  const worker = await aWorker(t, aRepo(t, PROJECT));
  const first = await worker.capture(1);
  t.deepEqual(first.changed, listed());
  t.is(readFileSync(first.patchPath, "utf8"), "");
  await worker.write({ "second.txt": "2\n" }).capture(2);
  t.deepEqual((await worker.write({ "third.txt": "3\n" }).capture(3)).changed, listed("second.txt", "third.txt"));
});

test("capturing the same run again replaces its result", async (t) => {
  const repo = aRepo(t, PROJECT);
  const worker = await aWorker(t, repo);
  await worker.write({ "a.txt": "first\n" }).capture();
  const again = await worker.write({ "a.txt": "again\n" }).capture();
  t.is(repo.git("show", `${again.ref}:a.txt`), "again");
  t.regex(readFileSync(again.patchPath, "utf8"), /^\+again$/m);
  t.like(await worker.remove(), { outcome: "removed" });
});

test("a capture leaves the child's files, index and HEAD alone", async (t) => {
  const worker = await aWorker(t, aRepo(t, PROJECT));
  worker.write({ "a.txt": "staged\n" }).git("add", "a.txt");
  const before = worker.write({ "a.txt": "on disk\n", "new.txt": "x\n" }).state();
  await worker.capture();
  t.deepEqual(worker.state(), before);
});

test("asking what changed makes no result", async (t) => {
  const repo = aRepo(t, PROJECT);
  const worker = await aWorker(t, repo);
  t.like(await worker.write({ "lock.json": "{}\n" }).place.leased("changes"), { changed: listed("lock.json") });
  t.deepEqual(repo.refs("refs/pi-crews"), []);
});

test("a long list of changes is cut to twenty and a count", async (t) => {
  const worker = await aWorker(t, aRepo(t, PROJECT));
  const names = Array.from({ length: 25 }, (_, n) => `new/${10 + n}.txt`);
  const result = await worker.write(Object.fromEntries(names.map((name) => [name, "x\n"]))).capture();
  t.deepEqual(result.changed, { paths: names.slice(0, 20), omitted: 5 });
  t.is(result.files.length, 20);
});

test("an ignored file that the child adds by force is in the patch", async (t) => {
  const worker = await aWorker(t, aRepo(t, PROJECT));
  worker.write({ "out/wanted.txt": "x\n" }).git("add", "--force", "out/wanted.txt");
  t.like(await worker.capture(), { changed: listed("out/wanted.txt") });
  t.deepEqual(await worker.remove(), { outcome: "removed", salvaged: [] });
});

test("a file that the child stops tracking and ignores is still on disk, so the patch does not delete it", async (t) => {
  const repo = aRepo(t, { ...PROJECT, "local/settings.json": "{}\n" }).write({ "notes.txt": "the user's\n" });
  const worker = await aWorker(t, repo);
  worker.git("rm", "--quiet", "-r", "--cached", ".");
  worker.write({ ".gitignore": "notes.txt\nlocal/\n", "local/new.json": "{}\n" }).git("add", ".");
  t.like(await worker.capture(), { changed: listed(".gitignore"), notInPatch: listed("local/new.json") });
  t.like(await worker.remove(), { outcome: "removed", leftovers: { paths: listed("local/new.json") } });
});

test("a child that narrows its own checkout deletes nothing", async (t) => {
  const worker = await aWorker(t, aRepo(t, { "near/a.txt": "a\n", "far/b.txt": "b\n" }));
  worker.git("sparse-checkout", "set", "--cone", "near");
  t.false(worker.has("far/b.txt"));
  t.deepEqual((await worker.write({ "near/a.txt": "edited\n" }).capture()).changed, listed("near/a.txt"));
  t.like(await worker.remove(), { outcome: "removed" });
});

test("a capture works after the child deleted its index", async (t) => {
  const worker = await aWorker(t, aRepo(t, PROJECT));
  rmSync(worker.gitPath("index"));
  t.deepEqual((await worker.write({ "a.txt": "edited\n" }).capture()).changed, listed("a.txt"));
});

const NOT_IN_PATCH = {
  "an ignored folder, as one entry": {
    act: (worker) => worker.write({ "out/report.md": "x\n", "out/more/data.csv": "x\n" }),
    named: ["out/"],
  },
  "an ignored file beside tracked ones": { act: (worker) => worker.write({ "run.log": "x\n" }), named: ["run.log"] },
  "an ignored file in a new folder": {
    act: (worker) => worker.write({ "new/run.log": "x\n", "new/kept.txt": "x\n" }),
    named: ["new/run.log"],
    changed: ["new/kept.txt"],
  },
  "nothing for folders that can be rebuilt": {
    act: (worker) =>
      worker.write({
        "node_modules/a/index.js": "x\n",
        "node_modules/.package-lock.json": "{}\n",
        "lib/__pycache__/a.pyc": "x\n",
        "out/CACHEDIR.TAG": "Signature: 8a477f597d28d172789f06886806bc55\n",
        "out/a.o": "x\n",
      }),
    named: [],
  },
  "a cloned repository, which is no gitlink": {
    act: (worker) => initRepo(worker.write({ "saved.txt": "x\n" }).at("vendor/clone"), { "a.txt": "x\n" }),
    named: ["vendor/clone/"],
    changed: ["saved.txt"],
  },
  "a cloned repository that the child staged": {
    act(worker) {
      initRepo(worker.at("clone"), { "a.txt": "x\n" });
      worker.git("add", "--all");
    },
    named: ["clone/"],
  },
  "a repository with no commit": {
    act: (worker) => initRepo(worker.at("fresh"), null).write({ "a.txt": "x\n" }),
    named: ["fresh/"],
  },
  "a file past the size limit": {
    act: (worker) => truncateSync(worker.write({ "huge.bin": "", "saved.txt": "x\n" }).at("huge.bin"), 2e9),
    named: ["huge.bin"],
    changed: ["saved.txt"],
  },
  "a name that git refuses": {
    act: (worker) => worker.write({ "docs/.GIT/a.txt": "x\n", "git~1": "x\n", "saved.txt": "x\n" }),
    named: ["docs/.GIT/", "git~1"],
    changed: ["saved.txt"],
  },
};

for (const [name, { act, named, changed = [] }] of Object.entries(NOT_IN_PATCH)) {
  test(`notInPatch names ${name}`, async (t) => {
    const worker = await aWorker(t, aRepo(t, PROJECT));
    act(worker);
    const result = await worker.capture();
    t.deepEqual([result.notInPatch, result.changed], [listed(...named), listed(...changed)]);
  });
}

test("notInPatch names a file written into a submodule's empty folder, which git calls clean", async (t) => {
  const repo = aRepo(t, PROJECT);
  addSubmodule(t, repo);
  repo.git("submodule", "deinit", "--quiet", "--all");
  const worker = await aWorker(t, repo);
  t.deepEqual(worker.write({ "vendor/lib/fix.txt": "x\n" }).status(), []);
  t.like(await worker.capture(), { notInPatch: listed("vendor/lib/"), changed: listed() });
});

test("a child's commits become the second parent, and are listed", async (t) => {
  const repo = aRepo(t, PROJECT);
  const worker = await aWorker(t, repo);
  const first = worker.commit({ "a.txt": "1\n" }, "First step");
  const second = worker.commit({ "a.txt": "2\n" }, "Second step: café");
  const result = await worker.write({ "loose.txt": "x\n" }).capture();
  t.deepEqual(lines(repo.git("rev-parse", `${result.commit}^@`)), [worker.ready.baseCommit, second]);
  t.deepEqual(result.commits, [
    { id: first, subject: "First step" },
    { id: second, subject: "Second step: café" },
  ]);
  t.deepEqual(result.changed, listed("a.txt", "loose.txt"));
});

for (const [name, files] of Object.entries({ "a dirty checkout": PROJECT, "a repository with no commit": null })) {
  test(`from ${name}, the bundle gives the child's commits back after the base is gone`, async (t) => {
    const repo = aRepo(t, files).write({ "dirty.txt": "uncommitted\n" });
    const worker = await aWorker(t, repo);
    const commit = worker.commit({ "a.txt": "committed by the child\n" });
    await worker.capture();
    t.like(await worker.remove(), { outcome: "removed" });
    repo.git("gc", "--quiet", "--prune=now");
    t.not(repo.tryGit("cat-file", "-e", worker.ready.baseCommit).status, 0);

    repo.git("bundle", "unbundle", bundlePath(worker.place, 1));
    repo.git("branch", "recovered", commit);
    t.is(repo.git("show", "recovered:a.txt"), "committed by the child");
    t.is(repo.damage(), "");
  });
}

test("a child that only moves HEAD back changes nothing, and its files stay reachable", async (t) => {
  const repo = aRepo(t, PROJECT);
  repo.commit({ "a.txt": "newer\n" });
  const worker = await aWorker(t, repo);
  worker.git("checkout", "--quiet", "HEAD~1");
  const result = await worker.capture();
  t.like(result, { commits: [], tree: treeOf(repo, "HEAD"), leftBase: { differing: listed("a.txt") } });
  t.is(treeOf(repo, `${result.ref}^3`), treeOf(repo, "HEAD~1"));
  t.like(await worker.remove(), { outcome: "removed" });
});

test("a child on an unborn branch is captured", async (t) => {
  const worker = await aWorker(t, aRepo(t, PROJECT));
  worker.git("checkout", "--quiet", "--orphan", "fresh");
  t.like(await worker.write({ "a.txt": "edited\n" }).capture(), { changed: listed("a.txt"), commits: [] });
});

test.serial("changes whose ref is locked at first are saved with their ref, and reported", async (t) => {
  const repo = aRepo(t, PROJECT);
  const worker = await aWorker(t, repo);
  const ref = resultRef(worker.place, 1);
  atStep(t, "capture:recorded", () => {
    repo.write({ [`.git/${ref}.lock`]: "" });
    atStep(t, "capture:hashed", () => rmSync(repo.gitPath(`${ref}.lock`)));
  });
  t.is(await worker.write({ "a.txt": "edited\n" }).worktree.saveChanges(), 1);
  t.is(repo.git("show", `${ref}:a.txt`), "edited");
});
