import { once } from "node:events";
import test from "ava";
import fc from "fast-check";
import { runCrewCommand } from "../../src/pi/commands/crew-command.ts";
import { bySender, INTERRUPTED, mailText } from "../../src/text/child-notices.ts";
import { aCrew, settle } from "../support/scripted-crew.js";

const fromUser = (text) => ({ text, from: "user" });
const lastRead = (session) => bySender(session.received.at(-1));

test("the user's text reaches a child word for word, and the parent hears of it", async (t) => {
  const { crew, spawn, session, records } = aCrew(t);
  await spawn("a");
  for (const text of ["--force is wrong;  use --now", "/review\n\n  ```\n$HOME 'x'\n```", "- one\r\n- two"]) {
    t.is(await runCrewCommand(crew, `tell a ${text}`), `a gets this before its next step, in run 1: ${text}`);
    await session("a").step();
    t.deepEqual(lastRead(session("a")), [fromUser(text)]);
    t.true(records.findLast(({ kind }) => kind === "acted").text.includes(text));
  }
  const before = records.length;
  await t.throwsAsync(runCrewCommand(crew, `tell a ${"x".repeat(4097)}`), { code: "LIMIT_EXCEEDED" });
  await t.throwsAsync(runCrewCommand(crew, "tell b Hello"), { code: "CHILD_NOT_FOUND" });
  t.is(records.length, before);
});

test("a prompt is taken apart into the same messages that it was made of", (t) => {
  const text = fc.string({ unit: fc.constantFrom("`", "```", "\n", "a", " ", mailText(fromUser("b"))), minLength: 1 });
  const comesBack = (first, second) => {
    const mail = [fromUser(first), { text: "From the parent." }, fromUser(second)];
    t.deepEqual(bySender(mail.map(mailText).join("\n\n")), mail);
  };
  fc.assert(fc.property(text, text, comesBack), { seed: 1 });
});

test("the user's message answers no question, and comes with the parent's answer", async (t) => {
  const { crew, spawn, send, session, states } = aCrew(t);
  await spawn("a");
  await session("a").ask("Which?");
  t.regex(await runCrewCommand(crew, "tell a --now The first."), /once the main agent has answered/);
  await settle();
  t.deepEqual(states(), { a: "asking" });
  t.is((await send("a", "The second.")).delivery, "answered");
  t.deepEqual(lastRead(session("a")), [fromUser("The first."), { text: "The second." }]);
});

test("--now and interrupt stop the step and keep the run, and a child that has not begun just reads first", async (t) => {
  const { crew, spawn, send, session, view } = aCrew(t, { concurrency: 1 });
  await spawn("a", "b");
  t.is(
    await runCrewCommand(crew, "tell --now a Not that file."),
    "a was interrupted, and goes on with this: Not that file.",
  );
  await settle();
  t.deepEqual(lastRead(session("a")), [{ text: INTERRUPTED, from: "crew" }, fromUser("Not that file.")]);
  await send("a", "Nor this one.", { interrupt: true });
  t.is(session("a").received.at(-1), `${INTERRUPTED}\n\nNor this one.`);
  t.falsy(crew.tell("b", "Early.", true).interrupted);
  await session("a").finish();
  t.like(view("a").latest, { run: 1, status: "completed" });
  t.deepEqual(session("b").received.flatMap(bySender), [{ text: "Look." }, fromUser("Early.")]);
});

test("a message continues an ended child, and one that a stop drops is counted as the user's", async (t) => {
  const { crew, spawn, send, session, view } = aCrew(t);
  await spawn("a");
  await session("a").finish();
  t.is(await runCrewCommand(crew, "tell a More."), "a continues with this, in run 2: More.");
  await settle();
  t.deepEqual(lastRead(session("a")), [fromUser("More.")]);
  crew.tell("a", "One.");
  crew.tell("a", "Two.");
  await send("a", "Three.");
  await crew.cancel("a", "user");
  t.like(view("a").latest, { run: 2, droppedMessages: 1, droppedUserMessages: 2 });
});

test("a message that waits behind a step which ignores its stop is counted by a cancel, and kept by a shutdown", async (t) => {
  const { crew, spawn, session, send, view } = aCrew(t);
  const unsent = { kind: "stopped", unsent: true, text: "" };
  for (const name of await spawn("a", "b")) {
    session(name).prompt = (_text, signal) => once(signal, "abort").then(() => unsent);
    await send(name, "First.", { interrupt: true });
    await send(name, "Second.", { interrupt: true });
  }
  await crew.cancel("a", "parent");
  t.like(view("a").latest, { status: "cancelled", droppedMessages: 2 });
  await crew.shutdown();
  t.like(view("b").latest, { error: { code: "RUNTIME_LOST" }, keptMessages: 2 });
});
