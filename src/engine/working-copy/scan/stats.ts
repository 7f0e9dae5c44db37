import { type PathList, sharedWords, sharedWordsOf } from "../../git/path-list.ts";
import { newStatRows, ROW, type StatRows } from "../../system/file-stats.ts";
import { runOnThreads } from "../../system/threads.ts";
import { changedStatsJob, NOTHING_SLOT, type StatDiff, type StatTable, statJob } from "./stat-diff.ts";

const LSTAT_US = 2.5;

/** Runs `lstat` on every path, on threads if they are many. */
export async function statAll(root: string, list: PathList, signal?: AbortSignal): Promise<StatRows> {
  const rows = newStatRows(list.count);
  await runOnThreads(statJob, { root, list, rows }, { count: list.count, microseconds: LSTAT_US, signal });
  return rows;
}

type CompareStatsOptions = {
  signal?: AbortSignal;
  /** Ranges of rows that count as absent, whatever `lstat` says. */
  gone?: Promise<[number, number][]>;
};

/** Runs `lstat` on every path of a table, and keeps only the stat data that differs from the table's. */
export async function compareStats(
  root: string,
  expected: StatTable,
  { signal, gone }: CompareStatsOptions,
): Promise<StatDiff> {
  const { count } = expected.list;
  const parts = await runOnThreads(changedStatsJob, { root, ...expected }, { count, microseconds: LSTAT_US, signal });
  const slots = sharedWords(count);
  let slot = NOTHING_SLOT + 1;
  const others = newStatRows(parts.reduce((sum, { rows }) => sum + rows.length, slot));
  const changedRows: number[] = [];
  const put = (row: number, slot: number): void => {
    if (slots[row] === 0) changedRows.push(row);
    slots[row] = slot;
  };
  for (const { rows, stats, absent } of parts) {
    others.set(stats, slot * ROW);
    for (const row of rows) put(row, slot++);
    for (const row of absent) put(row, NOTHING_SLOT);
  }
  for (const [from, to] of (await gone) ?? []) for (let row = from; row < to; row++) put(row, NOTHING_SLOT);
  return { ...expected, slots, others, changedRows: sharedWordsOf(changedRows).sort() };
}
