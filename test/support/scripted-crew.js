// The real Crew on a clock and on child sessions that a test moves by hand.
//
//   const { crew, clock, spawn, session } = aCrew(t, { concurrency: 1 });
//   await spawn("a", "b");
//   await session("a").ask("Which one?");
//   await clock.advance(minutes(5));
//
// Every move resolves once the crew has reacted to it, as long as no child has a worktree.
import "./own-home.js";
import { setImmediate } from "node:timers/promises";
import { NO_USAGE } from "../../src/contract/results.ts";
import { Crew } from "../../src/crew/crew.ts";
import { Repository } from "../../src/engine/index.ts";
import { ManualClock } from "./manual-clock.js";
import { tempFolder } from "./repos.js";

export const settle = () => setImmediate();
export const minutes = (count) => count * 60_000;

class ScriptedSession {
  /** Every prompt and every message handed over at a boundary. */
  received = [];
  /** "idle", "working", "at-boundary" or "closed". */
  state = "idle";
  awaitsApproval = false;
  /** Set this to a promise to make closing last until it resolves. */
  closing;
  #usage = NO_USAGE;
  #endPrompt;
  #text = "";
  #isRemark = true;

  constructor(spec, hooks) {
    this.spec = spec;
    this.hooks = hooks;
  }

  prompt(text, signal) {
    this.received.push(text);
    this.spec.conversation.begun = true;
    this.state = "working";
    this.#text = "";
    return new Promise((resolve) => {
      const stop = () => this.#endPrompt({ kind: "stopped" });
      signal.addEventListener("abort", stop);
      this.#endPrompt = (end) => {
        signal.removeEventListener("abort", stop);
        this.#setApproval(false);
        this.state = "idle";
        resolve({ ...end, text: this.#text, isRemark: this.#isRemark });
      };
    });
  }

  isBriefed = () => this.spec.conversation.begun;
  usage = () => this.#usage;
  endProcesses = async () => {};

  async close() {
    await this.closing;
    this.state = "closed";
  }

  /** Finishes a step with tool calls. */
  step(text = "") {
    return this.#boundary(true, text);
  }

  /** Gives a final answer, which ends the prompt unless a message is handed over. */
  finish(text = "Done.") {
    return this.#boundary(false, text);
  }

  async #boundary(goesOn, text) {
    const endPrompt = this.#endPrompt;
    this.#text = text || this.#text;
    if (text) this.#isRemark = goesOn;
    this.state = "at-boundary";
    this.hooks.atBoundary(goesOn).then((messages) => {
      this.received.push(...messages);
      if (this.state !== "at-boundary" || endPrompt !== this.#endPrompt) return;
      if (goesOn || messages.length > 0) this.state = "working";
      else endPrompt({ kind: "settled" });
    });
    await settle();
  }

  /** Ends the prompt with no further boundary, as when a message comes just after the last one. */
  finishAtOnce() {
    this.#endPrompt({ kind: "settled" });
    return settle();
  }

  ask(question) {
    this.hooks.ask(question);
    return this.finish("");
  }

  notify(message, important = false) {
    this.hooks.notify(message, important);
    return settle();
  }

  fail(message = "The model request failed.") {
    this.#endPrompt({ kind: "failed", failure: { code: "EXECUTION_FAILED", message } });
    return settle();
  }

  spend(dollars) {
    this.#usage = { ...this.#usage, cost: this.#usage.cost + dollars };
    return this.emit({ kind: "usage-changed" });
  }

  emit(event) {
    this.hooks.onEvent(event);
    return settle();
  }

  approval(open) {
    this.#setApproval(open);
    return settle();
  }

  #setApproval(open) {
    if (open !== this.awaitsApproval) this.hooks.onEvent({ kind: open ? "approval-started" : "approval-ended" });
    this.awaitsApproval = open;
  }
}

/** The agent "worker" has a worktree, "fixer" may write, and any other only reads. */
function resolveAgent({ agent }) {
  const tools = ["worker", "fixer"].includes(agent) ? ["read", "write"] : ["read"];
  const profile = { model: { provider: "scripted", id: "main" }, thinkingLevel: "off", tools, toolsRequired: true };
  return { role: "", profile, budgetMinutes: 30, worktree: agent === "worker" ? { includes: [] } : undefined };
}

function assertUnfinished({ activity, latest }) {
  if (activity.state === "ended") throw new Error(`The child has ended: ${JSON.stringify(latest)}`);
}

export function scriptedCrew(agentDir, { checkout = agentDir, sessionId = "session", ...settings } = {}) {
  const clock = new ManualClock();
  const sessions = [];
  const records = [];
  const host = {
    conversation: (folder) => ({ folder }),
    async open(spec, hooks, signal) {
      const made = spec.pending && (await spec.pending.ready);
      if (spec.pending) signal.throwIfAborted();
      return sessions[sessions.push(new ScriptedSession({ ...spec, ...made }, hooks)) - 1];
    },
  };
  const crew = new Crew({
    repository: new Repository(checkout, { agentDir, sessionId }),
    sessionId,
    host,
    clock,
    settings: () => ({ concurrency: 4, ...settings }),
    journal: (record) => records.push(JSON.parse(JSON.stringify(record))),
  });
  const view = (name) => crew.children().find((child) => child.name === name);
  /** The newest session of a child. */
  const session = (name) => sessions.findLast(({ spec }) => spec.name === name);

  /** Waits until `look` gives a value, where git has to run first. */
  async function sees(look) {
    while (!look()) {
      const { promise, resolve } = Promise.withResolvers();
      await promise.finally(crew.subscribe(resolve));
      await settle();
    }
    return look();
  }

  return {
    agentDir,
    crew,
    clock,
    sessions,
    records,
    view,
    session,
    states: () =>
      Object.fromEntries(crew.children().map(({ name, activity }) => [name, activity.status ?? activity.state])),
    /** Each task is a name, or the fields that differ from a scout's. */
    async spawn(...tasks) {
      const filled = tasks.map((task) => ({ agent: "scout", task: "Look.", ...(task.trim ? { name: task } : task) }));
      const names = await crew.spawn(filled, resolveAgent);
      await settle();
      return names;
    },
    async send(name, message, more) {
      const sent = crew.send({ name, message, ...more });
      await settle();
      return sent;
    },
    sees,
    reaches: (name, state) => sees(() => view(name).activity.state === state && view(name)),
    /** The child's session, once it has been prompted. */
    async atWork(name) {
      await sees(() => session(name)?.state === "working" || assertUnfinished(view(name)));
      return session(name);
    },
  };
}

export function aCrew(t, { agentDir = tempFolder(t), ...options } = {}) {
  const scripted = scriptedCrew(agentDir, options);
  t.teardown(() => scripted.crew.shutdown());
  return scripted;
}
