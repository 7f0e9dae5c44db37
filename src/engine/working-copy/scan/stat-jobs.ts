// The `lstat` of many paths. It runs on worker threads, or directly when they are few.
import { onDisk } from "../../git/git-path.ts";
import { type PathList, PathReader } from "../../git/path-list.ts";
import { isRow, putStat, type StatRows, statOf } from "../../system/file-stats.ts";
import type { StatTable } from "./stat-diff.ts";

export function statPaths(input: { root: string; list: PathList; rows: StatRows }, from: number, to: number): void {
  new PathReader(input.list).eachOnDisk(input.root, from, to, (path, row) => putStat(input.rows, row, statOf(path)));
}

export const statJob = { module: import.meta.url, run: statPaths };

/** `stats` has a row for each of `rows`. */
type Unlike = { rows: number[]; stats: number[]; absent: number[] };

/** `fromHere`: the process is in `root`, so a path need not name it. The kernel then has fewer folders to walk through. */
type UnlikeInput = StatTable & { root: string; fromHere: boolean };

export function findUnlike({ root, fromHere, list, stats }: UnlikeInput, from: number, to: number): Unlike {
  const paths = new PathReader(list);
  const changedRows: Unlike = { rows: [], stats: [], absent: [] };
  paths.eachOnDisk(fromHere ? "." : root, from, to, (path, row) => {
    let stat = statOf(path);
    if (stat.mode !== 0 && isRow(stats, row, stat)) return;
    // Any other code in the process may change its folder at any moment.
    if (fromHere) stat = statOf(onDisk(root, paths.at(row)));
    if (stat.mode === 0) changedRows.absent.push(row);
    else putStat(changedRows.stats, changedRows.rows.push(row) - 1, stat);
  });
  return changedRows;
}

export const unlikeJob = { module: import.meta.url, run: findUnlike };
