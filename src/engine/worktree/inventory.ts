// What is stored of each worktree, for a list that people clean up from.
import type { FoundChild } from "../results/children.ts";
import { readRecord } from "../results/worktree-record.ts";
import { patchPath } from "../storage.ts";
import { exists } from "../system/file-stats.ts";
import { type DiskItem, diskItemsOf } from "./removal/disk-items.ts";
import { CONTEXT, type Worktree } from "./worktree.ts";

export type InventoryEntry = {
  /** Its `state` and `recordedWork` have just been read. */
  worktree: Worktree;
  items: DiskItem[];
  salvageRefs: string[];
  /** The top of the checkout that it was made from. */
  checkout?: string;
  /** The patch of its latest result. */
  patchPath?: string;
  /** Why its records cannot be read. */
  error?: unknown;
};

/** Leaves out the children that have left nothing, such as those that never had a worktree. */
export async function takeInventory(
  found: FoundChild[],
  worktreeOf: (child: FoundChild["child"]) => Worktree,
): Promise<InventoryEntry[]> {
  const entries: InventoryEntry[] = [];
  // One at a time, since there may be more records than a process can have open.
  for (const { child, hasRefs, salvageRefs } of found) {
    const worktree = worktreeOf(child);
    const entry: InventoryEntry = { worktree, items: diskItemsOf(worktree[CONTEXT], hasRefs), salvageRefs };
    try {
      const [record] = await Promise.all([readRecord(child), worktree.reload()]);
      const patch = patchPath(child, record?.results.at(-1)?.run ?? worktree.results.lastRun);
      entry.checkout = record?.checkout;
      if (exists(patch)) entry.patchPath = patch;
    } catch (error) {
      entry.error = error;
    }
    if (entry.items.length + salvageRefs.length > 0 || entry.patchPath || entry.error) entries.push(entry);
  }
  return entries;
}
