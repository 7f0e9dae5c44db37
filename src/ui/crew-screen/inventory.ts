// What the worktrees take on disk, and which of other sessions' can go. Filled in while the screen is open.

import { failureOf, messageOf } from "../../contract/errors.ts";
import type { Kept } from "../../engine/outcomes.ts";
import { listStored, measure, type Stored, whyKept } from "../../pi/commands/stored.ts";
import type { Desk } from "./desk.ts";

/** `bytes` and `verdict` are unset until they are known. `bytes` is null for a folder that cannot be measured. */
export type Holding = { stored: Stored; bytes?: number | null; verdict?: Kept | { outcome: "removable" } };
export type Shelf = { holdings: Holding[]; problem?: string };

export class Inventory {
  own: Shelf = { holdings: [] };
  others: Shelf = { holdings: [] };
  readonly #desk: Desk;
  #reading = new AbortController();

  constructor(desk: Desk) {
    this.#desk = desk;
  }

  /** Resolves with the lists. Sizes and verdicts follow. */
  async read(): Promise<void> {
    this.#reading.abort();
    this.#reading = new AbortController();
    const signal = AbortSignal.any([this.#reading.signal, this.#desk.pages.signal]);
    const [own, others] = await Promise.all([this.#list("own"), this.#list("others")]);
    if (signal.aborted) return;
    this.own = own;
    this.others = others;
    this.#desk.pages.redraw();
    void this.#examine(signal);
  }

  async #list(whose: "own" | "others"): Promise<Shelf> {
    try {
      return { holdings: (await listStored(this.#desk.crew, whose)).map((stored) => ({ stored })) };
    } catch (error) {
      return { holdings: [], problem: messageOf(error) };
    }
  }

  /** One at a time, since a verdict reads every file of a worktree. */
  async #examine(signal: AbortSignal): Promise<void> {
    const { pages } = this.#desk;
    const { own, others } = this;
    for (const holding of [...own.holdings, ...others.holdings]) {
      if (signal.aborted) return;
      holding.bytes = await measure(holding.stored, signal).catch(() => null);
      pages.redraw();
    }
    for (const holding of others.holdings.filter(({ stored }) => stored.kind !== "leftovers")) {
      if (signal.aborted) return;
      const kept = await whyKept(holding.stored, signal).catch(refusal);
      holding.verdict = kept ?? { outcome: "removable" };
      pages.redraw();
    }
  }
}

const refusal = (error: unknown): Kept => ({ outcome: "refused", failure: failureOf(error) });
