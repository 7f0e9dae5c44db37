// Plays the user and the parent's model in a soak, and notes what it was promised.
import { chanceFrom } from "./chance.js";

const STEERING = { spawn: 10, wait: 16, send: 8, tell: 3, cancel: 3, review: 2, stack: 2, rewind: 2, reload: 1 };
const LANDING = { apply: 4, group: 2, part: 1, branch: 1, undo: 2, refresh: 2, diff: 2, remove: 2, edit: 1 };
/** Refusals that an honest race with a child, an earlier removal, or a path or step picked by chance explains. */
const EXPECTED_REFUSAL =
  /^(WORKSPACE_BUSY|WORKSPACE_UNAVAILABLE): |does not touch "out"|cannot go back to step|has no step/;
const FAILURE = /^[A-Z_]+: /;
const PATIENCE_SECONDS = 120;

export class Driver {
  /** By name: the agent, the runs that were promised, the messages sent and told, and each result that is applied. */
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
    return this.children.values().reduce((sum, child) => sum + child.runs.size, 0);
  }

  async drive(runs) {
    await this.spawn();
    // With more children in flight, reloads are rarer, or few runs would ever finish.
    const spawning = Math.ceil(this.#size.inFlight / 6);
    const weights = { ...STEERING, ...LANDING, spawn: STEERING.spawn * spawning, wait: STEERING.wait * spawning };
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

  async stack() {
    const from = this.#recent(this.#endedWorkers());
    if (from) await this.#start([{ agent: "worker", from }]);
  }

  async #start(given) {
    const named = (task, index) => ({ ...task, name: `${this.#prefix}-${this.children.size + index}`, task: "Work." });
    const tasks = given.map(named);
    if (!(await this.#call("spawn_agent", { tasks, background: true }))) return;
    for (const { name, agent, from } of tasks) {
      if (from) this.#count("stacked");
      const stack = this.children.get(from)?.stack ?? { applied: [] };
      this.children.set(name, { agent, runs: new Set([1]), sent: [], told: [], chanceAnswers: 0, stack });
    }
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
    const sent = await this.#call("send_agent", { name, message, interrupt: this.#chance.below(4) === 0 });
    if (!sent) return undefined;
    child.sent.push(message);
    child.runs.add(sent.run);
    return sent.delivery;
  }

  async tell() {
    const name = this.#recent([...this.children.keys()]);
    const child = this.children.get(name);
    const text = `<told ${name} ${child.told.length}>`;
    const answer = await this.#command("tell", name, this.#chance.pick(["", "--now"]), text);
    if (!answer) return;
    child.told.push(text);
    const run = /, in run (\d+):/.exec(answer)?.[1];
    if (run) child.runs.add(Number(run));
  }

  async cancel() {
    const name = this.#chance.pick(this.#pending)?.name;
    if (name) await this.#call("cancel_agent", { name, remove: this.#chance.below(4) === 0 });
  }

  async apply(name = this.#recent(this.#workers()), others = []) {
    const args = { name, with: others, remove: this.#chance.below(2) === 0 };
    const applied = name && (await this.#call("apply_agent", args));
    if (!applied) return;
    this.#count(`${others.length > 0 ? "group " : ""}${applied.state}`);
    if (applied.state === "conflict") return;
    this.children.get(name).stack.applied.push(applied.commit);
    // The answer has only the first one's commit. Of the others, at least the first run has landed.
    for (const other of others) this.children.get(other).stack.applied.push(`${other} 1`);
  }

  group() {
    const [name, ...others] = new Set([1, 2, 3].map(() => this.#recent(this.#endedWorkers())));
    return this.apply(name, others);
  }

  part() {
    return this.#onWorker("apply", "-- out");
  }

  diff() {
    return this.#onWorker("diff");
  }

  async branch() {
    await this.#onWorker("branch", "soak");
    if (this.#repo.refs("refs/heads/soak").length === 0) return;
    this.#count("branches");
    this.#repo.git("branch", "--delete", "--force", "soak");
  }

  async undo() {
    const name = this.#recent(this.#workers().filter((each) => this.#isUndoable(each)));
    if (name && (await this.#command("undo", name))) this.children.get(name).stack.applied = [];
  }

  /** A refreshed worker's patch lacks what was applied, so after an undo the audit would find those files nowhere. */
  #isUndoable(name) {
    const { applied, refreshed } = this.children.get(name).stack;
    return applied.length > 0 && !refreshed;
  }

  async refresh() {
    const child = await this.#onWorker("refresh");
    if (child) child.stack.refreshed = true;
  }

  async rewind() {
    const child = await this.#onWorker("rewind", 1 + this.#chance.below(2));
    if (child) child.rewound = child.stack.rewound = true;
  }

  remove() {
    return this.#onWorker("remove");
  }

  /** Gives the worker, unless the command was refused. */
  async #onWorker(command, ...words) {
    const name = this.#recent(this.#workers());
    return name && (await this.#command(command, name, ...words)) && this.children.get(name);
  }

  async #command(command, ...words) {
    const line = `/crew ${command} ${words.filter(Boolean).join(" ")}`;
    const answer = await this.#pi.command(line);
    const refused = FAILURE.test(answer);
    this.#count(refused ? "refusals" : `/crew ${command}`);
    const wrong = refused
      ? !EXPECTED_REFUSAL.test(answer)
      : command === "remove" && /WORKSPACE_DIRTY|EXECUTION_FAILED/.test(answer);
    if (wrong) this.problems.push(`${line}: ${answer}`);
    return refused ? undefined : answer;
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

  #endedWorkers() {
    return this.#workers().filter((name) => !this.#pending.some((child) => child.name === name));
  }

  #recent(names) {
    return this.#chance.pick(names.slice(-2 * this.#size.inFlight));
  }

  #count(what) {
    this.counts[what] = (this.counts[what] ?? 0) + 1;
  }
}
