import * as fs from "node:fs";
import { dirname, join } from "node:path";
import test from "ava";
import fc from "fast-check";
import { apply, exactState, forecast, numbered, undo } from "../../support/applying.js";
import { seeded } from "../../support/edits.js";
import { aWorker } from "../../support/engine.js";
import { aRepo, link, tempFolder, WorkTree } from "../../support/repos.js";

const FILES = ["a", "b", "d/a", "d/b", "e/f/a"];
const PATHS = [...FILES, "c", "d", "d/c", "e", "e/f", "a/x", "g"];
const textOf = (name) => numbered().replace(/^(?=.)/gm, `${name} line `);
const START = { ...Object.fromEntries(FILES.map((name) => [name, textOf(name)])), "i.bin": "\0start" };

const path = fc.constantFrom(...PATHS);
const file = fc.constantFrom(...FILES);
const edit = fc.oneof(
  { weight: 4, arbitrary: fc.tuple(fc.constant("line"), file, fc.nat(19), fc.nat(1)) },
  { weight: 2, arbitrary: fc.tuple(fc.constant("move"), path, path) },
  fc.tuple(fc.constant("put"), path, fc.nat(1)),
  fc.tuple(fc.constant("link"), path, fc.constantFrom("nowhere", "i.bin")),
  fc.tuple(fc.constant("binary"), fc.constantFrom("i.bin", "j.bin"), fc.nat(1)),
  fc.tuple(fc.constant("mode"), file),
  fc.tuple(fc.constant("delete"), path),
);
const edits = fc.array(edit, { minLength: 1, maxLength: 4 });

function perform(tree, [kind, name, detail, variant]) {
  const statOf = (relative) =>
    ((dirname(relative) === "." || statOf(dirname(relative))?.isDirectory()) &&
      fs.lstatSync(tree.at(relative), { throwIfNoEntry: false })) ||
    undefined;
  const clearWayTo = (relative) => {
    for (let at = dirname(relative); at !== "."; at = dirname(at)) {
      if (statOf(at) && !statOf(at).isDirectory()) tree.write({ [at]: null });
    }
    return tree;
  };
  const stat = statOf(name);
  if (kind === "line" && stat?.isFile())
    tree.write({ [name]: tree.read(name).split("\n").toSpliced(detail, 1, `edit ${variant}`).join("\n") });
  if (kind === "put") clearWayTo(name).write({ [name]: textOf(`new ${detail} ${name}`) });
  if (kind === "link") clearWayTo(name).write({ [name]: link(detail) });
  if (kind === "binary") tree.write({ [name]: `\0${detail}` });
  if (kind === "mode" && stat?.isFile()) fs.chmodSync(tree.at(name), stat.mode ^ 0o111);
  if (kind === "delete" && stat) tree.write({ [name]: null });
  if (kind === "move" && stat) {
    fs.renameSync(tree.at(name), tree.at("moving"));
    clearWayTo(detail).write({ [detail]: null });
    fs.renameSync(tree.at("moving"), tree.at(detail));
  }
}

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
