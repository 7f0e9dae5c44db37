// A result's line counts are read off its patch, and must be those of `git diff --numstat`.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import test from "ava";
import fc from "fast-check";
import { diffTrees } from "../src/git/diff.ts";
import { LineCounter } from "../src/git/line-counts.ts";
import { openRepo } from "../src/git/repo.ts";
import { seeded } from "../test/support/edits.js";
import { aWorker } from "../test/support/engine.js";
import { aRepo, executable, inScope, link } from "../test/support/repos.js";

const LINES = ["", "a", "+", "-", "++ b/x", "-- a/x", "@@ -1 +1 @@", "diff --git a/x b/x", "GIT binary patch", "\r"];
const anyText = fc.array(fc.constantFrom(...LINES), { maxLength: 12 }).map((lines) => lines.join("\n"));
const anyContent = fc.oneof(
  { arbitrary: anyText, weight: 4 },
  anyText.map((text) => `\0${text}`),
  anyText.map(executable),
  fc.constantFrom(link("here"), link("there"), null),
);
const NAMES = ["a", "a.b", "b/c", "b-c", "line\nbreak", "é", "diff x"];
const anyFiles = fc.record(Object.fromEntries(NAMES.map((name) => [name, anyContent])));

function numstat(repo, from, to) {
  const count = (field) => (field === "-" ? null : Number(field));
  return repo
    .git("diff-tree", "-r", "--no-renames", "--numstat", "-z", from, to)
    .split("\0")
    .filter(Boolean)
    .map((line) => line.split("\t"))
    .map(([added, removed, path]) => ({ path, added: count(added), removed: count(removed) }));
}

test("the line counts of any result are git's, however its patch is cut into chunks", async (t) => {
  const property = fc.asyncProperty(anyFiles, anyFiles, fc.integer({ min: 1, max: 9 }), (before, after, size) =>
    inScope(async (scope) => {
      const repo = aRepo(scope).write(before);
      const { files, baseCommit, commit, patchPath } = await (await aWorker(scope, repo)).write(after).capture();
      assert.deepEqual(files, numstat(repo, baseCommit, commit));

      const [patch, counter] = [readFileSync(patchPath), new LineCounter()];
      for (let at = 0; at < patch.length; at += size) counter.add(patch.subarray(at, at + size));
      assert.deepEqual(counter.countsOf(await diffTrees(await openRepo(repo.path), baseCommit, commit)), files);
    }),
  );
  await t.notThrowsAsync(fc.assert(property, seeded(15)));
});
