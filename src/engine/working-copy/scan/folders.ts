import type { IgnoreRules } from "../../git/check-ignore.ts";
import { type EntryTable, SKIP_WORKTREE } from "../../git/entry-table.ts";
import { type GitPath, isUnder, lowerCase, onDisk, parentOf, upwardsFrom } from "../../git/git-path.ts";
import { type PathList, PathReader, packPaths, sharedWordsOf } from "../../git/path-list.ts";
import { allOrThrow, forEachYielding } from "../../system/async.ts";
import {
  type FileStat,
  isFolder,
  newStatRows,
  putStat,
  sameStat,
  settle,
  statOf,
  toRemember,
  UNTRUSTED,
} from "../../system/file-stats.ts";
import { runOnOneThread, runOnThreads } from "../../system/threads.ts";
import { type FolderContent, foldersJob, listJob } from "./list-jobs.ts";
import { type StatDiff, type StatTable, seenAt, seenMode, seenSize } from "./stat-diff.ts";
import { compareStats } from "./stats.ts";

/** How the names in a working tree differ from those in its index. */
export type Layout = {
  /** Ranges of index rows whose files are not on disk. */
  gone: [number, number][];
  /** The untracked files that are not ignored, sorted. */
  untracked: PathList;
  /** The ignored paths. An ignored folder is one entry, and is not entered. */
  ignored: GitPath[];
  /** What git cannot hold: nested repositories, unreadable folders and names that it refuses. */
  foreign: GitPath[];
  /** The files among `untracked` that git tracks in another letter case, each with its table row. */
  otherCase: ReadonlyMap<GitPath, number>;
};

/** The settings by which git takes a name on disk for a differently spelt one in the index. */
type NameRules = { composeNames: boolean; ignoreCase: boolean };

type FolderScanOptions = { root: string; areIgnored: IgnoreRules; signal?: AbortSignal };

/** The listing of an untracked folder, with the folder's stat data when it was listed. */
type UntrackedFolder = FolderListing & { stat: FileStat };

type ListedFolders = {
  layout: Layout;
  /** The tracked folders that differ from the index or hold a rule file. Most do neither, and are not kept. */
  tracked: FolderListing[];
  untracked: UntrackedFolder[];
  /** What to `lstat` in the next scan: the untracked folders and then the rule files, with their stat data when read. */
  watch: StatTable;
};

const withoutStats = (list: PathList): StatTable => ({ list, stats: newStatRows(list.count) });

/** Caches what each folder of a working tree holds, and lists again only those whose stat data changed. */
export class FolderCache {
  readonly #table: EntryTable;
  readonly #names: NameRules;
  /** The tracked folders, each with its stat data when it was listed. */
  #trackedFolders: StatTable | undefined;
  #known: ListedFolders | undefined;

  constructor(table: EntryTable, names: NameRules) {
    this.#table = table;
    this.#names = names;
  }

  /**
   * Lists what changed since the last call. Gives `undefined` if an ignore or attributes file changed, which voids the
   * cache. Do not use it again after that, or after a failure.
   */
  async read(options: FolderScanOptions): Promise<Layout | undefined> {
    this.#trackedFolders ??= withoutStats(await runOnOneThread(foldersJob, this.#table, this.#table.count / 10));
    const known = this.#known;
    const listedAt = Date.now();
    const [seen, watched] = await allOrThrow([
      compareStats(options.root, this.#trackedFolders, options),
      known && compareStats(options.root, known.watch, options),
    ]);
    if (known && watched?.changedRows.some((row) => row >= known.untracked.length)) return undefined;
    // The top is listed even when it is gone, which must fail and not read as an empty tree.
    const stale = [...seen.changedRows].filter((row) => row === 0 || isFolder(seenMode(seen, row)));
    if (known && stale.length === 0 && watched?.changedRows.length === 0) return known.layout;

    const unchanged = known?.tracked.filter(({ row }) => seen.slots[row] === 0) ?? [];
    const { kept, contents } = await this.#listTracked(options, seen, stale, unchanged, listedAt);
    const missing = await findMissing(this.#table, this.#names.ignoreCase ? [...kept, ...contents] : []);
    // No ignore rule applies to what git tracks, in whichever letter case it lies on disk.
    const areIgnored: IgnoreRules = async (paths) =>
      (await options.areIgnored(paths)).map((ignored, n) => ignored && !inOtherCase(missing, paths[n]));
    const tracked = [...kept, ...(await classifyNames(options.root, contents, areIgnored))];
    const untracked = await this.#listUntracked(
      { ...options, areIgnored },
      tracked,
      known?.untracked.filter((_, row) => !watched?.slots[row]) ?? [],
    );
    if (known && rulesChanged(known, tracked, untracked)) return undefined;
    this.#known = {
      tracked,
      untracked,
      layout: layoutOf([...tracked, ...untracked], missing),
      watch: watchOf(tracked, untracked),
    };
    return this.#known.layout;
  }

  /** Lists the `stale` folders. Of those and of the `unchanged`, it gives the ones that are still in the working tree. */
  async #listTracked(
    options: FolderScanOptions,
    seen: StatDiff,
    stale: number[],
    unchanged: FolderListing[],
    listedAt: number,
  ): Promise<{ kept: FolderListing[]; contents: FolderContent[] }> {
    const contents = await this.#list(options, seen, stale);
    await forEachYielding(seen.changedRows, (row) => putStat(seen.stats, row, toRemember(seenAt(seen, row), listedAt)));
    // A folder can still be listed through one that became a link, or under another letter case.
    const gone = new Set([...unchanged, ...contents].flatMap(({ goneFolders }) => goneFolders));
    const isThere = ({ folder }: FolderListing | FolderContent): boolean => !isUnder(folder, gone);
    for (const listing of [...unchanged, ...contents])
      if (!isThere(listing)) putStat(seen.stats, listing.row, UNTRUSTED);
    return { kept: unchanged.filter(isThere), contents: contents.filter(isThere) };
  }

  /** Lists the untracked folders level by level, since git must first say which are ignored and so not entered. */
  async #listUntracked(
    options: FolderScanOptions,
    tracked: FolderListing[],
    unchanged: UntrackedFolder[],
  ): Promise<UntrackedFolder[]> {
    const remembered = new Map(unchanged.map((listing) => [listing.folder, listing]));
    const levels: UntrackedFolder[][] = [];
    for (let above = tracked; above.length > 0; above = levels[levels.length - 1]) {
      const folders = above.flatMap(({ folders }) => folders);
      const unlisted = packPaths(folders.filter((folder) => !remembered.has(folder)));
      const listedAt = Date.now();
      const seen = await compareStats(options.root, withoutStats(unlisted), options);
      const contents = await this.#list(options, seen, [...seen.changedRows]);
      for (const listing of await classifyNames(options.root, contents, options.areIgnored)) {
        const stat = listing.goneFolders.length > 0 ? UNTRUSTED : toRemember(seenAt(seen, listing.row), listedAt);
        remembered.set(listing.folder, { ...listing, stat });
      }
      levels.push(folders.map((folder) => remembered.get(folder) as UntrackedFolder));
    }
    return levels.flat();
  }

  async #list({ root, signal }: FolderScanOptions, seen: StatDiff, rows: number[]): Promise<FolderContent[]> {
    const input = {
      root,
      folders: seen.list,
      rows: sharedWordsOf(rows),
      table: this.#table,
      composeNames: this.#names.composeNames,
    };
    const microseconds = (n: number): number => 30 + Math.max(0, seenSize(seen, rows[n]) - 4096) / 20;
    return (await runOnThreads(listJob, input, { count: rows.length, microseconds, signal })).flat();
  }
}

/**
 * Whether an ignore or attributes file came, went or changed since the last listing. The ignore file of a new folder
 * does not count, since it covers no cached name.
 */
function rulesChanged(known: ListedFolders, tracked: FolderListing[], untracked: FolderListing[]): boolean {
  const before = new Map([...known.tracked, ...known.untracked].flatMap(({ rules }) => rules));
  const oldFolders = new Set(known.untracked.map(({ folder }) => folder));
  const now = [
    ...tracked.flatMap(({ rules }) => rules),
    ...untracked.flatMap(({ folder, rules }) =>
      rules.filter(([path]) => oldFolders.has(folder) || !/ignore$/i.test(path)),
    ),
  ];
  return now.length !== before.size || now.some(([path, stat]) => !sameStat(stat, before.get(path) ?? UNTRUSTED));
}

/** Tracked paths that are not on disk as the index spells them, by their lower case. A folder has no `row`. */
type MissingPaths = Map<string, { path: GitPath; row?: number }>;

async function findMissing(table: EntryTable, folders: Pick<FolderContent, "gone">[]): Promise<MissingPaths> {
  const paths = new PathReader(table);
  const missing: MissingPaths = new Map();
  function* goneRows(): Generator<number> {
    for (const [from, to] of folders.flatMap(({ gone }) => gone)) for (let row = from; row < to; row++) yield row;
  }
  await forEachYielding(goneRows(), (row) => {
    if (table.flags[row] & SKIP_WORKTREE) return;
    const path = paths.at(row);
    missing.set(lowerCase(path), { path, row });
    for (const folder of upwardsFrom(parentOf(path))) missing.set(lowerCase(folder), { path: folder });
  });
  return missing;
}

/** The missing tracked path that differs from this one in letter case alone. */
function inOtherCase(missing: MissingPaths, path: GitPath): { row?: number } | undefined {
  const tracked = missing.size > 0 ? missing.get(lowerCase(path)) : undefined;
  return tracked?.path === path ? undefined : tracked;
}

function layoutOf(all: FolderListing[], missing: MissingPaths): Layout {
  const untracked = all.flatMap(({ files }) => files).sort();
  const otherCase = new Map<GitPath, number>();
  for (const path of untracked) {
    const row = inOtherCase(missing, path)?.row;
    if (row !== undefined) otherCase.set(path, row);
  }
  return {
    gone: all.flatMap(({ gone }) => gone),
    untracked: packPaths(untracked),
    otherCase,
    ignored: all.flatMap(({ ignored }) => ignored),
    foreign: all.flatMap(({ foreign }) => foreign),
  };
}

function watchOf(tracked: FolderListing[], untracked: UntrackedFolder[]): StatTable {
  const watched = [
    ...untracked.map(({ folder, stat }) => [folder, stat] as const),
    ...[...tracked, ...untracked].flatMap(({ rules }) => rules),
  ];
  const expected = withoutStats(packPaths(watched.map(([path]) => path)));
  for (const [row, [, stat]] of watched.entries()) putStat(expected.stats, row, stat);
  return expected;
}

/** How one folder differs from the index, with its unknown names sorted by git's ignore rules. */
type FolderListing = Pick<FolderContent, "folder" | "row" | "gone" | "goneFolders"> & {
  /** Each ignore and attributes file, with its stat data when git read it. */
  rules: [GitPath, FileStat][];
  /** The untracked subfolders that git would enter. */
  folders: GitPath[];
  files: GitPath[];
  ignored: GitPath[];
  foreign: GitPath[];
};

const LISTS = { file: "files", folder: "folders", refused: "foreign" } as const;
/** How many names go to git at once. A longer list would stall the event loop while it is written out. */
const NAMES_PER_CALL = 8192;

/** Asks git which of the unknown names are ignored, and sorts them into each folder's lists. */
async function classifyNames(
  root: string,
  contents: FolderContent[],
  areIgnored: IgnoreRules,
): Promise<FolderListing[]> {
  // Git reads the rule files after their stat data is taken. The wait ensures that a later write changes that data.
  const stats = new Map(contents.flatMap(({ rules }) => rules).map((rule) => [rule, statOf(onDisk(root, rule))]));
  const askedAt = await settle(stats.values().reduce((newest, { ctimeMs }) => Math.max(newest, ctimeMs), 0));

  const listings = contents.map(
    ({ folder, row, gone, goneFolders, rules, foreign }): FolderListing => ({
      folder,
      row,
      gone,
      goneFolders,
      folders: [],
      files: [],
      ignored: [],
      rules: rules.map((rule) => [rule, toRemember(stats.get(rule) as FileStat, askedAt)]),
      foreign: foreign ? [folder] : [],
    }),
  );
  const unknown = contents.flatMap((content, n) => content.unknown.map((entry) => [listings[n], entry] as const));
  for (let from = 0; from < unknown.length; from += NAMES_PER_CALL) {
    const names = unknown.slice(from, from + NAMES_PER_CALL);
    const ignored = await areIgnored(names.map(([, { path }]) => path));
    for (const [n, [listing, { path, kind }]] of names.entries()) {
      // A rule such as ".*" must not turn a repository inside a tracked folder into something to set aside unasked.
      listing[ignored[n] && kind !== "refused" ? "ignored" : LISTS[kind]].push(path);
    }
  }
  return listings;
}
