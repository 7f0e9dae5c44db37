import { readFileSync } from "node:fs";
import test from "ava";
import { eventually } from "../../support/children.js";
import { bash, call, failure, SESSION_COMMANDS, startPi, write } from "../../support/pi.js";
import { aRepo, WorkTree } from "../../support/repos.js";

const agent = (fields) => `---\n${JSON.stringify({ isolation: "worktree", ...fields })}\n---\nWork.`;

async function aBuilder(t, fields, { files, ...options } = {}) {
  const repo = aRepo(t, { ".gitignore": "cache/\n", "a.txt": "one\n" });
  const started = await startPi(t, {
    cwd: repo.path,
    files: { "agents/builder.md": agent(fields), ...files },
    ...options,
  });
  const { pi } = started;
  const resultOf = async (...calls) => {
    const { details, text } = (await pi.prompt("Go.", calls, "Done.")).results.at(-1);
    return { ...details?.results?.[0], report: text };
  };
  return {
    ...started,
    repo,
    spawn: () => resultOf(call("spawn_agent", { tasks: [{ agent: "builder", task: "Build it" }] })),
    again: () => resultOf(call("send_agent", { name: "builder", message: "Again." }), call("wait_agent")),
  };
}

test("a failed setup fails the run with its output, runs again on a message, and once passed never again", async (t) => {
  const setup =
    'mkdir -p cache; echo try >> cache/tries; [ "$(wc -l < cache/tries)" -gt 1 ] || { echo "no network"; exit 3; }; echo "CI=$CI" > lock.txt; cat';
  const { model, spawn, again } = await aBuilder(t, { setup });
  const failed = await spawn();
  t.like(failed, { status: "failed", error: { code: "EXECUTION_FAILED" } });
  t.regex(failed.report, /exited with code 3.*```\nno network/s);
  t.false(model.requests.some(({ from }) => from === "child"));

  model.child("Build it", bash("cat lock.txt"), ({ latest }) => latest[0]);
  const second = await again();
  t.like(second, { status: "completed", text: "CI=1\n", artifacts: { setupChanged: { paths: ["lock.txt"] } } });
  t.regex(second.report, /Changed by the setup command.*lock\.txt/);
  t.deepEqual(
    model.childRequests("Build it")[0].messages.map(({ text }) => text),
    ["Build it\n\nAgain."],
  );
  t.is(new WorkTree((await again()).artifacts.worktreePath).read("cache/tries"), "try\ntry\n");
});

test("a check reports on the result's commit, keeps the run's status, and its own changes are undone", async (t) => {
  const check =
    "grep good a.txt; found=$?; echo formatted > a.txt; touch junk.txt; mkdir -p cache; touch cache/built; echo checked; exit $found";
  const { pi, model, repo, spawn, again } = await aBuilder(t, { check });
  model.child(
    "Build it",
    write("a.txt", "bad\n"),
    "Wrote it.",
    write("a.txt", "good\n"),
    "Fixed it.",
    write("a.txt", "broken\n"),
    failure("No quota."),
  );
  const checkPassed = async () => (await pi.call("apply_agent", { name: "builder", dryRun: true })).details.checkPassed;

  const { status, artifacts, report } = await spawn();
  t.like(
    [status, artifacts.check],
    ["completed", { command: check, exitCode: 1, commit: repo.git("rev-parse", artifacts.ref) }],
  );
  t.regex(report, /FAILED with exit code 1\.\n```\nchecked/);
  const worktree = new WorkTree(artifacts.worktreePath);
  t.deepEqual(
    [artifacts.changed.paths, worktree.read("a.txt"), worktree.has("junk.txt"), worktree.has("cache/built")],
    [["a.txt"], "bad\n", false, true],
  );
  t.false(await checkPassed());

  t.is((await again()).artifacts.check.exitCode, 0);
  t.true(await checkPassed());
  t.like(await again(), { status: "failed", artifacts: { check: undefined } });
  t.is(await checkPassed(), null);
});

test("an approval extension that blocks bash also blocks setup and check", async (t) => {
  const files = {
    "extensions/policy.ts": `export default (pi) => pi.on("tool_call", async ({ toolName, input }, { ui }) =>
      toolName === "bash" && !(await ui.confirm("Run it?", input.command)) ? { block: true, reason: "No shell here." } : undefined);`,
  };
  const { pi, home, spawn } = await aBuilder(t, { setup: "touch ran" }, { files });
  const refusing = async (asked) => {
    const [result, dialog] = [spawn(), await pi.nextDialog()];
    t.like(dialog, asked);
    dialog.answer(false);
    return result;
  };
  const blocked = await refusing({ title: "[builder] Run it?", message: "touch ran" });
  t.regex(blocked.error.message, /was blocked.*No shell here\./s);
  t.deepEqual(blocked.artifacts.changed.paths, []);

  home.write({ "agents/builder.md": agent({ check: "mkdir cache; touch cache/ran" }) });
  home.model.child("Build it", write("b.txt", "b\n"));
  const { status, artifacts } = await refusing({ title: "[builder-2] Run it?" });
  t.like(
    [status, artifacts.check.exitCode, new WorkTree(artifacts.worktreePath).has("cache")],
    ["completed", null, false],
  );
  t.regex(artifacts.check.tail, /No shell here\./);
  t.is((await pi.call("apply_agent", { name: "builder-2", dryRun: true })).details.checkPassed, null);
});

for (const ending of ["a crash", "a reload"]) {
  test(`${ending} during a check keeps its edits out of the result, and keeps a message for the next run`, async (t) => {
    // It waits once, for as long as Pi lives.
    const check = `echo formatted > a.txt; mkdir cache || exit 0; while kill -0 $PPID; do sleep 0.1; done`;
    const { pi: first, home, model, repo } = await aBuilder(t, { check }, { files: SESSION_COMMANDS });
    model.child("Build it", write("a.txt", "built\n"), "Built.");
    await first.call("spawn_agent", { tasks: [{ agent: "builder", task: "Build it" }], background: true });
    await model.requested(({ from, latest }) => from === "child" && latest[0].includes("a.txt"));
    const worktree = new WorkTree((await first.command("/crew")).match(/worktree: (.*)/)[1]);
    await eventually(() => worktree.has("cache"));
    const sent = await first.call("send_agent", { name: "builder", message: "One more thing." });
    t.like(sent.details, { run: 2, delivery: "queued" });

    if (ending === "a reload") await first.command("/reload-now");
    const pi = ending === "a reload" ? first : await home.reopen(first, { crash: true });
    await pi.prompt("What happened?");
    const [{ details, content }] = await pi.news();
    const [{ artifacts }] = details.results;
    t.like(details.results, [{ text: "Built.", keptMessages: 1, droppedMessages: undefined }]);
    t.regex(content, /before it received 1 of your messages/);
    t.like(artifacts.check, { exitCode: null, commit: artifacts.commit });
    t.deepEqual([repo.git("show", `${artifacts.ref}:a.txt`), worktree.read("a.txt")], ["built", "built\n"]);
    if (ending === "a crash") t.regex(readFileSync(content.match(/kept in (.*)/)[1], "utf8"), /\+formatted/);

    await pi.prompt(
      "Go on.",
      [call("send_agent", { name: "builder", message: "Go on." }), call("wait_agent")],
      "Done.",
    );
    t.deepEqual(model.childRequests("Build it").at(-1).latest, ["One more thing.\n\nGo on."]);
  });
}

test("a check is refused up front when the tools that the agent inherits have no bash", async (t) => {
  const { spawn } = await aBuilder(t, { check: "true" }, { args: ["--tools", "read,write,spawn_agent"] });
  t.regex((await spawn()).report, /^CONFIG_INVALID: .*needs bash/);
});

test("a cancel during the check says that the check was stopped, and a second one that the run had ended", async (t) => {
  const { pi, model } = await aBuilder(t, { check: "mkdir cache; sleep 3600" });
  model.child("Build it", write("a.txt", "built\n"), "Built.");
  await pi.call("spawn_agent", { tasks: [{ agent: "builder", task: "Build it" }], background: true });
  await pi.event(({ entry }) => entry?.data?.facts?.checkedCommit);
  const { text, details } = await pi.call("cancel_agent", { name: "builder" });
  t.like(details, { status: "completed", checkStopped: true });
  t.regex(text, /its check was stopped, so its result is unchecked/);
  t.regex((await pi.call("cancel_agent", { name: "builder" })).text, /had already ended as completed/);
});

test("a failed check shows what failed, however much follows, and keeps its whole output", async (t) => {
  const check = "seq 100; echo 'not ok 1 - adds'; seq 5000; exit 1";
  const { spawn, model } = await aBuilder(t, { check });
  model.child("Build it", "Done.");
  const { artifacts, report } = await spawn();
  t.regex(
    report,
    /FAILED with exit code 1\.\n```\n…\nnot ok 1 - adds\n.*\n5000\n```\nIts whole output: \S+check\.log/s,
  );
  t.is(readFileSync(artifacts.check.outputPath, "utf8").split("\n").length, 5102);
});
