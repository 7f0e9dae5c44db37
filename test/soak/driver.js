// Plays the user and the parent's model in a soak, and notes what it was promised.
import { chanceFrom } from "./chance.js";

const ACTIONS = { spawn: 10, wait: 16, send: 8, cancel: 3, apply: 6, remove: 2, review: 2, edit: 1, reload: 1 };
/** Refusals that an honest race with a child, or an earlier removal, explains. */
const EXPECTED_REFUSAL = /^(WORKSPACE_BUSY|WORKSPACE_UNAVAILABLE): /;
const PATIENCE_SECONDS = 120;

export class Driver {
  /** By name: the agent, the highest run that was promised, the messages sent, and each run that was applied. */
  children = new Map();
  counts = {};
  problems = [];
  #pi;
  #repo;
  #size;
  #chance;
  #prefix;
  #pending = [];

  constructor({ pi, repo, size, seed }) {
    this.#pi = pi;
    this.#repo = repo;
    this.#size = size;
    this.#chance = chanceFrom(seed);
    this.#prefix = `c${this.#chance.below(1000)}`;
  }

  get runs() {
    return this.children.values().reduce((sum, child) => sum + child.runs, 0);
  }

  async drive(runs) {
    await this.spawn();
    // With more children in flight, reloads are rarer, or few runs would ever finish.
    const spawning = Math.ceil(this.#size.inFlight / 6);
    const weights = { ...ACTIONS, spawn: ACTIONS.spawn * spawning, wait: ACTIONS.wait * spawning };
    while (this.runs < runs) await this[this.#chance.weighted(weights)]();
    await this.#drain();
    await this.reload();
    for (const name of this.#workers()) await this.apply(name);
    const kept = (await this.#pi.command("/crew remove")).split("\n").filter((line) => line.startsWith("kept"));
    this.problems.push(...kept);
    await this.#drain();
  }

  async spawn() {
    const room = Math.min(8, this.#size.inFlight - this.#pending.length);
    if (room <= 0) return this.wait();
    const { below, weighted } = this.#chance;
    const tasks = Array.from({ length: 1 + below(room) }, () => ({
      agent: weighted({ worker: 3, scout: 1 }),
      context: weighted({ fresh: 15, fork: 1 }),
    }));
    return this.#start(tasks);
  }

  async review() {
    const target = this.#recent(this.#workers());
    if (target) await this.#start([{ agent: "reviewer", target }]);
  }

  async #start(given) {
    const named = (task, index) => ({ ...task, name: `${this.#prefix}-${this.children.size + index}`, task: "Work." });
    const tasks = given.map(named);
    if (!(await this.#call("spawn_agent", { tasks, background: true }))) return;
    for (const { name, agent } of tasks)
      this.children.set(name, { agent, runs: 1, sent: [], chanceAnswers: 0, applied: [] });
  }

  async wait(timeoutSeconds = 1) {
    const report = await this.#call("wait_agent", { until: "any", timeoutSeconds });
    for (const { name, state } of report.pending) if (state === "asking") await this.#message(name);
    return report;
  }

  async send() {
    const name = this.#recent([...this.children.keys()]);
    if ((await this.#message(name)) === "answered") this.children.get(name).chanceAnswers++;
  }

  async #message(name) {
    const child = this.children.get(name);
    const message = `/not-a-command <${name} ${child.sent.length}>`;
    const sent = await this.#call("send_agent", { name, message });
    if (!sent) return undefined;
    child.sent.push(message);
    child.runs = Math.max(child.runs, sent.run);
    return sent.delivery;
  }

  async cancel() {
    const name = this.#chance.pick(this.#pending)?.name;
    if (name) await this.#call("cancel_agent", { name });
  }

  async apply(name = this.#recent(this.#workers())) {
    const applied = name && (await this.#call("apply_agent", { name, remove: this.#chance.below(2) === 0 }));
    if (!applied) return;
    this.#count(applied.state);
    if (applied.state !== "conflict") this.children.get(name).applied.push(applied.commit);
  }

  async remove() {
    const name = this.#recent(this.#workers());
    const answer = name && (await this.#pi.command(`/crew remove ${name}`));
    if (/WORKSPACE_DIRTY|EXECUTION_FAILED/.test(answer)) this.problems.push(answer);
    this.#count("/crew remove");
  }

  edit() {
    this.#repo.write({ "shared.txt": `The user's edit after ${this.runs} runs.\n` });
  }

  async reload() {
    await this.#pi.command("/reload-when-idle");
    this.#pending = [];
    this.#count("/reload");
  }

  async #drain() {
    for (;;) {
      const { ended, pending, results, messages, questions } = await this.wait(PATIENCE_SECONDS);
      if (ended === "timeout") throw new Error(`Stuck: ${JSON.stringify(pending)}`);
      if ([pending, results, messages, questions].every(({ length }) => length === 0)) return;
    }
  }

  async #call(tool, args) {
    const { isError, text, details } = await this.#pi.call(tool, args);
    // Pi's answers add up to more than the session itself.
    this.#pi.events.length = 0;
    this.#count(isError ? "refusals" : tool);
    if (isError && !EXPECTED_REFUSAL.test(text)) this.problems.push(`${tool} ${JSON.stringify(args)}: ${text}`);
    if (isError) return undefined;
    this.#pending = details.pending ?? this.#pending;
    return details;
  }

  #workers() {
    return [...this.children].flatMap(([name, { agent }]) => (agent === "worker" ? [name] : []));
  }

  #recent(names) {
    return this.#chance.pick(names.slice(-2 * this.#size.inFlight));
  }

  #count(what) {
    this.counts[what] = (this.counts[what] ?? 0) + 1;
  }
}
