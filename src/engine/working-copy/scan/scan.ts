// A scan tells how a working tree differs from its index, for the snapshot, the watch on the checkout, the capture and
// the removal's proof. It goes in four steps:
//
//   1. Read the index into a table (indexed.ts).
//   2. List the folders for missing and untracked names, and ask git which are ignored (folders.ts).
//   3. `lstat` every file, and keep the stat data that differs from the index's (stats.ts).
//   4. Read the files whose stat data is new (possible-changes.ts), and hash those that changed (hash-changes.ts).
//
// This file runs the first three, which read no file's content. The next scan reuses the table and every unchanged listing.
import { join } from "node:path";
import PQueue from "p-queue";
import { type IgnoreRules, withIgnoreRules } from "../../git/check-ignore.ts";
import { isOn, userRuleFiles } from "../../git/config.ts";
import { outerAttributeFiles } from "../../git/filters.ts";
import { type GitPath, isUnder, upwardsFrom } from "../../git/git-path.ts";
import { type AbsentRules, indexPath, withRulesIndex } from "../../git/index-file.ts";
import type { KnownIndex } from "../../git/index-writer.ts";
import type { CommitId, Entry } from "../../git/objects.ts";
import type { Repo } from "../../git/repo.ts";
import { allOrThrow } from "../../system/async.ts";
import { type FileStat, type StatRows, stampOf, statOf } from "../../system/file-stats.ts";
import { FolderCache, type Layout } from "./folders.ts";
import { absentRulesOf, type Indexed, readIndexed } from "./indexed.ts";
import type { StatDiff } from "./stat-diff.ts";
import { compareStats, statAll } from "./stats.ts";

/** What to scan, and what to compare it with. */
export type Target = {
  repo: Repo;
  /** The commit that the files are compared with. */
  reference: CommitId | undefined;
  /** Paths that count as ignored whatever the rules say. */
  alsoIgnored?: ReadonlySet<GitPath>;
  /**
   * Whether the reference's files escape all ignore rules. Otherwise `git rm --cached` and a new rule would read as a
   * deletion.
   */
  keepsReference?: boolean;
  /** More files that escape the rules. */
  notIgnored?: readonly GitPath[];
};

/** What scans of a working tree share for as long as its index, its settings and its rules stay the same. */
export type ScanCache = Indexed & {
  absentRules: AbsentRules;
  folders: FolderCache;
  /** Files that differ from the index, as they were last hashed. */
  hashed: Map<GitPath, { stat: FileStat; entry: Entry }>;
};

export type ScanResult = Target & {
  cache: ScanCache;
  layout: Layout;
  /** The stat data of the files in the index. */
  tracked: StatDiff;
  /** One row for each of `layout.untracked`. */
  untrackedStats: StatRows;
};

/** Everything outside the working tree that a cache depends on. A new key voids the cache. */
function cacheKeyOf({ repo, reference, alsoIgnored = new Set(), notIgnored }: Target): string {
  const ignoreFiles = [join(repo.commonDir, "info", "exclude"), userRuleFiles(repo.config, repo.top).ignore];
  const ruleFiles = [...ignoreFiles, ...outerAttributeFiles(repo)];
  const { ctimeMs, ino, size } = statOf(indexPath(repo));
  return JSON.stringify([
    repo.top,
    reference,
    [...repo.config],
    [...alsoIgnored],
    notIgnored,
    ctimeMs,
    ino,
    size,
    ruleFiles.map(stampOf),
  ]);
}

/** `since` is a `performance.now()`. Any scan that began then or later will do, so that callers can share one. */
export type ReadOptions = { signal?: AbortSignal; since?: number };

/** The scans of one working tree, with their cache. They run one at a time. */
export class Scan {
  readonly #queue = new PQueue({ concurrency: 1 });
  #known: { cacheKey: string; cache: ScanCache; last?: { began: number; scanned: ScanResult } } | undefined;
  #index: KnownIndex | undefined;

  read(target: Target, { signal, since = performance.now() }: ReadOptions = {}): Promise<ScanResult> {
    return this.#queue.add(async () => {
      const [cacheKey, began] = [cacheKeyOf(target), performance.now()];
      const known = this.#known?.cacheKey === cacheKey ? this.#known : undefined;
      if (known?.last && known.last.began >= since) return known.last.scanned;
      // A scan that fails halfway leaves nothing to trust.
      this.#known = undefined;
      let scanned = known && (await scanFromCache(target, known.cache, signal));
      while (!scanned) scanned = await scanFromCache(target, await this.#newCache(target, signal), signal);
      this.#known = { cacheKey, cache: scanned.cache, last: { began, scanned } };
      return scanned;
    });
  }

  /** Fills the cache of a new worktree ahead of its first scan, from the index that was just written. */
  prepare(target: Target, written: KnownIndex): Promise<void> {
    this.#index = written;
    return this.#queue.add(async () => {
      const cacheKey = cacheKeyOf(target);
      const cache = await this.#newCache(target);
      const root = target.repo.top;
      await withRules(target, cache, undefined, (areIgnored) => cache.folders.read({ root, areIgnored }));
      this.#known = { cacheKey, cache };
    });
  }

  /** Drops the cache. The next scan starts afresh. */
  forget(): void {
    this.#known = undefined;
    this.#index = undefined;
  }

  /** A `Scan` with an empty cache. It reuses a worktree's table only while the index has the very same bytes. */
  anew(): Scan {
    const fresh = new Scan();
    fresh.#index = this.#index;
    return fresh;
  }

  async #newCache({ repo, reference }: Target, signal?: AbortSignal): Promise<ScanCache> {
    const { digest, ...indexed } = await readIndexed(repo, reference, { signal, known: this.#index });
    const { table } = indexed;
    if (digest !== undefined) this.#index = { digest, table };
    const composeNames = process.platform === "darwin" && isOn(repo.config, "core.precomposeunicode");
    const folders = new FolderCache(table, { composeNames, ignoreCase: isOn(repo.config, "core.ignorecase") });
    return { ...indexed, absentRules: absentRulesOf(table), folders, hashed: new Map() };
  }
}

/** Gives `work` git's ignore rules, with the target's exceptions to them. */
function withRules<T>(
  { repo, keepsReference, notIgnored = [], alsoIgnored = new Set() }: Target,
  cache: ScanCache,
  signal: AbortSignal | undefined,
  work: (areIgnored: IgnoreRules) => Promise<T>,
): Promise<T> {
  const ofReference = keepsReference ? [...cache.staged].flatMap(([path, before]) => (before ? path : [])) : [];
  const neverIgnored = new Set([...ofReference, ...notIgnored].flatMap((path) => [...upwardsFrom(path)]));
  return withRulesIndex(repo, cache.absentRules, (index) =>
    withIgnoreRules(repo, { index, signal }, (gitIgnores) =>
      work(async (paths) =>
        (await gitIgnores(paths)).map(
          (ignored, n) => (ignored && !neverIgnored.has(paths[n])) || isUnder(paths[n], alsoIgnored),
        ),
      ),
    ),
  );
}

function scanFromCache(target: Target, cache: ScanCache, signal?: AbortSignal): Promise<ScanResult | undefined> {
  return withRules(target, cache, signal, (areIgnored) => scanWith(target, cache, signal, areIgnored));
}

/** Scans a working tree again after it was moved to `top`. Git is not asked, so any new name counts as untracked. */
export function rescanAt(scanned: ScanResult, top: string): Promise<ScanResult | undefined> {
  const ignored = new Set(scanned.layout.ignored);
  const target = { ...scanned, repo: { ...scanned.repo, top } };
  return scanWith(target, scanned.cache, undefined, async (paths) => paths.map((path) => ignored.has(path)));
}

/** Lists the folders and runs `lstat` side by side. Gives `undefined` if the rules changed since `cache` was made. */
async function scanWith(
  target: Target,
  cache: ScanCache,
  signal: AbortSignal | undefined,
  areIgnored: IgnoreRules,
): Promise<ScanResult | undefined> {
  const root = target.repo.top;
  const { table } = cache;
  const listUntracked = async (): Promise<Pick<ScanResult, "layout" | "untrackedStats"> | undefined> => {
    const layout = await cache.folders.read({ root, areIgnored, signal });
    return layout && { layout, untrackedStats: await statAll(root, layout.untracked, signal) };
  };
  const listing = listUntracked();
  // `lstat` finds a file through a folder that became a link, or under another letter case.
  const gone = listing.then(
    (listed) => listed?.layout.gone ?? [],
    () => [],
  );
  const [listed, tracked] = await allOrThrow([
    listing,
    compareStats(root, { list: table, stats: table.stats }, { signal, gone }),
  ]);
  return listed && { ...target, ...listed, cache, tracked };
}
