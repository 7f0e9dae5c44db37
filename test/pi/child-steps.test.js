import test from "ava";
import { PARENT_MESSAGE } from "../../src/pi/conversation.ts";
import { LATER_ANSWER } from "../../src/text/evidence.ts";
import { aParent, extension, hurriedClock, NEVER } from "../support/children.js";
import { bash, call, failure, held, tokens } from "../support/pi.js";

const STUBBORN_TOOL = extension((pi, probe) =>
  pi.registerTool({
    name: "stubborn",
    label: "stubborn",
    description: "Ignores its signal",
    parameters: { type: "object", properties: {} },
    execute: () => new Promise((resolve) => probe.log.add({ finish: () => resolve({ content: [] }) })),
  }),
);

test.serial("a prompt that starts with a slash is neither a command nor a template", async (t) => {
  const files = {
    "prompts/review.md": "Expanded template",
    "extensions/command.js": extension((pi, probe) =>
      pi.registerCommand("go", { handler: () => probe.log.add("ran") }),
    ),
  };
  const { open, model, probe } = await aParent(t, { files });
  const { session } = await open();
  for (const text of ["/review the patch", "/go now"]) {
    t.deepEqual(await session.prompt(text, NEVER), { kind: "settled", text: "Done." });
    t.deepEqual(model.requests.at(-1).latest, [text]);
  }
  t.deepEqual(probe.log.items, []);
});

test.serial("messages arrive word for word after the tool calls, beside other extensions' entries", async (t) => {
  const adder = extension((pi) =>
    pi.on("turn_end", ({ toolResults }) => {
      const entries = [{ type: "custom_message", customType: "other", content: "Theirs", display: false }];
      return toolResults.length > 0 ? { entries } : undefined;
    }),
  );
  const { open } = await aParent(t, { files: { "extensions/adder.js": adder } });
  const child = await open();
  child.mailbox.push("/review  $1 \u2028", "second");
  await child.does(bash("echo ran"), "Finished.");
  t.deepEqual(child.requests[1].latest, ["ran\n", "Theirs", "/review  $1 \u2028", "second"]);
  t.like(child.watch.sessionManager().getEntries().at(-2), { customType: PARENT_MESSAGE, content: "second" });
});

test.serial("a message after the last step continues the run, at either of Pi's last boundaries", async (t) => {
  const { open } = await aParent(t);
  const answers = [[], ["at the end of the turn"], [], ["before settling"]];
  const goesOn = [];
  const atBoundary = async (more) => goesOn.push(more) && (answers.shift() ?? []);
  const child = await open({ hooks: { atBoundary } });
  t.like(await child.does(bash("true"), "First.", "Second.", "Third."), {
    kind: "settled",
    text: ["First.", "Second.", "Third."].join(LATER_ANSWER),
  });
  t.deepEqual(
    child.requests.slice(2).map(({ latest }) => latest),
    [["at the end of the turn"], ["before settling"]],
  );
  t.deepEqual(goesOn, [true, false, false, false, false, false]);
});

test.serial("a child held at a boundary makes no request, and can be stopped there", async (t) => {
  const { open } = await aParent(t);
  const reached = Promise.withResolvers();
  const child = await open({ hooks: { atBoundary: () => new Promise(() => reached.resolve()) } });
  const running = child.does(bash("true"), "Never said.");
  await reached.promise;
  child.stop.abort();
  t.like(await running, { kind: "stopped" });
  t.is(child.requests.length, 1);
  t.true(child.watch.session().isIdle);
});

test.serial(
  "a question pauses the child, even if an extension wants to go on, and the answer resumes it",
  async (t) => {
    const eager = extension((pi) => pi.on("turn_end", ({ toolResults }) => ({ continue: toolResults.length > 0 })));
    const { open } = await aParent(t, { files: { "extensions/eager.js": eager } });
    const child = await open();
    child.mailbox.push("Not yet");
    t.like(await child.does(["I wonder.", call("ask_parent", { question: "Which?" })]), { kind: "settled" });
    t.deepEqual(child.said, [{ question: "Which?" }]);
    t.is(child.requests.length, 1);
    t.deepEqual(child.mailbox.splice(0), ["Not yet"]);

    t.like(await child.does("That one."), { kind: "settled", text: "That one." });
    t.true(child.requests[0].messages.some(({ text }) => text === "I wonder."));
  },
);

test.serial("a question beside another call is refused, and the other call runs", async (t) => {
  const child = await (await aParent(t)).open();
  const { results, text } = await child.does([call("ask_parent", { question: "Which?" }), bash("echo ran")], "On.");
  t.regex(results[0], /^INVALID_INPUT: ask_parent must be the only tool call/);
  t.deepEqual([results[1], text, child.said], ["ran\n", "On.", []]);
});

test.serial("notify_parent takes an empty flag as unset, and a refusal does not end the run", async (t) => {
  const { open } = await aParent(t);
  const ask = () => {
    throw new Error("Too many");
  };
  const child = await open({ hooks: { ask } });
  const flags = [true, "true", false, "", null, [], undefined];
  const { results, text } = await child.does(
    flags.map((important) => call("notify_parent", { message: "Look", important })),
    call("ask_parent", { question: "Which?" }),
    "On.",
  );
  t.deepEqual(
    child.said.map(({ important }) => important),
    [true, true, false, false, false, false, false],
  );
  t.deepEqual([results.at(-1), text], ["EXECUTION_FAILED: Too many", "On."]);
});

test.serial("a stopped command keeps its output, gets no message, and leaves no earlier answer", async (t) => {
  const child = await (await aParent(t)).open();
  await child.does("An earlier answer.");
  const command = bash("echo so far; sleep 600");
  child.mailbox.push("Not for a stopped step");
  child.watch.subscribe(() => {
    if (child.watch.stepCalls().get(command.call.id)?.partial?.content[0]?.text) child.stop.abort();
  });
  const { results, ...end } = await child.does(command);
  t.deepEqual(end, { kind: "stopped", text: "" });
  t.regex(results[0], /^so far/);
  t.is(child.mailbox.length, 1);
  t.deepEqual(
    child.events.items.filter(({ kind }) => kind.startsWith("tool")),
    [
      { kind: "tool-started", id: command.call.id, name: "bash", summary: "echo so far; sleep 600" },
      { kind: "tool-ended", id: command.call.id },
    ],
  );
});

test.serial("a stop that comes before Pi has started the run sends no request", async (t) => {
  const slow = extension((pi, probe) => pi.on("input", () => new Promise((go) => probe.log.add({ go }))));
  const { open, model, probe } = await aParent(t, { files: { "extensions/slow.js": slow } });
  const child = await open();
  const running = child.does("Never said.");
  const { go } = await probe.log.find(Boolean);
  child.stop.abort();
  await new Promise(setImmediate);
  go();
  t.like(await running, { kind: "stopped", text: "" });
  t.deepEqual(model.requests, []);
});

test.serial("a stop drops the request, and keeps what was written so far", async (t) => {
  const child = await (await aParent(t)).open();
  const rest = held();
  child.watch.subscribe(() => {
    if (child.watch.session()?.state.streamingMessage?.content[0]?.text === "Half") child.stop.abort();
  });
  t.like(await child.does(["Half", rest]), { kind: "stopped", text: "Half" });
  await rest.dropped;
});

test.serial("a tool that ignores its signal delays a stop by five seconds and no more", async (t) => {
  const clock = hurriedClock();
  const ui = { notify: (message) => t.fail(message) };
  const { open, probe, model } = await aParent(t, { files: { "extensions/stubborn.js": STUBBORN_TOOL }, clock, ui });
  const child = await open();
  const running = child.does(["Trying.", call("stubborn")]);
  const { finish } = await probe.log.find(Boolean);
  child.stop.abort();
  t.like(await running, { kind: "stopped", text: "Trying." });
  t.is(clock.now(), 5000);

  await child.session.close();
  const recorded = child.watch.sessionManager().getEntries().length;
  finish();
  const next = await open({ conversation: child.conversation });
  t.like(next.watch.sessionManager().getEntries().slice(recorded), { length: 1, 0: { customType: "crews-run-start" } });
  t.like(await next.does("Again."), { kind: "settled" });
  t.is(model.requests.length, 2);
});

test.serial("a prompt waits for a stopped tool that is still running", async (t) => {
  const files = { "extensions/stubborn.js": STUBBORN_TOOL };
  const { open, probe } = await aParent(t, { files, clock: hurriedClock() });
  const child = await open();
  const running = child.does(call("stubborn"));
  const { finish } = await probe.log.find(Boolean);
  child.stop.abort();
  await running;
  const wrappingUp = child.does("Wrapped up.");
  finish();
  t.like(await wrappingUp, { kind: "settled", text: "Wrapped up." });
});

test.serial("retries are reported, and a model error fails the prompt with its reason", async (t) => {
  const child = await (await aParent(t)).open();
  t.like(await child.does(failure("Overloaded", 503), "Recovered."), { kind: "settled", text: "Recovered." });
  const [retrying, ended] = child.events.items.filter(({ kind }) => kind.startsWith("retr"));
  t.like(retrying, { kind: "retrying", attempt: 1, maxAttempts: 3 });
  t.regex(retrying.reason, /Overloaded/);
  t.deepEqual(ended, { kind: "retry-ended" });

  const end = await child.does(["Started.", bash("true")], () => child.mailbox.push("Kept") && failure("Bad request"));
  t.like(end, { kind: "failed", text: "Started.", failure: { code: "EXECUTION_FAILED" } });
  t.regex(end.failure.message, /Bad request.*send_agent/s);
  t.deepEqual(child.mailbox, ["Kept"]);
});

test.serial("usage counts this session only, and is up to date when its change is reported", async (t) => {
  const { open } = await aParent(t);
  const first = await open();
  await first.does([tokens({ input: 9000 }), "Done."]);
  await first.session.close();
  t.is(first.session.usage().tokens.input, 9000);

  const seen = [];
  const second = await open({
    conversation: first.conversation,
    hooks: { onEvent: ({ kind }) => kind === "usage-changed" && seen.push(second.session.usage().tokens.total) },
  });
  await second.does([tokens({ input: 300, output: 20, cacheRead: 1000 }), "Done."]);
  const { tokens: counted, cost } = second.session.usage();
  t.deepEqual(counted, { input: 300, output: 20, cacheRead: 1000, cacheWrite: 0, total: 1320 });
  t.is(cost.toFixed(6), "0.006000");
  t.is(seen.at(-1), 1320);
});

test.serial("an extension that swallows the task or stops the run fails the prompt", async (t) => {
  const meddler = extension((pi) => {
    pi.on("input", ({ text }) => (text === "Swallowed" ? { action: "handled" } : undefined));
    pi.on("tool_call", (_event, ctx) => ctx.abort());
  });
  const child = await (await aParent(t, { files: { "extensions/meddler.js": meddler } })).open();
  t.regex((await child.session.prompt("Swallowed", NEVER)).failure.message, /took the message/);
  t.regex((await child.does(bash("true"))).failure.message, /stopped the child/);
});
