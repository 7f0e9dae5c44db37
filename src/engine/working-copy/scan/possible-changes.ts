// Sorts the files of a scan into those that still hold what the index says, and those that need hashing.
import { readdirSync } from "node:fs";
import { isOn } from "../../git/config.ts";
import { entryAt, SKIP_WORKTREE } from "../../git/entry-table.ts";
import { type GitPath, onDisk } from "../../git/git-path.ts";
import { type Entry, MODE } from "../../git/objects.ts";
import { PathReader, sharedWords, sharedWordsOf } from "../../git/path-list.ts";
import type { Repo } from "../../git/repo.ts";
import { forEachYielding, type OperationOptions } from "../../system/async.ts";
import {
  ctimeAt,
  type FileStat,
  isFile,
  isFolder,
  isLink,
  rowCount,
  type StatRows,
  sameStat,
  settle,
  statAt,
} from "../../system/file-stats.ts";
import { runOnThreads } from "../../system/threads.ts";
import { type CompareInput, compareJob } from "./compare-jobs.ts";
import type { ScanResult } from "./scan.ts";
import { type StatDiff, seenAt, seenSize } from "./stat-diff.ts";

/** A path that may differ from the index. `mode` is the one git would record, or `undefined` if nothing is there. */
export type PossibleChange = { path: GitPath; stat: FileStat; mode: number | undefined; previous: Entry | undefined };

function gitMode(repo: Repo, onDiskMode: number, previousMode: number | undefined): number | undefined {
  if (isLink(onDiskMode)) return MODE.link;
  if (isFolder(onDiskMode)) return previousMode === MODE.submodule ? previousMode : undefined;
  if (!isFile(onDiskMode)) return undefined;
  if (previousMode === MODE.link && !isOn(repo.config, "core.symlinks", true)) return MODE.link;
  return (repo.keepsModes ? onDiskMode & 0o100 : previousMode === MODE.executable) ? MODE.executable : MODE.file;
}

type Triage = { possibleChanges: PossibleChange[]; unchanged: number[]; readAt: number };

/**
 * Finds the paths that may differ from the index. With `exact`, no stat data is trusted and every file is read.
 * `unchanged` are the rows that hold their blob despite new stat data, and `readAt` is a time before any file was read.
 */
export async function findPossibleChanges(
  scanned: ScanResult,
  exact: boolean,
  options: OperationOptions,
): Promise<Triage> {
  const { repo, cache, layout, tracked: seen, untrackedStats } = scanned;
  const { table } = cache;
  const tracked = new PathReader(table);
  const readAt = await settle(
    Math.max(...[seen.others, untrackedStats, ...(exact ? [seen.stats] : [])].map(newestChange)),
  );

  const { differing, doubtful } = splitChangedRows(scanned, exact);
  const rows = exact ? withUnchangedRows(seen, doubtful) : sharedWordsOf(doubtful);
  const withOtherBytes = new Set(await findDiffering({ root: repo.top, table, seen, rows }, options));
  const unchanged = doubtful.filter((row) => !withOtherBytes.has(row));

  const possibleChanges: PossibleChange[] = [];
  const add = (path: GitPath, stat: FileStat, previous: Entry | undefined): void => {
    const row = layout.otherCase.get(path);
    const trackedMode = row === undefined ? previous?.mode : table.modes[row];
    possibleChanges.push({ path, stat, previous, mode: gitMode(repo, stat.mode, trackedMode) });
  };
  await forEachYielding(
    [...differing, ...withOtherBytes],
    (row) => add(tracked.at(row), seenAt(seen, row), entryAt(table, row)),
    options.signal,
  );
  const untracked = new PathReader(layout.untracked);
  await forEachYielding(Array(untracked.count).keys(), (row) =>
    add(untracked.at(row), statAt(untrackedStats, row), undefined),
  );
  return { possibleChanges, unchanged, readAt };
}

/** Splits the rows with new stat data into those that need hashing, and those whose bytes may still equal their blob. */
function splitChangedRows(
  { repo, cache, tracked: seen }: ScanResult,
  exact: boolean,
): { differing: number[]; doubtful: number[] } {
  const { table, hashed } = cache;
  const paths = new PathReader(table);
  const differing: number[] = [];
  const doubtful: number[] = [];
  for (const row of seen.changedRows) {
    const [stat, indexed] = [seenAt(seen, row), statAt(table.stats, row)];
    const mode = gitMode(repo, stat.mode, table.modes[row]);
    if (mode !== table.modes[row]) {
      const outsideSparseCheckout = stat.mode === 0 && table.flags[row] & SKIP_WORKTREE && repo.sparse;
      if (!outsideSparseCheckout) differing.push(row);
    } else if (mode === MODE.submodule) {
      if (readdirSync(onDisk(repo.top, paths.at(row))).length > 0) differing.push(row);
    } else if (exact || !sameStat(stat, indexed)) {
      const resized = indexed.size > 0 && indexed.size !== stat.size % 2 ** 32;
      const known = hashed.size > 0 ? hashed.get(paths.at(row)) : undefined;
      (resized || (known && sameStat(known.stat, stat)) ? differing : doubtful).push(row);
    }
  }
  return { differing, doubtful };
}

/** All rows whose stat data is unchanged, merged in order with the sorted rows `others`. */
function withUnchangedRows({ slots, changedRows }: StatDiff, others: number[]): Uint32Array {
  const rows = sharedWords(slots.length - changedRows.length + others.length);
  for (let row = 0, at = 0, next = 0; row < slots.length; row++) {
    if (row === others[next]) next++;
    else if (slots[row] !== 0) continue;
    rows[at++] = row;
  }
  return rows;
}

function newestChange(rows: StatRows): number {
  let newest = 0;
  // An untrusted row has no time, and `Math.max` would pass that on.
  for (let row = 0; row < rowCount(rows); row++) if (ctimeAt(rows, row) > newest) newest = ctimeAt(rows, row);
  return newest;
}

/** Reads the files of the input's rows, and gives the rows whose bytes differ from their blob. */
export async function findDiffering(input: CompareInput, options: OperationOptions): Promise<number[]> {
  const microseconds = (n: number): number => 8 + seenSize(input.seen, input.rows[n]) / 1000;
  return (
    await runOnThreads(compareJob, input, { ...options, count: input.rows.length, microseconds, step: "reading" })
  ).flat();
}
