import type { IgnoreRules } from "../../git/check-ignore.ts";
import type { EntryTable } from "../../git/entry-table.ts";
import { type GitPath, isUnder } from "../../git/git-path.ts";
import { type PathList, packPaths, sharedWordsOf } from "../../git/path-list.ts";
import { allOrThrow, forEachYielding } from "../../system/async.ts";
import {
  type FileStat,
  isFolder,
  newStatRows,
  putStat,
  sameStat,
  toRemember,
  UNTRUSTED,
} from "../../system/file-stats.ts";
import { runOnOneThread, runOnThreads } from "../../system/threads.ts";
import { type FolderContent, foldersJob, listJob } from "./list-jobs.ts";
import { judgeNames, type Listing } from "./listing.ts";
import { type StatDiff, type StatTable, seenAt, seenMode, seenSize } from "./stat-diff.ts";
import { compareStats } from "./stats.ts";

/** How the names in a working tree differ from those in its table. */
export type Layout = {
  /** Ranges of table rows that are not on disk. */
  gone: [number, number][];
  /** Sorted. */
  untracked: PathList;
  /** An ignored folder is one entry. */
  ignored: GitPath[];
  /** What git cannot hold: nested repositories, unreadable folders and names that it refuses. */
  foreign: GitPath[];
};

type Walk = { root: string; areIgnored: IgnoreRules; signal?: AbortSignal };

/** An untracked folder has no row to keep its stat data in. */
type Untracked = Listing & { stat: FileStat };

type Known = {
  layout: Layout;
  /** Only those that hold something to note. Most hold their tracked files and nothing else. */
  tracked: Listing[];
  untracked: Untracked[];
  /** The untracked folders and then the rule files, each with its stat data when it was read. */
  watch: StatTable;
};

const unread = (list: PathList): StatTable => ({ list, stats: newStatRows(list.count) });

/** Remembers what each folder of a working tree holds, and lists again only those that changed. */
export class Folders {
  readonly #table: EntryTable;
  readonly #composeNames: boolean;
  /** The tracked folders, each with its stat data when it was listed. */
  #sheet: StatTable | undefined;
  #known: Known | undefined;

  constructor(table: EntryTable, composeNames: boolean) {
    this.#table = table;
    this.#composeNames = composeNames;
  }

  /** `undefined` when an ignore or attributes file changed, so that nothing remembered holds. Do not use it again then, or after a failure. */
  async read(walk: Walk): Promise<Layout | undefined> {
    this.#sheet ??= unread(await runOnOneThread(foldersJob, this.#table, this.#table.count / 10));
    const known = this.#known;
    const lookedAt = Date.now();
    const [seen, watched] = await allOrThrow([
      compareStats(walk.root, this.#sheet, walk),
      known && compareStats(walk.root, known.watch, walk),
    ]);
    if (known && watched?.changedRows.some((row) => row >= known.untracked.length)) return undefined;
    // The top is listed even when it is gone, which must fail and not read as an empty tree.
    const stale = [...seen.changedRows].filter((row) => row === 0 || isFolder(seenMode(seen, row)));
    if (known && stale.length === 0 && watched?.changedRows.length === 0) return known.layout;

    const unchanged = known?.tracked.filter(({ row }) => seen.slots[row] === 0) ?? [];
    const tracked = await this.#listTracked(walk, seen, stale, unchanged, lookedAt);
    const untracked = await this.#listUntracked(
      walk,
      tracked,
      known?.untracked.filter((_, row) => !watched?.slots[row]) ?? [],
    );
    if (known && rulesChanged(known, tracked, untracked)) return undefined;
    this.#known = {
      tracked,
      untracked,
      layout: layoutOf([...tracked, ...untracked]),
      watch: watchOf(tracked, untracked),
    };
    return this.#known.layout;
  }

  async #listTracked(
    walk: Walk,
    seen: StatDiff,
    stale: number[],
    unchanged: Listing[],
    lookedAt: number,
  ): Promise<Listing[]> {
    const contents = await this.#list(walk, seen, stale);
    await forEachYielding(seen.changedRows, (row) => putStat(seen.stats, row, toRemember(seenAt(seen, row), lookedAt)));
    // A folder can still be listed through one that became a link, or under another letter case.
    const gone = new Set([...unchanged, ...contents].flatMap(({ goneFolders }) => goneFolders));
    const isThere = ({ folder }: Listing | FolderContent): boolean => !isUnder(folder, gone);
    for (const listing of [...unchanged, ...contents])
      if (!isThere(listing)) putStat(seen.stats, listing.row, UNTRUSTED);
    return [...unchanged.filter(isThere), ...(await judgeNames(walk.root, contents.filter(isThere), walk.areIgnored))];
  }

  /** From the top down, since an ignored folder is not entered. */
  async #listUntracked(walk: Walk, tracked: Listing[], unchanged: Untracked[]): Promise<Untracked[]> {
    const remembered = new Map(unchanged.map((listing) => [listing.folder, listing]));
    const levels: Untracked[][] = [];
    for (let above = tracked; above.length > 0; above = levels[levels.length - 1]) {
      const folders = above.flatMap(({ folders }) => folders);
      const unlisted = packPaths(folders.filter((folder) => !remembered.has(folder)));
      const lookedAt = Date.now();
      const seen = await compareStats(walk.root, unread(unlisted), walk);
      const contents = await this.#list(walk, seen, [...seen.changedRows]);
      for (const listing of await judgeNames(walk.root, contents, walk.areIgnored)) {
        const stat = listing.goneFolders.length > 0 ? UNTRUSTED : toRemember(seenAt(seen, listing.row), lookedAt);
        remembered.set(listing.folder, { ...listing, stat });
      }
      levels.push(folders.map((folder) => remembered.get(folder) as Untracked));
    }
    return levels.flat();
  }

  async #list({ root, signal }: Walk, seen: StatDiff, rows: number[]): Promise<FolderContent[]> {
    const input = {
      root,
      folders: seen.list,
      rows: sharedWordsOf(rows),
      table: this.#table,
      composeNames: this.#composeNames,
    };
    const microseconds = (n: number): number => 30 + Math.max(0, seenSize(seen, rows[n]) - 4096) / 20;
    return (await runOnThreads(listJob, input, { count: rows.length, microseconds, signal })).flat();
  }
}

/**
 * Whether a rule file came, went or was written while its folder was listed. The ignore file of a new folder has a say
 * in nothing that is remembered.
 */
function rulesChanged(known: Known, tracked: Listing[], untracked: Listing[]): boolean {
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

function layoutOf(all: Listing[]): Layout {
  return {
    gone: all.flatMap(({ gone }) => gone),
    untracked: packPaths(all.flatMap(({ files }) => files).sort()),
    ignored: all.flatMap(({ ignored }) => ignored),
    foreign: all.flatMap(({ foreign }) => foreign),
  };
}

function watchOf(tracked: Listing[], untracked: Untracked[]): StatTable {
  const watched = [
    ...untracked.map(({ folder, stat }) => [folder, stat] as const),
    ...[...tracked, ...untracked].flatMap(({ rules }) => rules),
  ];
  const sheet = unread(packPaths(watched.map(([path]) => path)));
  for (const [row, [, stat]] of watched.entries()) putStat(sheet.stats, row, stat);
  return sheet;
}
