// Delegations through a real Pi that has just started. The model is scripted.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { PiHome } from "../scripts/scripted/home.ts";
import { bash, call, held } from "../scripts/scripted/replies.ts";
import type { RpcPi } from "../scripts/scripted/rpc.ts";
import { treeOf } from "./baselines.ts";
import { cpuMsOf, peakMbOf, type Sample, timedAtOnce } from "./measure.ts";
import { type Checkout, makeDirty } from "./shapes.ts";
import { git, run, spreadSubfolders, touchMemory, warm } from "./shell.ts";

/** `request` and `start` both begin when the call is complete, and end at the first request and the first command's end. */
type Delegation = { request: Sample; start: Sample; finish: Sample };

/** `cpuMs` is all that Pi and its processes spent from the call's first word until they were idle again. */
export type Cycle = Delegation & { remove: Sample; cpuMs: number };

/** `writingMs` is how long the main agent takes over the call, from its name to its last argument. */
type Plan = { writingMs: number; commits?: boolean; agent?: "worker" | "plain" };

const PLAIN_AGENT = "---\nname: plain\ndescription: Runs commands in the checkout.\ntools: bash\n---\nRun it.\n";
/** How long a child's model takes over an answer that follows a step which wrote. */
const THINKING_MS = 1000;

export class BenchPi {
  readonly #home: PiHome;
  readonly #pi: RpcPi;
  readonly #checkout: Checkout;
  readonly #workers: number;
  readonly #root: string;
  #idleMb = 0;

  static async run<T>(checkout: Checkout, workers: number, work: (pi: BenchPi) => Promise<T>): Promise<T> {
    const home = await PiHome.create({ cwd: checkout.path, files: { "agents/plain.md": PLAIN_AGENT } });
    try {
      const bench = new BenchPi(home, checkout, workers);
      await spreadSubfolders(bench.#root);
      bench.keepSpares(workers);
      await bench.#pi.state();
      bench.#idleMb = peakMbOf(bench.#pi.process.pid);
      const value = await work(bench);
      await bench.#pi.quit();
      return value;
    } finally {
      await home.dispose();
    }
  }

  private constructor(home: PiHome, checkout: Checkout, workers: number) {
    this.#home = home;
    this.#pi = home.rpc();
    this.#checkout = checkout;
    this.#workers = workers;
    this.#root = join(home.folder, "worktrees");
  }

  keepSpares(count: number): void {
    this.#home.write({ "crews.yml": `worktreeRoot: ${JSON.stringify(this.#root)}\nspares: ${count}\n` });
  }

  async #measure<T>(step: () => Promise<T>): Promise<[Sample, T]> {
    const [sample, value] = await timedAtOnce(step);
    return [{ ...sample, peakMb: peakMbOf(this.#pi.process.pid) - this.#idleMb, stallMs: 0 }, value];
  }

  /** Gives the CPU time so far, once that has stopped growing. */
  async #whenIdle(): Promise<number> {
    for (let before = -1; ; await setTimeout(300)) {
      const now = cpuMsOf(this.#pi.process.pid);
      if (now - before <= 10) return run("/", "sync", []).then(() => now);
      before = now;
    }
  }

  async command(line: string): Promise<[Sample, string]> {
    await this.#whenIdle();
    return this.#measure(() => this.#pi.command(line));
  }

  async cycle(plan: Plan, beforeRemoval?: () => unknown): Promise<Cycle> {
    const before = await this.#whenIdle();
    const delegation = await this.delegate(plan);
    await beforeRemoval?.();
    await warm([this.#root]);
    const [remove, answer] = await this.command("/crew remove");
    assert.equal(answer.match(/^removed /gm)?.length, this.#workers, answer);
    return { ...delegation, remove, cpuMs: (await this.#whenIdle()) - before };
  }

  async delegate({ writingMs, commits, agent = "worker" }: Plan, name?: string): Promise<Delegation> {
    const [checkout, pi, writes] = [this.#checkout, this.#pi, agent === "worker"];
    const tasks = Array.from({ length: this.#workers }, () => ({ agent, name, task: `Do part ${randomUUID()}.` }));
    const scripts = tasks.map(({ task }) => {
      const [first, second, last] = [held(bash("pwd")), held(bash("true")), held("Finished.")];
      first.release();
      this.#home.model.child(task, first, second, last);
      return { first, second, last };
    });
    const reached = (answer: keyof (typeof scripts)[0]) => Promise.all(scripts.map((each) => each[answer].reached));
    if (writes) await warm([checkout.path, this.#root]).then(() => touchMemory(checkout.bytes * this.#workers));
    const writing = held("");
    const turn = pi.prompt("Split the work.", [call("spawn_agent", { tasks }), writing], "Done.");
    const ended = turn.then(({ results }) => assert.fail(`The call ended early: ${results[0]?.text}`));
    ended.catch(() => {});
    await writing.reached;
    await setTimeout(writingMs);
    writing.release();
    const [[request], [start, requests]] = await Promise.all([
      this.#measure(() => Promise.race([reached("first"), ended])),
      this.#measure(() => Promise.race([reached("second"), ended])),
    ]);

    // The files are written from here, while the second step is on its way, so that the child's own work is not timed.
    const folders = requests.map(({ latest }) => latest[0].split("\n")[0]);
    if (!writes) assert.deepEqual(new Set(folders), new Set([checkout.path]));
    await this.#whenIdle();
    for (const [n, folder] of writes ? folders.entries() : []) {
      makeDirty(checkout, folder, 1 + n, randomUUID());
      for (const args of commits ? ["status", "add --all", "commit -m Work"] : []) await git(folder, args.split(" "));
    }
    for (const { second } of scripts) second.release();
    await reached("last");
    await setTimeout(THINKING_MS);
    const [finish] = await this.#measure(() => {
      for (const { last } of scripts) last.release();
      return pi.next("tool_execution_end");
    });
    const [{ details }] = (await turn).results;
    for (const { artifacts } of writes ? details.results : [])
      assert.equal(artifacts.tree, await treeOf(artifacts.worktreePath));
    return { request, start, finish };
  }
}
