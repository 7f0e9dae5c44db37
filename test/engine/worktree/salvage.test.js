import { appendFileSync, rmSync, statSync } from "node:fs";
import test from "ava";
import { addSubmodule } from "../../../native-checks/support/kinds.js";
import { aWorker, NO_TRACES, tracesOf } from "../../support/engine.js";
import { baseRef, salvageRefs, worktreeRecordPath } from "../../support/records.js";
import { aRepo, WorkTree } from "../../support/repos.js";
import { PROJECT, UNSAVED } from "../../support/unsaved.js";

/** Salvages, and then lets git delete whatever no ref holds. Gives a reader of the salvaged refs. */
async function salvage(t, repo, worker) {
  const removal = await worker.remove({ salvage: true });
  t.like(removal, { outcome: "removed" });
  t.deepEqual(removal.salvaged.toSorted(), repo.refs(salvageRefs(worker.place)));
  t.deepEqual(tracesOf(repo, worker.place), NO_TRACES);
  repo.git("gc", "--quiet", "--prune=now");
  t.is(repo.damage(), "");
  return (name) => repo.git("show", `${salvageRefs(worker.place)}/${name}`);
}

const exists = (repo, id) => repo.tryGit("cat-file", "-e", id).status === 0;

test("files, staged content, stray commits and own refs go to refs, and the rest to the leftovers", async (t) => {
  const repo = aRepo(t, PROJECT);
  const worker = await aWorker(t, repo);
  const [{ commits }] = [
    "a commit that was reset away",
    "content that was staged and then overwritten",
    "a new file",
    "a ref of its own, refs/worktree/mark",
    "a cloned repository",
    "a name that git refuses",
    "a file past the size limit",
  ].map((name) => UNSAVED[name].act(worker));
  const read = await salvage(t, repo, worker.write({ "run.log": "log\n" }));
  t.deepEqual([read("files:src/deep/new.txt"), read("index:a.txt")], ["x", "only staged"]);
  t.regex(read(`commits/${commits[0].id}`), /Draft/);
  t.regex(read("refs/worktree/mark"), /Draft/);
  t.is(new WorkTree(worker.leftovers.at("clone")).git("show", "HEAD:a.txt"), "x");
  t.deepEqual([worker.leftovers.read("git~1"), worker.leftovers.read("run.log")], ["x\n", "log\n"]);
  t.is(statSync(worker.leftovers.at("huge.bin")).size, 2e9);
});

test("a worktree with nothing to lose is removed without a salvage ref", async (t) => {
  const worker = await aWorker(t, aRepo(t, PROJECT));
  t.deepEqual(await worker.remove({ salvage: true }), { outcome: "removed", salvaged: [] });
});

test("a locked worktree is not salvaged", async (t) => {
  const worker = await aWorker(t, aRepo(t, PROJECT));
  const reason = UNSAVED["a lock"].act(worker);
  t.like(await worker.remove({ salvage: true }), { outcome: "kept", reasons: [reason] });
});

test("a rebase in conflict keeps each side, its commits and the work that it stashed", async (t) => {
  const repo = aRepo(t, PROJECT);
  const worker = await aWorker(t, repo);
  const onto = worker.commit({ "a.txt": "ours\n" });
  worker.git("checkout", "--quiet", "HEAD~1");
  const picked = worker.commit({ "a.txt": "theirs\n" });
  worker.write({ "src/b.txt": "stashed by the rebase\n" }).tryGit("rebase", "--autostash", onto);
  const stashed = new WorkTree(worker.gitPath("rebase-merge")).read("autostash").trim();
  const read = await salvage(t, repo, worker);
  t.deepEqual([read("conflicts:ours/a.txt"), read("conflicts:theirs/a.txt")], ["ours", "theirs"]);
  t.regex(read("files:a.txt"), /^<<<<<<</);
  t.is(read(`commits/${stashed}:src/b.txt`), "stashed by the rebase");
  t.true(exists(repo, picked) && exists(repo, onto));
});

test("the commits on the readable lines of a damaged reflog are saved", async (t) => {
  const repo = aRepo(t, PROJECT);
  const worker = await aWorker(t, repo);
  appendFileSync(worker.gitPath("logs/HEAD"), "\0\0\0\0 cut off by a power failure\n");
  const { commits } = UNSAVED["a commit that was reset away"].act(worker);
  await salvage(t, repo, worker);
  t.true(exists(repo, commits[0].id));
});

test("HEAD is saved when the folder, the record and the refs are all gone", async (t) => {
  const repo = aRepo(t, PROJECT);
  const worker = await aWorker(t, repo);
  const commit = worker.commit({ "a.txt": "committed\n" });
  repo.git("update-ref", "-d", baseRef(worker.place));
  for (const path of [worker.path, worktreeRecordPath(worker.place)]) rmSync(path, { recursive: true });
  await salvage(t, repo, worker);
  t.true(exists(repo, commit));
});

test("a submodule's commits, staged content and files can be used in the leftovers with ordinary git", async (t) => {
  const repo = aRepo(t, PROJECT);
  addSubmodule(t, repo);
  const worker = await aWorker(t, repo);
  const inner = new WorkTree(worker.at("vendor/lib")).config({ "user.name": "A", "user.email": "a@example.invalid" });
  const commit = inner.commit({ "lib.txt": "committed\n" });
  inner.write({ "lib.txt": "staged\n" }).git("add", ".");
  inner.write({ "lib.txt": "on disk\n" });
  await salvage(t, repo, worker);
  const saved = new WorkTree(worker.leftovers.at("vendor/lib"));
  t.deepEqual([saved.git("rev-parse", "HEAD"), saved.git("show", ":lib.txt")], [commit, "staged"]);
  t.deepEqual([saved.read("lib.txt"), saved.status()], ["on disk\n", ["MM lib.txt"]]);
});
