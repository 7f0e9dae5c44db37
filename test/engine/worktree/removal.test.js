import { cpSync, existsSync, readdirSync, readFileSync, renameSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import test from "ava";
import { atStep, aWorker, failsWith, listed, NO_TRACES, startWorker, tracesOf } from "../../support/engine.js";
import { gitIsAtLeast } from "../../support/gits-answers.js";
import { placeOf, resultRef, worktreeRecordPath } from "../../support/records.js";
import { aRepo, initRepo, link, tempFolder, WorkTree } from "../../support/repos.js";

const PROJECT = { ".gitignore": "out/\n*.log\nnode_modules/\n.venv/\ntarget/\n", "src/a.txt": "aaaa\n" };

async function aFinishedWorker(t) {
  const repo = aRepo(t, PROJECT);
  const worker = await aWorker(t, repo);
  const result = await worker.write({ "src/work.txt": "captured\n" }).capture();
  return { repo, worker, result };
}

test("a removal deletes the folder and the refs, leaves the patch, and spares a child with a longer name", async (t) => {
  const { repo, worker, result } = await aFinishedWorker(t);
  const neighbour = await startWorker(worker.place.sibling("worker-2"));
  await neighbour.capture();
  t.deepEqual(await worker.remove(), { outcome: "removed", salvaged: [] });
  await worker.repository.close();
  t.deepEqual(readdirSync(worker.place.folder).sort(), ["runs", "worktree.json"]);
  t.deepEqual(repo.worktrees(), [neighbour.path]);
  t.deepEqual(tracesOf(repo, worker.place).refs, [
    "refs/pi-crews-base/session/worker-2",
    resultRef(neighbour.place, 1),
  ]);
  repo.git("apply", result.patchPath);
  t.is(repo.read("src/work.txt"), "captured\n");
});

test("a removed worktree cannot be opened or captured again", async (t) => {
  const { worker } = await aFinishedWorker(t);
  await worker.remove();
  await failsWith(t, worker.place.leased("open"), { code: "WORKSPACE_UNAVAILABLE", text: /was removed/ });
  await t.throwsAsync(worker.capture(2), { code: "WORKSPACE_UNAVAILABLE" });
});

test("a restart sweeps nothing", async (t) => {
  const { repo, worker } = await aFinishedWorker(t);
  const before = [worker.write({ "stray.txt": "x\n" }).state(), tracesOf(repo, worker.place)];
  t.is(await worker.place.recover(), "ready");
  t.deepEqual([worker.state(), tracesOf(repo, worker.place)], before);
});

test("ignored files move to the leftovers, and only folders that can be rebuilt are deleted", async (t) => {
  const { worker } = await aFinishedWorker(t);
  initRepo(worker.at("out/clone"), { "a.txt": "inner\n" });
  worker.write({
    "out/report.md": "the only output\n",
    "src/é.log": "log\n",
    "src/node_modules/a/index.js": "x\n",
    "src/node_modules/.package-lock.json": "{}\n",
    ".venv/pyvenv.cfg": "home = /usr/bin\n",
    "target/CACHEDIR.TAG": "Signature: 8a477f597d28d172789f06886806bc55\n",
  });
  const { leftovers } = await worker.remove();
  t.like(leftovers, { folder: worker.leftovers.path, paths: listed("out/", "src/é.log") });
  t.true(leftovers.bytes > 0);
  t.is(worker.leftovers.read("out/report.md"), "the only output\n");
  t.is(new WorkTree(worker.leftovers.at("out/clone")).git("show", "HEAD:a.txt"), "inner");
});

test("a removal follows no link out of the worktree", async (t) => {
  const outside = new WorkTree(tempFolder(t)).write({ "deep/precious.txt": "x\n" });
  const { worker } = await aFinishedWorker(t);
  await worker.write({ shortcut: link(outside.path), "node_modules/linked": link(outside.path) }).capture(2);
  t.like(await worker.remove(), { outcome: "removed" });
  await worker.repository.close();
  t.true(outside.has("deep/precious.txt"));
});

test("the user's own worktree on a disk that is not mounted stays registered", async (t) => {
  const { repo, worker } = await aFinishedWorker(t);
  const theirs = join(tempFolder(t), "worktree");
  repo.git("worktree", "add", "--quiet", "--detach", theirs);
  rmSync(theirs, { recursive: true });
  t.like(await worker.remove(), { outcome: "removed" });
  t.deepEqual(repo.worktrees(), [theirs]);
});

const LATE_CHANGES = {
  "a file is added": [(worker) => worker.write({ "src/late.txt": "late\n" }), "src/late.txt"],
  "a file is added in a new folder": [(worker) => worker.write({ "new/deep/late.txt": "late\n" }), "new/deep/late.txt"],
  "a file is rewritten at the same size": [(worker) => worker.write({ "src/a.txt": "bbbb\n" }), "src/a.txt"],
  "a captured file is rewritten": [(worker) => worker.write({ "src/work.txt": "CAPTURED\n" }), "src/work.txt"],
  "the ignore rules change": [(worker) => worker.write({ ".gitignore": "" }), ".gitignore or .gitattributes"],
  "a repository is made": [(worker) => initRepo(worker.at("late"), {}), "late"],
  "a commit is made": [(worker) => worker.git("commit", "--quiet", "--allow-empty", "--message", "Late"), ".git"],
  "a ref of its own is made": [(worker) => worker.git("update-ref", "refs/worktree/late", "HEAD"), ".git"],
};

for (const [name, [change, path]] of Object.entries(LATE_CHANGES)) {
  test.serial(`when ${name} between the proof and the delete, the worktree is kept whole`, async (t) => {
    const { repo, worker } = await aFinishedWorker(t);
    let before;
    atStep(t, "removal:proved", () => {
      change(worker);
      before = [worker.state(), tracesOf(repo, worker.place)];
    });
    t.deepEqual((await worker.remove()).reasons, [{ kind: "changed-during-removal", paths: listed(path) }]);
    t.deepEqual([worker.state(), tracesOf(repo, worker.place)], before);
    await t.notThrowsAsync(worker.capture(2));
  });
}

test.serial("a file that is written into an ignored folder after the proof still reaches the leftovers", async (t) => {
  const { worker } = await aFinishedWorker(t);
  worker.write({ "out/early.md": "early\n" });
  atStep(t, "removal:renamed", () => new WorkTree(placeOf(worker.place).aside).write({ "out/late.md": "late\n" }));
  t.like(await worker.remove(), { outcome: "removed" });
  t.is(worker.leftovers.read("out/late.md"), "late\n");
});

const ANSWERS_TO_A_LATE_WRITER = {
  "removal:renamed": async (t, removal) => t.like(await removal, { outcome: "kept" }),
  "removal:confirmed": (t, removal) => failsWith(t, removal, { code: "WORKSPACE_UNAVAILABLE" }),
};

for (const [step, assertAnswer] of Object.entries(ANSWERS_TO_A_LATE_WRITER)) {
  test.serial(
    `a writer that makes the folder again at ${step} loses nothing, and neither does the child`,
    async (t) => {
      const { worker } = await aFinishedWorker(t);
      atStep(t, step, () => worker.write({ "src/work.txt": "late\n" }));
      await assertAnswer(t, worker.remove());
      t.is(worker.read("src/work.txt"), "captured\n");
      t.true(Object.values(worker.files()).includes('file "late\\n"'));
      t.like(await worker.remove(), { outcome: "kept", reasons: [{ kind: "changed-files" }] });
    },
  );
}

test.serial("when git fails to unregister the worktree, it is kept whole with its refs", async (t) => {
  const { repo, worker } = await aFinishedWorker(t);
  const before = [worker.write({ "out/report.md": "x\n" }).state(), tracesOf(repo, worker.place)];
  atStep(t, "removal:confirmed", () => repo.git("worktree", "lock", worker.path));
  await failsWith(t, worker.remove(), { code: "WORKSPACE_UNAVAILABLE" });
  t.deepEqual([worker.state(), tracesOf(repo, worker.place)], before);
  repo.git("worktree", "unlock", worker.path);
  t.like(await worker.remove(), { outcome: "removed" });
});

test.serial(
  "a removal that could not delete its refs is finished by the next, which names the leftovers",
  async (t) => {
    const { repo, worker, result } = await aFinishedWorker(t);
    worker.write({ "out/report.md": "x\n" });
    atStep(t, "removal:unregistered", () => repo.git("update-ref", result.ref, "HEAD"));
    await failsWith(t, worker.remove(), { reason: "engine-failed" });
    repo.git("update-ref", result.ref, result.commit);
    t.like(await worker.remove(), { outcome: "removed", leftovers: { paths: listed("out/") } });
    t.deepEqual(tracesOf(repo, worker.place), NO_TRACES);
  },
);

test.serial("a git gc between the proof and the delete keeps nothing", async (t) => {
  const { repo, worker } = await aFinishedWorker(t);
  atStep(t, "removal:proved", () => repo.git("gc", "--quiet"));
  t.like(await worker.remove(), { outcome: "removed" });
});

test.serial("a removal whose entry git has already deleted is finished, not undone into an orphan", async (t) => {
  const { repo, worker } = await aFinishedWorker(t);
  atStep(t, "removal:confirmed", () => repo.git("worktree", "prune"));
  t.like(await worker.remove(), { outcome: "removed" });
  t.deepEqual(tracesOf(repo, worker.place), NO_TRACES);
});

test.serial("branches that git packs while the refs are being deleted all remain", async (t) => {
  const { repo, worker } = await aFinishedWorker(t);
  repo.git("pack-refs", "--all");
  atStep(t, "removal:unregistered", () => {
    repo.git("branch", "made-meanwhile");
    repo.git("pack-refs", "--all");
  });
  t.like(await worker.remove(), { outcome: "removed" });
  t.deepEqual(repo.refs(), ["refs/heads/made-meanwhile", "refs/heads/main"]);
});

test("when the folder was deleted by hand, the refs go, unless the index holds something", async (t) => {
  const { repo, worker } = await aFinishedWorker(t);
  const gitDirectory = new WorkTree(worker.git("rev-parse", "--absolute-git-dir"));
  const cleanIndex = readFileSync(gitDirectory.at("index"));
  worker.write({ "src/a.txt": "only staged\n" }).git("add", "src/a.txt");
  rmSync(worker.path, { recursive: true });
  t.deepEqual((await worker.remove()).reasons, [{ kind: "staged-content", paths: listed("src/a.txt") }]);
  gitDirectory.write({ index: cleanIndex });
  t.like(await worker.remove(), { outcome: "removed" });
  t.deepEqual(tracesOf(repo, worker.place), NO_TRACES);
});

test.serial("a folder that was missing during the proof and comes back is kept", async (t) => {
  const { worker } = await aFinishedWorker(t);
  const elsewhere = join(tempFolder(t), "moved");
  renameSync(worker.write({ "stray.txt": "x\n" }).path, elsewhere);
  atStep(t, "removal:proved", () => renameSync(elsewhere, worker.path));
  t.like(await worker.remove(), { reasons: [{ kind: "changed-during-removal" }] });
  t.true(worker.has("stray.txt"));
});

const NOT_OURS = {
  "a link to the worktree"(t, worker) {
    const elsewhere = join(tempFolder(t), "moved");
    renameSync(worker.path, elsewhere);
    symlinkSync(elsewhere, worker.path);
  },
  "a plain folder": (_t, worker) => worker.write({ ".git": null }),
  "a repository of its own": (_t, worker) => initRepo(worker.write({ ".git": null }).path, {}),
  "a folder that points to another worktree's entry"(t, worker, repo) {
    const theirs = join(tempFolder(t), "theirs");
    repo.git("worktree", "add", "--quiet", "--detach", theirs);
    cpSync(join(theirs, ".git"), worker.at(".git"));
  },
};

for (const [name, spoil] of Object.entries(NOT_OURS)) {
  test.serial(`${name} is refused by name, also with salvage and when it appears after the proof`, async (t) => {
    const { repo, worker } = await aFinishedWorker(t);
    let before;
    atStep(t, "removal:proved", () => {
      spoil(t, worker, repo);
      before = [worker.files(), tracesOf(repo, worker.place)];
    });
    for (const attempt of [() => worker.remove(), () => worker.judge(), () => worker.remove({ salvage: true })])
      await failsWith(t, attempt(), { code: "WORKSPACE_UNAVAILABLE", text: worker.path });
    t.deepEqual([worker.files(), tracesOf(repo, worker.place)], before);
  });
}

test("a copy of the project cannot remove the original's worktree, and a moved project can", async (t) => {
  const { repo, worker } = await aFinishedWorker(t);
  const elsewhere = join(tempFolder(t), "elsewhere");
  cpSync(repo.path, elsewhere, { recursive: true });
  const seenFromElsewhere = worker.seenFrom(t, { checkout: elsewhere });
  await failsWith(t, seenFromElsewhere.remove(), { reason: "not-our-worktree" });
  rmSync(repo.path, { recursive: true });
  t.like(await seenFromElsewhere.remove(), { outcome: "removed" });
});

test("a damaged record is named, and nothing is removed", async (t) => {
  const { worker } = await aFinishedWorker(t);
  new WorkTree(worker.place.folder).write({ "worktree.json": "{" });
  await failsWith(t, worker.remove({ salvage: true }), {
    reason: "damaged-record",
    text: worktreeRecordPath(worker.place),
  });
  t.true(existsSync(worker.path));
});

const withReftable = gitIsAtLeast(45) ? test.serial : test.serial.skip;

withReftable("with reftable, a git gc after the proof keeps nothing, and a new name for a commit does", async (t) => {
  const repo = aRepo(t, PROJECT, { init: ["--ref-format=reftable"] });
  const worker = await aWorker(t, repo);
  const stray = (message) => worker.git("commit-tree", "-m", message, "HEAD^{tree}");
  const base = worker.ready.baseCommit;
  const namings = [
    [
      ["refs/worktree/kept", stray("a")],
      ["-d", "refs/worktree/kept"],
    ],
    [
      ["ORIG_HEAD", stray("b")],
      ["-d", "ORIG_HEAD"],
    ],
  ];
  for (const [make, takeBack] of namings) {
    atStep(t, "removal:proved", () => worker.git("update-ref", ...make));
    t.is((await worker.remove()).reasons[0].kind, "changed-during-removal");
    worker.git("update-ref", ...takeBack);
  }
  atStep(t, "removal:proved", () => [stray("c"), base].map((commit) => worker.git("update-ref", "HEAD", commit)));
  t.is((await worker.remove()).reasons[0].kind, "changed-during-removal");

  atStep(t, "removal:saved", () => repo.git("gc", "--quiet"));
  t.like(await worker.remove({ salvage: true }), { outcome: "removed" });
});
