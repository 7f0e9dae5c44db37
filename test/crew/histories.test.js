// Random histories of the real Crew, held against what a parent and its children saw happen.
import assert from "node:assert/strict";
import test from "ava";
import fc from "fast-check";
import { tempFolder } from "../support/repos.js";
import { minutes, scriptedCrew, settle } from "../support/scripted-crew.js";

const HISTORIES = 2000;
const HOLDS_A_TURN = ["preparing", "running", "retrying", "approval"];

class History {
  #nextId = 0;
  #waits = [];
  #closings = [];
  #askers = new Map();
  sent = new Map();
  said = [];
  delivered = [];
  /** By session, as the test counts it. */
  workedMs = new Map();

  constructor(agentDir, sessionId, concurrency) {
    Object.assign(this, scriptedCrew(agentDir, { sessionId, concurrency }), { concurrency });
  }

  get working() {
    return this.sessions.filter((session) => session.state === "working");
  }

  #text(kind) {
    return `<${kind} ${this.#nextId++}>`;
  }

  #receive({ results, questions, messages }) {
    this.delivered.push(...results.map(({ name, run }) => `${name}/${run}`));
    this.delivered.push(...[...questions, ...messages].map(({ text }) => text));
  }

  #say(kind, say) {
    const text = this.#text(kind);
    try {
      const saying = say(text);
      this.said.push(text);
      return saying;
    } catch (error) {
      assert.equal(error.code, "LIMIT_EXCEEDED");
    }
  }

  #send(name) {
    const text = this.#text("instruction");
    this.sent.set(name, [...(this.sent.get(name) ?? []), text]);
    return this.send(name, text);
  }

  async play({ move, pick, flag }) {
    const choose = (items) => items[pick % items.length];
    const children = this.crew.children();
    const child = choose(children)?.name;
    const asking = choose(children.filter(({ activity }) => activity.state === "asking"))?.name;
    const approving = choose(this.working.filter((each) => each.awaitsApproval));
    const session = choose(this.working.filter((each) => !each.awaitsApproval));
    const moves = {
      spawn: () => this.spawn(...Array.from({ length: 1 + (pick % 3) }, () => ({ budgetMinutes: flag ? 2 : 30 }))),
      step: () => session?.step(),
      finish: () => (flag ? session?.finish() : session?.finishAtOnce()),
      fail: () => session?.fail(),
      closeSlowly: () => {
        if (session) session.closing = new Promise((resolve) => this.#closings.push(resolve));
        return session?.finish();
      },
      finishClosing: () => this.#closings.shift()?.(),
      ask: () => session && this.#say("question", (text) => this.#askers.set(text, session.spec) && session.ask(text)),
      notify: () => session && this.#say("message", (text) => session.notify(text, flag)),
      approval: () => (flag ? session?.approval(true) : approving?.approval(false)),
      answer: () => asking && this.#send(asking),
      send: () => child && this.#send(child),
      cancel: () => child && void this.crew.cancel(child, flag ? "parent" : "user"),
      pass: () => this.clock.advance(flag ? minutes(1) : 7000, (ms) => this.#countWork(ms)),
      wait: () => {
        const abort = new AbortController();
        const request = {
          names: flag && child ? [child] : undefined,
          until: choose(["all", "any"]),
          timeoutSeconds: choose([0, 30, 600]),
        };
        this.#waits.push({
          abort,
          over: this.crew.wait(request, abort.signal).then((report) => this.#receive(report)),
        });
      },
      abortWait: () => choose(this.#waits)?.abort.abort(),
      steer: () => this.crew.steer(),
      takeNews: () => this.#receive(this.crew.takeNews()),
    };
    await moves[move]();
    await settle();
    this.#checkTurns();
    this.#withdrawQuestions();
  }

  /** A question that the parent has not had by the end of its run must never arrive. */
  #withdrawQuestions() {
    for (const [text, { name, run }] of this.#askers) {
      const child = this.view(name);
      if (child.run === run && !["finishing", "ended"].includes(child.activity.state)) continue;
      this.#askers.delete(text);
      if (!this.delivered.includes(text)) this.said.splice(this.said.indexOf(text), 1);
    }
  }

  #countWork(ms) {
    for (const session of this.working) {
      if (!session.awaitsApproval) this.workedMs.set(session, (this.workedMs.get(session) ?? 0) + ms);
    }
  }

  #checkTurns() {
    const states = Object.values(this.states());
    const holding = states.filter((state) => HOLDS_A_TURN.includes(state)).length;
    assert.equal(this.working.length, holding, "exactly the children that hold a turn are at work");
    assert.ok(holding <= this.concurrency, "no more runs than the limit");
    assert.ok(holding === this.concurrency || !states.includes("queued"), "no free turn while a child waits");
    for (const { name, activity, workedMs, budgetMs } of this.crew.children()) {
      const session = this.session(name);
      if (!session || session.state === "closed") continue;
      assert.equal(workedMs, this.workedMs.get(session) ?? 0, "only work counts against the budget");
      assert.ok(workedMs < budgetMs || activity.state === "finishing", "a spent budget stops the run");
    }
  }

  /** With a parent that answers and children that finish, everything ends, with no help from the clock. */
  async drain() {
    for (let round = 0; this.crew.children().some(({ activity }) => activity.state !== "ended"); round++) {
      assert.ok(round < 200, "the history drains");
      for (const move of ["finishClosing", "answer", "approval"]) await this.play({ move, pick: 0, flag: false });
      await this.play({ move: "finish", pick: 0, flag: true });
    }
    await Promise.all(this.#waits.map(({ over }) => over));
    while (this.crew.news !== "none") this.#receive(this.crew.takeNews());
    assert.equal(this.clock.timers, 0, "an idle crew has no timer");
    assert.ok(this.sessions.every((session) => session.state === "closed"));
  }

  checkLedgers() {
    const results = this.records.filter(({ kind }) => kind === "ended").map(({ result }) => result);
    const runs = this.crew
      .children()
      .flatMap(({ name, run }) => Array.from({ length: run }, (_, n) => `${name}/${n + 1}`));
    assert.deepEqual(this.delivered.toSorted(), [...runs, ...this.said].sort(), "each piece of news arrives once");

    for (const { name } of this.crew.children()) {
      const heard = this.sessions
        .filter(({ spec }) => spec.name === name)
        .flatMap(({ received }) => received)
        .join();
      const received = heard.match(/<instruction \d+>/g) ?? [];
      const sent = this.sent.get(name) ?? [];
      assert.deepEqual(
        received,
        sent.filter((text) => received.includes(text)),
        "messages arrive once and in order",
      );
      const dropped = results
        .filter((result) => result.name === name)
        .reduce((sum, result) => sum + (result.droppedMessages ?? 0), 0);
      assert.equal(received.length + dropped, sent.length, "a message that did not arrive is reported");
      if (heard) assert.ok(heard.startsWith("Look.") && heard.lastIndexOf("Look.") === 0, "the task comes first, once");
    }
  }
}

const WEIGHTS = {
  spawn: 4,
  step: 6,
  finish: 4,
  ask: 5,
  answer: 5,
  send: 4,
  pass: 4,
  notify: 2,
  approval: 2,
  wait: 3,
  cancel: 2,
};
const RARE = ["fail", "closeSlowly", "finishClosing", "abortWait", "steer", "takeNews"];
const moves = [...Object.entries(WEIGHTS).flatMap(([move, weight]) => Array(weight).fill(move)), ...RARE];
const event = fc.record({ move: fc.constantFrom(...moves), pick: fc.nat(59), flag: fc.boolean() });

test("turns, budgets, news and messages hold over thousands of random histories", async (t) => {
  const agentDir = tempFolder(t);
  const statuses = new Set();
  let played = 0;
  const property = fc.asyncProperty(
    fc.integer({ min: 1, max: 4 }),
    fc.array(fc.noBias(event), { minLength: 10, maxLength: 50 }),
    async (concurrency, events) => {
      const history = new History(agentDir, `session-${played++}`, concurrency);
      await history.play({ move: "spawn", pick: 2, flag: true });
      for (const each of events) await history.play(each);
      await history.drain();
      history.checkLedgers();

      const reopened = scriptedCrew(agentDir, { sessionId: history.crew.sessionId });
      await history.crew.shutdown();
      await reopened.crew.restore({ records: history.records, undelivered: { results: [], messages: [] } });
      assert.equal(
        JSON.stringify(reopened.crew.children()),
        JSON.stringify(history.crew.children()),
        "the records bring everything back",
      );
      for (const { result } of history.records) if (result) statuses.add(result.status);
    },
  );
  await fc.assert(property, { numRuns: HISTORIES, seed: 20_270_102 });
  t.deepEqual([...statuses].sort(), ["cancelled", "completed", "failed", "timed_out"]);
});
