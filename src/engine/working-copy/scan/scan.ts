// One scan serves the snapshot, the watch on the checkout, the capture and the proof. It reads no file's content.
import { join } from "node:path";
import PQueue from "p-queue";
import { type IgnoreRules, withIgnoreRules } from "../../git/check-ignore.ts";
import { isOn, userRuleFiles } from "../../git/config.ts";
import { outerAttributeFiles } from "../../git/filters.ts";
import { type GitPath, isUnder, upwardsFrom } from "../../git/git-path.ts";
import { type AbsentRules, indexPath, withRulesIndex } from "../../git/index-file.ts";
import type { WrittenIndex } from "../../git/index-writer.ts";
import type { CommitId, Entry } from "../../git/objects.ts";
import type { Repo } from "../../git/repo.ts";
import { allOrThrow } from "../../system/async.ts";
import { type FileStat, type StatRows, stampOf, statOf } from "../../system/file-stats.ts";
import { FolderCache, type Layout } from "./folders.ts";
import { absentRulesOf, type Indexed, readIndexed } from "./indexed.ts";
import type { StatDiff } from "./stat-diff.ts";
import { compareStats, statAll } from "./stats.ts";

export type Target = {
  repo: Repo;
  /** The commit that changes are told against. */
  reference: CommitId | undefined;
  /** Paths that count as ignored whatever the rules say. */
  alsoIgnored?: ReadonlySet<GitPath>;
  /** No rule hides a file of the reference. Otherwise `git rm --cached` and a new rule would read as its deletion. */
  keepsReference?: boolean;
};

/** What is remembered of a working tree for as long as its index, its settings and its rules stay the same. */
export type ScanCache = Indexed & {
  absentRules: AbsentRules;
  folders: FolderCache;
  /** Files that differ from the index, as they were last hashed. */
  hashed: Map<GitPath, { stat: FileStat; entry: Entry }>;
};

export type ScanResult = Target & {
  cache: ScanCache;
  layout: Layout;
  /** The files of the table. */
  tracked: StatDiff;
  /** One row for each of `layout.untracked`. */
  untrackedStats: StatRows;
};

/** All that a memory rests on, apart from what lies in the working tree. */
function cacheKeyOf({ repo, reference, alsoIgnored = new Set() }: Target): string {
  const ignoreFiles = [join(repo.commonDir, "info", "exclude"), userRuleFiles(repo.config, repo.top).ignore];
  const ruleFiles = [...ignoreFiles, ...outerAttributeFiles(repo)];
  const { ctimeMs, ino, size } = statOf(indexPath(repo));
  return JSON.stringify([
    repo.top,
    reference,
    [...repo.config],
    [...alsoIgnored],
    ctimeMs,
    ino,
    size,
    ruleFiles.map(stampOf),
  ]);
}

/** `since` is a `performance.now()`. Any reading that began then or later will do, so callers can share one. */
export type ReadOptions = { signal?: AbortSignal; since?: number };

/** Reads one working tree again and again, and looks only at what may have changed. */
export class Scan {
  readonly #queue = new PQueue({ concurrency: 1 });
  #known: { cacheKey: string; cache: ScanCache; last?: { began: number; scanned: ScanResult } } | undefined;
  #written: WrittenIndex | undefined;

  read(target: Target, { signal, since = performance.now() }: ReadOptions = {}): Promise<ScanResult> {
    return this.#queue.add(async () => {
      const [cacheKey, began] = [cacheKeyOf(target), performance.now()];
      const known = this.#known?.cacheKey === cacheKey ? this.#known : undefined;
      if (known?.last && known.last.began >= since) return known.last.scanned;
      // A scan that fails halfway leaves nothing to trust.
      this.#known = undefined;
      let scanned = known && (await scan(target, known.cache, signal));
      while (!scanned) scanned = await scan(target, await this.#newCache(target, signal), signal);
      this.#known = { cacheKey, cache: scanned.cache, last: { began, scanned } };
      return scanned;
    });
  }

  /** For a new worktree: takes the index as it was written, and lists the folders ahead of the first reading. */
  prepare(target: Target, written: WrittenIndex): Promise<void> {
    this.#written = written;
    return this.#queue.add(async () => {
      const cacheKey = cacheKeyOf(target);
      const cache = await this.#newCache(target);
      const root = target.repo.top;
      await withRules(target, cache, undefined, (areIgnored) => cache.folders.read({ root, areIgnored }));
      this.#known = { cacheKey, cache };
    });
  }

  /** Gives back the memory. The next reading starts afresh. */
  forget(): void {
    this.#known = undefined;
    this.#written = undefined;
  }

  /** A scan that rests on no stat data. It shares the written table only while the index has the very same bytes. */
  anew(): Scan {
    const fresh = new Scan();
    fresh.#written = this.#written;
    return fresh;
  }

  async #newCache({ repo, reference }: Target, signal?: AbortSignal): Promise<ScanCache> {
    const indexed = await readIndexed(repo, reference, { signal, written: this.#written });
    const { table } = indexed;
    if (table !== this.#written?.table) this.#written = undefined;
    const composeNames = process.platform === "darwin" && isOn(repo.config, "core.precomposeunicode");
    const folders = new FolderCache(table, { composeNames, ignoreCase: isOn(repo.config, "core.ignorecase") });
    return { ...indexed, absentRules: absentRulesOf(table), folders, hashed: new Map() };
  }
}

function withRules<T>(
  { repo, keepsReference, alsoIgnored = new Set() }: Target,
  cache: ScanCache,
  signal: AbortSignal | undefined,
  work: (areIgnored: IgnoreRules) => Promise<T>,
): Promise<T> {
  const ofReference = keepsReference ? [...cache.staged].filter(([, before]) => before) : [];
  const neverIgnored = new Set(ofReference.flatMap(([path]) => [...upwardsFrom(path)]));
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

function scan(target: Target, cache: ScanCache, signal?: AbortSignal): Promise<ScanResult | undefined> {
  return withRules(target, cache, signal, (areIgnored) => scanWith(target, cache, signal, areIgnored));
}

/** The same working tree in its new place, without asking git: a new name counts as untracked. */
export function rescanAt(scanned: ScanResult, top: string): Promise<ScanResult | undefined> {
  const ignored = new Set(scanned.layout.ignored);
  const target = { ...scanned, repo: { ...scanned.repo, top } };
  return scanWith(target, scanned.cache, undefined, async (paths) => paths.map((path) => ignored.has(path)));
}

/** `undefined` when the rules changed since `cache` was made. */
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
