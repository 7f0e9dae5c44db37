// What the worktrees take on disk, and which of other sessions' can go. Filled in while the screen is open.

import type { Kept } from "../../engine/startup.ts";
import { listStored, measure, type Stored, whyKept } from "../../pi/commands/stored.ts";
import { errorText, failureOf } from "../../text/failures.ts";
import type { Refused } from "../../text/removal.ts";
import type { PageContext } from "./pages.ts";

/** A worktree or its leftovers. `bytes` and `verdict` are unset until known, and `bytes` is null if measuring failed. */
export type MeasuredItem = {
  stored: Stored;
  bytes?: number | null;
  verdict?: Kept | Refused | { outcome: "removable" };
};
export type DiskListing = { items: MeasuredItem[]; problem?: string };

export class Inventory {
  own: DiskListing = { items: [] };
  others: DiskListing = { items: [] };
  readonly #context: PageContext;
  #reading = new AbortController();

  constructor(context: PageContext) {
    this.#context = context;
  }

  /** Reads both lists again. Sizes and verdicts are filled in after it resolves. */
  async read(): Promise<void> {
    this.#reading.abort();
    this.#reading = new AbortController();
    const signal = AbortSignal.any([this.#reading.signal, this.#context.pages.signal]);
    const [own, others] = await Promise.all([this.#list("own"), this.#list("others")]);
    if (signal.aborted) return;
    this.own = own;
    this.others = others;
    this.#context.pages.redraw();
    void this.#examine(signal);
  }

  async #list(whose: "own" | "others"): Promise<DiskListing> {
    try {
      return { items: (await listStored(this.#context.crew, whose)).map((stored) => ({ stored })) };
    } catch (error) {
      return { items: [], problem: errorText(error, "user") };
    }
  }

  /** Measures and judges the worktrees one at a time, since a verdict reads every file of one. */
  async #examine(signal: AbortSignal): Promise<void> {
    const { pages } = this.#context;
    const { own, others } = this;
    for (const item of [...own.items, ...others.items]) {
      if (signal.aborted) return;
      item.bytes = await measure(item.stored, signal).catch(() => null);
      pages.redraw();
    }
    for (const item of others.items.filter(({ stored }) => stored.kind !== "leftovers")) {
      if (signal.aborted) return;
      const kept = await whyKept(item.stored, signal).catch(refusal);
      item.verdict = kept ?? { outcome: "removable" };
      pages.redraw();
    }
  }
}

const refusal = (error: unknown): Kept | Refused => ({ outcome: "refused", failure: failureOf(error) });
