import * as fs from "node:fs";
import { join } from "node:path";
import test from "ava";
import fc from "fast-check";
import { apply, aResult, exactState, numbered, prune, undo } from "../../support/applying.js";
import { failsWith, listed } from "../../support/engine.js";
import { appliedFolder, applyRecordPath } from "../../support/records.js";
import { aRepo, executable } from "../../support/repos.js";

test("undo keeps later edits, and works after removal and gc", async (t) => {
  const repo = aRepo(t, { a: numbered(), b: "1\n", c: "1\n", d: "1\n" });
  const worker = await aResult(t, repo, {
    a: numbered({ 2: "worker" }),
    b: "2\n",
    c: "2\n",
    d: executable("1\n"),
    "e/f": "",
  });
  await apply(worker);
  await worker.remove();
  prune(repo);
  repo.write({ a: numbered({ 2: "worker", 12: "later" }), b: null, d: "later\n", "e/mine": "later" });
  fs.chmodSync(repo.at("c"), 0o600);

  t.like(await undo(worker), {
    state: "undone",
    restored: listed("a", "c", "d", "e/f"),
    keptEdits: listed("a", "b", "d"),
  });
  t.is(repo.read("a"), numbered({ 12: "later" }));
  t.like(repo.files(), {
    b: undefined,
    c: 'file "1\\n"',
    d: 'file "later\\n"',
    "e/f": undefined,
    "e/mine": 'file "later"',
  });
  t.is(exactState(repo).modes.c, "100600");
  t.is(await worker.recordedWork(), "unapplied");
  t.deepEqual(await undo(worker), { state: "nothing" });
});

test("undo writes nothing while later edits overlap, and goes through once those are put back", async (t) => {
  const repo = aRepo(t, { a: "1\n", b: "1\n", "c.bin": "\0a", old: "old\n" });
  const worker = await aResult(t, repo, { a: "2\n", b: "2\n", "c.bin": "\0b", old: null, added: "added\n" });
  await apply(worker);
  const later = repo.write({ a: "3\n", "c.bin": "\0c", "old/mine": "", added: "added\nmore\n" }).state();
  const undone = await undo(worker);
  t.like(undone, { state: "conflict", conflicts: listed("a", "added", "c.bin", "old") });
  t.deepEqual(repo.state(), later);
  t.is(fs.readFileSync(join(undone.copies, "a"), "utf8"), "1\n");

  repo.write({ old: null, added: null });
  for (const name of ["a", "c.bin"]) fs.copyFileSync(join(undone.copies, name), repo.at(name));
  await undo(worker);
  t.deepEqual(repo.files(), { a: 'file "1\\n"', b: 'file "1\\n"', "c.bin": 'file "\\u0000a"', old: 'file "old\\n"' });
});

test("each undo takes back one apply, newest first", async (t) => {
  const repo = aRepo(t, { a: "0\n" });
  const worker = await aResult(t, repo, { a: "1\n" });
  await apply(worker);
  await worker.write({ a: "2\n" }).capture(2);
  await apply(worker);
  t.like(await undo(worker), { run: 2, earlierRun: 1 });
  t.is(repo.read("a"), "1\n");
  t.like(await undo(worker), { run: 1, earlierRun: undefined });
  t.is(repo.read("a"), "0\n");
  await apply(worker);
  t.is(repo.read("a"), "2\n");
});

test("a missing copy stops the undo, and is never taken for a file that did not exist", async (t) => {
  const repo = aRepo(t, { a: "1\n" });
  const worker = await aResult(t, repo, { a: "2\n" });
  await apply(worker);
  fs.rmSync(join(appliedFolder(worker.place, 1), "before"), { recursive: true });
  await failsWith(t, undo(worker), { text: /the copy of a in .* is missing or damaged/ });
  t.is(repo.read("a"), "2\n");
});

test("a damaged record gives a clear error or a right undo, and never touches another file", async (t) => {
  const repo = aRepo(t, { a: "1\n", "gone/b": "1\n", other: "2\n" });
  const worker = await aResult(t, repo, { a: "2\n", gone: null, "new/c": "2\n" });
  const before = repo.files();
  const wrong = fc.constantFrom(
    undefined,
    -1,
    1.5,
    "",
    "..",
    "../x",
    "/etc",
    ".git/config",
    "a\0",
    "\u012e\u012e",
    {},
    [null],
  );
  const damage = fc.oneof(
    fc.json().map((text) => () => text),
    fc.nat().map((at) => (text) => text.slice(0, at % (text.length - 1))),
    fc.tuple(fc.nat(30), wrong).map(([nth, value]) => (text) => {
      let seen = 0;
      return JSON.stringify(JSON.parse(text), (key, old) => (key && seen++ === nth ? value : old));
    }),
  );
  await apply(worker);
  const applied = repo.files();
  const whole = fs.readFileSync(applyRecordPath(worker.place), "utf8");
  await fc.assert(
    fc.asyncProperty(damage, async (spoil) => {
      fs.writeFileSync(applyRecordPath(worker.place), spoil(whole));
      const error = await undo(worker).then(
        () => undefined,
        (error) => error,
      );
      t.deepEqual(repo.files(), error ? applied : before);
      if (error) t.is(error.code, "WORKSPACE_UNAVAILABLE", error.stack);
      else await apply(worker);
    }),
    { seed: 25, numRuns: 100 },
  );
});
