// The crew on real worktrees, with sessions that the test moves by hand.

import { execFileSync } from "node:child_process";
import { rmSync } from "node:fs";
import { open, readFile } from "node:fs/promises";
import test from "ava";
import { runCrewCommand } from "../../src/pi/commands/crew-command.ts";
import { applyAgent } from "../../src/pi/commands/tools.ts";
import { failsWith } from "../support/engine.js";
import { aRepo, tempFolder, WorkTree } from "../support/repos.js";
import { aCrew } from "../support/scripted-crew.js";

const worker = (name) => ({ agent: "worker", name });
const BUSY = { code: "WORKSPACE_BUSY" };
const UNAVAILABLE = { code: "WORKSPACE_UNAVAILABLE" };

function aTeam(t, options) {
  const repo = aRepo(t, { "a.txt": "one\n", "b.txt": "one\n" });
  const team = aCrew(t, { checkout: repo.path, ...options });
  const folderOf = async (name) => new WorkTree((await team.atWork(name)).spec.cwd);
  /** Has a child write these files and finish. */
  async function work(name, files = {}) {
    (await folderOf(name)).write(files);
    await team.session(name).finish();
    return (await team.reaches(name, "ended")).latest;
  }
  return { ...team, repo, folderOf, work, command: (line) => runCrewCommand(team.crew, line, { hasUI: false }) };
}

test("a worker holds its worktree through a question, and is never resumed without it", async (t) => {
  const { crew, spawn, send, session, sessions, atWork, work, command } = aTeam(t);
  await spawn(worker("w"));
  await t.throwsAsync(spawn({ target: "w" }), BUSY);
  await (await atWork("w")).ask("Which?");
  t.regex(await command("remove w"), /^kept w: WORKSPACE_BUSY/);
  await t.throwsAsync(send("w", "x", { refresh: true }), BUSY);

  await send("w", "This.");
  await work("w");
  await spawn({ name: "r", target: "w" });
  await work("r");
  await t.throwsAsync(command("diff r"), { message: /Name w, whose worktree it works in/ });
  t.regex(await command("remove w"), /^removed w/);
  for (const name of ["w", "r"]) t.throws(() => crew.send({ name, message: "More." }), UNAVAILABLE);
  await t.throwsAsync(spawn({ target: "w" }), UNAVAILABLE);
  t.deepEqual(
    sessions.map(({ spec }) => spec.cwd),
    Array(2).fill(session("w").spec.worktree.path),
  );
});

test("readers share a worktree, and a writer or its owner needs it alone until its session has closed", async (t) => {
  const { crew, spawn, send, session, atWork, reaches, work } = aTeam(t);
  const fixer = { agent: "fixer", name: "f", target: "w" };
  await t.throwsAsync(spawn(worker("w"), { target: "w" }), BUSY);
  await spawn(worker("w"), "plain");
  await work("w");
  await t.throwsAsync(spawn({ target: "plain" }), UNAVAILABLE);
  await t.throwsAsync(spawn(fixer, { target: "w" }), { ...BUSY, message: /one after the other/ });

  await spawn({ name: "r1", target: "w" }, { name: "r2", target: "w" });
  await failsWith(t, spawn(fixer), { ...BUSY, text: /in use by r1, r2/ });
  await work("r1");
  const closing = Promise.withResolvers();
  (await atWork("r2")).closing = closing.promise;
  await session("r2").finish();
  await t.throwsAsync(send("w", "More."), BUSY);

  const resultThenClaim = crew.wait({ names: ["r2"] }).then(() => spawn(fixer));
  closing.resolve();
  await resultThenClaim;
  await t.throwsAsync(send("r1", "Again."), BUSY);
  await crew.cancel("f", "parent");
  await reaches("f", "ended");

  const removing = Promise.withResolvers();
  const held = crew.worktreeOf("w").withLease(() => removing.promise);
  await t.throwsAsync(send("w", "More."), BUSY);
  removing.resolve();
  await held;
});

test("all tasks of a call start from its one snapshot, and one that never starts leaves no ref", async (t) => {
  const { crew, repo, spawn, work, folderOf } = aTeam(t, { concurrency: 1 });
  repo.write({ "a.txt": "at the call\n" });
  await spawn(worker("first"), worker("second"), worker("third"));
  await folderOf("first");
  repo.write({ "a.txt": "later\n" }).git("gc", "--quiet", "--prune=now");
  await crew.cancel("third", "parent");
  const first = await work("first");
  t.deepEqual(first.artifacts.sourceChanges.paths, ["a.txt"]);
  t.is((await folderOf("second")).read("a.txt"), "at the call\n");
  t.is((await work("second")).artifacts.baseCommit, first.artifacts.baseCommit);
  t.deepEqual(
    repo.refs().filter((ref) => ref.includes("third")),
    [],
  );
});

test("a review counts for the tree that it examined, and a second one is told of the new patch", async (t) => {
  const { crew, spawn, send, session, work, folderOf } = aTeam(t);
  await spawn(worker("w"));
  const first = (await work("w", { "a.txt": "two\n" })).artifacts;
  await spawn({ name: "r", target: "w" }, { name: "cancelled", target: "w" });
  t.deepEqual((await work("r")).reviewed, { name: "w", commit: first.commit, changed: { paths: [], omitted: 0 } });
  await crew.cancel("cancelled", "parent");
  const evidence = async () => (await applyAgent(crew, { name: "w", dryRun: true })).details;
  const { reviewedBy, checkPassed } = await evidence();
  t.deepEqual([reviewedBy, checkPassed], [["r"], null]);

  await send("w", "Fix it.");
  const second = (await work("w", { "b.txt": "two\n" })).artifacts;
  t.deepEqual([second.changed.paths, (await evidence()).reviewedBy], [["a.txt", "b.txt"], []]);

  new WorkTree(second.worktreePath).write({ "stray.txt": "by hand\n" });
  await send("r", "Again.");
  await folderOf("r");
  t.true(session("r").received[0].includes(second.patchPath));
  t.like((await work("r")).reviewed, { commit: second.commit, changed: { paths: ["stray.txt"] }, saved: undefined });
  const ofStoredResult = await crew.worktreeOf("w").withLease(evidence, { use: "shared" });
  t.deepEqual(ofStoredResult.reviewedBy, [], "the reviewer saw other files than the result holds");
  t.deepEqual((await evidence()).reviewedBy, ["r"], "an apply first saves those files as the next result");
});

test("the changes of a target child that may write become the owner's next result", async (t) => {
  const { crew, repo, spawn, send, view, work, command } = aTeam(t);
  await spawn(worker("w"));
  await work("w", { "a.txt": "two\n" });
  await spawn({ agent: "fixer", name: "f", target: "w" });
  const { reviewed } = await work("f", { "b.txt": "fixed\n" });
  t.like(reviewed, { changed: { paths: ["b.txt"] }, saved: { run: 2, commit: view("w").latest.artifacts.commit } });
  t.deepEqual((await applyAgent(crew, { name: "w", dryRun: true })).details.reviewedBy, []);
  await command("apply w");
  t.deepEqual([repo.read("a.txt"), repo.read("b.txt")], ["two\n", "fixed\n"]);
  t.like(await send("w", "More."), { run: 3 });
});

test("forecasts follow other results and applies, and a refresh leads out of a conflict", async (t) => {
  const { crew, repo, spawn, send, session, view, work, folderOf, command, sees } = aTeam(t);
  await spawn(worker("left"), worker("right"), worker("idle"), "plain");
  t.like((await work("left", { "a.txt": "left\n" })).artifacts.merge, { state: "clean", conflictsWith: [] });
  t.like((await work("right", { "a.txt": "right\n" })).artifacts.merge, { state: "clean", conflictsWith: ["left"] });
  t.is((await work("idle")).artifacts.merge.state, "empty");
  t.deepEqual(view("left").forecast.conflictsWith, ["right"]);

  await command("apply left");
  await sees(() => view("right").forecast);
  t.like(view("right").forecast, { state: "conflict", conflicts: { paths: ["a.txt"] }, conflictsWith: [] });
  const { children } = await crew.wait({ timeoutSeconds: 0 });
  t.deepEqual(
    children.map(({ name, work }) => [name, work]),
    [
      ["right", "unapplied"],
      ["plain", undefined],
      ["left", "applied"],
      ["idle", "empty"],
    ],
  );

  await t.throwsAsync(send("plain", "x", { refresh: true }), { code: "INVALID_INPUT" });
  await send("right", "Resolve it.", { refresh: true });
  t.regex((await folderOf("right")).read("a.txt"), /^<{7}/);
  t.regex(session("right").received[0], /a\.txt.*Resolve it\.$/s);
  const { artifacts } = await work("right", { "a.txt": "both\n" });
  t.like([artifacts.merge.state, repo.git("show", `${artifacts.baseCommit}:a.txt`)], ["clean", "left"]);
});

test("a removed worker drops out of the others' forecasts, which stay in view", async (t) => {
  const { spawn, view, work, command } = aTeam(t);
  await spawn(worker("left"), worker("right"));
  await work("left", { "a.txt": "left\n" });
  await work("right", { "a.txt": "right\n" });
  t.deepEqual(view("left").forecast.conflictsWith, ["right"]);
  await command("remove right");
  t.is(view("right").forecast, undefined);
  t.is(view("left").forecast.state, "clean");
  t.deepEqual(view("left").forecast.conflictsWith, []);
});

test("a worker that changed nothing stores none of the user's newer files", async (t) => {
  const { repo, spawn, work, folderOf } = aTeam(t);
  await spawn(worker("idle"));
  await folderOf("idle");
  repo.write({ "own.txt": "the user's own\n" });
  await work("idle");
  t.not(repo.tryGit("cat-file", "-e", repo.git("hash-object", "own.txt")).status, 0);
});

test.serial("a result that is applied during another's capture counts in that one's forecast", async (t) => {
  const { repo, spawn, session, reaches, work, folderOf, command } = aTeam(t);
  // The filter says that it has begun, and then waits, through two pipes.
  const pipes = new WorkTree(tempFolder(t));
  execFileSync("mkfifo", [pipes.at("begun"), pipes.at("go")]);
  repo.config({
    "filter.held.clean": `[ -p ${pipes.at("go")} ] && echo > ${pipes.at("begun")} && cat ${pipes.at("go")}; cat`,
  });
  await spawn(worker("left"), worker("right"));
  await work("left", { "a.txt": "left\n" });
  (await folderOf("right")).write({ "a.txt": "right\n", ".gitattributes": "slow filter=held\n", slow: "1\n" });
  await session("right").finish();
  await readFile(pipes.at("begun"));
  await command("apply left");
  const go = await open(pipes.at("go"), "w");
  rmSync(pipes.at("go"));
  await go.close();
  t.is((await reaches("right", "ended")).latest.artifacts.merge.state, "conflict");
});

test("a worker that waited in line is told only of the checkout's changes during its own run", async (t) => {
  const { repo, spawn, work, folderOf } = aTeam(t, { concurrency: 1 });
  await spawn("plain", worker("second"));
  repo.write({ "a.txt": "while it waited\n" });
  await work("plain");
  await folderOf("second");
  repo.write({ "b.txt": "while it worked\n" });
  t.deepEqual((await work("second")).artifacts.sourceChanges.paths, ["b.txt"]);
});

test("a cancelled worker's files are saved, and a stash is reported", async (t) => {
  const { crew, repo, spawn, reaches, folderOf } = aTeam(t);
  await spawn(worker("w"));
  const folder = await folderOf("w");
  folder.write({ "a.txt": "stashed\n" }).git("stash");
  folder.write({ "b.txt": "kept\n" });
  await crew.cancel("w", "user");
  const { latest } = await reaches("w", "ended");
  t.like(latest, {
    status: "cancelled",
    stash: repo.git("rev-parse", "refs/stash"),
    artifacts: { changed: { paths: ["b.txt"] } },
  });
});

test("a capture that fails makes the run fail, keeps the worktree, and works on the next run", async (t) => {
  const { crew, spawn, send, view, work, folderOf } = aTeam(t);
  await spawn(worker("w"));
  await folderOf("w");
  new WorkTree(view("w").folder).write({ "runs/1/changes.patch/in-the-way": "" });
  const failed = await work("w", { "a.txt": "two\n" });
  t.like(failed, { status: "failed", artifacts: undefined });
  t.regex(failed.error.message, /could not be saved.*still in \S+project-w:/);
  await send("w", "Again.");
  t.deepEqual((await work("w")).artifacts.changed.paths, ["a.txt"]);

  rmSync(view("w").worktreePath, { recursive: true });
  t.throws(() => crew.send({ name: "w", message: "More." }), UNAVAILABLE);
});

test("a result whose child's first record is missing from the session still reaches the parent", async (t) => {
  const { spawn, work, records } = aTeam(t);
  await spawn(worker("w"));
  const result = await work("w", { "a.txt": "two\n" });
  const { crew } = aCrew(t);
  await crew.restore({ records: records.slice(1), undelivered: { results: [result], messages: [] } });
  t.deepEqual(crew.takeNews().results, [result]);
});
