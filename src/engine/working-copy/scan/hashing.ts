import { attributeStamps, NO_RULES } from "../../git/attribute-stamp.ts";
import { isOn } from "../../git/config.ts";
import { findConverted, hashAsGitAdd } from "../../git/filters.ts";
import { type GitPath, onDisk } from "../../git/git-path.ts";
import type { ObjectStore } from "../../git/object-store.ts";
import { type Change, type Entry, isSubmodule, MODE, type ObjectId } from "../../git/objects.ts";
import { inBatches } from "../../system/batches.ts";
import { allEnded, paced } from "../../system/effort.ts";
import { isFile, sameStat, statOf } from "../../system/file-stats.ts";
import { recognize } from "./compare.ts";
import type { Reading } from "./scan.ts";
import type { Suspect } from "./suspects.ts";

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
  reading: Reading,
  files: Suspect[],
  options: HashOptions,
): Promise<Map<GitPath, Entry>> {
  const { store, saved, signal } = options;
  // What is stored must pass the filters of today.
  const entries =
    saved && !store ? await recognize(reading.repo, files, await saved, signal) : new Map<GitPath, Entry>();
  const unknown: Suspect[] = [];
  await paced(files, (file) => {
    const known = reading.memory.hashed.get(file.path);
    if (known && sameStat(known.stat, file.stat)) entries.set(file.path, known.entry);
    else if (!entries.has(file.path)) unknown.push(file);
  });
  const ids = await hashFiles(reading, unknown, options);
  await paced(unknown, ({ path, mode }) => entries.set(path, { mode: mode as number, id: ids.get(path) as ObjectId }));
  return entries;
}

/** Those of the files whose blob is their bytes. Git is asked at most once about each, while the rules stay the same. */
async function findPlain({ repo, memory }: Reading, files: Suspect[], signal?: AbortSignal): Promise<Set<GitPath>> {
  const stampOf = attributeStamps(repo);
  const stamps = new Map<GitPath, string | undefined>();
  // Taken before git is asked, so that a change in between shows the next time.
  await paced(files, ({ path, stat }) => isFile(stat.mode) && stamps.set(path, stampOf(path)));
  const onlyFilesConvert = memory.absentRules.size === 0 && !isOn(repo.config, "core.autocrlf");
  const isKnown = (path: GitPath, stamp: string | undefined): boolean =>
    stamp === NO_RULES ? onlyFilesConvert : stamp !== undefined && stamp === memory.plain.get(path);
  const unasked = [...stamps].flatMap(([path, stamp]) => (isKnown(path, stamp) ? [] : path));
  const converted = await findConverted(repo, unasked, { absentRules: memory.absentRules, signal });
  for (const [path, stamp] of stamps) if (stamp && !converted.has(path)) memory.plain.set(path, stamp);
  return new Set(stamps.keys().filter((path) => !converted.has(path)));
}

/** The store takes the files whose blob is their bytes. Git takes the rest. */
async function hashFiles(
  reading: Reading,
  files: Suspect[],
  { store, signal }: HashOptions,
): Promise<Map<GitPath, ObjectId>> {
  const { repo, memory } = reading;
  const filterOptions = { absentRules: memory.absentRules, signal };
  try {
    const plain = await findPlain(reading, store ? files : [], signal);
    const forGit = files
      .filter(({ path }) => !plain.has(path))
      // Git would take a file that replaced a submodule for that submodule.
      .map(({ path, mode, previous }) => ({
        path,
        previous: isSubmodule(previous) === (mode === MODE.submodule) ? previous : undefined,
      }));
    const [plainIds = [], gitIds] = await allEnded([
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
