// Children of the whole extension, in a `pi` process.
import test from "ava";
import { listProcesses } from "../../src/engine/index.ts";
import { aHome, bash, call, held, SESSION_COMMANDS, startPi, write } from "../support/pi.js";
import { aRepo } from "../support/repos.js";
import { startTui } from "../support/tmux.js";

const spawn = async (pi, ...tasks) => (await pi.call("spawn_agent", { tasks })).details.results;

test("a forked worker is told its new root, and its writes to the checkout are refused or reported", async (t) => {
  const repo = aRepo(t, { "notes.txt": "old\n", ".gitignore": "node_modules\nPods\n" });
  repo.write({ "node_modules/left-pad/index.js": "", "Pods/a": "" });
  const { pi, model } = await startPi(t, { cwd: repo.path, args: ["--api-key", "typed-key", "--model", "main"] });
  await pi.call("read", { path: repo.at("notes.txt") });
  model.child("Update the notes", write(repo.at("notes.txt"), "new\n"), bash(`echo new > ${repo.at("shell.txt")}`));
  const [{ artifacts }] = await spawn(pi, { agent: "worker", task: "Update the notes", context: "fork" });

  const [first, second] = model.childRequests("Update the notes");
  t.true(JSON.stringify(first.body.messages).includes(repo.at("notes.txt")));
  t.true(first.briefing.includes(`worktree of your own, at ${artifacts.worktreePath}.`));
  t.true(first.system.includes(`Do not change the user's checkout, ${repo.path},`));
  t.regex(first.briefing, /Your working folder is the top of that worktree/);
  t.regex(second.briefing, /the worktree lacks them: Pods\./);
  t.regex(first.briefing, /This run has 30 minutes/);
  t.true(second.latest[0].endsWith(`your copy is ${artifacts.worktreePath}/notes.txt.`));
  t.is(repo.read("notes.txt"), "old\n");
  t.deepEqual(artifacts.sourceChanges.paths, ["shell.txt"]);

  t.deepEqual(first.tools.toSorted(), ["ask_parent", "bash", "edit", "notify_parent", "read", "write"]);
  t.notRegex(first.system, /spawn_agent/);
  t.is(first.headers.authorization, "Bearer typed-key");
});

test("a process that a worker leaves behind is gone before its work is saved", async (t) => {
  const repo = aRepo(t);
  const { pi, model } = await startPi(t, { cwd: repo.path });
  const server = `trap "echo saved > last-words.txt; exit" TERM; sleep 600 & echo $! > pid.txt; wait`;
  model.child("Serve", bash(`nohup sh -c '${server}' >/dev/null 2>&1 &\nuntil [ -s pid.txt ]; do sleep 0.01; done`));
  const [{ artifacts }] = await spawn(pi, { agent: "worker", task: "Serve" });

  t.deepEqual(artifacts.changed.paths, ["last-words.txt", "pid.txt"]);
  const pid = Number(repo.git("show", `${artifacts.commit}:pid.txt`));
  t.false((await listProcesses()).some((each) => each.pid === pid));
});

test("approvals reach the user one at a time, and a child's extension cannot end Pi afterwards", async (t) => {
  const policy = `export default (pi) => {
    pi.on("tool_call", async ({ toolName, input }, { ui }) =>
      toolName !== "ls" || (await ui.confirm("List it?", input.path)) ? undefined : { block: true, reason: "Refused" });
    pi.on("session_shutdown", (_event, ctx) => {
      if (pi.getActiveTools().includes("ask_parent")) setImmediate(() => ctx.ui.notify("A late timer"));
    });
  };`;
  const { pi, model } = await startPi(t, { files: { "extensions/policy.js": policy } });
  const names = ["one", "two"];
  for (const name of names) model.child(`Look, ${name}`, call("ls", { path: "." }), ({ latest }) => latest[0]);
  const spawned = spawn(pi, ...names.map((name) => ({ agent: "scout", name, task: `Look, ${name}` })));

  const first = await pi.nextDialog();
  await Promise.all(names.map((name) => model.requested(({ cue }) => cue === `Look, ${name}`)));
  await pi.state();
  t.is(pi.events.filter(({ method }) => method === "confirm").length, 1);
  first.answer(false);
  const second = await pi.nextDialog();
  second.answer(true);
  const answers = Object.fromEntries((await spawned).map(({ name, text }) => [`[${name}] List it?`, text]));
  t.deepEqual(answers, { [first.title]: "Refused", [second.title]: "(empty directory)" });

  for (const name of names) await pi.event(({ message }) => message === `[${name}] A late timer`);
  t.regex(model.childRequests("Look, one")[0].system, /Never revert.* a change that you did not make/);
  t.is(await pi.quit(), 0);
});

test("an extension given with -e stays with the parent, and the failed child says what it lacked", async (t) => {
  const tool = `export default (pi) => pi.registerTool({ name: "extra", label: "", description: "Extra",
    parameters: { type: "object", properties: {} }, execute: async () => ({ content: [] }) });`;
  const home = await aHome(t, { files: { "extra.js": tool, "agents/needy.md": "---\ntools: extra\n---\nUse it." } });
  const pi = home.rpc({ args: ["-e", `${home.agentDir}/extra.js`] });
  const [{ status, error }] = await spawn(pi, { agent: "needy", task: "Use the tool" });
  t.true(home.model.parentRequests[0].tools.includes("extra"));
  t.deepEqual([status, error.code], ["failed", "TOOL_UNAVAILABLE"]);
  t.regex(error.message, /extra.*pi -e/);
});

test("the child of a parent that is not saved remembers its conversation after a reload", async (t) => {
  const { pi, model } = await startPi(t, { args: ["--no-session"], files: SESSION_COMMANDS });
  model.child("Remember teal", "Noted.");
  await spawn(pi, { agent: "scout", task: "Remember teal" });
  await pi.command("/reload-now");
  await pi.call("send_agent", { name: "scout", message: "Recall" });
  const { messages } = await model.requested(({ latest }) => latest[0] === "Recall");
  t.is(messages.map(({ text }) => text).join("|"), "Remember teal|Noted.|Recall");
});

test("in the TUI, a policy's own component shows under the child's name and takes the keys", async (t) => {
  const policy = `export default (pi) => pi.on("tool_call", async ({ toolName }, { ui }) => {
    if (toolName !== "ls") return undefined;
    const key = await ui.custom((_tui, _theme, _keys, done) => ({ render: () => ["Allow ls?"], invalidate() {}, handleInput: done }));
    return { block: true, reason: "Pressed " + key };
  });`;
  const { tui, model } = await startTui(t, { files: { "extensions/policy.js": policy } });
  model.parent(call("spawn_agent", { tasks: [{ agent: "scout", name: "api", task: "Look around" }] }));
  model.child("Look around", call("ls"));
  await tui.submit("Go");
  await tui.see(/\[api\] *\nAllow ls\?/, "Waiting for your approval");
  await tui.press("n");
  t.truthy(await model.requested(({ latest }) => latest[0] === "Pressed n"));
});

test("in the TUI, the editor of a child that is stopped closes, and the next child's takes the keys", async (t) => {
  const policy = `export default (pi) => pi.on("tool_call", async ({ toolName, input }, { ui }) => {
    if (toolName === "ls") return { block: true, reason: "Wrote " + (await ui.editor("Why " + input.path + "?", "be")) };
  });`;
  const { tui, model } = await startTui(t, { files: { "extensions/policy.js": policy } });
  const tasks = ["first", "second"].map((name) => ({ agent: "scout", name, task: `Task of ${name}` }));
  const [second, cancel] = [held(call("ls", { path: "two" })), held(call("cancel_agent", { name: "first" }))];
  model.parent(call("spawn_agent", { tasks, background: true }), cancel);
  model.child("Task of first", call("ls", { path: "one" }));
  model.child("Task of second", second);
  await tui.submit("Go");
  await tui.see("[first]", "Why one?");
  second.release();
  cancel.release();
  await tui.see("[second]", "Why two?");
  await tui.submit("cause");
  t.truthy(await model.requested(({ latest }) => latest[0] === "Wrote because"));
  await tui.submit("Back at the prompt");
  t.truthy(await model.requested(({ from, latest }) => from === "parent" && latest.includes("Back at the prompt")));
});
