// What the worktrees of one call have in common. It is worked out once, and their tables share its memory.
import PQueue from "p-queue";
import { type CacheTree, cacheTreeJob } from "../../git/cache-tree-jobs.ts";
import {
  type EntryTable,
  editTable,
  flaggedRows,
  linkRows,
  SKIP_WORKTREE,
  submoduleRows,
} from "../../git/entry-table.ts";
import { toText } from "../../git/git-path.ts";
import { PathReader } from "../../git/path-list.ts";
import { forEachYielding } from "../../system/async.ts";
import { spaceFor } from "../../system/disk-use.ts";
import { ABSENT, FOLDER, modeAt, putStat } from "../../system/file-stats.ts";
import { runOnOneThread } from "../../system/threads.ts";
import type { ScanResult } from "../../working-copy/scan/scan.ts";
import { statTablesOf } from "../../working-copy/scan/stat-changes.ts";
import { seenMode, seenSize } from "../../working-copy/scan/stat-diff.ts";
import type { Snapshot } from "../../working-copy/snapshot.ts";
import { findSiblings, type Siblings } from "../place/siblings.ts";

export type Blueprint = {
  /** The snapshot's entries, each with the stat data of the checkout's file that holds it. */
  table: EntryTable;
  /** The rows whose file was too new to tell, so that they come from their blobs. */
  uncopied: number[];
  cacheTree(): Promise<CacheTree | undefined>;
  /** Ignored paths are copied for one worktree at a time, so that each sees the room that the others have left. */
  includeCopies: PQueue;
  siblings(): Siblings;
};

/** What one working tree is filled from: a worktree, or a submodule in it. */
export type Source = { snapshot: Snapshot; blueprint: Blueprint };

export async function blueprintOf({ scanned, edits, tree }: Snapshot): Promise<Blueprint> {
  const table = await editTable(scanned.cache.table, edits);
  const [paths, indexed] = [new PathReader(table), new PathReader(scanned.tracked.list)];
  const marked = flaggedRows(table, SKIP_WORKTREE);
  table.flags.fill(0);
  for (const row of submoduleRows(table)) putStat(table.stats, row, FOLDER);
  await forEachYielding(marked, (row) => {
    if (seenMode(scanned.tracked, indexed.find(paths.at(row))) !== 0) return;
    table.flags[row] = SKIP_WORKTREE;
    putStat(table.stats, row, ABSENT);
  });
  let cacheTree: Promise<CacheTree | undefined> | undefined;
  let siblings: Siblings | undefined;
  return {
    table,
    uncopied: withoutSource(table),
    cacheTree: () => (cacheTree ??= runOnOneThread(cacheTreeJob, { table, tree }, table.count)),
    includeCopies: new PQueue({ concurrency: 1 }),
    siblings: () =>
      (siblings ??= findSiblings(
        scanned.repo,
        linkRows(table).map((row) => toText(paths.at(row))),
      )),
  };
}

function withoutSource({ count, stats, flags }: EntryTable): number[] {
  const rows: number[] = [];
  for (let row = 0; row < count; row++) if (modeAt(stats, row) === 0 && flags[row] === 0) rows.push(row);
  return rows;
}

export const spaceOfFiles = (scanned: ScanResult): number =>
  statTablesOf(scanned).reduce((sum, seen) => sum + spaceFor(seen.list.count, (row) => seenSize(seen, row)), 0);
