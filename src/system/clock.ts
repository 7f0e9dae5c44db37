import { setTimeout } from "node:timers/promises";

export type Clock = {
  /** Milliseconds from an arbitrary start. It stands still while the machine sleeps. */
  now(): number;
  /** Rejects when the signal aborts. */
  sleep(ms: number, signal: AbortSignal): Promise<void>;
};

export const systemClock: Clock = {
  now: () => performance.now(),
  sleep: (ms, signal) => setTimeout(ms, undefined, { signal }),
};
