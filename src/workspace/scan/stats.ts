import { type PathList, sharedWords } from "../../git/path-list.ts";
import { newStatRows, ROW, type StatRows } from "../../system/file-stats.ts";
import { spread } from "../../system/threads.ts";
import { statJob, unlikeJob } from "./scan-jobs.ts";
import { NOTHING_SLOT, type Seen, type Sheet } from "./seen.ts";

const LSTAT_US = 2.5;

export async function statAll(root: string, list: PathList, signal?: AbortSignal): Promise<StatRows> {
  const rows = newStatRows(list.count);
  await spread(statJob, { root, list, rows }, { count: list.count, microseconds: LSTAT_US, signal });
  return rows;
}

/** `statAll` for files that are expected to be as the sheet has them. */
export async function lookAt(root: string, sheet: Sheet, signal?: AbortSignal): Promise<Seen> {
  const { count } = sheet.list;
  const parts = await spread(unlikeJob, { root, ...sheet }, { count, microseconds: LSTAT_US, signal });
  const slots = sharedWords(count);
  let slot = NOTHING_SLOT + 1;
  const others = newStatRows(parts.reduce((sum, { rows }) => sum + rows.length, slot));
  for (const { rows, stats, absent } of parts) {
    others.set(stats, slot * ROW);
    for (const row of rows) slots[row] = slot++;
    for (const row of absent) slots[row] = NOTHING_SLOT;
  }
  return { ...sheet, slots, others };
}
