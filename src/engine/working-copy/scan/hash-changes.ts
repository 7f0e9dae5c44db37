// Turns a scan into object ids, and hashes only what changed.
import { type TableRow, tableOf } from "../../git/entry-table.ts";
import { findConverted, hashAsGitAdd } from "../../git/filters.ts";
import { type GitPath, onDisk } from "../../git/git-path.ts";
import type { ObjectStore } from "../../git/object-store.ts";
import {
  type Change,
  type Entry,
  isSubmodule,
  MODE,
  type ObjectId,
  sameEntry,
  type TreeId,
} from "../../git/objects.ts";
import { PathReader, sharedWordsOf } from "../../git/path-list.ts";
import type { Repo } from "../../git/repo.ts";
import { allOrThrow, forEachYielding, type OperationOptions } from "../../system/async.ts";
import { copyOfRows, type FileStat, isFile, putStat, sameStat, statOf, toRemember } from "../../system/file-stats.ts";
import { inBatches } from "../../system/pool.ts";
import { stagedChanges } from "./indexed.ts";
import { findDiffering, findPossibleChanges, type PossibleChange } from "./possible-changes.ts";
import type { ScanResult } from "./scan.ts";
import { asSeen, seenAt } from "./stat-diff.ts";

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
  scanned: ScanResult;
  /** Where the working tree differs from the reference. */
  changes: Change[];
  /** Where the working tree differs from the index. A deleted path has `undefined`. */
  edits: Map<GitPath, TableRow | undefined>;
  withheld: ReadonlySet<GitPath>;
};

const ATTEMPTS = 4;

/** Scans and hashes, and starts over when a file went away or changed meanwhile, as a build's or an editor's files do. */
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

/** Runs `find`, and writes the tree that its changes make of the reference commit. */
export async function withTree<Found extends HashedScan>(
  store: ObjectStore,
  find: () => Promise<Found>,
): Promise<Found & { tree: TreeId }> {
  for (let attempt = 1; ; attempt++) {
    const found = await find();
    try {
      return { ...found, tree: await store.editTree(found.scanned.reference, found.changes) };
    } catch (error) {
      if (attempt === 2) throw error;
      // A blob whose id is cached may be held by no ref, so `git gc` may have deleted it.
      found.scanned.cache.hashed.clear();
    }
  }
}

async function hashChanges(scanned: ScanResult, options: HashChangesOptions): Promise<HashedScan> {
  const { cache } = scanned;
  const { possibleChanges, unchanged, readAt } = await findPossibleChanges(scanned, options.exact ?? false, options);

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
  const entries = await entriesOf(scanned, present, options);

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
  if (!options.exact) await rememberUnchanged(scanned, unchanged, readAt);
  return {
    scanned,
    changes: [...changes.values()].filter(({ before, after }) => !sameEntry(before, after)),
    edits,
    withheld,
  };
}

/** Caches the new stat data of files whose content is unchanged. It goes into a copy, since earlier scans share the old. */
async function rememberUnchanged({ cache, tracked }: ScanResult, rows: number[], readAt: number): Promise<void> {
  if (rows.length === 0) return;
  const stats = copyOfRows(cache.table.stats);
  await forEachYielding(rows, (row) => putStat(stats, row, toRemember(seenAt(tracked, row), readAt)));
  cache.table = { ...cache.table, stats };
}

type HashOptions = {
  /** Receives the new blobs. Without a store, ids are worked out and nothing is written. */
  store?: ObjectStore;
  /** Changes that are stored already. Without a store, a file with exactly the bytes of one counts as that. */
  saved?: Promise<Change[]>;
  signal?: AbortSignal;
};

/** Hashing failed on files that have changed since they were seen. */
class FilesMoved extends Error {}

/** The entry of each of these files, which must all exist. One that is as it was last hashed is not read. */
async function entriesOf(
  scanned: ScanResult,
  files: PossibleChange[],
  options: HashOptions,
): Promise<Map<GitPath, Entry>> {
  const { store, saved, signal } = options;
  // A file that is to be stored is always hashed: the filters may have changed since the saved blob was made.
  const entries =
    saved && !store ? await matchSavedBlobs(scanned.repo, files, await saved, signal) : new Map<GitPath, Entry>();
  const unknown: PossibleChange[] = [];
  await forEachYielding(files, (file) => {
    const known = scanned.cache.hashed.get(file.path);
    if (known && sameStat(known.stat, file.stat)) entries.set(file.path, known.entry);
    else if (!entries.has(file.path)) unknown.push(file);
  });
  const ids = await hashFiles(scanned, unknown, options);
  await forEachYielding(unknown, ({ path, mode }) =>
    entries.set(path, { mode: mode as number, id: ids.get(path) as ObjectId }),
  );
  return entries;
}

/** Hashes files. The object store takes those that no filter or line-ending rule converts, and git takes the rest. */
async function hashFiles(
  scanned: ScanResult,
  files: PossibleChange[],
  { store, signal }: HashOptions,
): Promise<Map<GitPath, ObjectId>> {
  const { repo, cache } = scanned;
  const filterOptions = { absentRules: cache.absentRules, signal };
  try {
    const regular = store ? files.flatMap(({ path, stat }) => (isFile(stat.mode) ? path : [])) : [];
    const plain = new Set(regular).difference(await findConverted(repo, regular, filterOptions));
    const forGit = files
      .filter(({ path }) => !plain.has(path))
      // Git would take a file that replaced a submodule for that submodule.
      .map(({ path, mode, previous }) => ({
        path,
        previous: isSubmodule(previous) === (mode === MODE.submodule) ? previous : undefined,
      }));
    const [plainIds = [], gitIds] = await allOrThrow([
      store?.writeFiles([...plain], signal),
      inBatches(forGit, { smallest: 100, signal }, (batch) =>
        hashAsGitAdd(repo, batch, { ...filterOptions, write: store !== undefined }),
      ),
    ]);
    const ids = new Map<GitPath, ObjectId>();
    for (const path of plain) ids.set(path, plainIds[ids.size]);
    for (const [n, { path }] of forGit.entries()) ids.set(path, gitIds[n]);
    return ids;
  } catch (cause) {
    if (signal?.aborted || files.every(({ path, stat }) => sameStat(stat, statOf(onDisk(repo.top, path))))) throw cause;
    throw new FilesMoved(
      `Files in ${repo.top} keep changing while they are read. Stop what writes them, or ignore them.`,
      { cause },
    );
  }
}

/** Finds the files that hold exactly the blob that one of the changes gave their path. It needs no git process. */
async function matchSavedBlobs(
  repo: Repo,
  files: { path: GitPath; stat: FileStat; mode: number | undefined }[],
  changes: Change[],
  signal?: AbortSignal,
): Promise<Map<GitPath, Entry>> {
  const made = new Map(changes.map(({ path, after }) => [path, after]));
  const candidates = new Map(
    files.flatMap(({ path, stat, mode }) => {
      const entry = made.get(path);
      return entry && entry.mode === mode && !isSubmodule(entry) ? [[path, { entry, stat }]] : [];
    }),
  );
  if (candidates.size === 0) return new Map();
  const table = await tableOf(repo.format, candidates);
  const [paths, rows] = [new PathReader(table), sharedWordsOf([...Array(table.count).keys()])];
  const seen = asSeen({ list: table, stats: table.stats });
  for (const row of await findDiffering({ root: repo.top, table, seen, rows }, { signal }))
    candidates.delete(paths.at(row));
  return new Map([...candidates].map(([path, { entry }]) => [path, entry]));
}
