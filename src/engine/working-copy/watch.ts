import { isOn } from "../git/config.ts";
import { type GitPath, listGitPaths } from "../git/git-path.ts";
import { PathReader, packPaths } from "../git/path-list.ts";
import { listStash } from "../git/stash.ts";
import type { Paths } from "../outcomes.ts";
import { allOrThrow, forEachYielding } from "../system/async.ts";
import { ABSENT, type FileStat, sameApartFromCtime, sameStat } from "../system/file-stats.ts";
import type { ScanResult } from "./scan/scan.ts";
import { asSeen, type StatDiff, seenAt, seenMode } from "./scan/stat-diff.ts";
import { statAll } from "./scan/stats.ts";
import type { WorkingCopy } from "./working-copy.ts";

export type CheckoutChanges = {
  sourceChanges: Paths | { error: unknown };
  /** What `refs/stash` names now, or "" for nothing. Set only if that changed. */
  stash?: string;
};

/** The stat data of a scan's tracked files and of its untracked files, each sorted by path. */
export function statTablesOf({ tracked, layout, untrackedStats }: ScanResult): StatDiff[] {
  return [tracked, asSeen({ list: layout.untracked, stats: untrackedStats })];
}

/**
 * The paths whose stat data differs between two scans. A path may move from one table to another, as `git add` moves
 * it.
 */
export async function changedBetween(before: StatDiff[], after: StatDiff[], same = sameStat): Promise<GitPath[]> {
  const [was, is] = [new Map<GitPath, FileStat>(), new Map<GitPath, FileStat>()];
  for (const [n, old] of before.entries()) await collectChanged(old, after[n], was, is);
  const paths = new Set([...was.keys(), ...is.keys()]);
  return [...paths].filter((path) => !same(was.get(path) ?? ABSENT, is.get(path) ?? ABSENT));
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

/** Tells which files of the checkout changed during a run, by stat data alone. Neither of its steps rejects. */
export class Watch {
  readonly #checkout: WorkingCopy;
  readonly #start: Promise<Observation>;
  /** Resolves once the checkout has been read, so that any later change shows. */
  readonly started: Promise<unknown>;

  constructor(checkout: WorkingCopy) {
    this.#checkout = checkout;
    this.#start = this.#observe();
    this.started = Promise.allSettled([this.#start]);
  }

  async finish(): Promise<CheckoutChanges> {
    try {
      const before = await this.#start;
      const after = await this.#observe();
      const same = after.trustsCtime ? sameStat : sameApartFromCtime;
      const sourceChanges = listGitPaths(await changedBetween(before.statTables, after.statTables, same));
      return { sourceChanges, ...(before.stash !== after.stash && { stash: after.stash }) };
    } catch (error) {
      return { sourceChanges: { error } };
    }
  }

  async #observe(): Promise<Observation> {
    const since = performance.now();
    const repo = await this.#checkout.open();
    const [scanned, [stash]] = await allOrThrow([
      this.#checkout.scan.read({ repo, reference: repo.head }, { since }),
      listStash(repo),
    ]);
    const foreign = packPaths(scanned.layout.foreign.toSorted());
    const statTables = [...statTablesOf(scanned), asSeen({ list: foreign, stats: await statAll(repo.top, foreign) })];
    return { statTables, stash: stash?.id ?? "", trustsCtime: isOn(repo.config, "core.trustctime", true) };
  }
}

type Observation = { statTables: StatDiff[]; stash: string; trustsCtime: boolean };
