// What the worktrees take on disk, and what other sessions have left. Filled in while the screen is open.

import type { Theme } from "@earendil-works/pi-coding-agent";
import type { Kept } from "../../engine/startup.ts";
import {
  isWorktree,
  listOthers,
  listOwn,
  mayBeUnfinished,
  measure,
  type Stored,
  taskOf,
  whyKept,
} from "../../pi/commands/stored.ts";
import { formatBytes } from "../../text/amounts.ts";
import { errorText } from "../../text/failures.ts";
import type { Salvage } from "../../text/other-sessions.ts";
import type { Refused } from "../../text/removal.ts";
import type { PageContext } from "./pages.ts";

/** A worktree or its leftovers. What is slow to find is unset until known, and `bytes` is null if measuring failed. */
export type MeasuredItem = {
  stored: Stored;
  /** Whether its session is open in another Pi. */
  inUse: boolean;
  changedAt?: number;
  task?: string;
  unfinished?: boolean;
  bytes?: number | null;
  kept?: Kept | Refused;
};
type DiskListing = { items: MeasuredItem[]; salvage?: Salvage[]; problem?: string };

export const MEASURING = "measuring…";

export function sizeText(theme: Theme, { bytes, stored }: MeasuredItem): string {
  if (stored.kind === "refs") return theme.fg("muted", "folder gone");
  return theme.fg("muted", bytes === undefined ? MEASURING : bytes === null ? "size unknown" : formatBytes(bytes));
}

export class Inventory {
  own: DiskListing = { items: [] };
  others: DiskListing = { items: [] };
  readonly #context: PageContext;
  #reading = new AbortController();

  constructor(context: PageContext) {
    this.#context = context;
  }

  /** Reads both lists again. The slow facts are filled in after it resolves. */
  async read(): Promise<void> {
    this.#reading.abort();
    this.#reading = new AbortController();
    const signal = this.#signal;
    if (signal.aborted) return;
    const [own, others] = await Promise.all([
      listing(listOwn(this.#context.crew).then((stored) => ({ stored }))),
      listing(listOthers(this.#context.crew)),
    ]);
    if (signal.aborted) return;
    this.own = own;
    this.others = others;
    this.#context.pages.redraw();
    void this.#examine(signal);
  }

  /** Makes the forecasts of other sessions' results. An apply or an undo drops them all. */
  async forecast({ missingOnly = false } = {}): Promise<void> {
    const worktrees = this.#otherWorktrees.map(({ stored }) => stored.worktree);
    await this.#context.crew.forecastOthers(worktrees, { missingOnly, signal: this.#signal });
    this.#context.pages.redraw();
  }

  get #signal(): AbortSignal {
    return AbortSignal.any([this.#reading.signal, this.#context.pages.signal]);
  }

  get #otherWorktrees(): MeasuredItem[] {
    return this.others.items.filter(({ stored }) => isWorktree(stored));
  }

  /** Goes from the quickest fact to the slowest, and one worktree at a time, since `whyKept` reads every file of one. */
  async #examine(signal: AbortSignal): Promise<void> {
    const fill = async (items: MeasuredItem[], find: (stored: Stored) => Promise<Partial<MeasuredItem>>) => {
      for (const item of items) {
        if (signal.aborted) return;
        Object.assign(item, await find(item.stored));
        if (!signal.aborted) this.#context.pages.redraw();
      }
    };
    const others = this.#otherWorktrees;
    const all = [...this.own.items, ...this.others.items];
    await fill(others, async (stored) => ({ task: await taskOf(stored), unfinished: await mayBeUnfinished(stored) }));
    await this.forecast();
    await fill(all, async (stored) => ({ bytes: await measure(stored, signal).catch(() => null) }));
    await fill(
      others.filter(({ inUse }) => !inUse),
      async (stored) => ({ kept: await whyKept(stored, signal).then((kept) => (signal.aborted ? undefined : kept)) }),
    );
  }
}

async function listing(listed: Promise<{ stored: Stored[]; salvage?: Salvage[] }>): Promise<DiskListing> {
  try {
    const { stored, salvage } = await listed;
    const items = stored.map((item) => {
      const { own, session, changedAt } = item.worktree;
      return { stored: item, inUse: !own && session.holder !== undefined, changedAt };
    });
    return { items, salvage };
  } catch (error) {
    return { items: [], problem: errorText(error, "user") };
  }
}
