// Apply, undo and refresh go by what the checkout and the worktree hold, while the user keeps working.
import { readdirSync, truncateSync, watch } from "node:fs";
import { dirname, join } from "node:path";
import test from "ava";
import { numbered, prune } from "../../support/applying.js";
import { listed } from "../../support/engine.js";
import { startPi } from "../../support/pi.js";
import { aRepo } from "../../support/repos.js";
import { onStep, runAgain, runWorkers, setLine } from "../../support/workers.js";

const FILES = { a: numbered(), b: numbered(), c: numbered() };
const apply = (pi, name) => pi.call("apply_agent", { name });
const folderOf = ({ outputPath }) => dirname(dirname(dirname(outputPath)));

async function aProject(t, options) {
  const repo = aRepo(t, FILES);
  return { repo, ...(await startPi(t, { cwd: repo.path, ...options })) };
}

test("a change that two children share comes again after the undo of one", async (t) => {
  const { repo, pi } = await aProject(t);
  const shared = setLine("a", 2, "shared");
  await runWorkers(pi, { x: shared, y: shared, z: `${shared} && ${setLine("a", 15, "z")} && ${setLine("b", 1, "z")}` });
  await apply(pi, "x");
  t.regex((await apply(pi, "y")).text, /^Nothing to apply/);
  await pi.command("/crew undo x");
  t.regex((await apply(pi, "y")).text, /gone since, so written again: a$/m);
  t.is(repo.read("a"), numbered({ 2: "shared" }));

  await apply(pi, "z");
  t.regex(await pi.command("/crew undo y"), /^Undid/);
  t.is(repo.read("a"), numbered({ 15: "z" }));
  t.like((await apply(pi, "z")).details, { state: "applied", changed: listed("a") });
  t.is(repo.read("a"), numbered({ 2: "shared", 15: "z" }));
});

for (const refresh of [false, true]) {
  test(`a stashed apply comes again with the next result${refresh ? ", also after a refresh" : ""}`, async (t) => {
    const { repo, pi } = await aProject(t);
    repo.write({ a: numbered({ 1: "user" }) });
    const { w } = await runWorkers(pi, { w: `${setLine("a", 9, "first")} && echo new > new` });
    await apply(pi, "w");
    await runAgain(pi, w, setLine("b", 9, "second"), { refresh });
    repo.git("stash", "--quiet");
    t.regex(await pi.command("/crew undo w"), /^Nothing undone: .* wrote to a\. It is in the stash/);
    t.regex((await apply(pi, "w")).text, /written again: a$/m);
    t.deepEqual(
      ["a", "b", "new"].map((file) => repo.read(file)),
      [numbered({ 9: "first" }), numbered({ 9: "second" }), "new\n"],
    );
  });
}

test("a refresh keeps the applied changes that the checkout has lost", async (t) => {
  const { repo, pi } = await aProject(t);
  const { w } = await runWorkers(pi, { w: `${setLine("a", 9, "first")} && echo new > new` });
  await apply(pi, "w");
  repo.git("stash", "--quiet");
  await runAgain(pi, w, "true", { refresh: true });
  t.is(w.tree.read("a"), numbered({ 9: "first" }));
  t.like((await apply(pi, "w")).details, { state: "applied", changed: listed("a") });
});

test("a file or a line that the user took back stays so, and is named", async (t) => {
  const { repo, pi } = await aProject(t);
  const lines = [
    ["a", 2],
    ["b", 2],
    ["c", 2],
    ["c", 18],
  ];
  const { w } = await runWorkers(pi, { w: lines.map(([file, line]) => setLine(file, line, "w")).join(" && ") });
  await apply(pi, "w");
  repo.write({ a: numbered({ 2: "user" }), b: numbered(), c: numbered({ 2: "w" }) });
  const files = repo.files();
  const again = await apply(pi, "w");
  t.is(again.details.state, "already_applied");
  t.regex(again.text, /^Nothing written.*\n.*have been edited: a\n.*taken back by hand: b, c$/m);
  await runAgain(pi, w, "echo more > d");
  t.regex((await apply(pi, "w")).text, /^Added: d \(\+1\)\n.*have been edited: a\n.*taken back by hand: b, c$/m);
  t.like(repo.files(), files);
});

test("a stash or a branch explains a missing change only if it holds that change", async (t) => {
  const { repo, pi } = await aProject(t);
  const { w } = await runWorkers(pi, { w: ["a", "b", "c"].map((file) => setLine(file, 2, "w")).join(" && ") });
  await apply(pi, "w");
  repo.write({ a: numbered({ 2: "user" }), b: numbered({ 19: "user" }) });
  repo.git("stash", "--quiet");
  repo.git("stash", "apply", "--quiet");
  repo.git("stash", "drop", "--quiet");
  repo.git("stash", "store", repo.git("stash", "create"));
  repo.git("switch", "--quiet", "--create", "part");
  repo.git("commit", "--quiet", "--message", "Part", "c");
  repo.git("switch", "--quiet", "main");
  t.regex(await pi.command("/crew undo w"), /^Nothing undone: .*git switch part/);
  await runAgain(pi, w, "echo > d");
  t.regex((await apply(pi, "w")).text, /written again: c\n.*have been edited: a\n.*taken back by hand: b$/m);
  t.deepEqual([repo.read("a"), repo.read("b")], [numbered({ 2: "user" }), numbered({ 19: "user" })]);
});

test("an applied file that was renamed or is ignored has not been taken back", async (t) => {
  const { repo, pi } = await aProject(t);
  repo.commit({ ".gitignore": "*.log\n" });
  await runWorkers(pi, { w: `${setLine("a", 2, "w")} && seq 100 150 > new && echo > x.log && git add -f x.log` });
  await apply(pi, "w");
  repo.git("mv", "a", "moved");
  repo.write({ fresh: `${repo.read("new")}more\n`, new: null });
  const { details, text } = await apply(pi, "w");
  t.is(details.state, "already_applied");
  t.notRegex(text, /by hand/);
  t.regex(
    await pi.command("/crew undo w"),
    /^Nothing undone: .*\(a is now moved, new is now fresh\)\. Rename them back/,
  );
  repo.git("mv", "moved", "a");
  repo.write({ new: repo.read("fresh").replace("more\n", ""), fresh: null });
  await pi.command("/crew undo w");
  t.deepEqual(repo.status(), []);
});

test("a rejected change does not come back once git gc has taken the base", async (t) => {
  const { repo, pi } = await aProject(t);
  repo.write({ c: "dirty\n" });
  await runWorkers(pi, { w: `${setLine("a", 2, "w")} && ${setLine("b", 2, "w")}` });
  await pi.call("apply_agent", { name: "w", remove: true });
  prune(repo.write({ b: numbered() }));
  t.like((await apply(pi, "w")).details, { state: "conflict", conflicts: listed("b") });
  t.is(repo.read("b"), numbered());
});

test("a change that a merge driver drops is named", async (t) => {
  const { repo, pi } = await aProject(t);
  repo.config({ "merge.ours.driver": "true" }).commit({ ".gitattributes": "a merge=ours\nc merge=union\n" });
  await runWorkers(pi, { w: `${setLine("a", 2, "w")} && ${setLine("b", 2, "w")} && echo w >> c` });
  repo.write({ c: `${numbered()}user\n`, a: numbered({ 18: "user" }), b: numbered({ 18: "user" }) });
  t.regex((await apply(pi, "w")).text, /a merge driver kept the checkout's side: a$/m);
  t.deepEqual([repo.read("a"), repo.read("b")], [numbered({ 18: "user" }), numbered({ 2: "w", 18: "user" })]);
});

test("an undo that a later apply is in the way of says to undo that first", async (t) => {
  const { repo, pi } = await aProject(t);
  const before = repo.state();
  await runWorkers(pi, { first: setLine("a", 5, "first") });
  await apply(pi, "first");
  await runWorkers(pi, { next: setLine("a", 6, "next") });
  await apply(pi, "next");
  t.regex(await pi.command("/crew undo first"), /^Nothing undone: .*Undo next first: \/crew undo next$/);
  await pi.command("/crew undo next");
  await pi.command("/crew undo first");
  t.deepEqual(repo.state(), before);
});

test("an apply on a branch that lacks where the child began is refused, with three ways out", async (t) => {
  const { repo, pi } = await aProject(t);
  repo.git("branch", "release");
  repo.git("switch", "--quiet", "--create", "feature");
  repo.commit({ feature: "x\n" });
  const { moved } = await runWorkers(pi, { back: "echo > back", here: "echo > here", moved: "echo > moved" });
  repo.git("switch", "--quiet", "release");
  const refused = await apply(pi, "here");
  t.regex(
    refused.text,
    /^WORKSPACE_DIRTY: Nothing was written: here began on branch feature, and the checkout is on branch release/,
  );
  t.deepEqual(repo.status(), []);
  t.regex(await pi.command(/\/crew apply .*/.exec(refused.text)[0]), /^Applied/);
  await runAgain(pi, moved, "true", { refresh: true });
  t.like((await apply(pi, "moved")).details, { state: "applied", changed: listed("moved") });

  // Neither a branch on top of it nor a rewrite of the branch itself is another place.
  repo.git("switch", "--quiet", "--create", "on-top", "feature");
  t.is((await pi.call("apply_agent", { name: "back", dryRun: true })).details.state, "would_apply");
  repo.git("switch", "--quiet", "feature");
  repo.git("commit", "--quiet", "--amend", "--message", "Reworded");
  t.is((await apply(pi, "back")).details.state, "applied");
});

test("an apply in a rebase, merge or bisect that began after the child is refused", async (t) => {
  const { repo, pi } = await aProject(t);
  repo.git("switch", "--quiet", "--create", "other");
  repo.commit({ other: "x\n" });
  repo.git("switch", "--quiet", "main");
  repo.commit({ main: "x\n" });
  await runWorkers(pi, { w: "echo > w" });
  for (const [start, end] of [
    [
      ["rebase", "--exec", "false", "other"],
      ["rebase", "--abort"],
    ],
    [
      ["merge", "--no-commit", "other"],
      ["merge", "--abort"],
    ],
    [
      ["bisect", "start"],
      ["bisect", "reset"],
    ],
  ]) {
    repo.tryGit(...start);
    t.regex((await apply(pi, "w")).text, new RegExp(`began on branch main, .* stopped in a git ${start[0]}`));
    t.false(repo.has("w"));
    await runWorkers(pi, { [start[0]]: "echo > during" });
    t.is((await pi.call("apply_agent", { name: start[0], dryRun: true })).details.state, "would_apply");
    repo.git(...end);
  }
  t.is((await apply(pi, "w")).details.state, "applied");

  repo.git("add", "w");
  repo.tryGit("rebase", "--autostash", "--exec", "false", "other");
  t.regex(await pi.command("/crew undo w"), /^Nothing undone: .* A git rebase is under way/);
  repo.git("rebase", "--abort");
  t.regex(await pi.command("/crew undo w"), /^Undid/);
});

test("an undo that cannot find the apply changes nothing, and works once the user is back", async (t) => {
  const { repo, pi } = await aProject(t);
  repo.git("switch", "--quiet", "--create", "feature");
  const { w } = await runWorkers(pi, { w: `${setLine("a", 5, "w")} && echo > new` });
  await apply(pi, "w");
  repo.commit();
  repo.git("switch", "--quiet", "main");
  t.regex(await pi.command("/crew undo w"), /^Nothing undone: .*run git switch feature first\.$/);
  repo.git("switch", "--quiet", "feature");
  await runAgain(pi, w, setLine("b", 5, "w"));
  await apply(pi, "w");
  repo.write({ b: numbered() });
  t.regex(
    await pi.command("/crew undo w"),
    /taken back already\. To undo result 1 too, run \/crew apply w, and then undo twice/,
  );
  for (const command of ["apply", "undo", "undo"]) await pi.command(`/crew ${command} w`);
  t.deepEqual(repo.status(), [" M a", " D new"]);
  t.is(repo.read("a"), numbered());
});

test("what the user fixes in a finished worker's worktree is saved as its next result, in any session", async (t) => {
  const { repo, pi, home } = await aProject(t);
  const { w } = await runWorkers(pi, { w: setLine("a", 5, "tpyo") });
  w.tree.write({ a: numbered({ 5: "typo" }) });
  t.regex((await apply(pi, "w")).text, /first saved as result 2\.\nApplied result 2 of w/);
  t.is(repo.read("a"), numbered({ 5: "typo" }));
  w.tree.write({ b: "by hand\n" });
  t.regex(await pi.command("/crew diff w"), /^w, result 3\n.*first saved as result 3\.\n(.*\n)*\+by hand/);
  t.notRegex(await pi.command("/crew diff w"), /first saved/);

  w.tree.write({ c: "later\n" });
  const { sessionId, sessionFile } = await pi.state();
  const address = `${sessionId}/w`;
  const other = home.rpc();
  t.regex(await other.command(`/crew diff ${address}`), /first saved as result 4/);
  t.is((await runAgain(pi, w, "true")).run, 5);
  w.tree.write({ c: "latest\n" });
  await pi.quit();
  t.regex(await other.command(`/crew apply ${address}`), /first saved as result 6/);
  t.is(repo.read("c"), "latest\n");
  t.is((await runAgain(home.rpc({ args: ["--session", sessionFile] }), w, "true")).run, 7);
});

test("a worktree that is made during another Pi's apply has all of it", async (t) => {
  // The apply stands still until the other Pi waits for its turn, or has gone ahead.
  const wait = `const locks = process.env.PI_CODING_AGENT_DIR + "/crews/.locks";
    const arrived = () => fs.readdirSync(locks).some((name) => /^checkout.*ticket/.test(name)) || fs.readdirSync(".git/worktrees").length > 1;
    if (count === 20) { sh("echo > .git/halfway"); while (!arrived()) sh("sleep 0.01"); }`;
  const { repo, pi, home } = await aProject(t, { files: onStep("update:changed", wait) });
  await runWorkers(pi, { many: "for n in $(seq 40); do echo $n > file-$n; done" });
  const halfway = new Promise((resolve) => {
    const watcher = watch(repo.at(".git"), (_, name) => name === "halfway" && resolve(watcher.close()));
  });
  const applying = pi.command("/crew apply many");
  await halfway;
  const { late } = await runWorkers(home.rpc(), { late: "true" });
  await applying;
  t.is(readdirSync(late.tree.path).filter((name) => name.startsWith("file-")).length, 40);
});

test("after a failed flush of its record, an apply can be repeated", async (t) => {
  const failOnce = `import { open } from "node:fs/promises"; import { existsSync, readlinkSync } from "node:fs";
    export default async () => {
      if (globalThis.flushFails !== undefined) return;
      globalThis.flushFails = true;
      const handle = await open(".");
      const prototype = Object.getPrototypeOf(handle), { sync } = prototype;
      await handle.close();
      prototype.sync = async function () {
        const isRecordFolder = existsSync(readlinkSync("/proc/self/fd/" + this.fd) + "/applied.json");
        if (!isRecordFolder || !globalThis.flushFails) return sync.call(this);
        globalThis.flushFails = false;
        throw new Error("EIO: i/o error, fsync");
      };
    };`;
  const { repo, pi } = await aProject(t, { files: { "extensions/flush.ts": failOnce } });
  const before = repo.state();
  await runWorkers(pi, { w: setLine("a", 5, "w") });
  t.regex(await pi.command("/crew apply w"), /Nothing was written: EIO/);
  t.regex(await pi.command("/crew apply w"), /^Applied/);
  await pi.command("/crew undo w");
  t.deepEqual(repo.state(), before);
});

test("an interrupted apply whose copy was cut short is finished by applying again", async (t) => {
  const crash = `if (count === 1 && !fs.existsSync(".git/crashed")) { sh("echo > .git/crashed"); process.kill(process.pid, "SIGKILL"); }`;
  const { repo, pi, home } = await aProject(t, { files: onStep("update:changed", crash) });
  const { w } = await runWorkers(pi, { w: `${setLine("a", 5, "w")} && ${setLine("b", 5, "w")}` });
  const session = await pi.state();
  await t.throwsAsync(pi.command("/crew apply w"));
  truncateSync(join(folderOf(w), "applied", "1", "after", "a"), 3);
  const next = home.rpc();
  const address = `${session.sessionId}/w`;
  t.regex(await next.command(`/crew undo ${address}`), /missing or damaged.*apply again/);
  t.regex(await next.command(`/crew apply ${address}`), /^Applied/);
  t.deepEqual(repo.status(), [" M a", " M b"]);
  repo.git("apply", "--reverse", w.artifacts.patchPath);
  t.deepEqual(repo.status(), []);
});
