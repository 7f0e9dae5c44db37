import { randomBytes } from "node:crypto";
import { existsSync, rmSync } from "node:fs";
import { dirname } from "node:path";
import test from "ava";
import { initRepo, tempFolder } from "../support/repos.js";
import { advised, aShell, COMMAND } from "./command.js";

test("a worktree is made from the checkout as it is, shown, applied, undone and removed", async (t) => {
  const { repo, shell } = aShell(t, { "a.txt": "a\n", "large.txt": randomBytes(2 ** 18).toString("hex") });
  repo.write({ "draft.txt": "uncommitted\n" });
  const before = repo.state();
  const tree = await shell.worktree("try");
  t.is(tree.read("draft.txt"), "uncommitted\n");
  const [row] = await shell.json("list");
  t.like(row, { name: "try", state: "ready", worktreePath: tree.path, work: null });
  t.regex(row.address, /^cli-\w+\/try$/);
  t.true(row.bytes > 2 ** 18);

  tree.write({ "a.txt": "\tb\x1b[2J\x9b\n" });
  t.regex(
    await shell.ok("diff", "try"),
    /^try, result 1\nSaved the files of try as result 1\.\n.*\n\+\tb\\x1b\[2J\\x9b$/s,
  );
  const json = await shell.ok("diff", "try", "--json");
  t.notRegex(json, /[^\n -~]/);
  t.true(JSON.parse(json).text.endsWith("+\tb\x1b[2J\x9b\n"));
  t.like(await shell.json("apply", "try", "--dry-run"), { address: row.address, state: "would_apply" });
  t.deepEqual(repo.state(), before);

  tree.write({ "a.txt": "b\n" });
  const applied = await shell.ok("apply", "try");
  t.is(repo.read("a.txt"), "b\n");
  t.like(await shell.json("list"), [{ work: "applied" }]);
  t.regex(await shell.ok(...advised(applied, "undo")), /^Undid result 2 of try/);
  t.deepEqual(repo.state(), before);
  t.like(await shell.run("undo", "try"), { status: 1, stdout: "Nothing to undo: no result of try is applied.\n" });

  tree.write({ "last.txt": "never saved\n" });
  const removed = await shell.ok("remove", "try");
  t.regex(removed, /^removed try\n {2}Its work is not applied/);
  t.false(existsSync(tree.path));
  t.like(await shell.json("list"), [{ state: "removed", worktreePath: null, work: "unapplied" }]);
  await shell.ok(...advised(removed, "apply"));
  t.is(repo.read("last.txt"), "never saved\n");
});

test("a name belongs to one live worktree, and is free again after its removal", async (t) => {
  const { repo, shell } = aShell(t);
  const atOnce = await Promise.all([shell.run("new", "try"), shell.run("new", "try")]);
  const made = atOnce.filter(({ status }) => status === 0).length;
  t.true(made <= 1);
  if (made === 0) await shell.ok("new", "try");
  const taken = await shell.run("new", "try");
  t.like(taken, { status: 1, stdout: "" });
  t.regex(taken.stderr, /^pi-crews: NAME_TAKEN: /);
  t.is(await shell.ok(...advised(taken.stderr, "remove")), "removed try");
  t.regex(await shell.ok("list"), /has no worktrees/);

  // From inside the worktree, the commands still mean the checkout that it came from.
  const tree = (await shell.worktree("try")).write({ "a.txt": "second\n" });
  await shell.in(tree.path).ok("apply", "try");
  t.is(repo.read("a.txt"), "second\n");
  t.regex(await shell.in(tree.path).ok("remove", "try"), /^removed cli-\w+\/try\n/);
  t.deepEqual(repo.worktrees(), []);
});

test("inside a worktree, an apply goes where its work came from, and a removal shows the way back", async (t) => {
  const { repo, shell } = aShell(t);
  const here = await shell.worktree("here");
  const inside = shell.in(here.path);
  (await shell.worktree("other")).write({ "other.txt": "other\n" });
  (await inside.worktree("inner")).write({ "inner.txt": "inner\n" });
  await inside.ok("apply", "other");
  await inside.ok("apply", "inner");
  t.deepEqual([repo.status(), here.status()], [["?? other.txt"], ["?? inner.txt"]]);

  const script =
    '"$0" "$1" remove here >"$2"; "$0" "$1" list; eval "$(sed -n "s/.*first: //p" "$2")"; "$0" "$1" apply here';
  const { status, stderr } = await inside.exec("sh", [
    "-c",
    script,
    process.execPath,
    COMMAND,
    `${tempFolder(t)}/said`,
  ]);
  t.regex(stderr, /^pi-crews: WORKSPACE_UNAVAILABLE: The current folder no longer exists\. .*\n$/);
  t.is(status, 0);
  t.is(repo.read("inner.txt"), "inner\n");
});

test("the advice after a conflict or on another branch leads to an apply", async (t) => {
  const { repo, shell } = aShell(t);
  repo.git("branch", "older");
  repo.commit({ "b.txt": "b\n" });
  const tree = (await shell.worktree("try")).write({ "a.txt": "mine\n" });
  repo.write({ "a.txt": "theirs\n" });
  const conflict = await shell.run("apply", "try");
  t.is(conflict.status, 1);
  t.is(repo.read("a.txt"), "theirs\n");

  const refreshed = await shell.run(...advised(conflict.stdout, "refresh"));
  t.is(refreshed.status, 1);
  t.regex(refreshed.stdout, /^Conflicts: a\.txt$/m);
  t.regex(tree.read("a.txt"), /^<{7} checkout\ntheirs\n.*mine\n>{7} result/s);
  const marked = await shell.run("apply", "try");
  t.regex(marked.stderr, /^pi-crews: WORKSPACE_DIRTY: .* In its worktree, resolve them, then apply again\.\n$/);

  tree.write({ "a.txt": "both\n" });
  repo.git("switch", "--quiet", "older");
  const moved = await shell.run(...advised(refreshed.stdout, "apply"));
  t.regex(moved.stderr, /Switch back, or run pi-crews refresh try, then/);
  await shell.ok(...advised(moved.stderr, "apply"));
  t.is(repo.read("a.txt"), "both\n");
  t.like(await shell.json("refresh", "try"), { conflicts: { paths: [] } });
  t.false(tree.has("b.txt"));
});

test("a kept worktree is salvaged, and its salvage and leftovers are listed", async (t) => {
  const { repo, shell } = aShell(t, { ".gitignore": "*.log\n" });
  const tree = await shell.worktree("try");
  const lost = tree.commit({ "plan.md": "draft\n" });
  tree.write({ "run.log": "output\n" }).git("reset", "--hard", "HEAD^");
  const kept = await shell.run("remove", "try");
  t.is(kept.status, 1);
  t.regex(kept.stdout, /^kept try: WORKSPACE_DIRTY: /);

  const removed = await shell.ok(...advised(kept.stdout, "remove"));
  const [{ salvageRefs, leftoversPath }] = await shell.json("list");
  t.deepEqual(salvageRefs, repo.refs("refs/pi-crews-salvage"));
  t.true(salvageRefs.some((ref) => ref.endsWith(lost)));
  t.true((await shell.ok("list")).includes(`\n  leftovers: ${leftoversPath}\n  salvage: ${salvageRefs[0]}`));
  t.true(existsSync(`${leftoversPath}/run.log`));
  t.regex(await shell.ok(...advised(removed, "remove")), /^deleted the leftovers of try/);
  t.false(existsSync(leftoversPath));

  rmSync(dirname(leftoversPath), { recursive: true });
  t.like(await shell.json("list"), [{ name: "try", state: "removed", salvageRefs }]);
});

test("a repository whose name begins like this one's is not listed", async (t) => {
  const { repo, shell } = aShell(t);
  const other = shell.in(initRepo(`${repo.path}-docs`, { "a.txt": "a\n" }).path);
  await other.worktree("theirs");
  t.deepEqual(await shell.json("list"), []);
});

test("a worktree becomes a branch, which is named after it unless a name is given", async (t) => {
  const { repo, shell } = aShell(t);
  repo.write({ "draft.txt": "uncommitted\n" });
  (await shell.worktree("try")).write({ "new.txt": "new\n" });
  t.regex(await shell.ok("branch", "try"), /^Made branch try from result 1 of try, with 1 commit on HEAD/m);
  const made = await shell.json("branch", "try", "fix/it");
  t.like(made, { state: "branched", commit: repo.git("rev-parse", "fix/it") });
  t.is(repo.git("diff", "--name-only", "HEAD", "fix/it"), "new.txt");
  t.like(await shell.run("branch", "try"), { status: 1 });
});

test("a branch that is refused for unfinished git work points to the worktree", async (t) => {
  const { shell } = aShell(t);
  const worktree = await shell.worktree("try");
  worktree.write({ "a.txt": "changed\n" }).git("bisect", "start");
  t.regex((await shell.run("branch", "try")).stderr, /try stopped .* In its worktree, run git bisect reset/);
});

test("apply takes several names, and paths count from the current folder first", async (t) => {
  const { repo, shell } = aShell(t, { "a.txt": "a\n", "sub/a.txt": "a\n" });
  (await shell.worktree("one")).write({ "a.txt": "1\n", "sub/a.txt": "1\n" });
  (await shell.worktree("two")).write({ "b.txt": "2\n" });
  const said = await shell.in(repo.at("sub")).ok("apply", "one", "two", "--", "a.txt", "b.txt");
  t.regex(said, /^Applied one, two to 2 files\..*still unapplied: a\.txt$/ms);
  t.deepEqual([repo.read("a.txt"), repo.read("sub/a.txt"), repo.read("b.txt")], ["a\n", "1\n", "2\n"]);
  await shell.ok(...advised(said, "undo"));
  t.like(await shell.json("apply", "one", "two"), { state: "applied", changed: { paths: ["a.txt", "b.txt"] } });
  t.like(await shell.run("apply", "one", "--"), { status: 2 });
});
