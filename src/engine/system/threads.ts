import { setImmediate } from "node:timers/promises";
import type { Progress } from "../outcomes.ts";
import type { OperationOptions } from "./async.ts";
import { keptThreads } from "./job-thread.ts";
import { type Part, Pool, THREAD_COUNT } from "./pool.ts";

/** A function over the items `from` up to `to`, which `module` exports under its own name. */
type Job<Input, Output> = { module: string; run: (input: Input, from: number, to: number) => Output };

type Plan = OperationOptions & {
  count: number;
  /** A rough guess for one item. It decides whether threads pay, and how the items are dealt out. */
  microseconds: number | ((item: number) => number);
  step?: Progress["step"];
  /** Takes one thread, and only while no other job is under way. */
  background?: boolean;
};

const WORTH_STARTING_US = 20_000;
const WORTH_SENDING_US = 2000;
const SHORTEST_PART_US = 1500;
/** Short enough for a prompt cancel. */
const LONGEST_PART_US = 25_000;

const pool = keptThreads("pool", () => new Pool());

/** Gives back the memory of the threads that have no work. */
export async function stopIdleThreads(): Promise<void> {
  await Promise.all(pool.threads.map((thread) => thread.stopIfIdle()));
}

/** Has the threads, if they are running, load these jobs ahead of need. */
export function preload(jobs: { module: string }[]): void {
  for (const thread of pool.threads) if (thread.started) for (const { module } of jobs) thread.prepare(module);
}

/** Runs a job over all items, on all cores if that pays. Gives the outputs of its parts, in order. */
export async function runOnThreads<Input, Output>(
  job: Job<Input, Output>,
  input: Input,
  plan: Plan,
): Promise<Output[]> {
  const { count, microseconds, signal, step } = plan;
  signal?.throwIfAborted();
  if (count === 0) return [];
  const costUpTo = runningCost(count, microseconds);
  const total = costUpTo(count);
  if (total < (pool.threads[0].started ? WORTH_SENDING_US : WORTH_STARTING_US)) {
    // Several small jobs in a row must not add up to a stall.
    await setImmediate();
    return [job.run(input, 0, count)];
  }

  for (const thread of pool.threads) if (!thread.started) thread.prepare(job.module);
  const outputs: Output[] = [];
  let done = 0;
  const parts = divide(count, costUpTo).map(
    ([from, to], n): Part => ({
      costLeft: total - costUpTo(from),
      async run(thread) {
        outputs[n] = (await thread.call(job.module, job.run.name, [input, from, to])) as Output;
        done += to - from;
        if (step) plan.onProgress?.({ step, done, total: count });
      },
    }),
  );
  await pool.run(parts, plan);
  return outputs;
}

/** Runs a job that cannot be divided, on a thread if it is long. */
export async function runOnOneThread<Input, Output>(
  job: Job<Input, Output>,
  input: Input,
  microseconds: number,
): Promise<Output> {
  return (await runOnThreads(job, input, { count: 1, microseconds }))[0];
}

/** Gives the cost of the first so many items. */
function runningCost(count: number, microseconds: Plan["microseconds"]): (items: number) => number {
  if (typeof microseconds === "number") return (items) => items * microseconds;
  const sums = new Float64Array(count + 1);
  for (let item = 0; item < count; item++) sums[item + 1] = sums[item] + microseconds(item);
  return (items) => sums[items];
}

/** Long parts need few messages. They get shorter towards the end, so that the threads finish together. */
function divide(count: number, costUpTo: (items: number) => number): [number, number][] {
  const parts: [number, number][] = [];
  for (let from = 0, to = 0; from < count; from = to) {
    const share = (costUpTo(count) - costUpTo(from)) / (THREAD_COUNT * 4);
    const goal = costUpTo(from) + Math.min(LONGEST_PART_US, Math.max(SHORTEST_PART_US, share));
    to = from + 1;
    for (let high = count; to < high; ) {
      const middle = (to + high) >>> 1;
      if (costUpTo(middle) < goal) to = middle + 1;
      else high = middle;
    }
    parts.push([from, to]);
  }
  return parts;
}
