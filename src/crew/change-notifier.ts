import type { Clock } from "../engine/index.ts";

type Limit = { ms?: number; signal?: AbortSignal };

/** Tells whoever listens that something about the crew changed. */
export class ChangeNotifier {
  readonly #clock: Clock;
  readonly #listeners = new Set<() => void>();
  #announced = false;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  subscribe(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  /** Listeners are called a moment later, so none sees a change that is half made. */
  announce(): void {
    if (this.#announced) return;
    this.#announced = true;
    queueMicrotask(() => {
      this.#announced = false;
      for (const listener of [...this.#listeners]) listener();
    });
  }

  /** Resolves with the first value that `look` gives, or with undefined when the time is up or the signal aborts. */
  async until<T>(look: () => T | undefined | false, { ms, signal }: Limit = {}): Promise<T | undefined> {
    const seen = look();
    if (seen || ms === 0 || signal?.aborted) return seen || undefined;

    const { promise, resolve } = Promise.withResolvers<T | undefined>();
    const over = new AbortController();
    const giveUp = () => resolve(undefined);
    const unsubscribe = this.subscribe(() => {
      const value = look();
      if (value) resolve(value);
    });
    signal?.addEventListener("abort", giveUp, { signal: over.signal });
    if (ms !== undefined) this.#clock.sleep(ms, over.signal).then(giveUp, giveUp);
    try {
      return await promise;
    } finally {
      unsubscribe();
      over.abort();
    }
  }
}
