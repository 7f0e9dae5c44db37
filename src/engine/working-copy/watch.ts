import { messageOf } from "../../contract/errors.ts";
import { listPaths, type Paths } from "../../contract/paths.ts";
import { type GitPath, toText } from "../git/git-path.ts";
import { PathReader, packPaths } from "../git/path-list.ts";
import { listRefs } from "../git/refs.ts";
import { openRepo, type Repo } from "../git/repo.ts";
import { stampOfRef } from "../git/repo-stamp.ts";
import type { SessionPlace } from "../storage.ts";
import { allEnded, paced } from "../system/effort.ts";
import { ABSENT, type FileStat, sameStat } from "../system/file-stats.ts";
import type { Reading } from "./scan/scan.ts";
import { asSeen, type SeenSheet, seenAt, seenMode } from "./scan/seen.ts";
import { statAll } from "./scan/stats.ts";
import { readCheckout } from "./snapshot.ts";

type CheckoutChanges = {
  sourceChanges: Paths | { error: string };
  /** What `refs/stash` names now, or "" for nothing. Set only if that changed. */
  stash?: string;
};

/** Each is sorted. */
export function sheetsOf({ tracked, layout, untrackedStats }: Reading): SeenSheet[] {
  return [tracked, asSeen({ list: layout.untracked, stats: untrackedStats })];
}

/** The paths whose stat data differs. One may have moved between sheets, as `git add` moves it. */
export async function changedBetween(before: SeenSheet[], after: SeenSheet[]): Promise<GitPath[]> {
  const [was, is] = [new Map<GitPath, FileStat>(), new Map<GitPath, FileStat>()];
  for (const [n, old] of before.entries()) await collectUnlike(old, after[n], was, is);
  const paths = new Set([...was.keys(), ...is.keys()]);
  return [...paths].filter((path) => !sameStat(was.get(path) ?? ABSENT, is.get(path) ?? ABSENT));
}

async function collectUnlike(
  old: SeenSheet,
  now: SeenSheet,
  was: Map<GitPath, FileStat>,
  is: Map<GitPath, FileStat>,
): Promise<void> {
  const [oldPaths, newPaths] = [new PathReader(old.list), new PathReader(now.list)];
  const note = (stats: Map<GitPath, FileStat>, seen: SeenSheet, paths: PathReader, row: number): void => {
    if (seenMode(seen, row) !== 0) stats.set(paths.at(row), seenAt(seen, row));
  };
  const compare = (oldRow: number, newRow: number): void => {
    if (sameStat(seenAt(old, oldRow), seenAt(now, newRow))) return;
    note(was, old, oldPaths, oldRow);
    note(is, now, newPaths, newRow);
  };
  if (old.stats === now.stats) return paced([...old.unlike, ...now.unlike], (row) => compare(row, row));
  let newRow = 0;
  await paced(Array(oldPaths.count).keys(), (oldRow) => {
    const path = oldPaths.at(oldRow);
    while (newRow < newPaths.count && newPaths.at(newRow) < path) note(is, now, newPaths, newRow++);
    if (newRow < newPaths.count && newPaths.at(newRow) === path) compare(oldRow, newRow++);
    else note(was, old, oldPaths, oldRow);
  });
  while (newRow < newPaths.count) note(is, now, newPaths, newRow++);
}

const STASH = "refs/stash";

let lastStash: { stamp: string; id: string } | undefined;

async function readStash(repo: Repo): Promise<string> {
  const stamp = `${repo.commonDir} ${stampOfRef(repo, STASH)}`;
  if (lastStash?.stamp === stamp) return lastStash.id;
  const id = (await listRefs(repo, [STASH]))[0]?.id ?? "";
  lastStash = { stamp, id };
  return id;
}

async function observe(checkout: string, since = performance.now()): Promise<{ sheets: SeenSheet[]; stash: string }> {
  const repo = await openRepo(checkout);
  const [reading, stash] = await allEnded([readCheckout(repo, { since }), readStash(repo)]);
  const foreign = packPaths(reading.layout.foreign.toSorted());
  const sheets = [...sheetsOf(reading), asSeen({ list: foreign, stats: await statAll(repo.top, foreign) })];
  return { sheets, stash };
}

/**
 * Tells which files of the checkout changed during a run, by stat data alone. Neither step rejects.
 * It starts from the checkout as it is now, or as a scan saw it after the `performance.now()` of `since`.
 */
export async function watchCheckout(
  { checkout }: Pick<SessionPlace, "checkout">,
  since?: number,
): Promise<{ finish(): Promise<CheckoutChanges> }> {
  const start = observe(checkout, since);
  await Promise.allSettled([start]);
  return {
    async finish() {
      try {
        const before = await start;
        const after = await observe(checkout);
        const changed = await changedBetween(before.sheets, after.sheets);
        return {
          sourceChanges: listPaths(changed.map(toText)),
          ...(before.stash !== after.stash && { stash: after.stash }),
        };
      } catch (error) {
        return { sourceChanges: { error: messageOf(error) } };
      }
    },
  };
}
