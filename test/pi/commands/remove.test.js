import { execSync } from "node:child_process";
import { hash } from "node:crypto";
import { once } from "node:events";
import * as fs from "node:fs";
import { join } from "node:path";
import test from "ava";
import fc from "fast-check";
import { withFileLock } from "../../../src/engine/system/lock.ts";
import { aHome, call, startPi } from "../../support/pi.js";
import { aRepo } from "../../support/repos.js";
import { runWorkers } from "../../support/workers.js";

test("after a restart nothing is swept, each kept worktree gives every reason, and salvage loses none", async (t) => {
  const repo = aRepo(t, { a: "1\n" });
  const { pi: first, home } = await startPi(t, { cwd: repo.path });
  const { added, reset, clean } = await runWorkers(first, { added: "echo 2 > a", reset: "true", clean: "echo 3 > a" });
  added.tree.write({ "notes.md": "by hand\n" });
  const stray = reset.tree.commit({ plan: "draft\n" }, "A stray plan");
  reset.tree.git("reset", "--hard", "HEAD~");
  reset.tree.git("worktree", "lock", ".");

  const pi = await home.reopen(first);
  await pi.state();
  t.is(repo.worktrees().length, 3);
  const answer = await pi.command("/crew remove");
  t.regex(
    answer,
    /^kept added: WORKSPACE_DIRTY: .*\n.*files differ.*: notes\.md\n.*status\n.*\/crew remove added --salvage$/m,
  );
  t.regex(answer, new RegExp(`^kept reset: WORKSPACE_DIRTY: .*${stray.slice(0, 12)} "A stray plan"`, "ms"));
  t.regex(answer, /^removed clean$/m);
  t.true(fs.existsSync(clean.artifacts.patchPath));
  execSync(/Unlock it.*?: (.*)/.exec(answer)[1]);

  const salvageAll = async (confirmed) => {
    const answered = pi.command("/crew remove --salvage");
    const dialog = await pi.nextDialog();
    t.regex(dialog.message, /added, reset/);
    dialog.answer(confirmed);
    return answered;
  };
  t.is(await salvageAll(false), "Nothing was removed.");
  t.is(repo.worktrees().length, 2);
  t.regex(
    await salvageAll(true),
    /^removed added\n {2}Its work is not applied.*?\n {2}Saved as:\n +refs\/pi-crews-salvage\/.*^removed reset$/ms,
  );
  repo.git("gc", "--quiet", "--prune=now");
  const saved = repo.git("log", "--glob=refs/pi-crews-salvage", "--patch");
  t.true(saved.includes("+by hand") && saved.includes("+draft"));
  t.is(await pi.command("/crew remove"), "This session has no worktree to remove.");
});

test("ignored output is set aside, and deleted only on request", async (t) => {
  const repo = aRepo(t, { ".gitignore": "out/\n" });
  const { pi, home } = await startPi(t, { cwd: repo.path });
  const report = "mkdir out; echo findings > out/report.md";
  const { one, two } = await runWorkers(pi, { one: report, two: report });
  const leftover = ({ artifacts }) => join(artifacts.patchPath, "../../../leftovers/out/report.md");
  t.regex(one.artifacts.notInPatch.paths[0], /^out/);
  t.regex(
    await pi.command("/crew remove"),
    /^removed one\n {2}Set aside in .*leftovers \(.*iB\): out.*\n.*remove one --leftovers\n/,
  );
  t.is(fs.readFileSync(leftover(one), "utf8"), "findings\n");

  t.regex(await pi.command("/crew remove one"), /^removed one\n {2}Set aside in .*iB\)\n/);
  t.regex(await pi.command("/crew remove one --salvage --leftovers"), /^INVALID_INPUT: /);
  t.regex(await pi.command("/crew remove --leftovers one"), /^deleted the leftovers of one \(/);
  t.is(await pi.command("/crew remove one --leftovers"), "one has no leftovers");
  t.false(fs.existsSync(leftover(one)));

  const { sessionFile } = await pi.state();
  await pi.quit();
  const printed = await home.print("/crew remove --leftovers", { args: ["--session", sessionFile] });
  t.regex(printed.stderr, /INVALID_INPUT: .*needs a confirmation.*Name one of: two/);
  t.true(fs.existsSync(leftover(two)));
});

test("a worktree is kept while its child waits for an answer", async (t) => {
  const { pi, model } = await startPi(t, { cwd: aRepo(t).path });
  model.child("Ask first", call("ask_parent", { question: "Which one?" }));
  await pi.call("spawn_agent", { tasks: [{ agent: "worker", task: "Ask first" }] });
  t.regex(await pi.command("/crew remove worker"), /^kept worker: WORKSPACE_BUSY: /);
  t.regex(await pi.command("/crew remove worker --salvage"), /^kept worker: WORKSPACE_BUSY: /);
  t.regex(await pi.command("/crew apply worker"), /^WORKSPACE_BUSY: /);
});

test("no child starts in a worktree whose removal waits for its turn", async (t) => {
  const repo = aRepo(t);
  const { pi, home } = await startPi(t, { cwd: repo.path });
  await runWorkers(pi, { one: "true", two: "true" });
  const locks = join(home.agentDir, "crews", ".locks");
  const { removed } = await withFileLock(join(locks, `${hash("sha1", repo.at(".git"))}.lock`), undefined, async () => {
    const watcher = fs.watch(locks);
    t.teardown(() => watcher.close());
    const removed = pi.command("/crew remove");
    await once(watcher, "change");
    for (const name of ["one", "two"]) {
      t.regex((await pi.call("send_agent", { name, message: "Go on." })).text, /^WORKSPACE_BUSY: /);
    }
    return { removed };
  });
  t.deepEqual((await removed).split("\n"), ["removed one", "removed two"]);
});

test("--others removes, after one question, only what closed sessions have applied or left empty", async (t) => {
  const repo = aRepo(t);
  const home = await aHome(t, { cwd: repo.path });
  const [owner, pi] = [home.rpc(), home.rpc()];
  const names = ["applied", "by-hand", "reverted", "waiting", "dirty", "damaged"];
  const work = Object.fromEntries(names.map((name) => [name, `echo ${name} > ${name}`]));
  const workers = await runWorkers(owner, { ...work, empty: "true" });
  for (const name of ["applied", "reverted", "dirty", "damaged"]) await owner.command(`/crew apply ${name}`);
  repo.git("apply", workers["by-hand"].artifacts.patchPath);
  fs.rmSync(repo.at("reverted"));
  workers.dirty.tree.write({ extra: "by hand" });
  t.regex(await pi.command("/crew remove --others"), /^No closed session/);
  const { sessionId } = await owner.state();
  await owner.quit();
  fs.writeFileSync(join(workers.damaged.artifacts.patchPath, "../../../worktree.json"), "{");

  const report = await pi.command("/crew");
  t.regex(report, /\/by-hand: .*\n +applied, .*, \d+ KiB\n +task: Task \d+ for by-hand\./);
  t.regex(report, /\/reverted: .*\n +not applied, /);
  t.regex(report, /\/damaged: .*\n +records incomplete, /);
  t.regex(await pi.command("/crew remove applied --others"), /INVALID_INPUT: --others takes no name/);
  const answered = pi.command("/crew remove --others");
  const dialog = await pi.nextDialog();
  t.deepEqual(dialog.message.match(/(?<=\/).*/g).sort(), ["applied", "by-hand", "dirty", "empty"]);
  dialog.answer(true);
  t.regex(await answered, /^kept \S+\/dirty: WORKSPACE_DIRTY/m);
  const left = Object.keys(workers).filter((name) => fs.existsSync(workers[name].tree.path));
  t.deepEqual(left, ["reverted", "waiting", "dirty", "damaged"]);

  await pi.command(`/crew remove ${sessionId}/dirty --salvage`);
  t.regex(await pi.command("/crew"), new RegExp(`Salvaged work:\n +refs/pi-crews-salvage/${sessionId}/dirty/files`));
});

test("another session's worktrees are listed, kept while it is open, and removed after the same proof", async (t) => {
  const repo = aRepo(t, { a: "1\n", "sub/b": "1\n" });
  const home = await aHome(t, { cwd: repo.path });
  const [owner, pi] = [home.rpc(), home.rpc()];
  const work = Object.fromEntries(["done", "cut", "gone", "dirty"].map((name) => [name, `echo ${name} > ${name}`]));
  const { done, cut, gone, dirty } = await runWorkers(owner, work);
  const { sessionId } = await owner.state();
  const prefix = sessionId.slice(0, -4);

  t.regex(await pi.command("/crew"), new RegExp(`${sessionId}/done: .*\\n +In use.*process ${owner.process.pid} `));
  const busy = new RegExp(`^kept ${sessionId}/done: WORKSPACE_BUSY: .*process ${owner.process.pid} .*\\.owner-`);
  t.regex(await pi.command(`/crew remove ${prefix}/done --salvage`), busy);
  t.regex(await owner.command(`/crew remove ${sessionId}/done`), /names this session/);
  t.regex(await pi.command("/crew diff done"), new RegExp(`CHILD_NOT_FOUND: .* full name: ${sessionId}/done$`));
  // Its owner files are under another project name for a Pi that starts in a subfolder.
  const below = await home.print(`/crew remove ${prefix}/done --salvage`, { cwd: repo.at("sub") });
  t.regex(below.stderr, busy);

  await owner.kill();
  fs.truncateSync(cut.artifacts.patchPath, 30);
  fs.rmSync(gone.tree.path, { recursive: true });
  dirty.tree.write({ extra: "by hand" });
  const report = await pi.command("/crew");
  t.notRegex(report, /In use/);
  t.true(report.includes(`${sessionId}/gone: folder gone`));
  t.regex(await pi.command(`/crew remove ${prefix}/cut`), /WORKSPACE_DIRTY.*result 1 has an incomplete patch file/s);
  t.regex(
    await pi.command(`/crew remove ${prefix}/dirty`),
    new RegExp(`extra\\n.*\\n.*remove ${sessionId}/dirty --salvage`),
  );
  t.regex(await pi.command(`/crew remove ${prefix}/gone`), new RegExp(`^removed ${sessionId}/gone\n.*not applied`));
  t.regex(await pi.command(`/crew remove ${prefix}/done`), new RegExp(`^removed ${sessionId}/done\n.*not applied`));
  t.false(fs.existsSync(done.tree.path));
  t.deepEqual(
    repo.refs("refs/pi-crews").map((ref) => ref.split("/")[3]),
    ["cut", "dirty"],
  );
  t.is(await pi.command("/crew remove"), "This session has no worktree to remove.");

  t.regex(await pi.command(`/crew diff ${prefix}/done`), /^\+done$/m);
  t.regex(await pi.command(`/crew apply ${prefix}/done`), /^Applied result 1 of /);
  t.is(repo.read("done"), "done\n");
});

test("no wrong argument removes or writes anything, and each gets a clear answer", async (t) => {
  const repo = aRepo(t);
  const { pi } = await startPi(t, { cwd: repo.path });
  const { fix } = await runWorkers(pi, { fix: "echo 1 > a" });
  const { sessionId } = await pi.state();
  const before = [repo.state(), repo.refs(), fix.tree.files()];
  const piece = fc.constantFrom(
    "fix",
    "FIX",
    "/",
    "..",
    ".",
    "*",
    "-",
    "\0",
    "\x1b[2J",
    "\\",
    "$(id)",
    "é",
    "__proto__",
    "x".repeat(300),
    sessionId,
  );
  const word = fc
    .array(piece, { minLength: 1, maxLength: 4 })
    .map((pieces) => pieces.join(""))
    .filter((text) => text !== "fix");
  const line = fc.tuple(
    fc.constantFrom("remove", "remove --salvage", "remove --leftovers", "apply", "undo", "diff"),
    word,
  );
  for (const words of fc.sample(line, { seed: 4, numRuns: 100 })) {
    const answer = await pi.command(`/crew ${words.join(" ")}`);
    t.regex(answer, /^(CHILD_NOT_FOUND|INVALID_INPUT): |Usage:/, words.join(" "));
    t.false(answer.includes("\x1b"));
  }
  t.deepEqual([repo.state(), repo.refs(), fix.tree.files()], before);
});
