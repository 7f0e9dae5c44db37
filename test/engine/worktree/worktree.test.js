import { existsSync, mkdirSync, readdirSync, statSync, symlinkSync } from "node:fs";
import { basename, join } from "node:path";
import test from "ava";
import {
  aPlace,
  atStep,
  aWorker,
  failsWith,
  NO_TRACES,
  reserve,
  startWorker,
  tracesOf,
  Worker,
  withVariables,
} from "../../support/engine.js";
import { aRepo, executable, tempFolder, WorkTree } from "../../support/repos.js";

const PROJECT = { ".gitignore": "node_modules\n", "a.txt": "aaaa\n", "src/b.txt": "b\n" };

test("the child's first git status reads no file, and an edit in the same second is still seen", async (t) => {
  const repo = aRepo(t, PROJECT).write({ "untracked.txt": "x\n" });
  const worker = await aWorker(t, repo);
  repo.write({ ".git/info/attributes": "* filter=spy\n" });
  const spy = ["-c", "filter.spy.clean=false", "-c", "filter.spy.required=true"];
  t.is(worker.git(...spy, "status", "--porcelain"), "");
  t.deepEqual(worker.write({ "a.txt": "bbbb\n" }).status(), [" M a.txt"]);
  t.is(repo.read("a.txt"), "aaaa\n");
});

test("a worktree is detached at its base, and its records are private", async (t) => {
  const worker = await aWorker(t, aRepo(t, PROJECT).write({ "a.txt": "dirty\n" }));
  t.is(worker.git("rev-parse", "HEAD", "--symbolic-full-name", "HEAD"), `${worker.ready.baseCommit}\nHEAD`);
  t.is(statSync(worker.place.folder).mode & 0o777, 0o700);
  t.deepEqual(await worker.place.leased("open"), worker.ready);
});

test("eight worktrees of one snapshot are made, captured and removed side by side", async (t) => {
  const repo = aRepo(t, PROJECT).write({ "a.txt": "dirty\n" });
  const first = aPlace(t, repo.path);
  const places = Array.from({ length: 8 }, (_, n) => first.sibling(`worker-${n}`));
  const base = await reserve(places);
  await Promise.all(
    places.map(async (place) => {
      const worker = await place.create(base);
      const result = await worker.write({ [place.name]: "x\n" }).capture();
      t.deepEqual([result.baseCommit, result.changed.paths], [base.commit, [place.name]]);
      t.like(await worker.remove(), { outcome: "removed" });
    }),
  );
  t.deepEqual([repo.refs(), repo.worktrees(), repo.damage()], [["refs/heads/main"], [], ""]);
});

test("the checkout and the records may both lie behind links", async (t) => {
  const repo = aRepo(t, PROJECT);
  const links = tempFolder(t);
  symlinkSync(repo.path, join(links, "project"));
  symlinkSync(tempFolder(t), join(links, "agent"));
  const worker = await startWorker(aPlace(t, join(links, "project"), { agentDir: join(links, "agent") }));
  t.deepEqual((await worker.write({ "a.txt": "edited\n" }).capture()).changed.paths, ["a.txt"]);
  t.like(await worker.remove(), { outcome: "removed" });
  t.deepEqual(repo.worktrees(), []);
});

test("records inside the checkout, as in a repository of dotfiles, never enter a snapshot", async (t) => {
  const repo = aRepo(t, PROJECT);
  const agentDir = repo.at(".pi/agent");
  const first = await startWorker(aPlace(t, repo.path, { name: "first", agentDir }));
  const second = await startWorker(aPlace(t, repo.path, { name: "second", agentDir }));
  t.deepEqual(second.files(), first.files());
});

test("a name whose worktree exists is refused, and that worktree is left alone", async (t) => {
  const worker = await aWorker(t, aRepo(t, PROJECT));
  await t.throwsAsync(startWorker(worker.write({ "work.txt": "x\n" }).place), { code: "NAME_TAKEN" });
  t.true(worker.has("work.txt"));
});

for (const step of [
  "snapshot:scanned",
  "reservation:held",
  "worktree:registered",
  "worktree:copied",
  "worktree:filled",
]) {
  test.serial(`a cancel at ${step} leaves nothing`, async (t) => {
    const repo = aRepo(t, PROJECT).write({ "a.txt": "dirty\n" });
    const place = aPlace(t, repo.path);
    const cancel = new AbortController();
    const reason = new Error("Cancelled");
    atStep(t, step, () => cancel.abort(reason));
    await t.throwsAsync(startWorker(place, { effort: { signal: cancel.signal } }), { is: reason });
    t.deepEqual(tracesOf(repo, place), NO_TRACES);
    t.false(existsSync(place.folder));
  });
}

test.serial("a copy that fails is named, nothing is left, and the same name can start again", async (t) => {
  const repo = aRepo(t, PROJECT).write({ "node_modules/a/index.js": "x\n" });
  const place = aPlace(t, repo.path);
  const start = () => startWorker(place, { includes: ["node_modules"] });
  atStep(t, "worktree:copied", () => mkdirSync(new Worker(place).at("node_modules/a/index.js"), { recursive: true }));
  await failsWith(t, start(), { code: "WORKSPACE_UNAVAILABLE", text: /node_modules\/a\/index\.js/ });
  t.deepEqual(tracesOf(repo, place), NO_TRACES);
  t.true((await start()).has("node_modules/a/index.js"));
});

for (const step of ["snapshot:scanned", "snapshot:hashed", "worktree:registered"]) {
  test.serial(`when the user edits files at ${step}, the worktree still equals its base`, async (t) => {
    const repo = aRepo(t, PROJECT).write({ "dirty.txt": "1\n", "gone.txt": "x\n" });
    atStep(t, step, () => repo.write({ "a.txt": "bbbb\n", "dirty.txt": "2\n", "gone.txt": null, src: null }));
    const worker = await aWorker(t, repo);
    t.deepEqual(await worker.judge(), { outcome: "removable" });
    t.is(worker.read("dirty.txt"), `${repo.git("show", `${worker.ready.baseCommit}:dirty.txt`)}\n`);
  });
}

test.serial("forcing libgit2 where it cannot serve, or an unknown store, is an error that says why", async (t) => {
  const repo = aRepo(t, PROJECT, { init: ["--object-format=sha256"] });
  const place = aPlace(t, repo.path);
  const startOn = (store) => withVariables({ PI_CREWS_STORE: store }, () => startWorker(place));
  await failsWith(t, startOn("libgit2"), { code: "WORKSPACE_UNAVAILABLE", text: /cannot open this repository/ });
  await failsWith(t, startOn("libgit"), { code: "CONFIG_INVALID", text: /"git" or "libgit2"/ });
  t.deepEqual(tracesOf(repo, place), NO_TRACES);
});

test("a repository that turns into one that libgit2 cannot serve goes on with git", async (t) => {
  const repo = aRepo(t, PROJECT);
  const worker = await aWorker(t, repo);
  repo.config({ "core.sharedRepository": "group" });
  t.like(await worker.repository.objectStore(), { kind: "git" });
  await worker.write({ "a.txt": "edited\n" }).capture();
  t.is(statSync(repo.at(".git/refs/pi-crews")).mode & 0o070, 0o070);
});

test("an entry that git was killed in before it named its worktree is taken out, and no other", async (t) => {
  const repo = aRepo(t, PROJECT);
  const place = aPlace(t, repo.path);
  await reserve([place]);
  const entry = basename(new WorkTree(place.worktree.path).read(".git").trim());
  new WorkTree(repo.at(".git/worktrees")).write({
    [`${entry}/locked`]: "initializing\n",
    "users/locked": "initializing\n",
  });
  t.is(await place.recover(), "none");
  t.deepEqual(readdirSync(repo.at(".git/worktrees")), ["users"]);
});

test.serial("a worktree is made although git's first attempt to register it fails", async (t) => {
  const repo = aRepo(t, PROJECT);
  const programs = new WorkTree(tempFolder(t));
  const failOnce = `[ "$1 $2" = "worktree add" ] && mkdir "${programs.at("failed")}" && exit 128`;
  programs.write({ git: executable(`#!/bin/sh\n${failOnce}\nPATH="${process.env.PATH}" exec git "$@"\n`) });
  const worker = await withVariables({ PATH: `${programs.path}:${process.env.PATH}` }, () => aWorker(t, repo));
  t.true(programs.has("failed"));
  t.deepEqual([repo.worktrees(), worker.status()], [[worker.path], []]);
});
