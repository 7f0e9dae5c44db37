// Turns a reading into object ids, hashing only what changed.
import type { TableRow } from "../../git/entry-table.ts";
import type { GitPath } from "../../git/git-path.ts";
import type { ObjectStore } from "../../git/object-store.ts";
import { type Change, type Entry, isSubmodule, sameEntry, type TreeId } from "../../git/objects.ts";
import { PathReader } from "../../git/path-list.ts";
import { forEachYielding, type OperationOptions } from "../../system/async.ts";
import { copyOfRows, putStat, toRemember } from "../../system/file-stats.ts";
import { entriesOf, FilesMoved, type HashOptions } from "./hashing.ts";
import { stagedChanges } from "./indexed.ts";
import { findPossibleChanges } from "./possible-changes.ts";
import type { ScanResult } from "./scan.ts";
import { seenAt } from "./stat-diff.ts";

/** A path that is about to differ from the reference, and the mode it would have unless it is deleted. */
export type Candidate = { path: GitPath; mode: number | undefined; before: Entry | undefined };

export type HashChangesOptions = OperationOptions &
  HashOptions & {
    /** Reads every file, whatever its stat data says. */
    exact?: boolean;
    /** Picks paths to leave as the reference has them. Their content is not stored. */
    withhold?: (candidates: Candidate[]) => Promise<ReadonlySet<GitPath>>;
  };

export type HashedScan = {
  reading: ScanResult;
  /** Where the working tree differs from the reference. */
  changes: Change[];
  /** Where it differs from the index's table. */
  edits: Map<GitPath, TableRow | undefined>;
  withheld: ReadonlySet<GitPath>;
};

const ATTEMPTS = 4;

/** Reads again when a file went away or changed under the hashing, as a build's or an editor's files do. */
export async function scanAndHash(read: () => Promise<ScanResult>, options: HashChangesOptions): Promise<HashedScan> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await hashChanges(await read(), options);
    } catch (error) {
      const moved = error instanceof FilesMoved || (error as NodeJS.ErrnoException).code === "ENOENT";
      if (!moved || attempt === ATTEMPTS) throw error;
    }
  }
}

/** Adds the tree that the changes make of the reference. */
export async function withTree<Found extends HashedScan>(
  store: ObjectStore,
  find: () => Promise<Found>,
): Promise<Found & { tree: TreeId }> {
  for (let attempt = 1; ; attempt++) {
    const found = await find();
    try {
      return { ...found, tree: await store.editTree(found.reading.reference, found.changes) };
    } catch (error) {
      if (attempt === 2) throw error;
      // No ref need hold a remembered blob, so `git gc` may have deleted it.
      found.reading.cache.hashed.clear();
    }
  }
}

async function hashChanges(reading: ScanResult, options: HashChangesOptions): Promise<HashedScan> {
  const { cache } = reading;
  const { possibleChanges, unchanged, readAt } = await findPossibleChanges(reading, options.exact ?? false, options);

  const changes = new Map(stagedChanges(cache).map((change) => [change.path, change]));
  const modes = new Map([...changes].map(([path, { after }]) => [path, after?.mode]));
  await forEachYielding(possibleChanges, ({ path, mode, previous }) => {
    changes.set(path, { path, before: cache.staged.has(path) ? cache.staged.get(path) : previous, after: undefined });
    modes.set(path, mode);
  });
  const candidates = (): Candidate[] =>
    [...modes].map(([path, mode]) => ({ path, mode, before: changes.get(path)?.before }));
  const withheld = (await options.withhold?.(candidates())) ?? new Set();
  for (const path of withheld) changes.delete(path);

  const present = possibleChanges.filter(({ path, mode }) => mode !== undefined && !withheld.has(path));
  const entries = await entriesOf(reading, present, options);

  const tracked = new PathReader(cache.table);
  const edits = new Map<GitPath, TableRow | undefined>();
  const hashed: typeof cache.hashed = new Map();
  await forEachYielding(possibleChanges, ({ path, stat, previous }) => {
    const [entry, change] = [entries.get(path), changes.get(path)];
    if (change) change.after = entry;
    const row = entry && { entry, stat: toRemember(stat, readAt) };
    if (row && sameEntry(entry, previous)) {
      // A submodule's folder says nothing of what is in it.
      if (!isSubmodule(entry)) unchanged.push(tracked.find(path));
      return;
    }
    edits.set(path, row);
    if (row && !isSubmodule(entry)) hashed.set(path, row);
  });
  cache.hashed = hashed;
  for (const path of cache.plain.keys()) if (!hashed.has(path)) cache.plain.delete(path);
  if (!options.exact) await rememberUnchanged(reading, unchanged, readAt);
  return {
    reading,
    changes: [...changes.values()].filter(({ before, after }) => !sameEntry(before, after)),
    edits,
    withheld,
  };
}

/** Readings and other tables share the stat data that a table has, so new data goes into a copy. */
async function rememberUnchanged({ cache, tracked }: ScanResult, rows: number[], readAt: number): Promise<void> {
  if (rows.length === 0) return;
  const stats = copyOfRows(cache.table.stats);
  await forEachYielding(rows, (row) => putStat(stats, row, toRemember(seenAt(tracked, row), readAt)));
  cache.table = { ...cache.table, stats };
}
