import test from "ava";
import { ROOT } from "../../scripts/scripted/home.ts";
import { aHome, bash, call, held, startPi, write } from "../support/pi.js";
import { aRepo } from "../support/repos.js";
import { startTui } from "../support/tmux.js";

/** `/after-timers` returns once the zero-delay timers set before it have run, as a wake-up's is: they fire in order. */
const FILES = {
  "extensions/probe.ts": `export default (pi) => {
    pi.registerCommand("after-timers", { handler: () => new Promise((resolve) => setTimeout(resolve, 0)) });
    pi.on("turn_end", ({ entries }) => ({ entries: [...entries, { type: "custom", customType: "probe" }] }));
  };`,
  "extensions/holds-first.ts": `export default (pi) => {
    const released = Promise.withResolvers();
    pi.registerCommand("release-first", { handler: async () => released.resolve() });
    pi.on("input", async ({ text }, ctx) => {
      if (text === "Ask about this prompt.") await ctx.ui.confirm("Go on?", "");
      if (text !== "Be slow with this prompt.") return;
      ctx.ui.notify("Held.");
      await released.promise;
    });
  };`,
  "holds-later.ts": `export default (pi) => {
    const released = Promise.withResolvers();
    pi.registerCommand("release", { handler: async () => released.resolve() });
    pi.on("input", async ({ text }, ctx) => {
      if (text !== "Hold this prompt.") return;
      ctx.ui.notify("Held.");
      await released.promise;
    });
  };`,
};

const scout = (name) => ({ agent: "scout", name, task: `Task of ${name}` });
const inBackground = (...tasks) => call("spawn_agent", { tasks, background: true });

/** Resolves once a child's run has been recorded and the parent could have been woken, whatever it is doing. */
async function untilEnded(pi, name) {
  await pi.event(({ entry }) => entry?.data?.kind === "ended" && entry.data.name === name);
  await pi.send("prompt", { message: "/after-timers" });
}

async function aParent(t, options) {
  const { pi, model, home } = await startPi(t, { files: FILES, ...options });
  /** Starts a background child, and returns a function that ends it. */
  async function aChild(name, ...steps) {
    const answer = held(`Answer of ${name}.`);
    model.child(`Task of ${name}`, ...steps, answer);
    const { results } = await pi.prompt(`Start ${name}.`, inBackground(scout(name)), "Started.");
    t.like(results[0].details, { ended: "background", started: [name] });
    await answer.reached;
    return async () => {
      answer.release();
      await untilEnded(pi, name);
    };
  }
  const timesDelivered = async (text) =>
    (await pi.entries()).filter((entry) => entry.type !== "custom" && JSON.stringify(entry).includes(text)).length;
  const woken = async () => {
    const news = await pi.nextNews();
    await pi.event(
      "agent_settled",
      pi.events.findIndex((event) => (event.message ?? event.entry) === news),
    );
    return news;
  };
  return { pi, model, home, aChild, timesDelivered, woken };
}

test("a result arrives once, whether the parent is idle, working, giving its last answer or about to wait", async (t) => {
  const { pi, model, aChild, timesDelivered, woken } = await aParent(t);

  await (await aChild("idle"))();
  const news = await woken();
  t.like(news.details, { results: [{ name: "idle", status: "completed" }], ended: undefined });
  t.deepEqual(model.parentRequests.at(-1).latest, [news.content]);
  t.regex(model.parentRequests.at(-1).system, /crews_agents/);

  const [endOne, endTwo] = [await aChild("one"), await aChild("two")];
  await pi.prompt(
    "Work.",
    () =>
      endOne()
        .then(endTwo)
        .then(() => bash("echo step")),
    "Seen.",
  );
  t.like(model.parentRequests.at(-1).latest, { length: 2, 0: "step\n" });
  t.deepEqual(
    (await pi.nextNews()).details.results.map(({ name }) => name),
    ["one", "two"],
  );

  const endLate = await aChild("late");
  const { events } = await pi.prompt("Finish.", () => endLate().then(() => "My last word."), "Seen.");
  t.regex(model.parentRequests.at(-1).latest[0], /Answer of late/);
  t.is(events.filter(({ type }) => type === "agent_settled").length, 1);

  const endAwaited = await aChild("awaited");
  const { results } = await pi.prompt("Wait.", () => endAwaited().then(() => call("wait_agent")), "Seen.");
  t.like(results[0].details, { ended: "done", results: [{ name: "awaited" }] });

  for (const name of ["idle", "one", "two", "late", "awaited"])
    t.is(await timesDelivered(`Answer of ${name}.`), 1, name);
});

test("news keeps what another extension adds at the same boundary", async (t) => {
  const { pi, model, aChild } = await aParent(t);
  const end = await aChild("a");
  await pi.prompt("Work.", () => end().then(() => bash("true")), "Seen.");
  t.is((await pi.entries()).filter(({ customType }) => customType === "probe").length, model.parentRequests.length);
});

test("news that a later extension replaces at a boundary still arrives, once", async (t) => {
  const careless = `export default (pi) => pi.on("turn_end", () => ({ entries: [{ type: "custom", customType: "own" }] }));`;
  const options = { files: { ...FILES, "careless.ts": careless }, settings: { packages: [ROOT, "./careless.ts"] } };
  const { pi, model, aChild, timesDelivered, woken } = await aParent(t, options);
  const end = await aChild("a");
  await pi.prompt("Work.", () => end().then(() => bash("true")), "Finished.");
  await woken();
  t.regex(model.parentRequests.at(-1).latest.join(), /Answer of a\./);
  t.is(await timesDelivered("Answer of a."), 1);
});

test("a plain message waits for the next turn, while a question and an important message start one", async (t) => {
  const { pi, model, aChild, timesDelivered, woken } = await aParent(t);
  const [quiet, loud, asking] = ["By the way.", "Stop everything."]
    .map((message, index) => held(call("notify_parent", { message, important: index > 0 })))
    .concat(held(call("ask_parent", { question: "Which one?" })));
  model.child("Task of a", quiet, loud, asking);
  await pi.prompt("Start.", inBackground(scout("a")), "Started.");

  quiet.release();
  await loud.reached;
  t.is(await timesDelivered("By the way."), 0);
  await pi.prompt("Next.");
  t.is(model.parentRequests.length, 3);
  t.regex(model.parentRequests[2].latest.join(), /^Next\..*By the way\./s);
  await pi.nextNews();

  loud.release();
  t.like((await woken()).details, { messages: [{ text: "Stop everything.", important: true }] });
  asking.release();
  t.like((await woken()).details, { questions: [{ name: "a", text: "Which one?" }], messages: [] });

  await aChild("b");
  t.is(await pi.command("/crew cancel b"), "b: cancelled");
  t.regex((await woken()).content, /b \(scout, run 1\): cancelled\nThe user stopped it/);
});

test("a result waits for a compaction to end, and for the user's prompt to get in", async (t) => {
  // As a later package, its handler runs after ours, and so holds the prompt between our event and the run.
  const settings = { compaction: { keepRecentTokens: 1 }, packages: [ROOT, "./holds-later.ts"] };
  const { pi, model, aChild, timesDelivered, woken } = await aParent(t, { settings });
  const endFirst = await aChild("first");
  const summary = held("A summary.");
  model.summary(summary);
  const compacted = pi.send("compact");
  await summary.reached;
  await endFirst();
  t.is(await timesDelivered("Answer of first."), 0);
  summary.release();
  await compacted;
  await woken();
  t.regex(model.parentRequests.at(-1).latest.join(), /Answer of first\./);

  t.is(await timesDelivered("Answer of first."), 1);

  const holds = {
    "Hold this prompt.": () => pi.nextNotice().then(() => () => pi.command("/release")),
    "Be slow with this prompt.": () => pi.nextNotice().then(() => () => pi.command("/release-first")),
    "Ask about this prompt.": () => pi.nextDialog().then((dialog) => () => dialog.answer(true)),
  };
  for (const [index, [message, hold]] of Object.entries(holds).entries()) {
    const end = await aChild(`late-${index}`);
    const since = pi.events.length;
    const accepted = pi.send("prompt", { message });
    const release = await hold();
    await end();
    await release();
    await accepted;
    await pi.event("agent_settled", since);
    t.is(model.parentRequests.at(-1).latest[0], message);
    t.is(await timesDelivered(`Answer of late-${index}.`), 1);
  }
});

test("stopping the parent loses no news, restarts nothing and leaves the children running", async (t) => {
  const { pi, model, aChild, timesDelivered, woken } = await aParent(t);
  const [endBefore, endAfter] = [await aChild("before"), await aChild("after")];
  const thinking = held();
  const turn = pi.prompt("Work.", thinking);
  await thinking.reached;
  await endBefore();
  const requests = model.parentRequests.length;
  await pi.send("abort");
  await turn;
  await pi.nextNews();
  t.is(await timesDelivered("Answer of before."), 1);
  t.like([(await pi.state()).isStreaming, model.parentRequests.length], [false, requests]);

  const since = pi.events.length;
  const waiting = pi.prompt("Wait.", call("wait_agent"));
  await pi.event("tool_execution_update", since);
  await pi.send("abort");
  await waiting;
  await endAfter();
  t.like((await woken()).details.results, [{ name: "after", status: "completed" }]);
  t.is(await timesDelivered("Answer of after."), 1);
});

test("steering ends a wait, even one that has not begun, and a follow-up does not", async (t) => {
  const { pi, model, aChild } = await aParent(t);
  const end = await aChild("a");
  const waitWhile = async (act, ...replies) => {
    const since = pi.events.length;
    const turn = pi.prompt("Wait.", ...replies);
    await act(() => pi.event("tool_execution_update", since));
    return (await turn).results[0].details;
  };
  const steer = () => pi.send("steer", { message: "Change of plan." });

  t.like(await waitWhile((waiting) => waiting().then(steer), call("wait_agent")), {
    ended: "steered",
    pending: [{ state: "running" }],
  });
  t.is(model.parentRequests.at(-1).latest.at(-1), "Change of plan.");
  t.is(
    (
      await waitWhile(
        () => {},
        () => steer().then(() => call("wait_agent")),
      )
    ).ended,
    "steered",
  );
  const followUp = () => pi.send("follow_up", { message: "Afterwards." }).then(() => call("wait_agent"));
  t.is((await waitWhile((waiting) => waiting().then(end), followUp)).ended, "done");
});

test("print mode delivers a background result, names the unapplied patch and the cost, and exits", async (t) => {
  const home = await aHome(t, { cwd: aRepo(t).path });
  const { model } = home;
  const parentIsDone = model.requested(({ latest }) => latest.join().includes("in the background"));
  model.parent(inBackground({ agent: "worker", task: "Write it" }), "Started.", ({ latest }) => `Got: ${latest}`);
  model.child("Write it", () => parentIsDone.then(() => write("a.txt", "a\n")), "Wrote it.");
  const { code, stdout, stderr } = await home.print("Go.");
  t.is(code, 0);
  t.regex(stdout, /^Got: .*Wrote it\./s);
  t.regex(
    stderr,
    /^pi-crews: worker: completed, unapplied, patch \S+\/worker\/runs\/1\/changes\.patch\npi-crews: total cost \$0\.0040\n$/,
  );
});

test("JSON mode puts a question to the parent, and cancels the child when no answer comes", async (t) => {
  const home = await aHome(t);
  const { model } = home;
  const parentIsDone = model.requested(({ latest }) => latest.join().includes("in the background"));
  model.parent(inBackground(scout("a")), "Started.", "I will not say.");
  model.child("Task of a", () => parentIsDone.then(() => call("ask_parent", { question: "Which one?" })));
  const { code, stderr } = await home.json("Go.");
  t.is(code, 0);
  t.is(model.parentRequests.length, 3);
  t.regex(model.parentRequests[2].latest.join(), /Which one\?/);
  t.regex(stderr, /^pi-crews: a: cancelled, result \S+\npi-crews: total cost/);
});

test("in the terminal, Enter steers a wait, Tab completes a child, and a wake-up keeps the user's draft", async (t) => {
  const { tui, model } = await startTui(t, { columns: 100, rows: 40 });
  const answer = held("Answer of alpha.");
  model.child("Task of alpha", answer);
  model.child("Task of beta", held());
  model.parent(
    call("spawn_agent", { tasks: [scout("alpha"), scout("beta")] }),
    "Steered.",
    "Saw the cancel.",
    "Saw the result.",
  );
  await tui.submit("Go.");
  await answer.reached;
  await tui.submit("Change of plan.");
  await tui.see("Steered.");
  t.regex(
    model.parentRequests[1].latest.join(),
    /^Started alpha, beta\. The user interrupted the wait.*Change of plan\.$/s,
  );

  await tui.type("/crew cancel b");
  await tui.see(/beta +scout\s*$/m);
  await tui.press("tab");
  await tui.see("/crew cancel beta");
  await tui.press("enter");
  await tui.see("Saw the cancel.");

  await tui.type("half a thought");
  await tui.see("half a thought");
  answer.release();
  t.regex(await tui.see("Saw the result."), /half a thought/);
});
