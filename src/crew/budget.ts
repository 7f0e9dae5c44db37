import type { Clock } from "../engine/index.ts";

export const MINUTE_MS = 60_000;

/** On macOS the clock runs on while the machine sleeps. Time is added up in slices, and one that ran far over is capped. */
const SLICE_MS = 30_000;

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
    return this.#bankedMs + (this.#counting ? Math.min(this.#clock.now() - this.#counting.since, 2 * SLICE_MS) : 0);
  }

  count(working: boolean): void {
    if (working !== (this.#counting !== undefined)) this.#bank(working);
  }

  #bank(goOn: boolean): void {
    this.#bankedMs = this.workedMs;
    this.#counting?.timer.abort();
    this.#counting = undefined;
    if (!goOn || this.#alarms.length === 0) return;

    const timer = new AbortController();
    this.#counting = { since: this.#clock.now(), timer };
    const untilAlarm = Math.max(0, this.#alarms[0].atMs - this.#bankedMs);
    this.#clock.sleep(Math.min(untilAlarm, SLICE_MS), timer.signal).then(
      () => timer.signal.aborted || this.#endSlice(),
      () => {},
    );
  }

  #endSlice(): void {
    const due = this.workedMs >= this.#alarms[0].atMs ? this.#alarms.shift() : undefined;
    this.#bank(true);
    due?.ring();
  }
}
