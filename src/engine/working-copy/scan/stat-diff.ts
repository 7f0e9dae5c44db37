// The stat data of many files. Nearly all are as expected, so a reading keeps only the rows that are not.
import type { PathList } from "../../git/path-list.ts";
import { type FileStat, modeAt, type StatRows, sizeAt, statAt } from "../../system/file-stats.ts";

/** Paths, and stat data for each. */
export type StatTable = { list: PathList; stats: StatRows };

export type StatDiff = StatTable & {
  /** For each row: 0 if the file is as the sheet has it, or else its row in `others`. */
  slots: Uint32Array;
  others: StatRows;
  /** The rows that have a slot, in order. */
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

/** For a sheet that was itself just read from the disk. */
export const asSeen = (sheet: StatTable): StatDiff => ({
  ...sheet,
  slots: new Uint32Array(sheet.list.count),
  others: sheet.stats,
  changedRows: new Uint32Array(),
});
