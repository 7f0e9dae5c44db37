import { readFileSync, writeFileSync } from "node:fs";
import test from "ava";
import { aCrew, minutes, settle } from "../support/scripted-crew.js";

test("four children run at once, and a question gives the turn to the next in line", async (t) => {
  const { spawn, session, states } = aCrew(t);
  await spawn("a", "b", "c", "d", "e", "f");
  t.like(states(), { d: "running", e: "queued", f: "queued" });
  await session("a").ask("Which?");
  t.like(states(), { a: "asking", e: "running", f: "queued" });
});

test("a child steps aside for an answered one, and goes on in the same run with what was sent meanwhile", async (t) => {
  const { spawn, send, session, sessions, states } = aCrew(t, { concurrency: 1 });
  await spawn("a", "b", "c");
  await session("a").ask("Which?");
  t.deepEqual(await send("a", "The first."), { name: "a", run: 1, delivery: "answered" });
  t.deepEqual(states(), { a: "queued", b: "running", c: "queued" });

  await session("b").step();
  t.deepEqual(states(), { a: "running", b: "queued", c: "queued" });
  t.deepEqual(session("a").received, ["Look.", "The first."]);
  await send("b", "Also this.");
  await session("a").finish();
  t.deepEqual(states(), { a: "completed", b: "running", c: "queued" });
  t.deepEqual(session("b").received, ["Look.", "Also this."]);
  t.is(sessions.length, 2);
});

test("a child that is about to stop does not step aside", async (t) => {
  const { spawn, send, session, states } = aCrew(t, { concurrency: 1 });
  await spawn("a", "b");
  await session("a").ask("Which?");
  await send("a", "This.");
  await session("b").finish();
  t.deepEqual(states(), { a: "running", b: "completed" });
});

test("a child that stepped aside can be cancelled, and is handed nothing more", async (t) => {
  const { crew, spawn, send, session, view } = aCrew(t, { concurrency: 1 });
  await spawn("a", "b");
  await session("a").ask("Which?");
  await send("a", "This.");
  await session("b").step("Halfway.");
  await send("b", "Too late.");
  t.deepEqual(await crew.cancel("b", "parent"), { name: "b", run: 1, status: "cancelled" });
  t.deepEqual(session("b").received, ["Look."]);
  t.like(view("b").latest, { text: "Halfway.", droppedMessages: 1 });
});

test("a message to a queued child comes with its task, and one sent before a question comes with the answer", async (t) => {
  const { spawn, send, session } = aCrew(t, { concurrency: 1 });
  await spawn("a", "b");
  t.is((await send("b", "/early")).delivery, "queued");
  await send("a", "Before.");
  await session("a").ask("Which?");
  t.deepEqual(session("b").received, ["Look.\n\n/early"]);
  await session("b").finish();
  await send("a", "The answer.");
  t.deepEqual(session("a").received, ["Look.", "Before.\n\nThe answer."]);
});

test("a message after the last boundary continues the run, and one after its end starts the next", async (t) => {
  const { spawn, send, session, view, states } = aCrew(t);
  await spawn("a");
  await send("a", "One more thing.");
  await session("a").finishAtOnce();
  t.deepEqual([view("a").run, session("a").received], [1, ["Look.", "One more thing."]]);

  const closing = Promise.withResolvers();
  session("a").closing = closing.promise;
  await session("a").finish();
  t.deepEqual(states(), { a: "finishing" });
  t.deepEqual(await send("a", "And another."), { name: "a", run: 2, delivery: "queued" });
  closing.resolve();
  await settle();
  t.like(view("a"), { run: 2, activity: { state: "running" }, latest: { run: 1, status: "completed" } });
  t.deepEqual(session("a").received, ["And another."]);
});

test("a failed run drops its messages and says so, and the child can be continued", async (t) => {
  const { spawn, send, session, view } = aCrew(t);
  await spawn("a");
  await send("a", "Lost.");
  await session("a").fail("No quota.");
  t.like(view("a").latest, {
    status: "failed",
    error: { code: "EXECUTION_FAILED", message: "No quota." },
    droppedMessages: 1,
  });
  t.deepEqual(await send("a", "Again."), { name: "a", run: 2, delivery: "started" });
  t.deepEqual(session("a").received, ["Again."]);
});

test("a child that was cancelled in line gets its task when it is continued", async (t) => {
  const { crew, spawn, send, session } = aCrew(t, { concurrency: 1 });
  await spawn("a", "b");
  await crew.cancel("b", "parent");
  await session("a").finish();
  t.is(session("b"), undefined);
  await send("b", "Go on.");
  t.deepEqual(session("b").received, ["Look.\n\nGo on."]);
});

test("a cancel that five seconds do not confirm says stopping, and the turn is free meanwhile", async (t) => {
  const { crew, clock, spawn, session, states } = aCrew(t, { concurrency: 1 });
  await spawn("a", "b");
  const closing = Promise.withResolvers();
  session("a").closing = closing.promise;
  const cancelled = crew.cancel("a", "parent");
  await settle();
  await clock.advance(5000);
  t.deepEqual(await cancelled, { name: "a", run: 1, status: "stopping" });
  t.deepEqual(states(), { a: "finishing", b: "running" });
  closing.resolve();
  await settle();
  t.deepEqual(await crew.cancel("a", "parent"), { name: "a", run: 1, status: "cancelled" });
});

for (const [budget, wrapUpAt] of [
  [1, 0.5],
  [2, 1],
  [4, 3],
  [10, 8],
  [30, 25],
  [1440, 1435],
]) {
  test(`a ${budget}-minute run is told to wrap up after ${wrapUpAt}, and then times out with its last text`, async (t) => {
    const { clock, spawn, session, view } = aCrew(t);
    await spawn({ name: "a", budgetMinutes: budget });
    await session("a").step("So far.");
    await clock.advance(minutes(wrapUpAt) - 1);
    t.is(session("a").received.length, 1);
    await clock.advance(1);
    t.regex(session("a").received[1], /Wrap up now/);
    await clock.advance(minutes(budget - wrapUpAt) - 1);
    t.is(view("a").activity.state, "running");
    await clock.advance(1);
    t.like(view("a").latest, { status: "timed_out", text: "So far.", error: { code: "EXECUTION_TIMEOUT" } });
    t.is(session("a").received.length, 2);
  });
}

test("time in line, at an approval, at a question and stepped aside is not work time", async (t) => {
  const { clock, spawn, send, session, view } = aCrew(t, { concurrency: 1 });
  const worked = () => [view("a").workedMs, view("b").workedMs].map((ms) => ms / minutes(1));
  await spawn("a", "b");
  await clock.advance(minutes(2));
  await session("a").approval(true);
  await clock.advance(minutes(60));
  await session("a").approval(false);
  await session("a").ask("Which?");
  await clock.advance(minutes(3));
  await send("a", "This.");
  await clock.advance(minutes(4));
  t.deepEqual(worked(), [2, 7]);
  await session("b").step();
  await clock.advance(minutes(5));
  t.deepEqual(worked(), [7, 7]);
});

test("a night of sleep costs a run at most a minute", async (t) => {
  const { clock, spawn, view } = aCrew(t);
  await spawn("a");
  await clock.jump(minutes(8 * 60));
  t.like(view("a"), { activity: { state: "running" }, workedMs: minutes(1) });
});

test("budgetMinutes changes a run that has not started, and later runs, but not one under way", async (t) => {
  const { spawn, send, session, view } = aCrew(t, { concurrency: 1 });
  await spawn("a", "b");
  await send("a", "x", { budgetMinutes: 5 });
  await send("b", "x", { budgetMinutes: 7 });
  t.deepEqual([view("a").budgetMs, view("b").budgetMs], [minutes(30), minutes(7)]);
  await session("a").fail();
  t.regex(session("b").spec.instructions, /7 minutes/);
  await send("a", "x", { budgetMinutes: 9 });
  t.is(view("a").budgetMs, minutes(9));
});

test("reaching maxCost stops every run and refuses new ones", async (t) => {
  const { crew, spawn, session, states } = aCrew(t, { concurrency: 2, maxCost: 1 });
  await spawn("a", "b", "c", "d");
  await session("a").spend(0.5);
  await session("a").finish();
  await session("b").spend(0.25);
  t.like(states(), { b: "running", c: "running" });
  await session("c").spend(0.25);
  t.deepEqual(
    crew.children().map(({ latest }) => latest.error?.code),
    [undefined, ...Array(3).fill("LIMIT_EXCEEDED")],
  );
  t.is(session("d"), undefined);
  t.is(crew.totalCost, 1);
  await t.throwsAsync(spawn("e"), { code: "LIMIT_EXCEEDED", message: /maxCost is \$1\.00/ });
  t.throws(() => crew.send({ name: "a", message: "More." }), { code: "LIMIT_EXCEEDED" });
});

test("a run may send 32 messages and ask 8 questions of 4 KiB each, and the next run as many again", async (t) => {
  const { spawn, send, session } = aCrew(t);
  await spawn("a");
  t.throws(() => session("a").notify("é".repeat(2049)), { code: "LIMIT_EXCEEDED", message: /4098 bytes/ });
  t.throws(() => session("a").ask("é".repeat(2049)), { code: "LIMIT_EXCEEDED" });
  t.throws(() => session("a").ask(" \n"), { code: "INVALID_INPUT" });
  for (let n = 0; n < 32; n++) await session("a").notify("é".repeat(2048));
  t.throws(() => session("a").notify("One more."), { code: "LIMIT_EXCEEDED", message: /all 32/ });
  for (let n = 0; n < 8; n++)
    await session("a")
      .ask("Why?")
      .then(() => send("a", "Because."));
  t.throws(() => session("a").ask("Why?"), { code: "LIMIT_EXCEEDED", message: /all 8/ });
  await session("a").finish();
  await send("a", "Again.");
  await t.notThrowsAsync(session("a").notify("A new run."));
});

test("a long result is cut between characters, and its file holds all of it", async (t) => {
  const { spawn, session, view } = aCrew(t);
  const text = `a${"😀".repeat(3000)}`;
  await spawn("a");
  await session("a").finish(text);
  t.like(view("a").latest, { text: `a${"😀".repeat(2047)}`, truncated: true });
  t.is(readFileSync(view("a").latest.outputPath, "utf8"), text);
});

test("a result that cannot be written still reaches the parent, as a failure", async (t) => {
  const { crew, spawn, session } = aCrew(t);
  await spawn("a");
  writeFileSync(crew.repository.worktree({ sessionId: "session", name: "a" }).folder, "in the way");
  await session("a").finish("The answer.");
  t.like(crew.takeNews().results[0], { status: "failed", text: "The answer.", error: { code: "EXECUTION_FAILED" } });
});

test("a view shows tools, retries and approvals as they happen", async (t) => {
  const { clock, spawn, session, view } = aCrew(t);
  await spawn("a");
  await session("a").emit({ kind: "tool-started", id: "1", name: "bash", summary: "make" });
  await clock.advance(1500);
  t.deepEqual(view("a").activity, { state: "running", tools: [{ name: "bash", summary: "make", ms: 1500 }] });
  await session("a").approval(true);
  t.deepEqual(view("a").activity, { state: "approval" });
  await session("a").approval(false);
  await session("a").emit({ kind: "tool-ended", id: "1" });
  await session("a").emit({ kind: "retrying", attempt: 2, maxAttempts: 3, reason: "overloaded" });
  t.deepEqual(view("a").activity, { state: "retrying", attempt: 2, maxAttempts: 3, reason: "overloaded" });
  await session("a").emit({ kind: "retry-ended" });
  t.deepEqual(view("a").activity, { state: "running", tools: [] });
});

test("names default to the agent's, stay within the rule, and are not given twice by calls that overlap", async (t) => {
  const { spawn } = aCrew(t);
  const long = "x".repeat(64);
  t.deepEqual(await Promise.all([spawn({}, {}, "scout-2"), spawn({})]), [["scout", "scout-3", "scout-2"], ["scout-4"]]);
  t.deepEqual(await spawn({ agent: long }, { agent: long }), [long, `${"x".repeat(62)}-2`]);
  await t.throwsAsync(spawn("fresh", "scout"), { code: "NAME_TAKEN" });
  await t.throwsAsync(spawn("fresh", "fresh"), { code: "NAME_TAKEN" });
  t.deepEqual(await spawn("fresh"), ["fresh"]);
});

test("the records of a child grow with its runs, and not with their square", async (t) => {
  const { spawn, send, session, records } = aCrew(t);
  await spawn("a");
  const sizes = [];
  for (let run = 1; run <= 200; run++) {
    const before = records.length;
    await session("a").finish();
    await send("a", "Again.");
    sizes.push(JSON.stringify(records.slice(before)).length);
  }
  t.is(sizes[199], sizes[100]);
  t.true(sizes[199] < 600);
});
