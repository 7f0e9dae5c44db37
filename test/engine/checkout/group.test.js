import { spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import test from "ava";
import fc from "fast-check";
import { interruptedApplies } from "../../../src/engine/index.ts";
import { apply, applyAll, exactState, numbered, someResults, undo } from "../../support/applying.js";
import { seeded } from "../../support/edits.js";
import { atStep, aWorker, failsWith, listed } from "../../support/engine.js";
import { edits, perform, START } from "../../support/merge-edits.js";
import { aRepo, tempFolder, WorkTree } from "../../support/repos.js";

test("results that share a file land together, and each can be undone on its own", async (t) => {
  const repo = aRepo(t, { shared: numbered() });
  const workers = await someResults(t, repo, {
    a: { shared: numbered({ 2: "a" }), "new/a": "a" },
    b: { "new/b": "b" },
    c: { shared: numbered({ 18: "c" }) },
  });
  const before = exactState(repo.write({ shared: numbered({ 10: "user" }) }));
  t.like(await applyAll(workers, { dryRun: true }), {
    state: "would_apply",
    changed: listed("new/a", "new/b", "shared"),
  });
  await failsWith(t, applyAll([...workers, workers[0]]), { code: "INVALID_INPUT", text: "a is named twice" });
  t.deepEqual(exactState(repo), before);

  t.like(await applyAll(workers), { state: "applied", results: workers.map(() => ({ state: "applied" })) });
  t.is(repo.read("shared"), numbered({ 2: "a", 10: "user", 18: "c" }));
  t.like(await undo(workers[0]), { state: "undone", restored: listed("new/a", "shared") });
  t.deepEqual([repo.read("shared"), repo.read("new/b")], [numbered({ 10: "user", 18: "c" }), "b"]);
  for (const worker of workers.slice(1)) await undo(worker);
  t.deepEqual(exactState(repo), before);
});

test("a conflict names the pair and the files, or else the checkout", async (t) => {
  const repo = aRepo(t, { shared: numbered(), other: "1\n" });
  const workers = await someResults(t, repo, {
    a: { shared: numbered({ 2: "a" }) },
    b: { shared: numbered({ 18: "b" }) },
    c: { shared: numbered({ 2: "c" }), other: "2\n" },
  });
  const before = exactState(repo);
  const { state, results } = await applyAll(workers);
  t.deepEqual([state, results[2].rivals], ["conflict", [{ address: "a", paths: { paths: ["shared"], omitted: 0 } }]]);
  t.regex(results[2].hunks[0].text, /<<<<<<< a\na\n=======\nc\n>>>>>>> c/);
  t.deepEqual(exactState(repo), before);
  repo.write({ other: "user\n" });
  const last = (await applyAll(workers)).results[2];
  t.deepEqual([last.rivals, last.conflicts.paths], [[], ["other"]]);
});

test.serial("when the last result cannot be written, the earlier ones are taken back", async (t) => {
  const repo = aRepo(t, { shared: numbered(), late: "1\n" });
  const workers = await someResults(t, repo, {
    a: { shared: numbered({ 2: "a" }) },
    b: { shared: numbered({ 18: "b" }), late: "2\n" },
  });
  atStep(t, "update:changed", () => repo.write({ late: "user\n" }));
  t.like(await applyAll(workers), { state: "conflict", changed: listed() });
  t.deepEqual([repo.read("shared"), repo.read("late")], [numbered(), "user\n"]);
  for (const worker of workers) t.like(await undo(worker), { state: "nothing" });
});

test.serial("a kill at any step of a group is reported, and undo in any order restores every byte", async (t) => {
  const repo = aRepo(t, { shared: numbered() });
  const workers = await someResults(t, repo, {
    a: { shared: numbered({ 2: "a" }) },
    b: { "new/b": "b" },
    c: { shared: numbered({ 18: "c" }) },
  });
  const [{ place }] = workers;
  const before = exactState(repo);
  const points = new Set();
  for (let killAt = 1; ; killAt++) {
    const argument = JSON.stringify({ place, operation: "group", others: ["b", "c"], killAt });
    const program = join(import.meta.dirname, "../../support/killed-apply.js");
    const { signal, stdout } = spawnSync(process.execPath, [program, argument], { encoding: "utf8" });
    if (signal !== "SIGKILL") break;
    points.add(stdout.trim().split("\n").at(-1));
    const reported = (await interruptedApplies(join(place.folder, "../.."))).map(({ name }) => name);
    const named = workers.filter(({ place }) => reported.includes(place.name));
    for (const worker of killAt % 2 ? named : named.toReversed()) t.like(await undo(worker), { state: "undone" });
    t.deepEqual(exactState(repo), before, `step ${killAt}`);
  }
  t.deepEqual([...points].sort(), [
    "apply:recorded",
    ...["changed", "drafted", "folder-made", "journalled", "written"].map((point) => `update:${point}`),
  ]);
  t.is(repo.read("shared"), numbered({ 2: "a", 18: "c" }));
});

test("verify sees the merged files in a worktree that then goes, and names the first result with which it fails", async (t) => {
  const repo = aRepo(t, { ".gitignore": "deps/\n", mine: "1\n" });
  const workers = await someResults(t, repo, { a: { a: "a" }, b: { b: "b" }, c: { c: "c" } });
  const before = exactState(repo.write({ mine: "2\n", "deps/x": "x" }));
  const worktrees = repo.worktrees();
  const seen = [];
  const verify = (judge) => ({
    includes: ["deps"],
    async check({ path }) {
      const scratch = new WorkTree(path);
      seen.push(
        ["a", "b", "c", "mine", "deps/x"].map((file) => (scratch.has(file) ? scratch.read(file) : "")).join(""),
      );
      scratch.commit({ built: "1" }, "Left by the check");
      return judge(scratch) ? "passed" : "failed";
    },
  });
  const failed = await applyAll(workers, { verify: verify((scratch) => !scratch.has("b")) });
  t.like(failed, { state: "check_failed", failedWith: "b", changed: listed(), verified: false });
  t.deepEqual(seen, ["abc2\nx", "2\nx", "a2\nx", "ab2\nx"]);
  t.deepEqual([exactState(repo), repo.worktrees()], [before, worktrees]);
  t.is((await workers[0].repository.list()).length, 3);

  t.like(await applyAll(workers.slice(0, 2), { verify: verify(() => true) }), { state: "applied", verified: true });
  const edited = await applyAll(workers.slice(2), { verify: verify(() => repo.write({ mine: "3\n" })) });
  t.like(edited, { state: "applied", verified: false });
});

test("a group equals its applies in order, or changes no byte", async (t) => {
  const template = aRepo(t, START);
  const outcomes = { applied: 0, already_applied: 0, conflict: 0 };
  const few = edits.map((all) => all.slice(0, 2));
  await fc.assert(
    fc.asyncProperty(few, fc.array(few, { minLength: 2, maxLength: 3 }), async (userEdits, editsOfWorkers) => {
      const repo = new WorkTree(join(tempFolder(t), "repo"));
      fs.cpSync(template.path, repo.path, { recursive: true });
      const workers = [];
      for (const [n, steps] of editsOfWorkers.entries()) {
        const worker = await aWorker(t, repo, { name: `w${n}`, beside: workers[0] });
        for (const step of steps) perform(worker, step);
        await worker.capture();
        workers.push(worker);
      }
      for (const step of userEdits.slice(0, 1)) perform(repo, step);
      const before = exactState(repo);
      const undoAll = async () => {
        for (const worker of workers.toReversed()) await undo(worker);
        t.deepEqual(exactState(repo), before);
      };

      const { state, results } = await applyAll(workers);
      outcomes[state]++;
      const together = exactState(repo);
      await undoAll();
      const states = [];
      for (const worker of workers) if (states.at(-1) !== "conflict") states.push((await apply(worker)).state);
      t.deepEqual(together, state === "conflict" ? before : exactState(repo));
      t.deepEqual([results.length, results.at(-1).state], [states.length, states.at(-1)]);
    }),
    { ...seeded(12), endOnFailure: true },
  );
  t.true(outcomes.applied > 3 && outcomes.conflict > 1, JSON.stringify(outcomes));
});
