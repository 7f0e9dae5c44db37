// What the worktrees of one call have in common. It is worked out once, and their tables share its memory.
import { type CacheTree, cacheTreeJob } from "../../git/cache-tree-jobs.ts";
import { type EntryTable, editTable, SKIP_WORKTREE } from "../../git/entry-table.ts";
import { MODE } from "../../git/objects.ts";
import { PathReader } from "../../git/path-list.ts";
import { paced } from "../../system/effort.ts";
import { ABSENT, FOLDER, modeAt, putStat } from "../../system/file-stats.ts";
import { offload } from "../../system/threads.ts";
import { seenMode } from "../scan/seen.ts";
import type { Snapshot } from "../snapshot.ts";

export type Blueprint = {
  /** The snapshot's entries, each with the stat data of the checkout's file that holds it. */
  table: EntryTable;
  /** The rows whose file was too new to tell, so that they come from their blobs. */
  uncopied: number[];
  cacheTree(): Promise<CacheTree | undefined>;
};

export async function blueprintOf({ reading, edits, tree }: Snapshot): Promise<Blueprint> {
  const table = await editTable(reading.memory.table, edits);
  const [paths, indexed] = [new PathReader(table), new PathReader(reading.tracked.list)];
  const uncopied: number[] = [];
  await paced(Array(table.count).keys(), (row) => {
    const skipped = table.flags[row] & SKIP_WORKTREE && seenMode(reading.tracked, indexed.find(paths.at(row))) === 0;
    table.flags[row] = skipped ? SKIP_WORKTREE : 0;
    if (skipped) putStat(table.stats, row, ABSENT);
    else if (table.modes[row] === MODE.submodule) putStat(table.stats, row, FOLDER);
    else if (modeAt(table.stats, row) === 0) uncopied.push(row);
  });
  let cacheTree: Promise<CacheTree | undefined> | undefined;
  return { table, uncopied, cacheTree: () => (cacheTree ??= offload(cacheTreeJob, { table, tree }, table.count)) };
}
