import * as fs from "node:fs";
import { join } from "node:path";
import test from "ava";
import fc from "fast-check";
import { apply, aResult, exactState, forecast, numbered, undo } from "../../support/applying.js";
import { seeded } from "../../support/edits.js";
import { aWorker, failsWith, listed } from "../../support/engine.js";
import { edits, perform, START } from "../../support/merge-edits.js";
import { aRepo, lines, tempFolder, WorkTree } from "../../support/repos.js";

test("paths takes some files and folders, and the rest stays unapplied until it is taken too", async (t) => {
  const repo = aRepo(t, { "a.txt": numbered(), "src/b": "1\n", "src-2": "1\n" });
  const files = { "a.txt": numbered({ 2: "w" }), "src/b": "2\n", "src/c *": "2\n", "src-2": "2\n" };
  const worker = await aResult(t, repo, files);
  const { tree } = await worker.worktree.results.latest();
  worker.worktree.results.writeEvidence(1, { check: { tree, passed: true }, reviews: [] });
  // The conflict lies in a file that is not chosen.
  const before = exactState(repo.write({ "a.txt": numbered({ 2: "user" }) }));

  t.like(await apply(worker, { paths: ["src/"] }), {
    state: "applied",
    changed: listed("src/b", "src/c *"),
    left: listed("a.txt", "src-2"),
    evidence: { checkPassed: null },
  });
  t.is(await worker.recordedWork(), "unapplied");
  t.like(await forecast(worker), { state: "conflict", conflicts: listed("a.txt") });
  t.like(await apply(worker, { paths: ["src/b"] }), { state: "already_applied", left: listed("a.txt", "src-2") });
  t.like(await undo(worker), { state: "undone" });
  t.deepEqual(exactState(repo), before);

  repo.write({ "a.txt": numbered() });
  await apply(worker, { paths: [repo.at("src"), `${worker.path}/src-2`] });
  t.like(await apply(worker, { paths: ["./a.txt"] }), {
    left: listed(),
    merged: false,
    evidence: { checkPassed: true },
  });
  t.is(await worker.recordedWork(), "applied");
  t.deepEqual(repo.files(), worker.files());
});

test("a path that the result does not touch is refused, and nothing is written", async (t) => {
  const repo = aRepo(t, { a: "1\n", other: "1\n" });
  const worker = await aResult(t, repo, { a: "2\n" });
  const before = repo.state();
  for (const paths of [["a", "other"], ["../a"], ["*"], [""], ["/a"], []])
    await failsWith(t, apply(worker, { paths }), { code: "INVALID_INPUT", text: /does not touch .*Choose from "a"/ });
  t.deepEqual(repo.state(), before);
});

test("a change that was taken back is written again only when it is named, and one that is stashed stays due", async (t) => {
  const repo = aRepo(t, { a: "1\n", b: "1\n", c: "1\n" });
  const worker = await aResult(t, repo, { a: "2\n", b: "2\n", c: "2\n" });
  await apply(worker);
  repo.git("checkout", "--", "a", "b");
  t.like(await apply(worker), { state: "already_applied", rejected: listed("a", "b") });
  t.like(await apply(worker, { paths: ["a"] }), { changed: listed("a"), again: listed("a"), rejected: listed("b") });
  t.is(await worker.recordedWork(), "applied");

  repo.git("stash");
  t.like(await apply(worker, { paths: ["b"] }), { changed: listed("b"), left: listed("a", "c") });
  t.like(await apply(worker), { changed: listed("a", "c"), rejected: listed() });
});

test("the part that was left comes with the next result, and stays the worker's through a refresh", async (t) => {
  const repo = aRepo(t, { a: numbered(), b: "1\n", c: "1\n" });
  const worker = await aResult(t, repo, { a: numbered({ 2: "w" }), b: "2\n", c: "2\n" });
  await apply(worker, { paths: ["a"] });
  repo.write({ a: numbered({ 2: "user" }) });
  await worker.write({ b: "3\n" }).capture(2);
  t.like(await apply(worker, { paths: ["b"] }), { run: 2, changed: listed("b"), left: listed("c") });
  t.like(await worker.refresh(), { conflicts: listed(), rejected: listed() });
  await worker.capture(3);
  t.like(await apply(worker), { changed: listed("c") });
  t.deepEqual(
    ["a", "b", "c"].map((path) => repo.read(path)),
    [numbered({ 2: "user" }), "3\n", "2\n"],
  );
});

test("bytes that a filter hides from git come only with their file", async (t) => {
  const repo = aRepo(t, { ".gitattributes": "*.nb filter=strip\n", "a.nb": "a\n", "b.nb": "b\n" });
  repo.git("config", "filter.strip.clean", "sed /^out/d");
  const worker = await aResult(t, repo, { "a.nb": "a\nout 1\n", "b.nb": "b\nout 2\n" });
  t.like(await apply(worker, { paths: ["a.nb"] }), { changed: listed("a.nb"), left: listed("b.nb") });
  t.deepEqual([repo.read("b.nb"), await worker.recordedWork()], ["b\n", "unapplied"]);
  t.like(await apply(worker), { changed: listed("b.nb") });
  t.deepEqual([repo.read("a.nb"), repo.read("b.nb")], ["a\nout 1\n", "b\nout 2\n"]);
});

test("any split by paths ends where a whole apply does, and undoing each part restores every byte", async (t) => {
  const template = aRepo(t, START);
  let splits = 0;
  const order = fc.array(fc.nat(2), { minLength: 8, maxLength: 8 });
  await fc.assert(
    fc.asyncProperty(edits, edits, edits, order, async (userEdits, first, more, order) => {
      const repo = new WorkTree(join(tempFolder(t), "repo"));
      fs.cpSync(template.path, repo.path, { recursive: true });
      const worker = await aWorker(t, repo);
      for (const step of [...first, ...more]) perform(worker, step);
      const { baseCommit, commit } = await worker.capture();
      for (const step of userEdits.slice(0, 1)) perform(repo, step);
      const before = exactState(repo);
      if ((await apply(worker)).state !== "applied") return;
      const whole = repo.files();
      await undo(worker);

      const touched = lines(repo.git("diff", "--name-only", "--no-renames", baseCommit, commit));
      const parts = Object.values(Object.groupBy(touched, (_, n) => order[n % order.length]));
      for (const paths of parts) t.not((await apply(worker, { paths })).state, "conflict");
      t.deepEqual(repo.files(), whole);
      t.is(await worker.recordedWork(), "applied");
      while ((await undo(worker)).state === "undone");
      t.deepEqual(exactState(repo), before);
      if (parts.length > 1) splits++;
    }),
    {
      ...seeded(10),
      endOnFailure: true,
      examples: [
        // The user's edit must follow a renamed file.
        [[["line", "a", 3, 0]], [["move", "a", "g"]], [["put", "c", 0]], [0, 1, 2]],
        // A file takes the place of a folder.
        [[["mode", "b"]], [["put", "d", 0]], [["put", "a/x", 0]], [0, 1, 1, 2, 0]],
      ],
    },
  );
  t.true(splits > 4, `${splits}`);
});
