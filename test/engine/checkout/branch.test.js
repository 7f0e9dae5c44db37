import { cpSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import test from "ava";
import fc from "fast-check";
import { apply, aResult, numbered, prune } from "../../support/applying.js";
import { seeded } from "../../support/edits.js";
import { aWorker, failsWith, listed } from "../../support/engine.js";
import { aRepo, executable, lines, tempFolder, WorkTree } from "../../support/repos.js";

const branch = ({ repository, worktree }, name = "fix", options) => repository.checkout.branch(worktree, name, options);
const log = (repo, format = "%s") => lines(repo.git("log", "--reverse", `--format=${format}`, "HEAD..fix"));
const changesOf = (repo, commit = "fix") => lines(repo.git("diff", "--name-status", "HEAD", commit));
const withoutRefs = ({ refs: _, ...state }) => state;

function aDirtyRepo(t) {
  const repo = aRepo(t, { "a.txt": numbered(), "b.txt": numbered(), "old.txt": "old\n" });
  return repo.write({ "a.txt": numbered({ 2: "private edit" }), "notes.md": "private note\n", "old.txt": null });
}

test("a branch has the child's commits and its last changes, by the user, and none of their uncommitted work", async (t) => {
  const repo = aDirtyRepo(t);
  repo.git("add", "a.txt");
  const worker = await aWorker(t, repo);
  worker.write({ "a.txt": numbered({ 2: "private edit", 15: "worker" }) });
  worker.git("-c", "user.name=Child", "-c", "user.email=child@example.invalid", "commit", "-am", "First\n\nWhy.");
  worker.commit({ "run.sh": executable("run\n") }, "Second");
  await worker.write({ "b.txt": null }).capture();
  repo.commit({ "later.txt": "later\n", "a.txt": numbered(), "notes.md": null, "old.txt": "old\n" }, "Later");
  const before = repo.write({ "a.txt": numbered({ 2: "private edit" }) }).state();

  t.like(await branch(worker, "fix", { dryRun: true }), { state: "would_apply", commits: [] });
  t.deepEqual(repo.state(), before);
  const made = await branch(worker);
  t.like(made, {
    state: "branched",
    commit: repo.git("rev-parse", "fix"),
    changed: listed("a.txt", "b.txt", "run.sh"),
  });
  t.deepEqual(log(repo, "%s|%b|%an|%ce%x00").join("").split("\0"), [
    "First|Why.|Test|test@example.invalid",
    "Second||Test|test@example.invalid",
    "Do the work||Test|test@example.invalid",
    "",
  ]);
  t.is(`${repo.git("show", "fix:a.txt")}\n`, numbered({ 15: "worker" }));
  t.deepEqual(changesOf(repo), ["M\ta.txt", "D\tb.txt", "A\trun.sh"]);
  t.deepEqual(withoutRefs(repo.state()), withoutRefs(before));
  t.is(repo.damage(), "");
});

test("changes to uncommitted lines, and copies of them, are a conflict until the user commits", async (t) => {
  const repo = aDirtyRepo(t).write({ "photo.bin": "\0private" });
  const editor = await aResult(t, repo, { "notes.md": "private note\nmore\n" });
  const copier = await aResult(
    t,
    repo,
    { "b.txt": "  private note\n", "c.bin": "\0private" },
    { beside: editor, name: "b" },
  );
  const before = repo.state();
  t.like(await branch(editor), { state: "conflict", conflicts: listed("notes.md"), withUncommitted: true });
  t.like(await branch(copier), {
    conflicts: listed("b.txt", "c.bin"),
    copied: [{ path: "c.bin" }, { path: "b.txt", line: "private note" }],
  });
  t.deepEqual(repo.state(), before);
  repo.commit();
  t.like(await branch(editor), { state: "branched", changed: listed("notes.md") });
  t.like(await branch(copier, "other"), { state: "branched", changed: listed("b.txt", "c.bin") });
});

test("a line that the user added and HEAD has elsewhere is no uncommitted work", async (t) => {
  const repo = aRepo(t, { "a.js": "  return null;\n" }).write({ "mine.js": "return null;\n}\n" });
  t.like(await branch(await aResult(t, repo, { "new.js": "return null;\n}\n" })), { state: "branched" });
});

test("a commit that holds uncommitted work joins the one that takes it out again", async (t) => {
  const repo = aDirtyRepo(t);
  const worker = await aWorker(t, repo);
  worker.commit({ "copy.md": "private note\n", "x.txt": "x\n" }, "Draft");
  worker.commit({ "copy.md": null }, "Tidy");
  await worker.capture();
  t.like(await branch(worker), { state: "branched", folded: 1 });
  t.deepEqual([log(repo, "%s|%b"), changesOf(repo)], [["Draft|Tidy"], ["A\tx.txt"]]);
});

test("a child that left its base keeps its commits, unless they hold the user's work", async (t) => {
  const repo = aDirtyRepo(t);
  const [switcher, squasher] = [await aWorker(t, repo), await aWorker(t, repo, { name: "squasher", sessionId: "s" })];
  switcher.git("checkout", "--detach", "main");
  switcher.commit({ "x.txt": "x\n" }, "Own");
  await switcher.capture();
  await branch(switcher);
  t.deepEqual([log(repo), changesOf(repo)], [["Own"], ["A\tx.txt"]]);

  repo.git("branch", "-D", "fix");
  squasher.git("reset", "--soft", "main");
  squasher.commit({ "x.txt": "x\n" }, "All of it");
  await squasher.capture();
  await branch(squasher);
  t.deepEqual([log(repo), changesOf(repo)], [["Do the work"], ["A\tx.txt"]]);
});

test("work that was applied and refreshed is on the branch, also after the removal and git gc", async (t) => {
  const repo = aRepo(t);
  const worker = await aResult(t, repo, { "x.txt": "first\n" });
  const other = await aResult(t, repo, { "z.txt": "z\n" }, { beside: worker, name: "other" });
  await apply(worker);
  await worker.refresh();
  await worker.write({ "y.txt": "second\n" }).capture(2);
  await branch(worker);
  t.deepEqual(changesOf(repo), ["A\tx.txt", "A\ty.txt"]);

  await other.remove();
  prune(repo);
  t.like(await branch(other, "late"), { state: "branched", commits: [{ subject: "Add the changes of other" }] });
  t.deepEqual(changesOf(repo, "late"), ["A\tz.txt"]);
});

test("a bad or used name, no identity, an empty result and unfinished work make no branch", async (t) => {
  const repo = aRepo(t);
  repo.git("branch", "topic/one");
  const worker = await aResult(t, repo, {});
  const before = repo.state();
  t.like(await branch(worker), { state: "already_applied" });
  await worker.write({ "x.txt": "x\n" }).capture(2);
  for (const name of ["", "a b", "-f", "a..b", "HEAD", "@{-1}", "refs/heads/x", "a\0b", "x.lock", "*"])
    await failsWith(t, branch(worker, name), { code: "INVALID_INPUT", text: "cannot be a branch's name" });
  for (const name of ["main", "main/x", "topic", "topic/one"])
    await failsWith(t, branch(worker, name), { code: "NAME_TAKEN", text: "Choose another name" });
  repo.git("config", "--unset", "user.email");
  await failsWith(t, branch(worker), { code: "CONFIG_INVALID", text: "git config user.email" });
  repo.config({ "user.email": "new@example.invalid" });
  worker.git("bisect", "start");
  await failsWith(t, branch(worker), { reason: "barred" });
  t.deepEqual(repo.state(), before);
  worker.git("bisect", "reset");
  t.like(await branch(worker, "topic/two"), { state: "branched" });
});

test("before the first commit, the branch starts a history, and the current branch's name is in use", async (t) => {
  const repo = aRepo(t, null).write({ "notes.md": "private note\n" });
  const worker = await aResult(t, repo, { "x.txt": "x\n" });
  await failsWith(t, branch(worker, "main"), { reason: "branch-taken" });
  await branch(worker);
  t.is(repo.git("log", "--format=%P", "--name-only", "fix").trim(), "x.txt");
});

test("commits are signed as the user's settings say, and a failure to sign makes no branch", async (t) => {
  const signer = join(tempFolder(t), "sign");
  const repo = aRepo(t).config({ "commit.gpgSign": "true", "gpg.program": signer });
  const worker = await aResult(t, repo, { "x.txt": "x\n" });
  await failsWith(t, branch(worker), { reason: "not-signed" });
  t.deepEqual(repo.refs("refs/heads"), ["refs/heads/main"]);
  writeFileSync(signer, `#!/bin/sh\ncat >/dev/null; printf '\\n[GNUPG:] SIG_CREATED \\n' >&2; echo signed\n`, {
    mode: 0o755,
  });
  await branch(worker);
  t.regex(repo.git("cat-file", "commit", "fix"), /^gpgsig signed$/m);
});

const FILES = ["a", "b", "d/a"];
const textOf = (name) => numbered().replace(/^(?=.)/gm, `${name} line `);
const [anyFile, anyName] = [fc.constantFrom(...FILES), fc.constantFrom(...FILES, "n", "d/n", "m")];
const edit = fc.oneof(
  { weight: 4, arbitrary: fc.tuple(fc.constant("line"), anyFile, fc.nat(19)) },
  fc.tuple(fc.constant("put"), anyName),
  fc.tuple(fc.constantFrom("copy", "move", "append"), anyName, anyName),
  fc.tuple(fc.constant("delete"), anyName),
);

function perform(tree, who, [kind, name, detail], n) {
  if (kind === "commit") tree.commit({}, `Step ${n}`);
  else if (kind === "unwind") tree.git("reset", "--soft", "main");
  else if (kind === "put") tree.write({ [name]: `${who} ${n}\n` });
  if (!name || !tree.has(name) || name === detail) return;
  const text = tree.read(name);
  if (kind === "line") tree.write({ [name]: text.split("\n").toSpliced(detail, 1, `${who} ${n}`).join("\n") });
  if (kind === "copy" || kind === "move") tree.write({ [detail]: text });
  if (kind === "append") tree.write({ [detail]: (tree.has(detail) ? tree.read(detail) : "") + text });
  if (kind === "delete" || kind === "move") tree.write({ [name]: null });
}

test("no commit of a branch holds a line that only the user's uncommitted work has", async (t) => {
  const template = aRepo(t, Object.fromEntries(FILES.map((name) => [name, textOf(name)])));
  const step = fc.oneof(
    { weight: 8, arbitrary: edit },
    { weight: 4, arbitrary: fc.constant(["commit"]) },
    fc.constant(["unwind"]),
  );
  const outcomes = { branched: 0, already_applied: 0, conflict: 0 };
  const workerLines = (tree, ...where) => lines(tree.tryGit("grep", "-h", "^worker", ...where).stdout).sort();
  await fc.assert(
    fc.asyncProperty(
      fc.array(edit, { minLength: 1, maxLength: 3 }),
      fc.array(step, { minLength: 2, maxLength: 7 }),
      async (mine, theirs) => {
        const repo = new WorkTree(join(tempFolder(t), "repo"));
        cpSync(template.path, repo.path, { recursive: true });
        for (const [n, each] of mine.entries()) perform(repo, "private", each, n);
        const worker = await aWorker(t, repo);
        for (const [n, each] of theirs.entries()) perform(worker, "worker", each, n);
        const { commit } = await worker.capture();
        const before = repo.state();
        const { state } = await branch(worker);
        outcomes[state]++;
        if (state !== "branched") return void t.deepEqual(repo.state(), before);
        t.deepEqual(withoutRefs(repo.state()), withoutRefs(before));
        t.is(
          repo.tryGit("grep", "private", ...lines(repo.git("rev-list", "fix"))).stdout,
          "",
          JSON.stringify({ mine, theirs }),
        );
        t.deepEqual(workerLines(repo, "fix"), workerLines(repo, commit));
      },
    ),
    {
      ...seeded(25),
      examples: [
        [[["line", "a", 0]], [["move", "a", "n"], ["commit"]]],
        [[["put", "n"]], [["append", "n", "b"], ["commit"], ["delete", "b"]]],
      ],
    },
  );
  t.true(outcomes.branched > 8 && outcomes.conflict > 2, JSON.stringify(outcomes));
});
