import test from "ava";
import { advance, noTurnsTaken } from "../../src/crew/turns.ts";

const start = (child) => ({ kind: "join", child, line: "unstarted" });
const answer = (child) => ({ kind: "join", child, line: "answered" });
const step = (child) => ({ kind: "step", child });
const leave = (child) => ({ kind: "leave", child });

/** The last decision of a history. */
const after = (limit, ...events) =>
  events.reduce(({ turns }, event) => advance(Object.freeze(turns), event), { turns: noTurnsTaken(limit) });

test("children start in order until the limit, and each one that leaves lets the next in", (t) => {
  const history = ["a", "b", "c", "d"].map(start);
  t.like(after(2, ...history).turns, { working: ["a", "b"], unstarted: ["c", "d"] });
  t.deepEqual(after(2, ...history, leave("b")).granted, ["c"]);
});

test("a step keeps the turn when only unstarted children wait", (t) => {
  t.deepEqual(after(1, start("a"), start("b"), step("a")).turns.working, ["a"]);
});

test("the next child to finish a step gives its turn to an answered child", (t) => {
  const { turns, granted } = after(2, start("a"), start("b"), answer("q"), step("b"));
  t.deepEqual(granted, ["q"]);
  t.like(turns, { working: ["a", "q"], steppedAside: ["b"] });
});

test("one answer makes one child step aside", (t) => {
  t.deepEqual(after(2, start("a"), start("b"), answer("q"), step("b"), step("a")).turns.working, ["a", "q"]);
});

test("turns go to answered children, then to those that stepped aside, then to new ones, each in order", (t) => {
  const history = [start("a"), start("new"), answer("p"), step("a"), answer("q"), step("p"), answer("r"), answer("s")];
  const order = [];
  for (let { turns } = after(1, ...history); turns.working.length > 0; ) {
    order.push(...turns.working);
    ({ turns } = advance(turns, leave(turns.working[0])));
  }
  t.deepEqual(order, ["q", "r", "s", "a", "p", "new"]);
});

test("a child that leaves the line is never granted a turn", (t) => {
  t.deepEqual(after(1, start("a"), start("b"), leave("b"), leave("a")), { turns: noTurnsTaken(1), granted: [] });
});
