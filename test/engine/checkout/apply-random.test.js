import * as fs from "node:fs";
import { join } from "node:path";
import test from "ava";
import fc from "fast-check";
import { apply, exactState, forecast, undo } from "../../support/applying.js";
import { seeded } from "../../support/edits.js";
import { aWorker } from "../../support/engine.js";
import { edits, perform, START } from "../../support/merge-edits.js";
import { aRepo, tempFolder, WorkTree } from "../../support/repos.js";

/** The files after a plain `git merge` of both sides as commits, or undefined if it conflicts. */
function gitsMerge(copy, userEdits, workerEdits) {
  for (const [branch, sideEdits] of Object.entries({ worker: workerEdits, user: userEdits })) {
    copy.git("checkout", "--quiet", "-b", branch, "main");
    for (const step of sideEdits) perform(copy, step);
    copy.commit({}, branch);
  }
  return copy.tryGit("merge", "--no-edit", "worker").status === 0 ? copy.files() : undefined;
}

test("apply gives what git merge gives or changes nothing, and undo restores every byte", async (t) => {
  const template = aRepo(t, START);
  const outcomes = { applied: 0, already_applied: 0, conflict: 0 };
  await fc.assert(
    fc.asyncProperty(edits, edits, fc.boolean(), async (userEdits, workerEdits, staged) => {
      const [repo, copy] = ["repo", "copy"].map((name) => new WorkTree(join(tempFolder(t), name)));
      for (const tree of [repo, copy]) fs.cpSync(template.path, tree.path, { recursive: true });
      const worker = await aWorker(t, repo);
      for (const step of workerEdits) perform(worker, step);
      await worker.capture();
      for (const step of userEdits) perform(repo, step);
      if (staged) repo.git("add", "--all");
      const before = exactState(repo);
      const expected = gitsMerge(copy, userEdits, workerEdits);

      const foreseen = await forecast(worker);
      const { state, conflicts } = await apply(worker);
      outcomes[state]++;
      t.is(state === "conflict", expected === undefined, JSON.stringify({ userEdits, workerEdits }));
      t.like(foreseen, {
        state: { applied: "clean", already_applied: "empty", conflict: "conflict" }[state],
        conflicts,
      });
      t.deepEqual(repo.state(), {
        files: expected ?? before.files,
        index: before.index,
        head: before.head,
        refs: before.refs,
      });
      await undo(worker);
      t.deepEqual(exactState(repo), before);
    }),
    {
      ...seeded(50),
      endOnFailure: true,
      // A file that is added to a folder which the other side renamed: no file changed on both sides.
      examples: [[[["move", "d", "g"]], [["put", "d/c", 0]], false]],
    },
  );
  t.true(outcomes.applied > 15 && outcomes.conflict > 5, JSON.stringify(outcomes));
});
