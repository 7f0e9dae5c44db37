import type { IgnoreRules } from "../../git/check-ignore.ts";
import type { EntryTable } from "../../git/entry-table.ts";
import { type GitPath, onDisk, TOP } from "../../git/git-path.ts";
import { type PathList, packPaths } from "../../git/path-list.ts";
import { paced } from "../../system/effort.ts";
import {
  type FileStat,
  newStatRows,
  putStat,
  settle,
  sizeAt,
  statAt,
  statOf,
  toRemember,
} from "../../system/file-stats.ts";
import { spread } from "../../system/threads.ts";
import { type FolderContent, listJob } from "./scan-jobs.ts";
import type { Sheet } from "./seen.ts";
import { lookAt, statAll } from "./stats.ts";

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

/** Most folders have none of most of these, and there is a listing for each folder of each worktree. */
type Listing = {
  stat: FileStat;
  rules?: [GitPath, FileStat][];
  gone?: FolderContent["gone"];
  folders?: GitPath[];
  files?: GitPath[];
  ignored?: GitPath[];
  foreign?: GitPath[];
};

const LISTS = { file: "files", folder: "folders", refused: "foreign" } as const;
const unlessEmpty = <T>(items: T[]): T[] | undefined => (items.length > 0 ? items : undefined);

/** Each folder and then each rule file, with its stat data when it was read. */
type Watch = { paths: GitPath[]; folderCount: number; sheet: Sheet };

/** A longer list would stall the event loop while it is written out for git. */
const NAMES_A_QUESTION = 8192;

/** Remembers what each folder of a working tree holds, and lists again only those that changed. */
export class Folders {
  readonly #table: EntryTable;
  readonly #composeNames: boolean;
  #listings = new Map<GitPath, Listing>();
  #known: { layout: Layout; watch: Watch } | undefined;

  constructor(table: EntryTable, composeNames: boolean) {
    this.#table = table;
    this.#composeNames = composeNames;
  }

  /** `undefined` when an ignore or attributes file changed, so that nothing remembered holds. Do not use it again then, or after a failure. */
  async read(walk: Walk): Promise<Layout | undefined> {
    const stale = new Map<GitPath, Listing | undefined>();
    if (this.#known) {
      const { watch, layout } = this.#known;
      const { unlike } = await lookAt(walk.root, watch.sheet, walk.signal);
      for (const row of unlike) {
        if (row >= watch.folderCount) return undefined;
        stale.set(watch.paths[row], this.#listings.get(watch.paths[row]));
        this.#listings.delete(watch.paths[row]);
      }
      if (stale.size === 0) return layout;
    }

    // From the top down, so that nothing is listed through a folder that became a link.
    const reached = new Map<GitPath, Listing>();
    for (let wave = this.#unlistedFrom([TOP], reached); wave.length > 0; wave = this.#unlistedFrom(wave, reached)) {
      await this.#list(wave, walk);
    }
    for (const [folder, before] of stale) {
      const now = reached.get(folder);
      if (now && now.rules?.length !== before?.rules?.length) return undefined;
    }
    this.#listings = reached;
    this.#known = { layout: layoutOf(reached), watch: watchOf(reached) };
    return this.#known.layout;
  }

  #unlistedFrom(folders: GitPath[], reached: Map<GitPath, Listing>): GitPath[] {
    const unlisted: GitPath[] = [];
    const waiting = [...folders];
    for (const folder of waiting) {
      const listing = this.#listings.get(folder);
      if (!listing) unlisted.push(folder);
      else reached.set(folder, listing);
      for (const below of listing?.folders ?? []) waiting.push(below);
    }
    return unlisted;
  }

  async #list(paths: GitPath[], { root, areIgnored, signal }: Walk): Promise<void> {
    const folders = packPaths(paths);
    const listedAt = Date.now();
    const stats = await statAll(root, folders, signal);
    const input = { root, folders, table: this.#table, composeNames: this.#composeNames };
    const microseconds = (row: number): number => 50 + Math.max(0, sizeAt(stats, row) - 4096) / 20;
    const contents = (await spread(listJob, input, { count: paths.length, microseconds, signal })).flat();

    // Git reads these after their stat data is taken, so wait until no later write could hide behind it.
    const rules = new Map(
      contents.flatMap((content) => content.rules).map((rule) => [rule, statOf(onDisk(root, rule))]),
    );
    const askedAt = await settle(Math.max(0, ...rules.values().map(({ ctimeMs }) => ctimeMs)));

    const unknown: [Listing, FolderContent["unknown"][number]][] = [];
    await paced(contents.entries(), ([row, content]) => {
      const listing: Listing = {
        stat: toRemember(statAt(stats, row), listedAt),
        rules: unlessEmpty(content.rules.map((rule) => [rule, toRemember(rules.get(rule) as FileStat, askedAt)])),
        gone: unlessEmpty(content.gone),
        folders: unlessEmpty(content.trackedFolders),
        foreign: content.foreign ? [paths[row]] : undefined,
      };
      this.#listings.set(paths[row], listing);
      for (const entry of content.unknown) unknown.push([listing, entry]);
    });
    for (let from = 0; from < unknown.length; from += NAMES_A_QUESTION) {
      const names = unknown.slice(from, from + NAMES_A_QUESTION);
      const ignored = await areIgnored(names.map(([, { path }]) => path));
      for (const [n, [listing, { path, kind }]] of names.entries()) {
        // A rule such as ".*" must not turn a repository inside a tracked folder into something to set aside unasked.
        const list = ignored[n] && kind !== "refused" ? "ignored" : LISTS[kind];
        listing[list] ??= [];
        listing[list].push(path);
      }
    }
  }
}

function layoutOf(listings: Map<GitPath, Listing>): Layout {
  const all = [...listings.values()];
  return {
    gone: all.flatMap(({ gone }) => gone ?? []),
    untracked: packPaths(all.flatMap(({ files }) => files ?? []).sort()),
    ignored: all.flatMap(({ ignored }) => ignored ?? []),
    foreign: all.flatMap(({ foreign }) => foreign ?? []),
  };
}

function watchOf(listings: Map<GitPath, Listing>): Watch {
  const rules = [...listings.values()].flatMap(({ rules }) => rules ?? []);
  const paths = [...listings.keys(), ...rules.map(([path]) => path)];
  const stats = newStatRows(paths.length);
  let row = 0;
  for (const { stat } of listings.values()) putStat(stats, row++, stat);
  for (const [, stat] of rules) putStat(stats, row++, stat);
  return { paths, folderCount: listings.size, sheet: { list: packPaths(paths), stats } };
}
