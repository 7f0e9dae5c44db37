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
  rowCount,
  type StatRows,
  sameStat,
  settle,
  statAt,
} from "../../system/file-stats.ts";
import { spread } from "../../system/threads.ts";
import { compareJob } from "./compare-jobs.ts";
import type { Reading } from "./scan.ts";
import { seenAt, seenMode, seenSize } from "./seen.ts";

/** A path that may differ from the index. `mode` is the one git would record, or `undefined` if nothing is there. */
export type Suspect = { path: GitPath; stat: FileStat; mode: number | undefined; previous: Entry | undefined };

function gitMode(repo: Repo, onDiskMode: number, previousMode: number | undefined): number | undefined {
  if (isLink(onDiskMode)) return MODE.link;
  if (isFolder(onDiskMode)) return previousMode === MODE.submodule ? previousMode : undefined;
  if (!isFile(onDiskMode)) return undefined;
  if (previousMode === MODE.link && !isOn(repo.config, "core.symlinks", true)) return MODE.link;
  return (repo.keepsModes ? onDiskMode & 0o100 : previousMode === MODE.executable) ? MODE.executable : MODE.file;
}

type Findings = { suspects: Suspect[]; unchanged: number[]; readAt: number };

/**
 * With `exact`, no stat data is trusted: every file is read. `unchanged` are the rows that hold their blob despite new
 * stat data, and `readAt` is a time before any file was read.
 */
export async function findSuspects(reading: Reading, exact: boolean, effort: Effort): Promise<Findings> {
  const { repo, memory, layout, tracked: seen, untrackedStats } = reading;
  const { table, hashed } = memory;
  const tracked = new PathReader(table);
  const readAt = await settle(
    Math.max(...[seen.others, untrackedStats, ...(exact ? [seen.stats] : [])].map(newestChange)),
  );

  const differing: number[] = [];
  const doubtful: number[] = [];
  for (let row = 0; row < table.count; row++) {
    if (seen.slots[row] === 0 && !exact) continue;
    const mode = gitMode(repo, seenMode(seen, row), table.modes[row]);
    if (mode !== table.modes[row]) {
      const outsideSparseCheckout = seenMode(seen, row) === 0 && table.flags[row] & SKIP_WORKTREE && repo.sparse;
      if (!outsideSparseCheckout) differing.push(row);
    } else if (mode === MODE.submodule) {
      if (readdirSync(onDisk(repo.top, tracked.at(row))).length > 0) differing.push(row);
    } else if (seen.slots[row] === 0) doubtful.push(row);
    else {
      const [stat, indexed] = [seenAt(seen, row), statAt(table.stats, row)];
      if (!exact && sameStat(stat, indexed)) continue;
      const resized = indexed.size > 0 && indexed.size !== stat.size % 2 ** 32;
      const known = hashed.size > 0 ? hashed.get(tracked.at(row)) : undefined;
      (resized || (known && sameStat(known.stat, stat)) ? differing : doubtful).push(row);
    }
  }

  const rows = sharedWords(doubtful.length);
  rows.set(doubtful);
  const microseconds = (n: number): number => 8 + seenSize(seen, rows[n]) / 1000;
  const plan = { ...effort, count: rows.length, microseconds, step: "reading" } as const;
  const unlike = new Set((await spread(compareJob, { root: repo.top, table, seen, rows }, plan)).flat());
  const unchanged = doubtful.filter((row) => seen.slots[row] !== 0 && !unlike.has(row));

  const suspects: Suspect[] = [];
  const suspect = (path: GitPath, stat: FileStat, previous: Entry | undefined): void => {
    suspects.push({ path, stat, previous, mode: gitMode(repo, stat.mode, previous?.mode) });
  };
  await paced(
    [...differing, ...unlike],
    (row) => suspect(tracked.at(row), seenAt(seen, row), entryAt(table, row)),
    effort.signal,
  );
  const untracked = new PathReader(layout.untracked);
  await paced(Array(untracked.count).keys(), (row) =>
    suspect(untracked.at(row), statAt(untrackedStats, row), undefined),
  );
  return { suspects, unchanged, readAt };
}

function newestChange(rows: StatRows): number {
  let newest = 0;
  // An untrusted row has no time, and `Math.max` would pass that on.
  for (let row = 0; row < rowCount(rows); row++) if (ctimeAt(rows, row) > newest) newest = ctimeAt(rows, row);
  return newest;
}
