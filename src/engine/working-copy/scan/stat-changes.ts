// Compares two scans of a working tree by their stat data alone.
import type { GitPath } from "../../git/git-path.ts";
import { PathReader } from "../../git/path-list.ts";
import { forEachYielding } from "../../system/async.ts";
import { ABSENT, type FileStat, sameStat } from "../../system/file-stats.ts";
import type { ScanResult } from "./scan.ts";
import { asSeen, type StatDiff, seenAt, seenMode } from "./stat-diff.ts";

/** The stat data of a scan's tracked files and of its untracked files, each sorted by path. */
export function statTablesOf({ tracked, layout, untrackedStats }: ScanResult): StatDiff[] {
  return [tracked, asSeen({ list: layout.untracked, stats: untrackedStats })];
}

/**
 * The paths whose stat data differs between two scans. A path may move from one table to another, as `git add` moves
 * it.
 */
export async function changedBetween(before: StatDiff[], after: StatDiff[]): Promise<GitPath[]> {
  return (await statChanges(before, after, sameStat)).map(({ path }) => path);
}

type StatChange = { path: GitPath; before: FileStat; after: FileStat };

export async function statChanges(before: StatDiff[], after: StatDiff[], same: typeof sameStat): Promise<StatChange[]> {
  const [was, is] = [new Map<GitPath, FileStat>(), new Map<GitPath, FileStat>()];
  for (const [n, old] of before.entries()) await collectChanged(old, after[n], was, is);
  return [...new Set([...was.keys(), ...is.keys()])]
    .map((path) => ({ path, before: was.get(path) ?? ABSENT, after: is.get(path) ?? ABSENT }))
    .filter((change) => !same(change.before, change.after));
}

async function collectChanged(
  old: StatDiff,
  now: StatDiff,
  was: Map<GitPath, FileStat>,
  is: Map<GitPath, FileStat>,
): Promise<void> {
  const [oldPaths, newPaths] = [new PathReader(old.list), new PathReader(now.list)];
  const note = (stats: Map<GitPath, FileStat>, seen: StatDiff, paths: PathReader, row: number): void => {
    if (seenMode(seen, row) !== 0) stats.set(paths.at(row), seenAt(seen, row));
  };
  const compare = (oldRow: number, newRow: number): void => {
    if (sameStat(seenAt(old, oldRow), seenAt(now, newRow))) return;
    note(was, old, oldPaths, oldRow);
    note(is, now, newPaths, newRow);
  };
  if (old.stats === now.stats)
    return forEachYielding([...old.changedRows, ...now.changedRows], (row) => compare(row, row));
  let newRow = 0;
  await forEachYielding(Array(oldPaths.count).keys(), (oldRow) => {
    const path = oldPaths.at(oldRow);
    while (newRow < newPaths.count && newPaths.at(newRow) < path) note(is, now, newPaths, newRow++);
    if (newRow < newPaths.count && newPaths.at(newRow) === path) compare(oldRow, newRow++);
    else note(was, old, oldPaths, oldRow);
  });
  while (newRow < newPaths.count) note(is, now, newPaths, newRow++);
}
