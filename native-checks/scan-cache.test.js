// The cache of the scan may never change an answer: after any edits, a warm snapshot equals what git reads afresh.
import assert from "node:assert/strict";
import { dirname, join } from "node:path";
import test from "ava";
import fc from "fast-check";
import { anyEditOf, applyEdit, FILE_EDITS, START, seeded } from "../test/support/edits.js";
import { aPlace, aWorker, withVariables } from "../test/support/engine.js";
import { treeOnDisk } from "../test/support/gits-answers.js";
import { aRepo, inScope } from "../test/support/repos.js";

const pattern = (content) => ["a", "b/", "*.txt", "!x.log", "c", "/d", "*", "", "e/"][Number(content) - 1];

const RULE_EDITS = {
  ignore: (tree, path, content) => tree.write({ [join(dirname(path), ".gitignore")]: pattern(content) }),
  exclude: (tree, _path, content) => tree.write({ ".git/info/exclude": pattern(content) }),
  excludeGlobally: (tree, _path, content) => tree.write({ "../ignore": pattern(content) }),
  useGlobalRules: (tree) => tree.config({ "core.excludesFile": tree.at("../ignore") }),
};

const GIT_EDITS = {
  add: (tree, path) => tree.tryGit("add", "--force", path),
  addAll: (tree) => tree.tryGit("add", "--all"),
  untrack: (tree, path) => tree.tryGit("rm", "-r", "--force", "--cached", path),
  commit: (tree) => tree.tryGit("commit", "--all", "--message", "Change"),
  goBack: (tree) => tree.tryGit("reset", "--hard", "HEAD~1"),
  stash: (tree) => tree.tryGit("stash", "--include-untracked"),
  assumeUnchanged: (tree, path) => tree.tryGit("update-index", "--assume-unchanged", path),
  skipWorktree: (tree, path) => tree.tryGit("update-index", "--skip-worktree", path),
  prune: (tree) => tree.git("prune", "--expire=now"),
};

const EDITS = { ...FILE_EDITS, ...RULE_EDITS, ...GIT_EDITS };

const roundsOf = (anyEdit) =>
  fc.array(fc.array(anyEdit, { minLength: 1, maxLength: 3 }), { minLength: 1, maxLength: 12, size: "max" });

for (const store of ["libgit2", "git"]) {
  test.serial(`${store}: every warm snapshot of a checkout equals git's`, async (t) => {
    const anyEdit = fc.oneof(anyEditOf(FILE_EDITS), anyEditOf(EDITS));
    const property = fc.asyncProperty(roundsOf(anyEdit), (rounds) =>
      inScope(async (scope) => {
        const repo = aRepo(scope, START);
        const { checkout } = aPlace(scope, repo.path).repository;
        for (const edits of [[], ...rounds]) {
          for (const edit of edits) applyEdit(EDITS, repo, edit);
          const { commit } = await checkout.snapshot();
          // Reading every object first: git's own answer would store any that the snapshot lacks.
          repo.git("rev-list", "--objects", "--quiet", commit);
          assert.equal(repo.git("ls-tree", "-r", commit), repo.git("ls-tree", "-r", treeOnDisk(repo)));
        }
      }),
    );
    await t.notThrowsAsync(withVariables({ PI_CREWS_STORE: store }, () => fc.assert(property, seeded(12))));
  });
}

test("every warm scan of a worktree equals git's", async (t) => {
  const property = fc.asyncProperty(roundsOf(anyEditOf({ ...FILE_EDITS, ignore: RULE_EDITS.ignore })), (rounds) =>
    inScope(async (scope) => {
      const worker = await aWorker(scope, aRepo(scope, START));
      for (const edits of rounds) {
        for (const edit of edits) applyEdit(EDITS, worker, edit);
        const { tree } = await worker.place.leased("changes");
        assert.equal(worker.git("ls-tree", "-r", tree), worker.git("ls-tree", "-r", treeOnDisk(worker)));
      }
    }),
  );
  await t.notThrowsAsync(fc.assert(property, seeded(10)));
});

test("a warm snapshot follows each change of the line-ending rules", async (t) => {
  const repo = aRepo(t, START).write({ "b/dos.txt": "one\r\n" });
  const { checkout } = aPlace(t, repo.path).repository;
  const changes = [
    () => {},
    () => repo.config({ "core.autocrlf": "input" }),
    () => repo.write({ ".gitattributes": "*.txt -text\n" }),
    () => repo.write({ "b/.gitattributes": "*.txt text\n" }),
    () => repo.write({ "b/.gitattributes": "*.doc text\n" }),
    () => repo.write({ ".git/info/attributes": "*.txt text\n" }),
  ];
  for (const change of changes) {
    change();
    t.is((await checkout.snapshot()).tree, treeOnDisk(repo), String(change));
  }
});
