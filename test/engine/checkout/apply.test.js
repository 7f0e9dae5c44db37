import * as fs from "node:fs";
import test from "ava";
import { apply, applyStored, aResult, exactState, numbered, prune, undo } from "../../support/applying.js";
import { aPlace, atStep, aWorker, failsWith, listed, startWorker } from "../../support/engine.js";
import { patchPath, worktreeRecordPath } from "../../support/records.js";
import { aRepo, executable, link, tempFolder } from "../../support/repos.js";

test("an edit two lines from the user's unstaged one is merged, where git apply fails", async (t) => {
  const repo = aRepo(t, { "a.txt": numbered() });
  const worker = await aResult(t, repo, { "a.txt": numbered({ 10: "worker" }) });
  const before = repo.write({ "a.txt": numbered({ 8: "user" }) }).state();
  t.not(repo.tryGit("apply", "--check", patchPath(worker.place, 1)).status, 0);

  t.like(await apply(worker, { dryRun: true }), { state: "would_apply", changed: listed("a.txt") });
  t.deepEqual(repo.state(), before);
  t.is(await worker.recordedWork(), "unapplied");

  t.like(await apply(worker), { state: "applied", changed: listed("a.txt"), merged: true });
  t.is(repo.read("a.txt"), numbered({ 8: "user", 10: "worker" }));
  t.deepEqual({ ...repo.state(), files: before.files }, before);
  t.is(await worker.recordedWork(), "applied");
  t.like(await apply(worker), { state: "already_applied", editedSince: listed() });
});

test("a conflict writes nothing, and shows its hunks and what has no markers", async (t) => {
  const repo = aRepo(t, { "a.txt": numbered(), gone: "1\n", "b.bin": "\0a" });
  const worker = await aResult(t, repo, {
    "a.txt": numbered({ 5: "worker" }),
    gone: "2\n",
    "b.bin": "\0b",
    "f/g": "",
    ok: "",
  });
  const before = repo.write({ "a.txt": numbered({ 5: "user" }), gone: null, "b.bin": "\0c", f: "" }).state();
  const landing = await apply(worker);
  t.like(landing, { state: "conflict", changed: listed(), conflicts: listed("a.txt", "b.bin", "f", "gone") });
  const text = "@@ near line 5\n3\n4\n<<<<<<< checkout\nuser\n=======\nworker\n>>>>>>> result\n6\n7";
  t.deepEqual(landing.hunks, [{ path: "a.txt", text }]);
  t.regex(landing.notes.join("\n"), /gone deleted in checkout and modified in result\.$/m);
  t.deepEqual(repo.state(), before);
});

test("a second result brings only what is new, even where the user took the first back", async (t) => {
  const repo = aRepo(t, { "a.txt": numbered() });
  const worker = await aResult(t, repo, { "a.txt": numbered({ 2: "first" }), draft: "x", unwanted: "x" });
  t.like(await apply(worker), { state: "applied", merged: false });
  repo.write({ "a.txt": numbered({ 2: "user" }), unwanted: null });
  t.like(await apply(worker), { state: "already_applied", editedSince: listed("a.txt"), rejected: listed("unwanted") });

  await worker.write({ "a.txt": numbered({ 2: "first", 15: "second" }), draft: null }).capture(2);
  t.like(await apply(worker), {
    state: "applied",
    run: 2,
    changed: listed("a.txt", "draft"),
    rejected: listed("unwanted"),
  });
  t.is(repo.read("a.txt"), numbered({ 2: "user", 15: "second" }));
  t.deepEqual(Object.keys(repo.files()), ["a.txt"]);
});

test("a result that was applied and then stashed away is applied again", async (t) => {
  const repo = aRepo(t, { a: "1\n" });
  const worker = await aResult(t, repo, { a: "2\n", b: "new\n" });
  await apply(worker);
  repo.git("stash", "--include-untracked");
  t.like(await apply(worker), { state: "applied", changed: listed("a", "b") });
});

test("a result that came in through git apply counts as applied, and an empty one needs nothing", async (t) => {
  const repo = aRepo(t, { a: "1\n" });
  const worker = await aResult(t, repo, {});
  t.is(await worker.recordedWork(), "empty");
  t.like(await apply(worker), { state: "already_applied" });
  await worker.write({ a: "2\n" }).capture(2);
  repo.git("apply", patchPath(worker.place, 2));
  t.like(await apply(worker), { state: "already_applied" });
  t.is(await worker.recordedWork(), "applied");
});

test("ignored files in the way are conflicts, and stay", async (t) => {
  const repo = aRepo(t, { "dir/a": "1\n" });
  const worker = await aResult(t, repo, { "secret.env": "worker", "out/x": "", "dir/a": null, dir: "now a file" });
  repo.write({ ".git/info/exclude": "*.env\nout\n", "secret.env": "mine", out: "a file", "dir/local.env": "mine" });
  const before = repo.state();
  const paths = listed("dir", "out", "secret.env");
  t.like(await apply(worker), {
    state: "conflict",
    conflicts: paths,
    obstacles: [{ kind: "in-the-way", paths }],
  });
  t.deepEqual(repo.state(), before);
});

test("a result is never written through a link", async (t) => {
  const repo = aRepo(t);
  const outside = tempFolder(t);
  const worker = await aResult(t, repo, { "out/deep/x": "" });
  repo.write({ ".git/info/exclude": "/out\n", out: link(outside) });
  await failsWith(t, apply(worker), {
    code: "WORKSPACE_DIRTY",
    reason: "through-link",
    text: /through a symbolic link \("out"\)/,
  });
  repo.write({ ".git/info/exclude": "" });
  t.like(await apply(worker), { state: "conflict", conflicts: listed("out") });
  t.deepEqual(fs.readdirSync(outside), []);
});

test("a link that the result replaces with a folder is deleted, not followed", async (t) => {
  const outside = tempFolder(t);
  fs.writeFileSync(`${outside}/x`, "outside");
  const repo = aRepo(t, { out: link(outside) });
  const worker = await aWorker(t, repo);
  await worker.write({ out: null }).write({ "out/x": "inside" }).capture();
  await apply(worker);
  t.deepEqual(repo.files(), { "out/x": 'file "inside"' });
  await undo(worker);
  t.deepEqual(repo.files(), { out: `link to ${outside}` });
  t.is(fs.readFileSync(`${outside}/x`, "utf8"), "outside");
});

test("a result with a path outside the repository or in .git is refused", async (t) => {
  const repo = aRepo(t, { a: "1\n" });
  const worker = await aResult(t, repo, { a: "2\n" });
  const record = fs.readFileSync(worktreeRecordPath(worker.place), "utf8");
  const treeOf = (entries) => repo.gitBytes(["mktree"], { input: entries }).toString().trim();
  const blob = repo.git("rev-parse", "HEAD:a");
  const inner = treeOf(`100644 blob ${blob}\tplanted\n`);
  for (const name of ["..", ".git", ".GIT", "git~1"]) {
    const tree = treeOf(`040000 tree ${inner}\t${name}\n100644 blob ${blob}\ta\n`);
    fs.writeFileSync(worktreeRecordPath(worker.place), record.replace(JSON.parse(record).results[0].tree, tree));
    await failsWith(t, applyStored(worker), {
      code: "INVALID_INPUT",
      reason: "unsafe-path",
      text: /outside the repository or in its git/,
    });
    t.false(repo.has(`${name}/planted`));
  }
});

test("apply is refused while the checkout has unmerged paths", async (t) => {
  const repo = aRepo(t, { a: "1\n" });
  const worker = await aResult(t, repo, { b: "new\n" });
  repo.write({ a: "stashed\n" }).git("stash");
  repo.commit({ a: "committed\n" });
  repo.tryGit("stash", "pop");
  t.like(await t.throwsAsync(apply(worker)), {
    code: "WORKSPACE_DIRTY",
    problem: { reason: "barred", barrier: { kind: "unmerged-paths", paths: listed("a") } },
  });
  t.false(repo.has("b"));
});

test("applies at the same time run one after the other", async (t) => {
  const repo = aRepo(t, { a: numbered() });
  const agentDir = tempFolder(t);
  const workers = [];
  for (const line of [2, 9, 16])
    workers.push(await aResult(t, repo, { a: numbered({ [line]: "x" }) }, { name: `w${line}`, agentDir }));
  const landings = await Promise.all([...workers, workers[0]].map((worker) => apply(worker)));
  t.deepEqual(landings.map(({ state }) => state).sort(), ["already_applied", "applied", "applied", "applied"]);
  t.is(repo.read("a"), numbered({ 2: "x", 9: "x", 16: "x" }));
});

for (const [kind, files] of Object.entries({ edits: { c: "saved just now\n" }, creates: { d: "saved just now\n" } })) {
  test.serial(`when the user ${kind} a file during an apply, that stays and the rest is taken back`, async (t) => {
    const repo = aRepo(t, { a: "1\n", "b/gone": "1\n", c: "1\n" });
    const worker = await aResult(t, repo, { a: "2\n", b: null, c: "2\n", d: "2\n" });
    const before = repo.files();
    atStep(t, "update:changed", () => repo.write(files));
    await failsWith(t, apply(worker), { code: "WORKSPACE_BUSY", text: /^The checkout is as it was.*Try again/ });
    t.deepEqual(repo.files(), { ...before, [Object.keys(files)[0]]: 'file "saved just now\\n"' });
    t.deepEqual(await undo(worker), { state: "nothing" });
  });
}

test("files keep their permissions, and hard-linked ones both change", async (t) => {
  const repo = aRepo(t, { private: "1\n", tool: "1\n", script: executable("1\n"), one: "1\n" });
  fs.chmodSync(repo.at("private"), 0o600);
  fs.chmodSync(repo.at("tool"), 0o640);
  fs.linkSync(repo.at("one"), repo.at("two"));
  const changes = {
    private: "2\n",
    tool: executable("1\n"),
    script: { content: "1\n", mode: 0o644 },
    one: "2\n",
    two: "3\n",
  };
  await apply(await aResult(t, repo, changes));
  t.like(exactState(repo).modes, { private: "100600", tool: "100750", script: "100644" });
  t.deepEqual([repo.read("one"), repo.read("two")], ["2\n", "3\n"]);
});

const mixed = (replaced) => numbered(replaced, "\r\n").replace("3\r\n", "3\n");
for (const [rule, settings, write] of [
  [
    "autocrlf=true, a CRLF file",
    { "core.autocrlf": true, "core.safecrlf": "warn" },
    (lines) => numbered(lines, "\r\n"),
  ],
  ["autocrlf=true, an LF file", { "core.autocrlf": true }, numbered],
  ["autocrlf=input, a CRLF file", { "core.autocrlf": "input" }, (lines) => numbered(lines, "\r\n")],
  ["autocrlf=input, mixed endings", { "core.autocrlf": "input" }, mixed],
  ["autocrlf=false, mixed endings", { "core.autocrlf": false }, mixed],
]) {
  test(`line endings stay as they are on disk: ${rule}`, async (t) => {
    const repo = aRepo(t, { a: write() }, { config: settings }).config({ "core.safecrlf": true });
    const worker = await aResult(t, repo, { a: write({ 10: "worker" }) });
    repo.write({ a: write({ 8: "user" }) });
    await apply(worker);
    t.is(repo.read("a"), write({ 8: "user", 10: "worker" }));
    await undo(worker);
    t.is(repo.read("a"), write({ 8: "user" }));
  });
}

test("a worker's own change of line endings arrives", async (t) => {
  const repo = aRepo(t, { a: numbered({}, "\r\n") });
  await apply(await aResult(t, repo, { a: numbered() }));
  t.is(repo.read("a"), numbered());
});

test("under LFS real content arrives, also for a rule that the result adds", async (t) => {
  const repo = aRepo(t, null);
  repo.git("lfs", "install", "--local", "--skip-repo");
  const rule = (pattern) => `${pattern} filter=lfs diff=lfs merge=lfs -text\n`;
  repo.commit({ ".gitattributes": rule("*.bin"), "a.bin": "\0old" });
  const worker = await aResult(t, repo, {
    ".gitattributes": rule("*.bin") + rule("*.img"),
    "a.bin": "\0new",
    "d/b.img": "\0image",
  });
  t.regex(fs.readFileSync(patchPath(worker.place, 1), "utf8"), /\+oid sha256:/);
  await apply(worker);
  t.deepEqual([repo.read("a.bin"), repo.read("d/b.img")], ["\0new", "\0image"]);
});

test("a filter that fails is named, and nothing is written", async (t) => {
  const config = { "filter.shout.clean": "cat", "filter.shout.smudge": "cat" };
  const repo = aRepo(t, { ".gitattributes": "z filter=shout\n", a: "1\n", z: "1\n" }, { config });
  const worker = await aResult(t, repo, { a: "2\n", z: "2\n" });
  const before = repo.config({ "filter.shout.smudge": "false" }).state();
  await failsWith(t, applyStored(worker), { text: /^Nothing was written.*shout/s });
  t.deepEqual(repo.state(), before);
});

test("from a subfolder the whole repository is applied, and that folder stays", async (t) => {
  const repo = aRepo(t, { "pkg/a/old": "old\n", "pkg/b/old": "other\n", root: numbered() });
  const worker = await startWorker(aPlace(t, repo.at("pkg/a")));
  await worker.write({ "pkg/a/old": null, "pkg/b": null, root: numbered({ 1: "worker" }) }).capture();
  repo.write({ root: numbered({ 9: "user" }) });
  t.like(await apply(worker), { changed: listed("pkg/a/old", "pkg/b/old", "root") });
  t.is(repo.read("root"), numbered({ 1: "worker", 9: "user" }));
  t.deepEqual(fs.readdirSync(repo.at("pkg")), ["a"]);
});

test("names that are not UTF-8, or hold a line break, are applied and undone", async (t) => {
  const repo = aRepo(t, null);
  const worker = await aWorker(t, repo);
  fs.writeFileSync(Buffer.from(`${worker.path}/caf\xe9`, "latin1"), "1");
  await worker.write({ "two\nlines/-é*": "2" }).capture();
  await apply(worker);
  t.deepEqual(repo.files(), worker.files());
  await undo(worker);
  t.deepEqual(repo.files(), {});
});

test("in a sparse checkout, files outside it stay off the disk unless the result changes them", async (t) => {
  const repo = aRepo(t, { "in/a": "1\n", "out/b": "1\n", "out/c": "1\n" });
  repo.git("sparse-checkout", "set", "--cone", "in");
  await apply(await aResult(t, repo, { "in/a": "2\n", "out/b": "2\n" }));
  t.deepEqual(repo.files(), { "in/a": 'file "2\\n"', "out/b": 'file "2\\n"' });
});

for (const [base, draft] of Object.entries({ "is a commit": {}, "is gone too": { draft: "uncommitted\n" } })) {
  test(`after removal and gc, results apply from their patches when the base ${base}`, async (t) => {
    const repo = aRepo(t, { a: numbered(), b: "1\n" }).write(draft);
    const worker = await aResult(t, repo, { b: "2\n", first: "1\n" });
    await apply(worker);
    const { commit } = await worker.write({ a: numbered({ 10: "worker \t" }), first: null, "c.bin": "\0" }).capture(2);
    t.is((await worker.remove()).outcome, "removed");
    prune(repo);
    t.not(repo.tryGit("cat-file", "-e", commit).status, 0);

    repo.write({ a: numbered({ 8: "user" }) }).config({ "apply.whitespace": "fix" });
    t.like(await apply(worker), { state: "applied", changed: listed("a", "c.bin", "first") });
    t.is(repo.read("a"), numbered({ 8: "user", 10: "worker \t" }));
  });
}

test("a patch that was cut short is refused when nothing else is left of the result", async (t) => {
  for (const draft of [{}, { draft: "uncommitted\n" }]) {
    const repo = aRepo(t).write(draft);
    const worker = await aResult(t, repo, { a: "1\n", b: "1\n" });
    await worker.remove();
    prune(repo);
    const file = patchPath(worker.place, 1);
    fs.truncateSync(file, fs.readFileSync(file).lastIndexOf("diff --git"));
    await failsWith(t, apply(worker), { code: "WORKSPACE_UNAVAILABLE", text: /changes\.patch is missing or/ });
    t.false(repo.has("a"));
  }
});

test("a result is not applied to another repository, or to a second checkout while the first has it", async (t) => {
  const repo = aRepo(t, { a: "1\n" });
  const worker = await aResult(t, repo, { a: "2\n" });
  const from = (checkout) => worker.seenFrom(t, { checkout });
  await failsWith(t, apply(from(aRepo(t, { a: "1\n" }).path)), {
    reason: "other-repository",
    text: /worked on another repository/,
  });

  const linked = tempFolder(t);
  repo.git("worktree", "add", "--detach", linked);
  t.like(await apply(from(linked)), { state: "applied" });
  await failsWith(t, apply(worker), { reason: "other-checkout", text: /applied to another checkout/ });
  await failsWith(t, undo(worker), { reason: "other-checkout", text: /applied to another checkout/ });
  t.is(repo.read("a"), "1\n");
});

test("a diff survives a deleted patch, and a long one is cut", async (t) => {
  const worker = await aResult(t, aRepo(t), { a: "one\rGIT binary patch\ntwo\n" });
  const whole = await worker.worktree.results.diff();
  t.true(whole.text.endsWith("+one\rGIT binary patch\n+two\n"));
  fs.rmSync(patchPath(worker.place, 1));
  t.deepEqual(await worker.worktree.results.diff(), whole);

  await worker.write({ a: "x".repeat(3_000_000) }).capture(2);
  t.like(await worker.worktree.results.diff(), { run: 2, truncated: true });
});

for (const [where, second] of Object.entries({ "the same file": { a: "3\n" }, "another file": { b: "2\n" } })) {
  test(`two results that were stashed away together both come back, the second in ${where}`, async (t) => {
    const repo = aRepo(t, { a: "1\n", b: "1\n" });
    const worker = await aResult(t, repo, { a: "2\n" });
    await apply(worker);
    await worker.write(second).capture(2);
    await apply(worker);
    repo.git("stash");
    t.like(await apply(worker), { state: "applied", rejected: listed() });
    t.deepEqual(repo.files(), worker.files());
  });
}

for (const [version, commit] of Object.entries({ "was committed": true, "is gone too": false })) {
  test(`a patch that no longer fits is a conflict on that file, whose old version ${version}`, async (t) => {
    const repo = aRepo(t, { fits: "1\n", "a é": "1\n" }).write({ [commit ? "draft" : "a é"]: "uncommitted\n" });
    const worker = await aResult(t, repo, { "a é": "worker\n", fits: "2\n", added: "" });
    await worker.remove();
    const before = repo.write({ "a é": "user\n" }).state();
    prune(repo);
    const obstacles = [{ kind: "base-gone", paths: listed("a é") }];
    t.like(await apply(worker), { state: "conflict", conflicts: listed("a é"), obstacles });
    t.deepEqual(repo.state(), before);
  });
}

for (const left of ["ref", "patch"]) {
  test(`without its record, the latest result is applied and undone from its ${left} alone`, async (t) => {
    const repo = aRepo(t, { a: numbered() }).write({ draft: "1\n" });
    const worker = await aResult(t, repo, { first: "1\n" });
    await worker.write({ a: numbered({ 10: "worker" }) }).capture(10);
    if (left === "patch") await worker.remove();
    else fs.rmSync(patchPath(worker.place, 10));
    fs.rmSync(worktreeRecordPath(worker.place));
    prune(repo);
    const before = repo.write({ a: numbered({ 8: "user" }) }).state();

    t.regex((await worker.worktree.results.diff()).text, /^\+worker$/m);
    t.like(await apply(worker), { run: 10, changed: listed("a", "first"), unverified: left === "patch" });
    t.is(repo.read("a"), numbered({ 8: "user", 10: "worker" }));
    t.like(await apply(worker), { state: "already_applied" });
    await undo(worker);
    t.deepEqual(repo.state(), before);
  });
}

for (const flag of ["--assume-unchanged", "--skip-worktree"]) {
  test(`an edit that ${flag} hides from git is merged too`, async (t) => {
    const repo = aRepo(t, { a: numbered() });
    const worker = await aResult(t, repo, { a: numbered({ 10: "worker" }) });
    repo.git("update-index", flag, "a");
    repo.write({ a: numbered({ 2: "user" }) });
    await apply(worker);
    t.is(repo.read("a"), numbered({ 2: "user", 10: "worker" }));
  });
}

test.serial("a cancelled apply ends with the reason for the cancel, and writes nothing", async (t) => {
  const repo = aRepo(t, { a: "1\n" });
  const worker = await aResult(t, repo, { a: "2\n" });
  const [cancel, reason] = [new AbortController(), new Error("Cancelled.")];
  atStep(t, "snapshot:hashed", () => cancel.abort(reason));
  await t.throwsAsync(apply(worker, { signal: cancel.signal }), { is: reason });
  t.is(repo.read("a"), "1\n");
});
