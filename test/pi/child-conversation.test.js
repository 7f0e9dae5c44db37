import { existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import test from "ava";
import { watchConversation } from "../../src/pi/conversation.ts";
import { aParent, eventually, extension, writeFiles } from "../support/children.js";
import { bash, call, tokens } from "../support/pi.js";

setFlagsFromString("--expose-gc");
const collectGarbage = runInNewContext("gc");

const texts = ({ messages }) => messages.map(({ text }) => text);

/** Gives the parent a section of the system prompt, and a tool in whose call `probe.delegate` runs. */
function delegating(pi, probe) {
  pi.on("before_agent_start", ({ systemPromptOptions }) => {
    systemPromptOptions.sections.crews_agents = "How to delegate.";
  });
  pi.registerTool({
    name: "spawn_agent",
    label: "spawn",
    description: "Delegates",
    parameters: { type: "object", properties: {} },
    execute: async () => probe.delegate() && { content: [] },
  });
}

async function aFork(t, options) {
  const parent = await aParent(t, { inline: delegating, ...options });
  let fork;
  parent.probe.delegate = () => (fork = parent.conversation("fork", "fork"));
  parent.model.parent([tokens({ input: 5000 }), "Noted."], ["Delegating.", call("spawn_agent")], "Said later.");
  await parent.session.prompt("The password is teal.");
  options?.between?.(parent.session.sessionManager);
  await parent.session.prompt("Go on.");
  return { ...parent, fork };
}

for (const saved of [true, false]) {
  const parentKind = saved ? "a saved parent" : "a parent in memory";

  test.serial(`a fork of ${parentKind} inherits what came before the delegation, but not its cost`, async (t) => {
    const { open, fork, session, worktree } = await aFork(t, { saved });
    const child = await open({ conversation: fork, inWorktree: true });
    await child.does("Done.");
    const [request] = child.requests;
    t.deepEqual(texts(request).slice(0, -1), ["The password is teal.", "Noted.", "Go on."]);
    t.false(request.tools.includes("spawn_agent"));
    t.notRegex(request.system, /How to delegate/);
    t.true(request.briefing.includes(worktree.path));
    t.is(child.session.usage().tokens.input, 100);

    const manager = child.watch.sessionManager();
    t.not(manager.getSessionId(), session.sessionId);
    const own = manager.getEntries().slice(child.watch.inherited());
    t.deepEqual(
      own.flatMap(({ message }) => message?.role ?? []),
      ["system", "user", "assistant"],
    );
  });

  test.serial(`a conversation of ${parentKind} goes on after a reload`, async (t) => {
    const { open, conversation, newHost } = await aParent(t, { saved });
    const first = await open({ name: "api" });
    t.is(watchConversation(conversation("unstarted")).sessionManager(), undefined);
    await first.does("An early answer.");
    await first.session.close();
    t.is(existsSync(first.conversation.folder), saved);

    const second = await open({ conversation: conversation("api", "recorded", newHost()) });
    await second.does("Done.");
    t.is(texts(second.requests[0])[1], "An early answer.");
  });
}

test.serial("a fork that never ran keeps its inheritance over a restart, in a private folder", async (t) => {
  const { open, fork, conversation, newHost } = await aFork(t);
  await eventually(() => existsSync(join(fork.folder, "conversation.jsonl")));
  t.is(statSync(fork.folder).mode & 0o777, 0o700);
  const restored = conversation("fork", "recorded", newHost());
  t.is(watchConversation(restored).inherited(), watchConversation(restored).sessionManager().getEntries().length);
  const child = await open({ conversation: restored });
  t.false(child.session.isBriefed());
  await child.does("Done.");
  t.true(child.session.isBriefed());
  t.is(texts(child.requests[0])[0], "The password is teal.");
});

test.serial("a damaged conversation is reported and left as it is", async (t) => {
  const { open, conversation } = await aParent(t);
  const damaged = conversation("api", "recorded");
  writeFiles(damaged.folder, { "conversation.jsonl": "not a session\n" });
  const error = await t.throwsAsync(open({ conversation: damaged }));
  t.like(error, { code: "EXECUTION_FAILED", reason: "conversation-unreadable" });
  t.true(error.message.includes(damaged.folder));
  t.is(readFileSync(join(damaged.folder, "conversation.jsonl"), "utf8"), "not a session\n");
});

test.serial("a conversation whose last line a crash cut short goes on, and loses nothing new", async (t) => {
  const { open } = await aParent(t);
  const { conversation, ...first } = await open();
  await first.does("Whole.");
  await first.session.close();
  writeFileSync(join(conversation.folder, "conversation.jsonl"), '{"type":"message","id":"cut', { flag: "a" });
  let last;
  for (const reply of ["After the crash.", "Done."]) {
    last = await open({ conversation });
    await last.does(reply);
    await last.session.close();
  }
  const said = last.requests[0].messages.filter(({ role }) => role === "assistant").map(({ text }) => text);
  t.deepEqual(said, ["Whole.", "After the crash."]);
});

test.serial("a watcher sees a call's result while another call of the same step still runs", async (t) => {
  const child = await (await aParent(t)).open();
  const [quick, slow] = [bash("echo quick"), bash("sleep 600")];
  const running = child.does([quick, slow]);
  const seen = ({ call }) => child.watch.stepCalls().get(call.id);
  await eventually(() => seen(quick)?.result);
  t.like(seen(quick).result, { content: [{ text: "quick\n" }], isError: false });
  t.is(seen(slow).result, undefined);
  child.stop.abort();
  await running;
  t.is(child.watch.stepCalls().size, 0);
});

const DRAWN_TOOL = extension((pi) => {
  pi.registerMessageRenderer("note", () => "a note, drawn");
  pi.registerTool({
    name: "drawn",
    label: "drawn",
    description: "Has a renderer",
    parameters: { type: "object", properties: {} },
    renderCall: () => "a call, drawn",
    execute: async () => {
      pi.sendMessage({ customType: "note", content: "A note", display: true });
      return { content: [] };
    },
  });
});

test.serial("a closed child keeps its extensions' renderers, and lets go of a 5 MB conversation", async (t) => {
  const between = (manager) => {
    for (let n = 0; n < 1000; n++) manager.appendCustomEntry("ballast", String(n).repeat(5000).slice(0, 5000));
  };
  const { open, fork } = await aFork(t, { between, files: { "extensions/drawn.js": DRAWN_TOOL } });
  const started = process.cpuUsage();
  const child = await open({ conversation: fork });
  const { user, system } = process.cpuUsage(started);
  t.log(`Opened in ${Math.round((user + system) / 1000)} ms of CPU`);
  t.true(user + system < 1_000_000);
  t.true(statSync(join(fork.folder, "conversation.jsonl")).size > 5_000_000);

  const entries = [500, -1].map((index) => new WeakRef(child.watch.sessionManager().getEntries().at(index)));
  await child.does(call("drawn"), "Done.");
  entries.push(new WeakRef(child.watch.sessionManager().getEntries().at(-1).message));
  await child.session.close();
  await new Promise(setImmediate);
  collectGarbage();
  t.deepEqual(
    entries.map((entry) => entry.deref() !== undefined),
    [false, false, false],
  );

  t.is(child.watch.toolRenderers("drawn").renderCall(), "a call, drawn");
  t.is(child.watch.messageRenderer("note")(), "a note, drawn");
  t.like(child.watch.sessionManager().getEntries().at(-1), { message: { role: "assistant" } });
});
