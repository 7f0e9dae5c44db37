// Turns a reading into object ids, hashing only what changed.
import { entryAt, type TableRow } from "../git/entry-table.ts";
import { findConverted, hashAsGitAdd } from "../git/filters.ts";
import { type GitPath, onDisk } from "../git/git-path.ts";
import type { ObjectStore } from "../git/object-store.ts";
import { type Change, type Entry, isSubmodule, MODE, type ObjectId, sameEntry } from "../git/objects.ts";
import { PathReader } from "../git/path-list.ts";
import { allEnded, type Effort, paced } from "../system/effort.ts";
import { isFile, putStat, sameStat, statOf, toRemember } from "../system/file-stats.ts";
import type { Indexed, Reading } from "./scan.ts";
import { findSuspects, type Suspect } from "./suspects.ts";

/** A path that is about to differ from the reference, and the mode it would have unless it is deleted. */
export type Candidate = { path: GitPath; mode: number | undefined; before: Entry | undefined };

export type IdentifyOptions = Effort & {
  /** Takes the new blobs. Without one, ids are worked out and nothing is written. */
  store?: ObjectStore;
  /** Reads every file, whatever its stat data says. */
  exact?: boolean;
  /** Picks paths to leave as the reference has them. Their content is not stored. */
  withhold?: (candidates: Candidate[]) => Promise<ReadonlySet<GitPath>>;
};

export type Identified = {
  reading: Reading;
  /** Where the working tree differs from the reference. */
  changes: Change[];
  /** Where it differs from the index's table. */
  edits: Map<GitPath, TableRow | undefined>;
  withheld: ReadonlySet<GitPath>;
};

/** What the index holds for each path where it differs from the reference. */
export function stagedChanges({ table, staged }: Indexed): Change[] {
  const paths = new PathReader(table);
  return [...staged].map(([path, before]) => {
    const row = paths.find(path);
    return { path, before, after: row < 0 ? undefined : entryAt(table, row) };
  });
}

const ATTEMPTS = 4;

/** Reads again when a file went away or changed under the hashing, as a build's or an editor's files do. */
export async function readAndIdentify(read: () => Promise<Reading>, options: IdentifyOptions): Promise<Identified> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await identify(await read(), options);
    } catch (error) {
      const moved = error instanceof FilesMoved || (error as NodeJS.ErrnoException).code === "ENOENT";
      if (!moved || attempt === ATTEMPTS) throw error;
    }
  }
}

class FilesMoved extends Error {}

async function identify(reading: Reading, options: IdentifyOptions): Promise<Identified> {
  const { memory } = reading;
  const { suspects, readAt } = await findSuspects(reading, options.exact ?? false, options);

  const changes = new Map(stagedChanges(memory).map((change) => [change.path, change]));
  const modes = new Map([...changes].map(([path, { after }]) => [path, after?.mode]));
  await paced(suspects, ({ path, mode, previous }) => {
    changes.set(path, { path, before: memory.staged.has(path) ? memory.staged.get(path) : previous, after: undefined });
    modes.set(path, mode);
  });
  const candidates = (): Candidate[] =>
    [...modes].map(([path, mode]) => ({ path, mode, before: changes.get(path)?.before }));
  const withheld = (await options.withhold?.(candidates())) ?? new Set();
  for (const path of withheld) changes.delete(path);

  const present = suspects.filter(({ path, mode }) => mode !== undefined && !withheld.has(path));
  const entries = await entriesOf(reading, present, options);

  const tracked = new PathReader(memory.table);
  const edits = new Map<GitPath, TableRow | undefined>();
  const hashed: typeof memory.hashed = new Map();
  await paced(suspects, ({ path, stat, previous }) => {
    const [entry, change] = [entries.get(path), changes.get(path)];
    if (change) change.after = entry;
    const row = entry && { entry, stat: toRemember(stat, readAt) };
    if (row && sameEntry(entry, previous)) return putStat(memory.table.stats, tracked.find(path), row.stat);
    edits.set(path, row);
    if (row && !isSubmodule(entry)) hashed.set(path, row);
  });
  memory.hashed = hashed;
  return {
    reading,
    changes: [...changes.values()].filter(({ before, after }) => !sameEntry(before, after)),
    edits,
    withheld,
  };
}

async function entriesOf(reading: Reading, files: Suspect[], options: IdentifyOptions): Promise<Map<GitPath, Entry>> {
  const entries = new Map<GitPath, Entry>();
  await paced(files, ({ path, stat }) => {
    const known = reading.memory.hashed.get(path);
    if (known && sameStat(known.stat, stat)) entries.set(path, known.entry);
  });
  const hashInto = async (unknown: Suspect[]): Promise<void> => {
    const ids = await hashFiles(reading, unknown, options);
    await paced(unknown, ({ path, mode }) =>
      entries.set(path, { mode: mode as number, id: ids.get(path) as ObjectId }),
    );
  };
  // No ref need hold a remembered blob, so `git gc` may have deleted it. Git would accept a tree without it.
  const [pruned] = await allEnded([
    options.store?.missing([...entries.values()].map(({ id }) => id)).then((ids) => new Set(ids)),
    hashInto(files.filter(({ path }) => !entries.has(path))),
  ]);
  if (pruned?.size) await hashInto(files.filter(({ path }) => pruned.has(entries.get(path)?.id as ObjectId)));
  return entries;
}

async function hashFiles(
  { repo, memory }: Reading,
  files: Suspect[],
  { store, signal }: IdentifyOptions,
): Promise<Map<GitPath, ObjectId>> {
  const filterOptions = { absentRules: memory.absentRules, signal };
  const regular = store ? files.filter(({ stat }) => isFile(stat.mode)).map(({ path }) => path) : [];
  try {
    const converted = await findConverted(repo, regular, filterOptions);
    const plain = new Set(regular.filter((path) => !converted.has(path)));
    const forGit = files
      .filter(({ path }) => !plain.has(path))
      // Git would take a file that replaced a submodule for that submodule.
      .map(({ path, mode, previous }) => ({
        path,
        previous: isSubmodule(previous) === (mode === MODE.submodule) ? previous : undefined,
      }));
    const [plainIds = [], gitIds] = await allEnded([
      store?.writeFiles([...plain], signal),
      hashAsGitAdd(repo, forGit, { ...filterOptions, write: store !== undefined }),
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
