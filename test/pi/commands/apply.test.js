import test from "ava";
import { numbered } from "../../support/applying.js";
import { listed } from "../../support/engine.js";
import { aHome, bash, call, startPi, write } from "../../support/pi.js";
import { aRepo } from "../../support/repos.js";
import { runWorkers } from "../../support/workers.js";

const setLine = (line, text) => `sed '${line}s/.*/${text}/' a.txt > next && mv next a.txt`;

test("three workers from one base, two in conflict, all land by apply, refresh and apply", async (t) => {
  const repo = aRepo(t, { "a.txt": numbered() });
  const { pi, model } = await startPi(t, { cwd: repo.path });
  const { api, cli, docs } = await runWorkers(pi, {
    api: setLine(5, "api"),
    cli: setLine(5, "cli"),
    docs: setLine(15, "docs"),
  });
  const rivals = [api, cli, docs].flatMap(({ name, artifacts }) =>
    artifacts.merge.conflictsWith.map((other) => [name, other].sort().join()),
  );
  t.deepEqual([...new Set(rivals)], ["api,cli"]);
  const before = repo.state();

  t.like((await pi.call("apply_agent", { name: "api" })).details, { state: "applied", merged: false });
  t.like((await pi.call("apply_agent", { name: "docs" })).details, { state: "applied", merged: true });
  const conflict = await pi.call("apply_agent", { name: "cli", remove: true });
  t.like(conflict.details, { state: "conflict", conflicts: listed("a.txt"), removal: undefined });
  t.regex(conflict.text, /send_agent for cli with refresh: true/);
  t.true(conflict.text.includes("| <<<<<<< checkout\n| api\n| =======\n| cli\n| >>>>>>> result"));

  const continued = async (instruction, ...replies) => {
    model.child(cli.task, ...replies);
    const turn = await pi.prompt(
      "Continue cli.",
      call("send_agent", { name: "cli", ...instruction }),
      call("wait_agent", { names: ["cli"] }),
      "Done.",
    );
    return turn.results.at(-1).details.results[0] ?? (await pi.nextNews()).details.results[0];
  };
  const careless = await continued({ message: "Resolve it.", refresh: true }, "Nothing to do.");
  t.regex(JSON.stringify(model.childRequests(cli.task).at(-1).messages), /These files have conflicts: a\.txt/);
  t.like(careless.artifacts.merge, { state: "conflict", conflicts: listed("a.txt") });
  t.regex((await pi.call("apply_agent", { name: "cli" })).text, /^WORKSPACE_DIRTY: .*conflict markers/);

  const all = numbered({ 5: "api and cli", 15: "docs" });
  await continued({ message: "The markers are still there." }, write("a.txt", all), "Resolved.");
  const landed = await pi.call("apply_agent", { name: "cli", remove: true });
  t.like(landed.details, { state: "applied", merged: false, removal: "removed cli" });
  t.is(repo.read("a.txt"), all);
  t.like((await pi.call("apply_agent", { name: "api", remove: true })).details, {
    state: "already_applied",
    removal: "removed api",
  });
  t.is(await pi.command("/crew remove"), "removed docs");
  t.deepEqual({ ...repo.state(), files: before.files }, before);
  t.deepEqual(repo.refs(), ["refs/heads/main"]);
});

test("a user reads a diff, applies it beside an unstaged edit, and undoes it after removal and a restart", async (t) => {
  const repo = aRepo(t, { "a.txt": numbered() });
  const { pi, home } = await startPi(t, { cwd: repo.path });
  await runWorkers(pi, {
    fix: `${setLine(10, "worker")}; printf '\\0\\1' > logo.bin; printf '\\033[2J\\n' > escape.txt`,
  });
  const before = repo.write({ "a.txt": numbered({ 8: "user" }) }).state();

  const diff = await pi.command("/crew diff fix");
  t.regex(
    diff,
    /^fix, result 1\ndiff --git a\/a\.txt b\/a\.txt\n.*\n-10\n\+worker\n.*\+\\x1b\[2J\n.*Binary file changed$/s,
  );
  t.regex(
    (await pi.call("apply_agent", { name: "fix", dryRun: true, remove: true })).text,
    /^Dry run.*was not removed\.$/s,
  );
  t.regex(await pi.command("/crew undo fix"), /^Nothing to undo/);
  t.deepEqual(repo.state(), before);

  t.regex(
    await pi.command("/crew apply fix"),
    /^Applied result 1 of fix to 3 files.*combination is unchecked.*\/crew undo fix$/s,
  );
  t.is(repo.read("a.txt"), numbered({ 8: "user", 10: "worker" }));
  t.is(repo.state().index, before.index);
  t.is(await pi.command("/crew remove fix"), "removed fix");

  const reopened = await home.reopen(pi);
  t.is(await reopened.command("/crew diff fix"), diff);
  t.regex(await reopened.command("/crew undo fix"), /^Undid result 1 of fix, and restored 3 files/);
  t.deepEqual(repo.state(), before);
});

test("apply says whether exactly this result was reviewed and checked", async (t) => {
  const repo = aRepo(t, { "a.txt": "1\n" });
  const files = { "agents/worker.yml": "check: touch report.txt; grep -q good a.txt\n" };
  const { pi, model } = await startPi(t, { cwd: repo.path, files });
  const { fix } = await runWorkers(pi, { fix: "echo good > a.txt" });
  await pi.call("spawn_agent", { tasks: [{ agent: "reviewer", task: "Review it.", target: "fix" }] });
  const first = await pi.call("apply_agent", { name: "fix" });
  t.like(first.details, { changed: listed("a.txt"), reviewedBy: ["reviewer"], checkPassed: true, merged: false });
  t.regex(first.text, /passed its check and was reviewed by reviewer\.\n/);

  model.child(fix.task, bash("echo bad > a.txt"), "Done.");
  await pi.prompt("Go on.", call("send_agent", { name: "fix", message: "More." }), call("wait_agent", {}), "Done.");
  const second = await pi.call("apply_agent", { name: "fix" });
  t.like(second.details, { state: "applied", reviewedBy: [], checkPassed: false });
  t.regex(second.text, /FAILED its check\. No review of it is on record\./);
});

test("a conflict in many long files stays inside the response limit, with the next step", async (t) => {
  const names = Array.from({ length: 30 }, (_, n) => `${"n".repeat(200)}${n}`);
  const filled = (text) => Object.fromEntries(names.map((name) => [name, `${text}\x1b\n`.repeat(2000)]));
  const repo = aRepo(t, filled("base"));
  const { pi } = await startPi(t, { cwd: repo.path });
  await runWorkers(pi, { fix: "for file in n*; do echo worker > $file; done" });
  repo.write(filled("user"));
  const { text, details } = await pi.call("apply_agent", { name: "fix" });
  t.is(details.conflicts.omitted, 10);
  t.true(Buffer.byteLength(text) < 32 * 1024);
  t.regex(text, /refresh: true/);
  t.false(text.includes("\x1b"));
});

test("when Pi is killed between two writes, a new session says so and undoes it", async (t) => {
  const repo = aRepo(t, { a: "1\n", b: "1\n" });
  const files = {
    "extensions/crash.ts": `import { subscribe } from "node:diagnostics_channel";
      export default () => subscribe("pi-crews:step", (step) => {
        if (process.env.CRASH && step === "update:changed") process.kill(process.pid, "SIGKILL");
      });`,
  };
  const home = await aHome(t, { cwd: repo.path, files });
  const doomed = home.rpc({ env: { CRASH: "1" } });
  await runWorkers(doomed, { fix: "echo 2 | tee a > b" });
  const before = repo.state();
  await t.throwsAsync(doomed.command("/crew apply fix"), { message: /SIGKILL/ });
  t.deepEqual([repo.read("a"), repo.read("b")], ["2\n", "1\n"]);

  const next = home.rpc();
  const [undo] = /\/crew undo \S+/.exec(await next.nextNotice());
  t.regex(await next.command(undo), /restored 1 file: a\./);
  t.deepEqual(repo.state(), before);
});
