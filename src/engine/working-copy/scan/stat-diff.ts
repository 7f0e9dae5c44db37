// The stat data of many files, and the thread jobs that read it.
import { type PathList, PathReader } from "../../git/path-list.ts";
import {
  type FileStat,
  isRow,
  modeAt,
  putStat,
  type StatRows,
  sizeAt,
  statAt,
  statOf,
} from "../../system/file-stats.ts";

/** Paths, and stat data for each. */
export type StatTable = { list: PathList; stats: StatRows };

/** The stat data on disk, as a table of what was expected plus the few rows that differ. `seenAt` reads either. */
export type StatDiff = StatTable & {
  /** For each row: 0 if the file's stat data is as `stats` has it, or else its row in `others`. */
  slots: Uint32Array;
  others: StatRows;
  /** The rows whose stat data differs from `stats`, in order. */
  changedRows: Uint32Array;
};

/** The row of `others` that stands for nothing on disk. */
export const NOTHING_SLOT = 1;

function reader<T>(read: (rows: StatRows, row: number) => T): (seen: StatDiff, row: number) => T {
  return ({ stats, slots, others }, row) => (slots[row] ? read(others, slots[row]) : read(stats, row));
}

export const seenAt: (seen: StatDiff, row: number) => FileStat = reader(statAt);
export const seenMode = reader(modeAt);
export const seenSize = reader(sizeAt);

/** Wraps a table that was itself just read from the disk, so that no row differs. */
export const asSeen = (expected: StatTable): StatDiff => ({
  ...expected,
  slots: new Uint32Array(expected.list.count),
  others: expected.stats,
  changedRows: new Uint32Array(),
});

export function statPaths(input: { root: string; list: PathList; rows: StatRows }, from: number, to: number): void {
  new PathReader(input.list).eachOnDisk(input.root, from, to, (path, row) => putStat(input.rows, row, statOf(path)));
}

export const statJob = { module: import.meta.url, run: statPaths };

/** The rows that differ from a table: `rows` exist and have their stat data in `stats`, and `absent` do not exist. */
type ChangedStats = { rows: number[]; stats: number[]; absent: number[] };

export function findChangedStats(input: StatTable & { root: string }, from: number, to: number): ChangedStats {
  const changed: ChangedStats = { rows: [], stats: [], absent: [] };
  new PathReader(input.list).eachOnDisk(input.root, from, to, (path, row) => {
    const stat = statOf(path);
    if (stat.mode === 0) changed.absent.push(row);
    else if (!isRow(input.stats, row, stat)) putStat(changed.stats, changed.rows.push(row) - 1, stat);
  });
  return changed;
}

export const changedStatsJob = { module: import.meta.url, run: findChangedStats };
