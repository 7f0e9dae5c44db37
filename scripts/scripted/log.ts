type Waiter<T> = { matches: (item: T) => boolean; resolve: (item: T) => void; reject: (error: Error) => void };

/** Things that happened, in order, and a way to wait for one without missing those that came first. */
export class Log<T> {
  readonly items: T[] = [];
  readonly #waiters = new Set<Waiter<T>>();
  #ended?: Error;

  add(item: T): void {
    this.items.push(item);
    for (const waiter of this.#waiters) {
      if (!waiter.matches(item)) continue;
      this.#waiters.delete(waiter);
      waiter.resolve(item);
    }
  }

  /** The first match at or after index `since`, past or future. */
  async find(matches: (item: T) => boolean, since = 0): Promise<T> {
    const found = this.items.slice(since).find(matches);
    if (found) return found;
    if (this.#ended) throw this.#ended;
    return new Promise((resolve, reject) => this.#waiters.add({ matches, resolve, reject }));
  }

  /** Nothing more will come, so every wait fails with this reason. */
  end(reason: Error): void {
    this.#ended = reason;
    for (const waiter of this.#waiters) waiter.reject(reason);
    this.#waiters.clear();
  }
}
