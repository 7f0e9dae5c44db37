// Random work in a worktree, judged by an oracle that shares no code with the engine.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { existsSync, lstatSync, readFileSync, readlinkSync } from "node:fs";
import test from "ava";
import fc from "fast-check";
import { anyEditOf, applyEdit, FILE_EDITS, START, seeded } from "../test/support/edits.js";
import { aWorker, NO_TRACES, tracesOf, withVariables } from "../test/support/engine.js";
import { records } from "../test/support/gits-answers.js";
import { SALVAGE_REFS } from "../test/support/records.js";
import { aRepo, initRepo, inScope, lines, WorkTree } from "../test/support/repos.js";
import { CACHES, DEPENDENCIES, DEPENDENCY_ACTS } from "./support/dependencies.js";
import { addSubmodule } from "./support/kinds.js";

const CHILD_ACTS = {
  stage: (worker, path, content) => worker.write({ [path]: `staged ${content}` }).tryGit("add", "--force", path),
  stageThenDelete(worker, path, content) {
    CHILD_ACTS.stage(worker, path, content);
    worker.write({ [path]: null });
  },
  addAll: (worker) => worker.tryGit("add", "--all"),
  commit: (worker, path, content) => worker.tryGit("commit", "--allow-empty", "--message", path + content),
  amend: (worker, path) => worker.tryGit("commit", "--all", "--amend", "--allow-empty", "--message", path),
  resetHard: (worker) => worker.tryGit("reset", "--hard", worker.ready.baseCommit),
  resetSoft: (worker) => worker.tryGit("reset", "--soft", "HEAD~1"),
  restoreFiles: (worker) => worker.tryGit("restore", "--source", worker.ready.baseCommit, "."),
  clean: (worker) => worker.tryGit("clean", "-d", "--force"),
  dropReflogEntry: (worker) => worker.tryGit("reflog", "delete", "HEAD@{1}"),
  expireReflog: (worker) => worker.tryGit("reflog", "expire", "--expire=all", "HEAD"),
  mark: (worker) => worker.git("update-ref", "refs/worktree/mark", "HEAD"),
  hide: (worker, path) => worker.tryGit("update-index", "--assume-unchanged", path),
  ignore: (worker, path) => worker.write({ ".gitignore": `/${path}\n` }),
  clone: (worker, path, content) => initRepo(worker.write({ [path]: null }).at(path), { inner: `inner ${content}` }),
  capture: (worker) => worker.capture(++worker.runs),
};
const ACTS = { ...FILE_EDITS, ...CHILD_ACTS };

function blobAt(folder, name) {
  const path = folder.at(name);
  const bytes = lstatSync(path).isSymbolicLink() ? readlinkSync(path, "buffer") : readFileSync(path);
  return createHash("sha1").update(`blob ${bytes.length}\0`).update(bytes).digest("hex");
}

const filesOf = (folder) => Object.keys(folder.files()).map((name) => `${blobAt(folder, name)} ${name}`);

/** Each file and staged file as "<blob> <path>", and each commit that the worktree can still name. */
function heldBy(worker) {
  const staged = records(worker, ["ls-files", "-z", "--stage"])
    .filter((entry) => !entry.startsWith("160000"))
    .map((entry) => entry.replace(/^\d+ (\w+) \d\t/, "$1 "));
  const named = ["HEAD", "ORIG_HEAD", "logs/HEAD", "refs/worktree/mark"]
    .map((name) => worker.gitPath(name))
    .filter(existsSync)
    .flatMap((path) => readFileSync(path, "utf8").match(/\b(?!0{40})[0-9a-f]{40}\b/g) ?? []);
  return [...filesOf(worker), ...staged, ...named];
}

/** The same, for what can be read from some refs. */
function reachableFrom(repo, tips) {
  const commits = lines(repo.git("rev-list", ...tips));
  const files = commits.flatMap((commit) => records(repo, ["ls-tree", "-r", "-z", commit]));
  return [...commits, ...files.map((entry) => entry.replace(/^\d+ \w+ (\w+)\t/, "$1 "))];
}

const without = (items, ...others) => [...new Set(items).difference(new Set(others.flat()))];

async function losesNothing(acts) {
  await inScope(async (scope) => {
    const repo = aRepo(scope, START).write({ a: "dirty\n", ...DEPENDENCIES });
    const worker = Object.assign(await aWorker(scope, repo), { runs: 0 });
    for (const act of acts) await applyEdit({ ...ACTS, ...DEPENDENCY_ACTS }, worker, act);
    // A copy holds nothing of its own, also after its folder was renamed.
    const copied = Object.keys(DEPENDENCIES).map((name) => blobAt(repo, name));
    const held = heldBy(worker).filter((item) => !copied.some((blob) => item.startsWith(blob)));
    const onlyHere = without(held, reachableFrom(repo, repo.refs()));

    const removal = await worker.remove();
    if (removal.outcome !== "removed") {
      assert.equal(removal.outcome, "kept");
      assert.equal((await worker.remove({ salvage: true })).outcome, "removed");
    }
    assert.deepEqual(tracesOf(repo, worker.place), NO_TRACES);
    repo.git("gc", "--quiet", "--prune=now");
    const setAside = existsSync(worker.leftovers.path) ? filesOf(worker.leftovers) : [];
    assert.deepEqual(without(onlyHere, setAside, reachableFrom(repo, ["HEAD", ...repo.refs(SALVAGE_REFS)])), []);
    assert.equal(repo.damage(), "");
  });
}

for (const store of ["libgit2", "git"]) {
  const onStore = (property, runs) => withVariables({ PI_CREWS_STORE: store }, () => fc.assert(property, seeded(runs)));

  test.serial(`${store}: whatever only the worktree held can be read back after removal and git gc`, async (t) => {
    const anyAct = fc.oneof(...[CHILD_ACTS, ACTS, DEPENDENCY_ACTS].map(anyEditOf));
    // After a last capture the files are saved, so that what else the worktree holds decides.
    const anyActs = fc
      .tuple(fc.array(anyAct, { maxLength: 10 }), fc.boolean())
      .map(([acts, captured]) => (captured ? [...acts, ["capture", "a"]] : acts));
    await t.notThrowsAsync(onStore(fc.asyncProperty(anyActs, losesNothing), 20));
  });

  test.serial(`${store}: a worktree is never refused while untouched, or untouched since its capture`, async (t) => {
    const anyEdits = fc.array(anyEditOf(FILE_EDITS), { maxLength: 8 });
    const property = fc.asyncProperty(anyEdits, anyEdits, (usersEdits, childsEdits) =>
      inScope(async (scope) => {
        const repo = aRepo(scope, START).write(DEPENDENCIES);
        for (const edit of usersEdits) applyEdit(FILE_EDITS, repo, edit);
        const worker = await aWorker(scope, repo);
        assert.deepEqual(await worker.judge(), { outcome: "removable" });
        for (const edit of childsEdits) applyEdit(FILE_EDITS, worker, edit);
        await worker.write(CACHES).capture();
        assert.equal((await worker.remove()).outcome, "removed");
        assert.ok(!["node_modules", "vendor", ".venv"].some((folder) => worker.leftovers.has(folder)));
      }),
    );
    await t.notThrowsAsync(onStore(property, 6));
  });
}

test.serial(
  "whatever only a submodule held can be read back after removal, and an untouched one keeps nothing",
  async (t) => {
    const anyUsersActs = fc.array(anyEditOf({ ...FILE_EDITS, stage: ACTS.stage, commit: ACTS.commit }), {
      maxLength: 4,
    });
    const anyActs = fc.array(fc.oneof(anyEditOf(CHILD_ACTS), anyEditOf(ACTS)), { maxLength: 4 });
    const property = fc.asyncProperty(anyUsersActs, anyActs, (usersActs, acts) =>
      inScope(async (scope) => {
        const repo = aRepo(scope);
        const users = addSubmodule(scope, repo, "lib");
        const baseCommit = users.commit(START);
        for (const act of usersActs) applyEdit(ACTS, users, act);
        const worker = await aWorker(scope, repo);
        const capture = (run) => worker.capture(run);
        const lib = Object.assign(new WorkTree(worker.at("lib")), { ready: { baseCommit }, runs: 0, capture });
        assert.deepEqual(await worker.judge(), { outcome: "removable" });
        for (const act of acts) await applyEdit(ACTS, lib, act);
        const onlyHere = without(heldBy(lib), heldBy(users), reachableFrom(users, ["--all"]));

        if ((await worker.remove()).outcome !== "removed")
          assert.equal((await worker.remove({ salvage: true })).outcome, "removed");
        const saved = new WorkTree(worker.leftovers.at("lib"));
        const setAside = saved.has(".git") ? heldBy(saved) : existsSync(saved.path) ? filesOf(saved) : [];
        assert.deepEqual(without(onlyHere, setAside), []);
        if (saved.has(".git")) assert.equal(saved.damage(), "");
      }),
    );
    await t.notThrowsAsync(fc.assert(property, seeded(10)));
  },
);
