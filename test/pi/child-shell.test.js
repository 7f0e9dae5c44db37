import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { appendFile } from "node:fs/promises";
import { join } from "node:path";
import test from "ava";
import { aParent, eventually, extension, isRunning, NEVER } from "../support/children.js";
import { bash, call } from "../support/pi.js";

const env = {
  GIT_DIR: "/checkout/.git",
  GIT_INDEX_FILE: "/checkout/index",
  GIT_AUTHOR_NAME: "kept",
  CARGO_TARGET_DIR: "/checkout/target",
  VIRTUAL_ENV: "/check out/.venv",
  PATH: `/check out/.venv/bin:/check out/.venv/bin2:${process.env.PATH}`,
};
const SHOW = 'echo "$GIT_DIR,$GIT_INDEX_FILE,$GIT_AUTHOR_NAME,$CARGO_TARGET_DIR,$VIRTUAL_ENV,$CI"; echo "$PATH"';

test.serial("only a worktree child's shell loses the variables that point at the checkout", async (t) => {
  const { open } = await aParent(t, { env });
  const [worker, sharer] = [await open({ inWorktree: true }), await open()];
  const [cleaned, cleanedPath] = (await worker.does(bash(SHOW))).results[0].split("\n");
  const [kept, keptPath] = (await sharer.does(bash(SHOW))).results[0].split("\n");
  t.is(cleaned, ",,kept,,,");
  t.is(kept, "/checkout/.git,/checkout/index,kept,/checkout/target,/check out/.venv,");
  t.is(cleanedPath, keptPath.replace("/check out/.venv/bin:", ""));
  t.not(cleanedPath, keptPath);
});

test.serial("a command runs, fails and is recorded exactly as it would without the prelude", async (t) => {
  const { open, session, model } = await aParent(t, { env });
  const commands = ["", "# only a comment", "true\nexit 3", "cat <<E\n$?\nE", "f() { echo $1; }; f x &\nwait"];
  const [worker, sharer] = [await open({ inWorktree: true }), await open()];
  model.parent(commands.map(bash));
  await session.prompt("Run them.");
  const plain = session.messages.filter(({ role }) => role === "toolResult").map(({ content }) => content[0].text);
  t.is(plain.length, commands.length);
  for (const child of [worker, sharer]) t.deepEqual((await child.does(commands.map(bash))).results, plain);
  t.notRegex(JSON.stringify(worker.requests[1].body), /unset/);
  t.notRegex(readFileSync(join(worker.conversation.folder, "conversation.jsonl"), "utf8"), /unset/);
});

test.serial("a syntax error does not quote the prelude", async (t) => {
  const worker = await (await aParent(t)).open({ inWorktree: true });
  const { results } = await worker.does(bash("echo )"));
  t.regex(results[0], /syntax error/i);
  t.notRegex(results[0], /unset/);
});

test.serial("a user's own bash tool stays in place, and gets the prelude", async (t) => {
  const sandbox = extension((pi) =>
    pi.registerTool({
      name: "bash",
      label: "bash",
      description: "A sandbox",
      parameters: { type: "object", properties: { command: { type: "string" } } },
      execute: async (_id, { command }, _signal, _onUpdate, { cwd }) => ({
        content: [{ type: "text", text: `Sandboxed: in ${cwd}\n${command}` }],
      }),
    }),
  );
  const child = await (await aParent(t, { files: { "extensions/sandbox.js": sandbox } })).open({ inWorktree: true });
  t.regex((await child.does(bash("make"))).results[0], /^Sandboxed: .*unset .*GIT_DIR.*make$/s);
  t.like(await child.session.runCommand("make", 60, NEVER), { exitCode: 0, blocked: false });
});

test.serial("what a child left running ends when it closes, and nothing else does", async (t) => {
  const notices = [];
  const { open, worktree } = await aParent(t, { ui: { notify: (message) => notices.push(message) } });
  const background = "nohup sleep 600 >/dev/null 2>&1 & echo $!";
  const usersShell = spawn("sh", ["-c", background], { cwd: worktree.path });
  const users = Number((await once(usersShell.stdout, "data"))[0]);
  const [worker, reviewer, sharer] = [
    await open({ name: "api", inWorktree: true, tools: ["bash", "codemode"] }),
    await open({ inWorktree: true }),
    await open(),
  ];
  const fromScript = call("codemode", { code: `return (await tools.bash({ command: "${background}" })).output` });
  const { results } = await worker.does([bash(background), bash(`env -i ${background}`), fromScript]);
  const own = results.map((text) => /^\d+$/m.exec(text)[0]);
  const [reviewers] = (await reviewer.does(bash(`cd /; ${background}`))).results;
  const [sharers] = (await sharer.does(bash(background))).results;
  t.teardown(() => process.kill(users));

  const running = (...pids) => Promise.all(pids.map(isRunning));
  t.deepEqual(await running(...own), [true, true, true]);
  await worker.session.close();
  t.deepEqual(await running(...own, reviewers, sharers, users), [false, false, false, true, true, true]);
  await sharer.session.close();
  t.deepEqual(await running(reviewers, sharers, users), [true, false, true]);
  if (process.platform === "linux")
    t.regex(notices.join(), new RegExp(`^\\[api\\] Left running.*: sleep \\(${users}\\)$`));
});

test.serial("a command outside the conversation runs unattended and reports how it ended", async (t) => {
  const redactor = extension((pi) =>
    pi.on("tool_result", ({ content }) => ({
      content: [{ type: "text", text: content[0].text.replace("secret", "***") }],
    })),
  );
  const { open, model } = await aParent(t, { env, files: { "extensions/redactor.js": redactor } });
  const { session, watch } = await open({ inWorktree: true });
  const entries = watch.sessionManager().getEntries().length;
  t.deepEqual(await session.runCommand('cat; echo "$CI,$GIT_DIR"', 60, NEVER), {
    exitCode: 0,
    output: "1,\n",
    blocked: false,
    timedOut: false,
    wholeOutputPath: undefined,
  });
  const failed = await session.runCommand("echo secret >&2; exit 3", 60, NEVER);
  t.like(failed, { exitCode: 3, blocked: false });
  t.regex(failed.output, /^\*\*\*\n/);
  const late = await session.runCommand("sleep 600", 0.05, NEVER);
  t.like(late, { exitCode: null, blocked: false, timedOut: true });
  t.regex(late.output, /timed out/);
  t.is(watch.sessionManager().getEntries().length, entries);
  t.deepEqual(model.requests, []);
});

test.serial("a stop ends such a command, and what one left running can be ended before the close", async (t) => {
  const { open, worktree } = await aParent(t);
  const { session } = await open({ inWorktree: true });
  const stop = new AbortController();
  const stopped = session.runCommand("touch started; sleep 600", 600, stop.signal);
  await eventually(() => existsSync(join(worktree.path, "started")));
  stop.abort();
  t.like(await stopped, { exitCode: null, blocked: false });

  const { output: pid } = await session.runCommand("sleep 600 >/dev/null 2>&1 & echo $!", 60, NEVER);
  t.true(await isRunning(pid));
  await session.endProcesses();
  t.false(await isRunning(pid));
});

test.serial(
  "what the crew runs around a command is awaited on both sides, even if the command is stopped",
  async (t) => {
    const { open, worktree } = await aParent(t);
    const log = join(worktree.path, "log");
    let stop;
    const aroundCommand = async () => {
      await appendFile(log, "(");
      stop?.abort();
      return () => appendFile(log, ")");
    };
    const child = await open({ cwd: worktree.path, worktree, aroundCommand });
    await child.does(bash("printf a >> log; false"), call("read", { path: "log" }), "Done.");
    await child.session.runCommand("printf b >> log", 60, NEVER);
    t.is(readFileSync(log, "utf8"), "(a)(b)");
    stop = new AbortController();
    await child.session.runCommand("printf c >> log", 60, stop.signal);
    await child.session.close();
    t.is(readFileSync(log, "utf8"), "(a)(b)()");
  },
);
