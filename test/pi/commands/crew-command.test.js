import test from "ava";
import fc from "fast-check";
import { CrewError } from "../../../src/contract/errors.ts";
import { EngineError } from "../../../src/engine/index.ts";
import { completeCrewCommand, runCrewCommand } from "../../../src/pi/commands/crew-command.ts";
import { aHome } from "../../support/pi.js";
import { aCrew } from "../../support/scripted-crew.js";

test("the report gives each child's state, question, cost and records, then the totals", async (t) => {
  const { crew, clock, spawn, session, view } = aCrew(t, { concurrency: 1 });
  await spawn("asker", "failer", "runner", "waiter");
  await session("asker").spend(0.25);
  await session("asker").ask("Which\none?");
  await session("failer").fail("No quota.");
  await session("runner").emit({ kind: "tool-started", id: "1", name: "bash", summary: "make" });
  await clock.advance(65_000);
  const lines = (await runCrewCommand(crew, "")).split("\n");
  t.deepEqual(lines.slice(0, 4), [
    "asker (scout): asking, run 1, worked 0s, $0.25",
    "  task: Look.",
    "  question: Which one?",
    `  records: ${view("asker").folder}`,
  ]);
  for (const line of [
    "  error: EXECUTION_FAILED: No quota.",
    "runner (scout): running bash for 1m 05s, run 1, worked 1m 05s, $0.00",
    "waiter (scout): queued, run 1, worked 0s, $0.00",
    "Total cost: $0.25",
  ]) {
    t.true(lines.includes(line), line);
  }
});

test("cancel stops one child, or all, and starts none of those in line on the way", async (t) => {
  const { crew, spawn, sessions } = aCrew(t, { concurrency: 2 });
  await spawn("a", "b", "c", "d", "e");
  t.is(await runCrewCommand(crew, " cancel  a "), "a: cancelled");
  t.is(await runCrewCommand(crew, "cancel a"), "a had already ended.");
  t.is(await runCrewCommand(crew, "cancel"), "b: cancelled\nc: cancelled\nd: cancelled\ne: cancelled");
  t.is(await runCrewCommand(crew, "cancel"), "No child is running.");
  t.deepEqual(
    sessions.map(({ spec }) => spec.name),
    ["a", "b", "c"],
  );
  await t.throwsAsync(runCrewCommand(crew, "cancel z"), { code: "CHILD_NOT_FOUND" });
});

test("words that make no command get the usage, with what was wrong", async (t) => {
  const { crew } = aCrew(t);
  const problems = {
    constructor: /^There is no subcommand "constructor"\. Usage:/,
    "remove --force": /no option "--force"/,
    "cancel --salvage": /no option "--salvage"/,
    "remove a b": /takes one name/,
    apply: /needs a name/,
    "tell a --now": /needs the text/,
    "tell --soon a Stop": /no option "--soon"/,
    help: /^Usage:.*\/crew remove \[name\].*--leftovers/s,
  };
  for (const [line, expected] of Object.entries(problems)) t.regex(await runCrewCommand(crew, line), expected);
});

test("any line gets an answer or an error with a code", async (t) => {
  const { crew } = aCrew(t);
  const known = fc.constantFrom(
    "cancel",
    "tell",
    "--now",
    "diff",
    "apply",
    "undo",
    "remove",
    "--salvage",
    "--leftovers",
    "../..",
    "a/b",
    "/",
    "__proto__",
  );
  const line = fc
    .array(fc.oneof(known, known, fc.string({ unit: "binary" })), { minLength: 1, maxLength: 3 })
    .map((words) => words.join(" "));
  const ctx = { hasUI: false };
  const answers = async (typed) => {
    const answer = await runCrewCommand(crew, typed, ctx).catch((error) => error);
    t.true(
      typeof answer === "string" || answer instanceof CrewError || answer instanceof EngineError,
      `${JSON.stringify(typed)}: ${answer}`,
    );
    t.true(Array.isArray(await completeCrewCommand(crew, typed)));
  };
  await fc.assert(fc.asyncProperty(line, answers), { seed: 3, numRuns: 300 });
});

test("Tab completes subcommands, the children that each applies to, and flags", async (t) => {
  const { crew, spawn, session } = aCrew(t);
  await spawn("api", "app", "api-2");
  await session("app").finish();
  const values = async (typed) => (await completeCrewCommand(crew, typed)).map(({ value }) => value);
  t.deepEqual(await values(""), ["cancel", "tell", "diff", "apply", "branch", "undo", "refresh", "rewind", "remove"]);
  t.deepEqual(await values("rem"), ["remove"]);
  t.deepEqual(await values("cancel "), ["cancel api", "cancel api-2"]);
  t.deepEqual(await values("cancel api-"), ["cancel api-2"]);
  t.deepEqual(await values("cancel api"), []);
  t.deepEqual(await values("cancel api "), []);
  t.deepEqual(await values("remove x --s"), ["remove x --salvage"]);
  t.deepEqual(await values("tell app --"), ["tell app --now"]);
  for (const typed of ["tell app ", "tell app -", "tell app try --n"]) t.deepEqual(await values(typed), []);
});

test("in print mode the answer goes to standard error, and not to the model", async (t) => {
  const home = await aHome(t);
  const { code, stdout, stderr } = await home.print("/crew");
  t.deepEqual([code, stdout, home.model.requests], [0, "", []]);
  t.regex(stderr, /^No children in this session\.\nTotal cost: \$0\.00\nObject store: /);
});
