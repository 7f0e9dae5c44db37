import { cpSync } from "node:fs";
import { join } from "node:path";
import test from "ava";
import fc from "fast-check";
import { apply, applyAll, aResult, forecast, numbered, prune, undo } from "../../support/applying.js";
import { anyEditOf, applyEdit, FILE_EDITS, START, seeded } from "../../support/edits.js";
import { aWorker, failsWith, listed, Worker } from "../../support/engine.js";
import { aRepo, lines, tempFolder, WorkTree } from "../../support/repos.js";

async function aWorkerOn(t, source, name) {
  const run = await source.worktree.runToStartFrom();
  const { place } = await aWorker(t, undefined, { beside: source, name });
  return new Worker(place, await place.leased("startFrom", source.worktree, run));
}

/** `upper` changes a line of `lower` again, and deletes a file that `lower` added. */
async function aStack(t) {
  const repo = aRepo(t, { "a.txt": numbered() }).write({ "notes.md": "private\n" });
  const files = { "a.txt": numbered({ 5: "lower" }), "draft.txt": "draft\n", "lower.txt": "lower\n" };
  const lower = await aResult(t, repo, files, { name: "lower" });
  repo.write({ "later.txt": "later\n" });
  const upper = await aWorkerOn(t, lower, "upper");
  const start = { files: upper.files(), status: upper.status() };
  const result = await upper.write({ "a.txt": numbered({ 5: "upper" }), "draft.txt": null }).capture();
  return { repo, lower, upper, start, result };
}

test("a stacked worker starts on the other's files, and its apply brings both and counts for both", async (t) => {
  const { repo, lower, upper, start, result } = await aStack(t);
  t.deepEqual(start, { files: lower.files(), status: [] });
  t.like(result, { changed: listed("a.txt", "lower.txt"), commits: [], buildsOn: [{ name: "lower", run: 1 }] });
  t.like(await forecast(upper, [lower]), { state: "clean", conflictsWith: [] });
  t.deepEqual((await forecast(lower, [upper])).conflictsWith, []);
  const before = repo.state();

  t.like(await apply(upper), { state: "applied", changed: listed("a.txt", "lower.txt") });
  t.like(await forecast(lower), { state: "empty" });
  t.is(await lower.recordedWork(), "applied");
  t.like(await apply(lower), { state: "already_applied", editedSince: listed(), rejected: listed() });
  t.deepEqual(await undo(lower), { state: "nothing", cameWith: ["upper"] });
  await undo(upper);
  t.deepEqual(repo.state(), before);
  t.is(await lower.recordedWork(), "unapplied");
  t.like(await forecast(lower), { state: "clean" });
});

test("the first step of a stacked worker counts only what it changed itself", async (t) => {
  const upper = await aWorkerOn(t, await aResult(t, aRepo(t), { lower: "1\n2\n" }, { name: "lower" }), "upper");
  await upper.write({ upper: "1\n" }).step("1");
  t.like(await upper.worktree.steps(["1"]), [{ changes: { files: 1, added: 1, removed: 0 } }]);
});

test("a stack lands as a group in either order, and after a part of it", async (t) => {
  const { repo, lower, upper } = await aStack(t);
  const landed = () => [repo.read("a.txt"), repo.has("draft.txt"), repo.has("lower.txt")];
  const undoAll = async () => {
    t.deepEqual(landed(), [numbered({ 5: "upper" }), false, true]);
    for (const worker of [upper, lower]) await undo(worker);
  };
  for (const order of [
    [lower, upper],
    [upper, lower],
  ]) {
    await applyAll(order);
    await undoAll();
  }
  await apply(lower, { paths: ["a.txt"] });
  await apply(upper);
  await undoAll();
  await apply(upper, { paths: ["a.txt"] });
  t.is(await lower.recordedWork(), "unapplied");
  t.like(await apply(lower), { changed: listed("draft.txt", "lower.txt") });
  t.like(await apply(upper), { changed: listed("draft.txt"), rejected: listed() });
  t.deepEqual(landed(), [numbered({ 5: "upper" }), false, true]);
});

test("after a stash, the lower result brings only its own work again", async (t) => {
  const { repo, lower, upper } = await aStack(t);
  await apply(upper);
  repo.git("stash", "--include-untracked");
  t.like(await apply(lower), { state: "applied", changed: listed("a.txt", "draft.txt", "lower.txt") });
  t.is(repo.read("a.txt"), numbered({ 5: "lower" }));
});

test("later work of the lower worker, and of a sibling, lands beside the upper one's", async (t) => {
  const { repo, lower, upper } = await aStack(t);
  const sibling = await aWorkerOn(t, lower, "sibling");
  await sibling.write({ "a.txt": numbered({ 5: "lower", 10: "sibling" }) }).capture();
  await lower.write({ "a.txt": numbered({ 5: "lower", 15: "more" }) }).capture(2);
  await apply(upper);
  t.is(await lower.recordedWork(), "unapplied");
  for (const worker of [lower, sibling]) t.like(await apply(worker), { state: "applied", changed: listed("a.txt") });
  t.is(repo.read("a.txt"), numbered({ 5: "upper", 10: "sibling", 15: "more" }));
  t.false(repo.has("draft.txt"));
});

test("work that the lower worker took back stays out, also if its empty result is applied first", async (t) => {
  const lower = await aResult(t, aRepo(t), { "draft.txt": "draft\n" }, { name: "lower" });
  const upper = await aWorkerOn(t, lower, "upper");
  await upper.write({ "upper.txt": "upper\n" }).capture();
  await lower.write({ "draft.txt": null }).capture(2);
  t.like(await apply(lower), { state: "already_applied" });
  t.like(await apply(upper), { changed: listed("upper.txt"), rejected: listed() });
});

test("a refreshed lower worker is no rival of the upper one", async (t) => {
  const { lower, upper } = await aStack(t);
  await lower.refresh();
  await lower.capture(2);
  t.like(await forecast(upper, [lower]), { state: "clean", conflictsWith: [] });
  t.like(await applyAll([lower, upper]), { state: "applied" });
});

test("a stacked worker is refreshed, removed, and applied from its patch alone", async (t) => {
  const { repo, lower, upper } = await aStack(t);
  const top = await aWorkerOn(t, upper, "top");
  await top.write({ "top.txt": "top\n" }).capture();
  await apply(lower);
  t.like(await upper.refresh(), { conflicts: listed() });
  await upper.capture(2);
  await undo(lower);
  for (const worker of [lower, upper, top]) t.like(await worker.remove(), { outcome: "removed" });
  prune(repo);
  await failsWith(t, top.worktree.runToStartFrom(), { reason: "result-gone" });
  t.like(await apply(top), { state: "applied", changed: listed("a.txt", "lower.txt", "top.txt") });
  t.is(await lower.recordedWork(), "applied");
});

test("a branch of a stack has a commit for each worker", async (t) => {
  const { repo, upper } = await aStack(t);
  upper.commit({}, "Drop the draft");
  await upper.capture(2);
  await upper.repository.checkout.branch(upper.worktree, "fix");
  const log = lines(repo.git("log", "--reverse", "--format=%s", "--name-only", "HEAD..fix"));
  t.deepEqual(log, ["Do the work", "a.txt", "draft.txt", "lower.txt", "Drop the draft", "a.txt", "draft.txt"]);
});

test("no worker starts on a result that is in use or unfinished", async (t) => {
  const lower = await aResult(t, aRepo(t), { "a.txt": "a\n" });
  await lower.worktree.withLease(() => failsWith(t, lower.worktree.runToStartFrom(), { code: "WORKSPACE_BUSY" }));
  lower.git("bisect", "start");
  await failsWith(t, lower.worktree.runToStartFrom(), { reason: "result-unsettled" });
});

test("a lower worker that is refreshed after the upper one's apply goes on from the upper one's files", async (t) => {
  const { repo, lower, upper } = await aStack(t);
  await apply(upper);
  repo.write({ "lower.txt": "mine\n" });
  await lower.refresh();
  repo.write({ "lower.txt": "mine again\n" });
  await lower.write({ "a.txt": numbered({ 5: "again" }), "draft.txt": "draft\n" }).capture(2);
  t.like(await apply(lower), { state: "applied", changed: listed("a.txt", "draft.txt"), rejected: listed() });
  t.deepEqual([repo.read("a.txt"), repo.read("lower.txt")], [numbered({ 5: "again" }), "mine again\n"]);
});

test("after refreshes that conflicted, a line that the lower worker takes back is gone in either order", async (t) => {
  const repo = aRepo(t, { "a.txt": numbered() });
  const lower = await aResult(t, repo, { "a.txt": numbered({ 5: "lower", 15: "lower" }) }, { name: "lower" });
  const upper = await aWorkerOn(t, lower, "upper");
  repo.write({ "a.txt": numbered({ 5: "mine" }) });
  for (const worker of [lower, upper]) await worker.refresh();
  await lower.write({ "a.txt": numbered({ 5: "both" }) }).capture(2);
  await upper.write({ "a.txt": numbered({ 5: "both", 10: "upper", 15: "lower" }) }).capture();
  for (const order of [
    [lower, upper],
    [upper, lower],
  ]) {
    for (const worker of order) t.like(await apply(worker), { state: "applied", editedSince: listed() });
    t.is(repo.read("a.txt"), numbered({ 5: "both", 10: "upper" }));
    for (const worker of order.toReversed()) await undo(worker);
  }
});

test("a stack lands the same in either order", async (t) => {
  const template = aRepo(t, START);
  const edits = fc.array(anyEditOf(FILE_EDITS), { minLength: 1, maxLength: 4 });
  const committable = (tree) => Object.entries(tree.files()).filter(([path]) => !/\.log(\/|$)/.test(path));
  await fc.assert(
    fc.asyncProperty(edits, edits, async (first, second) => {
      const repo = new WorkTree(join(tempFolder(t), "repo"));
      cpSync(template.path, repo.path, { recursive: true });
      const work = async (worker, steps) => {
        for (const step of steps.filter(([, path]) => !path.endsWith(".log"))) applyEdit(FILE_EDITS, worker, step);
        await worker.capture();
        return worker;
      };
      const lower = await work(await aWorker(t, repo), first);
      const upper = await work(await aWorkerOn(t, lower, "upper"), second);
      const before = repo.files();
      for (const order of [
        [lower, upper],
        [upper, lower],
      ]) {
        for (const worker of order) await apply(worker);
        t.deepEqual(
          committable(repo),
          committable(upper),
          JSON.stringify({ first, second, starts: order[0].place.name }),
        );
        for (const worker of order) t.like(await forecast(worker), { state: "empty" });
        for (const worker of [upper, lower]) await undo(worker);
        t.deepEqual(repo.files(), before);
      }
    }),
    {
      ...seeded(12),
      endOnFailure: true,
      // The upper worker takes all of the lower one's work back.
      examples: [[[["write", "e/f/a", "1\n"]], [["delete", "e/f/a", "1\n"]]]],
    },
  );
});

test("a stack lands the same in either order after a refresh and more work, unless it conflicts", async (t) => {
  const template = aRepo(t, START);
  const edits = fc.array(anyEditOf(FILE_EDITS), { minLength: 1, maxLength: 3 });
  const refreshed = fc.subarray(["lower", "upper"], { minLength: 1 });
  const work = (worker, steps, run) => {
    for (const step of steps.filter(([, path]) => !path.endsWith(".log"))) applyEdit(FILE_EDITS, worker, step);
    return worker.capture(run);
  };
  const [write, remove] = ["write", "delete"].map((name) => (path, content) => [name, path, content]);
  await fc.assert(
    fc.asyncProperty(edits, edits, edits, refreshed, async (first, second, third, names) => {
      const repo = new WorkTree(join(tempFolder(t), "repo"));
      cpSync(template.path, repo.path, { recursive: true });
      const lower = await aWorker(t, repo, { name: "lower" });
      await work(lower, first);
      const upper = await aWorkerOn(t, lower, "upper");
      await work(upper, second);
      repo.write({ "later.txt": "later\n" });
      for (const name of names) await { lower, upper }[name].refresh();
      await work(lower, third, 2);
      await upper.capture(2);
      const ends = [];
      for (const order of [
        [lower, upper],
        [upper, lower],
      ]) {
        await apply(order[0]);
        const { state, rejected } = await apply(order[1]);
        ends.push(state === "conflict" ? state : { files: repo.files(), rejected });
        for (const worker of order.toReversed()) await undo(worker);
      }
      t.deepEqual(ends[0], ends[1], JSON.stringify({ first, second, third, names }));
    }),
    {
      ...seeded(5),
      endOnFailure: true,
      examples: [
        // The lower worker takes back one of its files, and changes its own line in another.
        [[write("a", "7\n"), write("c", "8\n")], [write("d/a", "9\n")], [write("a", "6\n"), remove("c")], ["lower"]],
        // Only the file, which a plain merge would keep without a conflict.
        [[write("a", "7\n"), write("c", "8\n")], [write("d/a", "9\n")], [remove("c")], ["lower"]],
        // The upper worker takes it back.
        [[write("a", "7\n"), write("c", "8\n")], [remove("c")], [write("d/a", "9\n")], ["upper"]],
      ],
    },
  );
});
