import { setTimeout } from "node:timers/promises";

export type Clock = {
  /** Milliseconds from an arbitrary start. While the machine sleeps it stands still on Linux, but not on macOS. */
  now(): number;
  /** Rejects when the signal aborts. */
  sleep(ms: number, signal: AbortSignal): Promise<void>;
};

export const systemClock: Clock = {
  now: () => performance.now(),
  sleep: (ms, signal) => setTimeout(ms, undefined, { signal }),
};
