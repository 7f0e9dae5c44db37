// A clock that moves only when a test moves it.
import { setImmediate } from "node:timers/promises";

export class ManualClock {
  #now = 0;
  #sleepers = new Set();

  now = () => this.#now;

  sleep = (ms, signal) =>
    new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const sleeper = { at: this.#now + ms, resolve };
      this.#sleepers.add(sleeper);
      signal.addEventListener("abort", () => this.#sleepers.delete(sleeper) && reject(signal.reason));
    });

  /** As when the machine wakes from sleep on a system whose clock ran on. */
  jump(ms) {
    this.#now += ms;
    return this.advance(0);
  }

  get timers() {
    return this.#sleepers.size;
  }

  /** `onSpan` is told each stretch of time in which no timer fires. */
  async advance(ms, onSpan = () => {}) {
    const end = this.#now + ms;
    for (;;) {
      const [next] = [...this.#sleepers].filter(({ at }) => at <= end).sort((a, b) => a.at - b.at);
      const until = Math.max(this.#now, next?.at ?? end);
      onSpan(until - this.#now);
      this.#now = until;
      if (!next) return;
      this.#sleepers.delete(next);
      next.resolve();
      await setImmediate();
    }
  }
}
