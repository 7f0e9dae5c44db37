import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import test from "ava";
import { RpcPi } from "../../scripts/scripted/rpc.ts";
import { aHome, call, held, SESSION_COMMANDS, startPi, write } from "../support/pi.js";
import { aRepo, WorkTree } from "../support/repos.js";

const task = (agent, name) => ({ agent, name, task: `Task of ${name}` });
const roster = async (pi) => (await pi.call("wait_agent", { timeoutSeconds: 0 })).details.children;

/** Sends a message and waits for the result in the same turn. */
async function continued(pi, name, message) {
  const calls = [call("send_agent", { name, message }), call("wait_agent", { names: [name] })];
  const [sent, waited] = (await pi.prompt(`Continue ${name}.`, calls, "Done.")).results;
  return { sent: sent.details, result: waited.details?.results.at(-1) };
}

for (const ending of ["quitting", "a crash", "a reload"]) {
  test(`${ending} loses no work: runs are reported once as lost, captured, and can be continued`, async (t) => {
    const repo = aRepo(t);
    const {
      model,
      home,
      pi: first,
    } = await startPi(t, { cwd: repo.path, files: { ...SESSION_COMMANDS, "crews.yml": "concurrency: 1" } });
    const stuck = held();
    model.child("Task of done", "Finished in time.");
    model.child("Task of asker", call("ask_parent", { question: "Which one?" }));
    model.child(
      "Task of busy",
      write("half.txt", "half\n"),
      ["Half done.", call("notify_parent", { message: "Halfway." })],
      stuck,
    );
    await first.call("spawn_agent", { tasks: [task("scout", "done"), task("scout", "asker")] });
    await first.call("spawn_agent", { tasks: [task("worker", "busy"), task("worker", "queued")], background: true });
    await stuck.reached;
    await first.call("send_agent", { name: "queued", message: "Be brief." });

    const requests = model.requests.length;
    if (ending === "a reload") await first.command("/reload-now");
    const pi = ending === "a reload" ? first : await home.reopen(first, { crash: ending === "a crash" });
    t.regex(await pi.nextNotice(), /^Interrupted children: asker, busy, queued\..*\nUnapplied work: busy\./);
    t.like([(await pi.state()).isStreaming, pi.notices.length, model.requests.length], [false, 1, requests]);

    await pi.prompt("What happened?");
    const news = (await pi.news()).map(({ details }) => details);
    const results = news.flatMap((batch) => batch.results).sort((a, b) => a.name.localeCompare(b.name));
    t.deepEqual(
      results.map(({ name, status, error }) => [name, status, error.code]),
      ["asker", "busy", "queued"].map((name) => [name, "failed", "RUNTIME_LOST"]),
    );
    t.deepEqual(
      news.flatMap((batch) => batch.messages.map(({ text }) => text)),
      ["Halfway."],
    );
    t.deepEqual(
      results.map(({ text, usage }) => [text, usage.tokens.total, usage.cost.toFixed(3)]),
      [
        ["", 110, "0.002"],
        ["Half done.", 220, "0.004"],
        ["", 0, "0.000"],
      ],
    );
    t.like(results, [{ keptMessages: undefined }, { keptMessages: undefined }, { keptMessages: 1 }]);
    t.regex(results[0].error.message, /Which one\?/);
    t.is(repo.git("show", `${results[1].artifacts.ref}:half.txt`), "half");
    t.regex(readFileSync(results[1].artifacts.patchPath, "utf8"), /\+half/);
    t.deepEqual(
      repo.refs().filter((ref) => ref.includes("queued")),
      [],
    );

    t.like(await continued(pi, "asker", "The first."), {
      sent: { run: 2, delivery: "answered" },
      result: { status: "completed" },
    });
    t.regex(
      JSON.stringify(model.childRequests("Task of asker").at(-1).body.messages),
      /Task of asker.*Which one\?.*The first\./,
    );
    model.child("Task of queued", write("late.txt", "late\n"));
    t.like((await continued(pi, "queued", "Go on.")).result, {
      run: 2,
      artifacts: { changed: { paths: ["late.txt"] } },
    });
    t.deepEqual(model.childRequests("Task of queued")[0].latest, ["Task of queued\n\nBe brief.\n\nGo on."]);
    t.deepEqual(
      (await roster(pi)).slice(0, 3).map(({ name, work }) => [name, work]),
      [
        ["busy", "unapplied"],
        ["queued", "unapplied"],
        ["done", undefined],
      ],
    );

    if (ending !== "a reload") return;
    await pi.command("/reload-now");
    await pi.prompt("Anything new?");
    t.is((await pi.news()).length, news.length);
  });
}

test("children stay through /tree, and stay behind in a clone or a new session", async (t) => {
  const { pi, model } = await startPi(t, { files: SESSION_COMMANDS });
  await pi.prompt("Before any child.");
  const early = (await pi.entries()).at(-1).id;
  const { outputPath } = (await pi.call("spawn_agent", { tasks: [task("scout", "a")] })).details.results[0];
  const sessionFolder = join(outputPath, "../../../..");
  const owners = () => readdirSync(sessionFolder).filter((name) => name.startsWith(".owner")).length;
  const original = await pi.state();
  t.is(owners(), 1);

  await pi.send("clone");
  t.is(owners(), 0);
  t.true((await pi.entries()).some(({ customType }) => customType === "crews-record"));
  t.regex((await pi.call("send_agent", { name: "a", message: "x" })).text, /^CHILD_NOT_FOUND: .*not in this session/);
  const targeting = await pi.call("spawn_agent", { tasks: [{ ...task("scout", "b"), target: "a" }] });
  t.regex(targeting.text, /^WORKSPACE_UNAVAILABLE: .*not in this session/);
  const again = (await pi.call("spawn_agent", { tasks: [task("scout", "a")] })).details.results[0];
  t.true(again.outputPath.includes((await pi.state()).sessionId) && again.outputPath !== outputPath);

  const stuck = held();
  model.child("Task of b", stuck);
  await pi.call("spawn_agent", { tasks: [task("scout", "b")], background: true });
  await stuck.reached;
  await pi.send("new_session");
  await stuck.dropped;
  t.deepEqual(await roster(pi), []);

  await pi.send("switch_session", { sessionPath: original.sessionFile });
  t.is(owners(), 1);
  await pi.command(`/go-to ${early}`);
  await pi.command("/reload-now");
  t.like(await roster(pi), [{ name: "a", state: "completed", outputPath }]);
  t.deepEqual([await pi.news(), pi.events.filter(({ type }) => type === "extension_error")], [[], []]);
});

test("a second Pi on the same session leaves the first one's runs alone", async (t) => {
  const repo = aRepo(t);
  const { model, home, pi: first } = await startPi(t, { cwd: repo.path });
  const working = held(write("a.txt", "a\n"));
  model.child("Task of busy", working);
  await first.call("spawn_agent", { tasks: [task("worker", "done")] });
  await first.call("spawn_agent", { tasks: [task("worker", "busy")], background: true });
  await working.reached;
  const refs = repo.refs();

  const second = home.rpc({ args: ["--session", (await first.state()).sessionFile] });
  t.regex(await second.nextNotice(), new RegExp(`also open in Pi process ${first.process.pid}`));
  t.regex(await second.command("/crew"), /^done \(worker\): completed/);
  t.regex((await second.call("send_agent", { name: "done", message: "x" })).text, /^WORKSPACE_BUSY/);
  t.regex(await second.command("/crew remove done"), /WORKSPACE_BUSY/);
  await second.quit();
  t.deepEqual(repo.refs(), refs);
  working.release();
  t.like((await first.nextNews()).details.results, [{ name: "busy", run: 1, status: "completed" }]);
});

test("of two Pis that reopen a session at once, one gets the children and saves the lost run", async (t) => {
  const { model, home, pi: first } = await startPi(t, { cwd: aRepo(t).path });
  const working = held();
  model.child("Task of lost", write("a.txt", "a\n"), working);
  await first.call("spawn_agent", { tasks: [task("worker", "lost")], background: true });
  await working.reached;
  const { sessionFile } = await first.state();
  await first.kill();

  const rivals = [0, 1].map(() => home.rpc({ args: ["--session", sessionFile] }));
  const notices = await Promise.all(rivals.map((pi) => pi.nextNotice()));
  const owners = rivals.filter((_, n) => !notices[n].includes(`open in Pi process ${rivals[1 - n].process.pid}`));
  t.is(owners.length, 1, notices.join("\n"));
  t.is(readFileSync(sessionFile, "utf8").match(/"kind":"ended"/g).length, 1);
  t.like((await owners[0].call("apply_agent", { name: "lost" })).details, { state: "applied" });
});

test("a parent that is not saved has children that can be continued", async (t) => {
  const { pi, model } = await startPi(t, { args: ["--no-session"] });
  model.child("Task of a", "First answer.", "Second answer.");
  await pi.call("spawn_agent", { tasks: [task("scout", "a")] });
  t.like((await continued(pi, "a", "More.")).result, { run: 2, text: "Second answer." });
  t.deepEqual(
    model.childRequests("Task of a")[1].messages.map(({ text }) => text),
    ["Task of a", "First answer.", "More."],
  );
});

test("the children of a project that has moved keep their records, and work in the new place", async (t) => {
  const repo = aRepo(t);
  const { model, home, pi: first } = await startPi(t, { cwd: repo.path });
  model.child("Task of w", write("one.txt", "1\n"), "One.", write("two.txt", "2\n"), "Two.");
  model.child("Task of s", "Seen.", call("read", { path: "README.md" }), ({ latest }) => latest[0]);
  const before = (await first.call("spawn_agent", { tasks: [task("worker", "w"), task("scout", "s")] })).details
    .results;
  const { sessionFile } = await first.state();
  await first.quit();

  const moved = new WorkTree(join(dirname(repo.path), "moved"));
  renameSync(repo.path, moved.path);
  writeFileSync(
    sessionFile,
    readFileSync(sessionFile, "utf8").replace(`"cwd":"${repo.path}"`, `"cwd":"${moved.path}"`),
  );
  const pi = home.rpc({ cwd: moved.path, args: ["--session", sessionFile] });
  t.like((await continued(pi, "s", "Read it.")).result, { status: "completed", text: "# Project\n" });
  const { result } = await continued(pi, "w", "More.");
  t.like(result, { error: undefined, artifacts: { changed: { paths: ["one.txt", "two.txt"] } } });
  t.is(result.artifacts.worktreePath, before.find(({ name }) => name === "w").artifacts.worktreePath);
});

test("a damaged record, or one of another version, costs only its own child and is reported", async (t) => {
  const { home, pi: first } = await startPi(t);
  const names = ["sound", "damaged", "newer", "escaped"];
  const { results } = (await first.call("spawn_agent", { tasks: names.map((name) => task("scout", name)) })).details;
  const { sessionFile } = await first.state();
  await first.quit();

  const entries = readFileSync(sessionFile, "utf8")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  const recordOf = (name, kind) => entries.find(({ data }) => data?.name === name && data.kind === kind).data;
  recordOf("damaged", "ended").result.usage = null;
  recordOf("newer", "admitted").version = 3;
  recordOf("escaped", "admitted").project = "../..";
  writeFileSync(sessionFile, entries.map((entry) => `${JSON.stringify(entry)}\n`).join(""));

  const pi = home.rpc({ args: ["--session", sessionFile] });
  const notice = await pi.nextNotice();
  for (const expected of [/of damaged .* is damaged/, /of newer .* has version 3/, /of escaped .* is damaged/])
    t.regex(notice, expected);
  t.deepEqual(
    (await roster(pi)).map(({ name }) => name),
    ["sound"],
  );
  t.regex((await pi.call("spawn_agent", { tasks: [task("scout", "damaged")] })).text, /^NAME_TAKEN/);
  t.true(results.every(({ outputPath }) => existsSync(outputPath)));
});

test("a session folder that cannot be written refuses the first spawn", async (t) => {
  const repo = aRepo(t);
  const { pi } = await startPi(t, { cwd: repo.path, files: { crews: "a file in the way" } });
  for (const agent of ["scout", "worker"]) {
    t.regex((await pi.call("spawn_agent", { tasks: [task(agent, "a")] })).text, /^WORKSPACE_UNAVAILABLE: .*crews/);
  }
  t.deepEqual([repo.refs(), repo.worktrees()], [["refs/heads/main"], []]);
});

test("a later run that a crash cut short counts only its own text and cost, also toward maxCost", async (t) => {
  const { model, home, pi: first } = await startPi(t);
  const stuck = held();
  model.child("Task of a", "First answer.", call("ls"), stuck);
  await first.call("spawn_agent", { tasks: [task("scout", "a")] });
  await first.call("send_agent", { name: "a", message: "More." });
  await stuck.reached;

  home.write({ "crews.yml": "maxCost: 0.003" });
  const pi = await home.reopen(first, { crash: true });
  t.regex((await pi.call("spawn_agent", { tasks: [task("scout", "b")] })).text, /^LIMIT_EXCEEDED: .*cost \$0\.0040/);
  t.like((await pi.news())[0].details.results, [{ run: 2, text: "", usage: { tokens: { total: 110 } } }]);
});

/** Root may write anywhere, so its Pi runs without that right. */
function boundByFileModes(t, home, args = []) {
  if (process.getuid() !== 0) return home.rpc({ args });
  const launch = home.launch({ args: ["--mode", "rpc", ...args] });
  const bound = ["--bounding-set=-dac_override", "--inh-caps=-dac_override", launch.command, ...launch.args];
  const pi = new RpcPi({ ...launch, command: "setpriv", args: bound }, home.model);
  t.teardown(() => pi.quit());
  return pi;
}

test("in a read-only project a shared child works and is restored, and a worker is refused", async (t) => {
  const repo = aRepo(t);
  const home = await aHome(t, { cwd: repo.path });
  const chmod = (mode, path) => execFileSync("chmod", ["-R", mode, path]);
  chmod("a-w", repo.path);
  t.teardown(() => [repo.path, home.agentDir].map((path) => chmod("u+w", path)));
  home.model.child("Task of s", call("read", { path: "README.md" }), ({ latest }) => latest[0]);

  const first = boundByFileModes(t, home);
  const { results } = (await first.call("spawn_agent", { tasks: [task("scout", "s")] })).details;
  t.like(results, [{ status: "completed", text: "# Project\n" }]);
  const refused = await first.call("spawn_agent", { tasks: [task("scout", "t"), task("worker", "w")] });
  t.regex(refused.text, /^WORKSPACE_UNAVAILABLE: .*permission/is);
  const sessionFolder = join(results[0].outputPath, "../../../..");
  const { sessionFile } = await first.state();
  await first.quit();
  t.deepEqual(readdirSync(sessionFolder), ["s"]);

  // A session whose own folder cannot be written is still opened, with a warning.
  chmod("a-w", sessionFolder);
  const pi = boundByFileModes(t, home, ["--session", sessionFile]);
  t.true((await pi.nextNotice()).includes(sessionFolder));
  t.like(await roster(pi), { length: 1, 0: { name: "s", state: "completed" } });
});

test("a child keeps the terms of its admission through an edit of its agent and a restart, at its own cost", async (t) => {
  const agent = (minutes, role) => ({
    "agents/helper.md": `---\nbudgetMinutes: ${minutes}\nmodel: main\n---\n${role}`,
  });
  const { model, home, pi: first } = await startPi(t, { files: agent(7, "The first role.") });
  model.child("Task of a", "One.", "Two.");
  await first.prompt("No delegation yet.");
  t.false(existsSync(join(home.agentDir, "crews")));
  await first.call("spawn_agent", { tasks: [{ ...task("helper", "a"), model: "scripted/small" }] });
  t.is((await first.send("get_session_stats")).tokens.total, 110 * model.parentRequests.length);

  home.write(agent(9, "The second role."));
  await continued(await home.reopen(first), "a", "More.");
  const [before, after] = model.childRequests("Task of a");
  t.regex(before.system, /The first role\./);
  t.regex(before.briefing, /\b7 minutes/);
  t.is(after.briefing, before.briefing);
  t.deepEqual([before.model, after.model, after.system], ["small", "small", before.system]);
});

test("a child that works in another's worktree is not restored without that other", async (t) => {
  const { home, pi: first } = await startPi(t, { cwd: aRepo(t).path });
  await first.call("spawn_agent", { tasks: [task("worker", "owner"), task("scout", "apart")] });
  await first.call("spawn_agent", { tasks: [{ ...task("reviewer", "guest"), target: "owner" }] });
  const { sessionFile } = await first.state();
  await first.quit();
  writeFileSync(sessionFile, readFileSync(sessionFile, "utf8").replace('"kind":"own"', '"kind":"damaged"'));
  t.like(await roster(home.rpc({ args: ["--session", sessionFile] })), { length: 1, 0: { name: "apart" } });
});

test("a child that started on another's result is continued and applied without that other", async (t) => {
  const repo = aRepo(t);
  const { home, model, pi: first } = await startPi(t, { cwd: repo.path });
  model.child("Task of lower", write("lower.txt", "lower\n"));
  model.child("Go on.", write("upper.txt", "upper\n"));
  await first.call("spawn_agent", { tasks: [task("worker", "lower")] });
  await first.call("spawn_agent", { tasks: [{ ...task("worker", "upper"), from: "lower" }] });
  const { sessionFile } = await first.state();
  await first.quit();
  writeFileSync(sessionFile, readFileSync(sessionFile, "utf8").replace('"kind":"own"', '"kind":"damaged"'));

  const pi = home.rpc({ args: ["--session", sessionFile] });
  t.like((await continued(pi, "upper", "Go on.")).result, { status: "completed", error: undefined });
  t.deepEqual((await pi.call("apply_agent", { name: "upper" })).details.changed.paths, ["lower.txt", "upper.txt"]);
});
