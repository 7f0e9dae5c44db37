import test from "ava";
import { newsText, reportText } from "../../src/text/report.ts";
import { aCrew, minutes, settle } from "../support/scripted-crew.js";

const names = (items) => items.map(({ name }) => name);
const isOpen = async (promise) => (await Promise.race([promise, settle().then(() => "open")])) === "open";

test("a wait lasts until all its children have ended, and gives results in their order, with plain messages", async (t) => {
  const { crew, spawn, session } = aCrew(t);
  await spawn("a", "b");
  const wait = crew.wait({});
  await session("a").notify("By the way.");
  await session("b").finish();
  t.true(await isOpen(wait));
  await session("a").finish();
  const report = await wait;
  t.like(report, { ended: "done", messages: [{ name: "a", run: 1, text: "By the way.", important: false }] });
  t.deepEqual([names(report.results), report.pending, crew.news], [["a", "b"], [], "none"]);
});

test("a wait for any child ends with the first result that the parent has not seen", async (t) => {
  const { crew, spawn, session } = aCrew(t);
  await spawn("a", "b", "c");
  await session("a").finish();
  t.deepEqual(names((await crew.wait({ until: "any" })).results), ["a"]);
  const wait = crew.wait({ names: ["a", "b", "c"], until: "any" });
  t.true(await isOpen(wait));
  await session("c").finish();
  t.deepEqual([names((await wait).results), names((await wait).pending)], [["c"], ["b"]]);
});

test("after ten minutes a wait returns what has ended, and the tools that the others are stuck in", async (t) => {
  const { crew, clock, spawn, session } = aCrew(t, { concurrency: 1 });
  await spawn("a", "b", "c");
  const wait = crew.wait({});
  await session("a").finish();
  await session("b").emit({ kind: "tool-started", id: "1", name: "bash", summary: "sleep" });
  await clock.advance(minutes(10) - 1);
  t.true(await isOpen(wait));
  await clock.advance(1);
  const report = await wait;
  t.deepEqual([report.ended, names(report.results)], ["timeout", ["a"]]);
  t.deepEqual(report.pending, [
    { name: "b", agent: "scout", state: "running", tools: [{ name: "bash", seconds: 600 }] },
    { name: "c", agent: "scout", state: "queued", tools: [] },
  ]);
  t.regex(reportText(report), /b \(scout\): running bash for 10m 00s/);
});

test("calls that wait side by side each get their own children's results", async (t) => {
  const { crew, spawn, session } = aCrew(t);
  await spawn("a", "b", "c");
  const [first, second] = [crew.wait({ names: ["a", "b"] }), crew.wait({ names: ["c"] })];
  await session("a").finish();
  await session("c").finish();
  t.deepEqual(names((await second).results), ["c"]);
  await session("b").finish();
  t.deepEqual(names((await first).results), ["a", "b"]);
});

test("a question or an important message ends every wait, and is delivered in one", async (t) => {
  const { crew, spawn, session } = aCrew(t);
  await spawn("a", "b");
  const waitForBoth = () => Promise.all([crew.wait({ names: ["a"] }), crew.wait({ names: ["b"] })]);
  let waits = waitForBoth();
  await session("b").notify("Stop!", true);
  t.deepEqual(
    (await waits).map(({ ended, messages }) => [ended, messages.length]),
    [
      ["message", 0],
      ["message", 1],
    ],
  );
  waits = waitForBoth();
  await session("b").ask("Which?");
  t.deepEqual(
    (await waits).map(({ ended, questions }) => [ended, questions.length]),
    [
      ["question", 0],
      ["question", 1],
    ],
  );
});

test("a wait goes on past an open question while others work, and ends when only the parent can help", async (t) => {
  const { crew, spawn, session } = aCrew(t);
  await spawn("a", "b");
  await session("a").ask("Which?");
  crew.takeNews();
  const wait = crew.wait({});
  t.true(await isOpen(wait));
  await session("b").finish();
  const report = await wait;
  t.deepEqual([report.ended, report.questions, names(report.results)], ["question", [], ["b"]]);
  t.regex(reportText(report), /a \(scout\): waiting for your answer/);
});

test("steering ends a wait with its news, an abort ends it with none, and the children run on", async (t) => {
  const { crew, spawn, session, states } = aCrew(t);
  await spawn("a", "b");
  await session("a").finish();
  const abort = new AbortController();
  const aborted = crew.wait({}, abort.signal);
  abort.abort();
  t.deepEqual((await aborted).results, []);
  const steered = crew.wait({});
  crew.steer();
  t.deepEqual([(await steered).ended, names((await steered).results)], ["steered", ["a"]]);
  t.is(states().b, "running");
});

test("only a plain message and the result of the parent's own cancel leave the parent asleep", async (t) => {
  const { crew, spawn, session } = aCrew(t, { concurrency: 8 });
  await spawn("a", "b", "c", "d", "e");
  const stateAfter = async (happening) => {
    await happening;
    const { news } = crew;
    crew.takeNews();
    return news;
  };
  t.is(await stateAfter(session("a").notify("FYI")), "quiet");
  t.is(await stateAfter(crew.cancel("a", "parent")), "quiet");
  t.is(await stateAfter(crew.cancel("b", "user")), "waking");
  t.is(await stateAfter(session("c").notify("Look!", true)), "waking");
  t.is(await stateAfter(session("d").ask("Which?")), "waking");
  t.is(await stateAfter(session("e").finish()), "waking");
});

test("a question that was overtaken by a message says that it needs no answer", async (t) => {
  const { crew, spawn, send, session } = aCrew(t);
  await spawn("a");
  await session("a").ask("Which?");
  await send("a", "Unrelated.");
  t.regex(newsText(crew.takeNews()), /Which\?\n```\nIt has been resumed since it asked/);
});

test("messages that do not fit in one response come in the next, in order and whole", async (t) => {
  const { crew, spawn, session } = aCrew(t);
  await spawn("a");
  const texts = Array.from({ length: 20 }, (_, n) => String(n).padEnd(4096, "."));
  for (const text of texts) await session("a").notify(text);
  const batches = [];
  while (crew.news !== "none") batches.push(crew.takeNews());
  t.deepEqual(
    batches.map(({ messages }) => messages.length),
    [7, 7, 6],
  );
  t.deepEqual(
    batches.flatMap(({ messages }) => messages.map(({ text }) => text)),
    texts,
  );
});
