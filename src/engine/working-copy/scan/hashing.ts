import { attributeStamps, NO_RULES } from "../../git/attribute-stamp.ts";
import { isOn } from "../../git/config.ts";
import { findConverted, hashAsGitAdd } from "../../git/filters.ts";
import { type GitPath, onDisk } from "../../git/git-path.ts";
import type { ObjectStore } from "../../git/object-store.ts";
import { type Change, type Entry, isSubmodule, MODE, type ObjectId } from "../../git/objects.ts";
import { allOrThrow, forEachYielding } from "../../system/async.ts";
import { inBatches } from "../../system/batches.ts";
import { isFile, sameStat, statOf } from "../../system/file-stats.ts";
import { matchSavedBlobs } from "./compare.ts";
import type { PossibleChange } from "./possible-changes.ts";
import type { ScanResult } from "./scan.ts";

export type HashOptions = {
  /** Takes the new blobs. Without one, ids are worked out and nothing is written. */
  store?: ObjectStore;
  /** Changes that are stored already. Without a store, a file with exactly the bytes of one counts as that. */
  saved?: Promise<Change[]>;
  signal?: AbortSignal;
};

/** Hashing failed on files that have changed since they were seen. */
export class FilesMoved extends Error {}

/** The entry of each of these files, which must all exist. One that is as it was last hashed is not read. */
export async function entriesOf(
  reading: ScanResult,
  files: PossibleChange[],
  options: HashOptions,
): Promise<Map<GitPath, Entry>> {
  const { store, saved, signal } = options;
  // What is stored must pass the filters of today.
  const entries =
    saved && !store ? await matchSavedBlobs(reading.repo, files, await saved, signal) : new Map<GitPath, Entry>();
  const unknown: PossibleChange[] = [];
  await forEachYielding(files, (file) => {
    const known = reading.cache.hashed.get(file.path);
    if (known && sameStat(known.stat, file.stat)) entries.set(file.path, known.entry);
    else if (!entries.has(file.path)) unknown.push(file);
  });
  const ids = await hashFiles(reading, unknown, options);
  await forEachYielding(unknown, ({ path, mode }) =>
    entries.set(path, { mode: mode as number, id: ids.get(path) as ObjectId }),
  );
  return entries;
}

/** Those of the files whose blob is their bytes. Git is asked at most once about each, while the rules stay the same. */
async function findPlain(
  { repo, cache }: ScanResult,
  files: PossibleChange[],
  signal?: AbortSignal,
): Promise<Set<GitPath>> {
  const stampOf = attributeStamps(repo);
  const stamps = new Map<GitPath, string | undefined>();
  // Taken before git is asked, so that a change in between shows the next time.
  await forEachYielding(files, ({ path, stat }) => isFile(stat.mode) && stamps.set(path, stampOf(path)));
  const onlyFilesConvert = cache.absentRules.size === 0 && !isOn(repo.config, "core.autocrlf");
  const isKnown = (path: GitPath, stamp: string | undefined): boolean =>
    stamp === NO_RULES ? onlyFilesConvert : stamp !== undefined && stamp === cache.plain.get(path);
  const unasked = [...stamps].flatMap(([path, stamp]) => (isKnown(path, stamp) ? [] : path));
  const converted = await findConverted(repo, unasked, { absentRules: cache.absentRules, signal });
  for (const [path, stamp] of stamps) if (stamp && !converted.has(path)) cache.plain.set(path, stamp);
  return new Set(stamps.keys().filter((path) => !converted.has(path)));
}

/** The store takes the files whose blob is their bytes. Git takes the rest. */
async function hashFiles(
  reading: ScanResult,
  files: PossibleChange[],
  { store, signal }: HashOptions,
): Promise<Map<GitPath, ObjectId>> {
  const { repo, cache } = reading;
  const filterOptions = { absentRules: cache.absentRules, signal };
  try {
    const plain = await findPlain(reading, store ? files : [], signal);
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
