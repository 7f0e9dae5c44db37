// Decides which thread runs which part of which job.

import { availableParallelism } from "node:os";
import { allOrThrow } from "./async.ts";
import { JobThread } from "./job-thread.ts";

export const THREAD_COUNT = Math.min(availableParallelism(), 8);
/** Each thread gets two parts at once, so that it never idles while it waits for the next. */
const PARTS_PER_THREAD = 2;

export type Part = {
  /** The estimated cost of this part and of all after it in its job. */
  costLeft: number;
  run(thread: JobThread): Promise<void>;
};

type QueuedJob = {
  parts: Part[];
  next: number;
  running: number;
  background: boolean;
  onEnded(): void;
  stop(why: unknown): void;
};

export class Pool {
  readonly threads = Array.from({ length: THREAD_COUNT }, () => new JobThread());
  readonly #running = new Map(this.threads.map((thread) => [thread, 0]));
  readonly #jobs = new Set<QueuedJob>();

  /** Runs a job's parts. After a failure or a cancel no part starts, and this rejects once those under way have ended. */
  async run(
    parts: Part[],
    { background = false, signal }: { background?: boolean; signal?: AbortSignal },
  ): Promise<void> {
    const ended = Promise.withResolvers<void>();
    const failures: unknown[] = [];
    const job: QueuedJob = {
      parts,
      next: 0,
      running: 0,
      background,
      onEnded: ended.resolve,
      stop(why) {
        failures.push(why);
        job.next = parts.length;
      },
    };
    const cancel = (): void => {
      job.stop(signal?.reason);
      this.#assignParts();
    };
    signal?.addEventListener("abort", cancel);
    this.#jobs.add(job);
    this.#assignParts();
    await ended.promise;
    signal?.removeEventListener("abort", cancel);
    if (failures.length > 0) throw failures[0];
  }

  #assignParts(): void {
    for (const job of this.#jobs) {
      if (job.running > 0 || job.next < job.parts.length) continue;
      this.#jobs.delete(job);
      job.onEnded();
    }
    for (let job = this.#mostUrgent(); job; job = this.#mostUrgent()) {
      const [thread, load] = [...this.#running].reduce((idlest, other) => (other[1] < idlest[1] ? other : idlest));
      if (load >= PARTS_PER_THREAD) return;
      void this.#runPart(job, thread);
    }
  }

  /** The job that is nearest its end: a short one is not stuck behind a long one, and of several worktrees one is ready early. */
  #mostUrgent(): QueuedJob | undefined {
    const all = [...this.#jobs];
    const foreground = all.filter(({ background }) => !background);
    const allowed = foreground.length > 0 ? foreground : all.filter(({ running }) => running === 0);
    const costLeft = ({ parts, next }: QueuedJob): number => parts[next].costLeft;
    return allowed.filter(({ parts, next }) => next < parts.length).sort((a, b) => costLeft(a) - costLeft(b))[0];
  }

  async #runPart(job: QueuedJob, thread: JobThread): Promise<void> {
    const count = (change: number): void => {
      job.running += change;
      this.#running.set(thread, (this.#running.get(thread) ?? 0) + change);
    };
    count(1);
    await job.parts[job.next++].run(thread).catch(job.stop);
    count(-1);
    this.#assignParts();
  }
}

type Batching = { smallest: number; largest?: number; signal?: AbortSignal };

/** Shares a list among enough calls at once to fill the cores, for work that is done outside our own threads. */
export async function inBatches<T, R>(
  items: T[],
  batching: Batching,
  call: (batch: T[]) => Promise<R[]>,
): Promise<R[]> {
  const { smallest, largest = Number.POSITIVE_INFINITY, signal } = batching;
  const size = Math.max(smallest, Math.min(largest, Math.ceil(items.length / THREAD_COUNT)));
  const outputs: R[][] = [];
  let next = 0;
  const lane = async (): Promise<void> => {
    for (let batch = next++; batch * size < items.length; batch = next++) {
      signal?.throwIfAborted();
      outputs[batch] = await call(items.slice(batch * size, (batch + 1) * size));
    }
  };
  await allOrThrow(Array.from({ length: THREAD_COUNT * 2 }, lane));
  return outputs.flat();
}

/** Calls `call` for each item, several at a time. */
export function mapInLanes<T, R>(items: T[], call: (item: T) => Promise<R>, signal?: AbortSignal): Promise<R[]> {
  return inBatches(items, { smallest: 1, largest: 1, signal }, async ([item]) => [await call(item)]);
}
