import test from "ava";
import { aCrew, minutes, settle } from "../support/scripted-crew.js";

/** A crew whose children make model requests that the test answers. `open` holds those that the provider has. */
async function aLimitedCrew(t, ...tasks) {
  const scripted = aCrew(t);
  await scripted.spawn(...tasks);
  const open = new Map();
  const outcomes = {};
  function request(name, provider = "acme", signal = undefined) {
    const attempt = () => new Promise((resolve) => open.set(name, resolve));
    const record = (outcome) => Object.assign(outcomes, { [name]: outcome });
    scripted
      .session(name)
      .hooks.paceRequest(provider, attempt, signal)
      .then(record, () => record("aborted"));
    return settle();
  }
  function respond(name, retryAfterMs) {
    open.get(name)({ answer: retryAfterMs === undefined ? "answered" : "refused", retryAfterMs });
    open.delete(name);
    return settle();
  }
  return { ...scripted, request, respond, outcomes, asked: () => [...open.keys()] };
}

test("the children of a provider wait together outside their budgets, then resume one at a time", async (t) => {
  const names = ["a", "b", "c", "d"];
  const { clock, view, states, request, respond, asked, outcomes } = await aLimitedCrew(t, ...names);
  await request("a");
  await request("b");
  await respond("a", 40_000);
  await respond("b", 30_000);
  await request("c");
  await request("d", "other");
  await clock.advance(39_000);
  t.deepEqual(asked(), ["d"]);
  t.deepEqual(states(), { a: "rate-limited", b: "rate-limited", c: "rate-limited", d: "running" });
  t.deepEqual(view("c").activity, { state: "rate-limited", provider: "acme", ms: 1000 });
  t.deepEqual([view("a").workedMs, view("d").workedMs], [0, 39_000]);
  await respond("d");

  await clock.advance(1000);
  await respond("a", 10_000);
  t.deepEqual(asked(), []);
  await clock.advance(10_000);
  for (const name of ["a", "b", "c"]) {
    t.deepEqual(asked(), [name]);
    await respond(name);
  }
  t.deepEqual(Object.values(outcomes), Array(4).fill("answered"));
  t.deepEqual(Object.values(states()), Array(4).fill("running"));
});

test("a child waits for five minutes at most, and a longer pause holds up nobody", async (t) => {
  const { clock, request, respond, asked, outcomes } = await aLimitedCrew(t, "a", "b");
  await request("a");
  for (let waits = 0; waits < 2; waits++) {
    await respond("a", minutes(2));
    await clock.advance(minutes(2));
  }
  await respond("a", minutes(2));
  await request("b");
  await respond("b", minutes(60));
  t.deepEqual(outcomes, { a: "refused", b: "refused" });
  await request("a");
  t.deepEqual(asked(), ["a"]);
});

test("a child that is stopped leaves the line at once, wherever it stands", async (t) => {
  const { clock, states, request, respond, asked, outcomes } = await aLimitedCrew(t, "a", "b", "c");
  const stops = { a: new AbortController(), b: new AbortController() };
  await request("a", "acme", stops.a.signal);
  await respond("a", 40_000);
  await request("b", "acme", stops.b.signal);
  await request("c");
  for (const name of ["b", "a"]) {
    stops[name].abort();
    await settle();
    t.is(outcomes[name], "aborted");
  }
  t.deepEqual(states(), { a: "running", b: "running", c: "rate-limited" });
  await clock.advance(40_000);
  t.deepEqual(asked(), ["c"]);
});
