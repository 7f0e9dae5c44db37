// Decides which thread runs which part of which job.
import { availableParallelism } from "node:os";
import { JobThread } from "./job-thread.ts";

export const THREAD_COUNT = Math.min(availableParallelism(), 8);
/** The second is there when the first ends. */
const PARTS_A_THREAD = 2;

export type Part = {
  /** What this part and all after it should take. */
  costLeft: number;
  run(thread: JobThread): Promise<void>;
};

type Entry = {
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
  readonly #entries = new Set<Entry>();

  /** After a failure or a cancel no part starts, and this rejects once those under way have ended. */
  async run(
    parts: Part[],
    { background = false, signal }: { background?: boolean; signal?: AbortSignal },
  ): Promise<void> {
    const ended = Promise.withResolvers<void>();
    const failures: unknown[] = [];
    const entry: Entry = {
      parts,
      next: 0,
      running: 0,
      background,
      onEnded: ended.resolve,
      stop(why) {
        failures.push(why);
        entry.next = parts.length;
      },
    };
    const cancel = (): void => {
      entry.stop(signal?.reason);
      this.#deal();
    };
    signal?.addEventListener("abort", cancel);
    this.#entries.add(entry);
    this.#deal();
    await ended.promise;
    signal?.removeEventListener("abort", cancel);
    if (failures.length > 0) throw failures[0];
  }

  #deal(): void {
    for (const entry of this.#entries) {
      if (entry.running > 0 || entry.next < entry.parts.length) continue;
      this.#entries.delete(entry);
      entry.onEnded();
    }
    for (let entry = this.#mostUrgent(); entry; entry = this.#mostUrgent()) {
      const [thread, load] = [...this.#running].reduce((idlest, other) => (other[1] < idlest[1] ? other : idlest));
      if (load >= PARTS_A_THREAD) return;
      void this.#runPart(entry, thread);
    }
  }

  /** The job that is nearest its end: a short one is not stuck behind a long one, and of several worktrees one is ready early. */
  #mostUrgent(): Entry | undefined {
    const all = [...this.#entries];
    const foreground = all.filter(({ background }) => !background);
    const allowed = foreground.length > 0 ? foreground : all.filter(({ running }) => running === 0);
    const costLeft = ({ parts, next }: Entry): number => parts[next].costLeft;
    return allowed.filter(({ parts, next }) => next < parts.length).sort((a, b) => costLeft(a) - costLeft(b))[0];
  }

  async #runPart(entry: Entry, thread: JobThread): Promise<void> {
    const count = (change: number): void => {
      entry.running += change;
      this.#running.set(thread, (this.#running.get(thread) ?? 0) + change);
    };
    count(1);
    await entry.parts[entry.next++].run(thread).catch(entry.stop);
    count(-1);
    this.#deal();
  }
}
