import type { Clock } from "../system/clock.ts";

export const MINUTE_MS = 60_000;

export function wrapUpMinutes(budgetMinutes: number): number {
  return Math.min(budgetMinutes / 2, Math.min(5, Math.max(1, budgetMinutes / 5)));
}

type Alarms = { onWrapUp(): void; onSpent(): void };

/** Adds up a run's work time, and calls each alarm once when its time has been worked. */
export class Budget {
  readonly #clock: Clock;
  readonly #alarms: { atMs: number; ring: () => void }[];
  #bankedMs = 0;
  #counting?: { since: number; timer: AbortController };

  constructor(minutes: number, clock: Clock, { onWrapUp, onSpent }: Alarms) {
    this.#clock = clock;
    this.#alarms = [
      { atMs: (minutes - wrapUpMinutes(minutes)) * MINUTE_MS, ring: onWrapUp },
      { atMs: minutes * MINUTE_MS, ring: onSpent },
    ];
  }

  get workedMs(): number {
    return this.#bankedMs + (this.#counting ? this.#clock.now() - this.#counting.since : 0);
  }

  count(working: boolean): void {
    if (working === (this.#counting !== undefined)) return;
    this.#bankedMs = this.workedMs;
    this.#counting?.timer.abort();
    this.#counting = working ? { since: this.#clock.now(), timer: new AbortController() } : undefined;
    if (this.#counting) void this.#ringAlarms(this.#counting.timer.signal);
  }

  async #ringAlarms(paused: AbortSignal): Promise<void> {
    while (this.#alarms.length > 0 && !paused.aborted) {
      await this.#clock.sleep(Math.max(0, this.#alarms[0].atMs - this.workedMs), paused).catch(() => {});
      if (!paused.aborted) this.#alarms.shift()?.ring();
    }
  }
}
