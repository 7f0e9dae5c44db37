// When a provider asks for a pause, all children that use it wait together, and then resume one at a time.
import PQueue from "p-queue";
import { LIMITS } from "../contract/limits.ts";
import type { Activity } from "../contract/views.ts";
import type { Clock } from "../engine/index.ts";
import type { PaceRequest } from "./child-port.ts";

/** A provider that keeps naming no time at all must not be asked in a tight loop. */
const SHORTEST_PAUSE_MS = 1000;

type Pause = { provider: string; until: number; line: PQueue };

/** The pause that each provider has asked of one crew, by the provider's id. */
export type RateLimits = Map<string, Pause>;

/** Holds back the model requests of one run. */
export class RequestPacer {
  readonly #pauses: RateLimits;
  readonly #clock: Clock;
  readonly #onChange: () => void;
  #waitsFor?: Pause;
  /** When the run stops waiting. It lasts over Pi's own retries, until a request is not refused. */
  #deadline?: number;

  constructor(pauses: RateLimits, clock: Clock, onChange: () => void) {
    this.#pauses = pauses;
    this.#clock = clock;
    this.#onChange = onChange;
  }

  /** The wait that the run is in, if any. */
  get activity(): Activity | undefined {
    if (!this.#waitsFor) return undefined;
    const { provider, until } = this.#waitsFor;
    return { state: "rate-limited", provider, ms: Math.max(0, until - this.#clock.now()) };
  }

  request: PaceRequest = async (provider, attempt, signal = new AbortController().signal) => {
    const pause = this.#pauses.get(provider) ?? { provider, until: 0, line: new PQueue({ concurrency: 1 }) };
    this.#pauses.set(provider, pause);
    /** Gives no answer if the request is to be made again. */
    const tryOnce = async () => {
      const { answer, retryAfterMs } = await attempt();
      if (retryAfterMs === undefined) this.#deadline = undefined;
      else if (this.#extend(pause, retryAfterMs)) return undefined;
      return { answer };
    };

    const first = this.#mustWait(pause) ? undefined : await tryOnce();
    if (first) return first.answer;
    // The first in line keeps its place while it is refused, so the provider gets one request for each pause.
    const inLine = async () => {
      for (;;) {
        while (this.#mustWait(pause)) await this.#clock.sleep(pause.until - this.#clock.now(), signal);
        this.#waitFor(undefined);
        const next = await tryOnce();
        if (next) return next.answer;
        this.#waitFor(pause);
      }
    };
    this.#waitFor(pause);
    return pause.line.add(inLine, { signal }).finally(() => this.#waitFor(undefined));
  };

  /** Prolongs the pause, unless it would outlast what this run may wait. */
  #extend(pause: Pause, ms: number): boolean {
    const until = this.#clock.now() + Math.max(ms, SHORTEST_PAUSE_MS);
    if (!this.#mayWaitUntil(until)) return false;
    pause.until = Math.max(pause.until, until);
    return this.#mayWaitUntil(pause.until);
  }

  #mustWait({ until }: Pause): boolean {
    return until > this.#clock.now() && this.#mayWaitUntil(until);
  }

  #mayWaitUntil(time: number): boolean {
    this.#deadline ??= this.#clock.now() + LIMITS.rateLimitWaitMs;
    return time <= this.#deadline;
  }

  #waitFor(pause: Pause | undefined): void {
    this.#waitsFor = pause;
    this.#onChange();
  }
}
