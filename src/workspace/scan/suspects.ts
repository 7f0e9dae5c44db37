// Sorts the files of a reading into those that still hold what the index says, and those that need hashing.
import { readdirSync } from "node:fs";
import { isOn } from "../../git/config.ts";
import { entryAt, SKIP_WORKTREE } from "../../git/entry-table.ts";
import { type GitPath, onDisk } from "../../git/git-path.ts";
import { type Entry, MODE } from "../../git/objects.ts";
import { PathReader, sharedWords } from "../../git/path-list.ts";
import type { Repo } from "../../git/repo.ts";
import { type Effort, paced } from "../../system/effort.ts";
import {
  ctimeAt,
  type FileStat,
  isFile,
  isFolder,
  isLink,
  modeAt,
  putStat,
  rowCount,
  type StatRows,
  sameRow,
  sameStat,
  settle,
  sizeAt,
  statAt,
  toRemember,
} from "../../system/file-stats.ts";
import { spread } from "../../system/threads.ts";
import type { Reading } from "./scan.ts";
import { compareJob } from "./scan-jobs.ts";

/** A path that may differ from the index. `mode` is the one git would record, or `undefined` if nothing is there. */
export type Suspect = { path: GitPath; stat: FileStat; mode: number | undefined; previous: Entry | undefined };

function gitMode(repo: Repo, onDiskMode: number, previousMode: number | undefined): number | undefined {
  if (isLink(onDiskMode)) return MODE.link;
  if (isFolder(onDiskMode)) return previousMode === MODE.submodule ? previousMode : undefined;
  if (!isFile(onDiskMode)) return undefined;
  if (previousMode === MODE.link && !isOn(repo.config, "core.symlinks", true)) return MODE.link;
  return (repo.keepsModes ? onDiskMode & 0o100 : previousMode === MODE.executable) ? MODE.executable : MODE.file;
}

function newestChange(rows: StatRows): number {
  let newest = 0;
  for (let row = 0; row < rowCount(rows); row++) newest = Math.max(newest, ctimeAt(rows, row));
  return newest;
}

/** With `exact`, no stat data is trusted: every file is read. `readAt` is a time before any of them was. */
export async function findSuspects(
  reading: Reading,
  exact: boolean,
  effort: Effort,
): Promise<{ suspects: Suspect[]; readAt: number }> {
  const { repo, memory, layout, trackedStats: stats, untrackedStats } = reading;
  const { table, hashed } = memory;
  const tracked = new PathReader(table);
  const readAt = await settle(Math.max(newestChange(stats), newestChange(untrackedStats)));

  const differing: number[] = [];
  const doubtful: number[] = [];
  for (let row = 0; row < table.count; row++) {
    const mode = gitMode(repo, modeAt(stats, row), table.modes[row]);
    if (mode !== table.modes[row]) {
      const outsideSparseCheckout = modeAt(stats, row) === 0 && table.flags[row] & SKIP_WORKTREE && repo.sparse;
      if (!outsideSparseCheckout) differing.push(row);
    } else if (mode === MODE.submodule) {
      if (readdirSync(onDisk(repo.top, tracked.at(row))).length > 0) differing.push(row);
    } else if (exact || !sameRow(stats, row, table.stats, row)) {
      const indexedSize = sizeAt(table.stats, row);
      const resized = indexedSize > 0 && indexedSize !== sizeAt(stats, row) % 2 ** 32;
      const known = hashed.size > 0 ? hashed.get(tracked.at(row)) : undefined;
      (resized || (known && sameStat(known.stat, statAt(stats, row))) ? differing : doubtful).push(row);
    }
  }

  const rows = sharedWords(doubtful.length);
  rows.set(doubtful);
  const microseconds = (n: number): number => 8 + sizeAt(stats, rows[n]) / 1000;
  const plan = { ...effort, count: rows.length, microseconds, step: "reading" } as const;
  const unlike = new Set((await spread(compareJob, { root: repo.top, table, stats, rows }, plan)).flat());
  for (const row of doubtful) {
    if (unlike.has(row)) differing.push(row);
    else if (!exact) putStat(table.stats, row, toRemember(statAt(stats, row), readAt));
  }

  const suspects: Suspect[] = [];
  const suspect = (path: GitPath, stat: FileStat, previous: Entry | undefined): void => {
    suspects.push({ path, stat, previous, mode: gitMode(repo, stat.mode, previous?.mode) });
  };
  await paced(differing, (row) => suspect(tracked.at(row), statAt(stats, row), entryAt(table, row)), effort.signal);
  const untracked = new PathReader(layout.untracked);
  await paced(Array(untracked.count).keys(), (row) =>
    suspect(untracked.at(row), statAt(untrackedStats, row), undefined),
  );
  return { suspects, readAt };
}
