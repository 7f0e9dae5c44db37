import { isOn } from "../git/config.ts";
import { type GitPath, listGitPaths, nameOf } from "../git/git-path.ts";
import { type PathList, packPaths } from "../git/path-list.ts";
import { listStash } from "../git/stash.ts";
import type { Paths } from "../outcomes.ts";
import { allOrThrow } from "../system/async.ts";
import { FOLDER, isFolder, modeAt, putStat, sameApartFromCtime, sameStat } from "../system/file-stats.ts";
import { statChanges, statTablesOf } from "./scan/stat-changes.ts";
import { asSeen, type StatDiff } from "./scan/stat-diff.ts";
import { statAll } from "./scan/stats.ts";
import { OwnWrites } from "./update/own-writes.ts";
import { DRAFT_NAME } from "./update/write.ts";
import type { WorkingCopy } from "./working-copy.ts";

export type CheckoutChanges = {
  sourceChanges: Paths | { error: unknown };
  /** What `refs/stash` names now, or "" for nothing. Set only if that changed. */
  stash?: string;
};

type Observation = { statTables: StatDiff[]; ignored: PathList; stash: string; trustsCtime: boolean };

/**
 * Tells which files of the checkout changed during a run, by stat data alone. That covers what was ignored at the start,
 * but nothing inside an ignored folder. The engine's own applies and undos are left out. Neither step rejects.
 */
export class Watch {
  /** Resolves once the checkout has been read, so that any later change shows. */
  readonly started: Promise<unknown>;
  /** After `finish()`: all the changed paths that existed at the start. */
  replaced: GitPath[] = [];
  readonly #checkout: WorkingCopy;
  readonly #start: Promise<Observation>;
  readonly #ownWrites = new OwnWrites();

  /** With `since`, a `performance.now()`, it starts from the latest scan if that began then or later. */
  constructor(checkout: WorkingCopy, since?: number) {
    this.#checkout = checkout;
    checkout.ownWrites.add(this.#ownWrites);
    this.#start = this.#observe({ since });
    this.started = Promise.allSettled([this.#start]);
  }

  async finish(): Promise<CheckoutChanges> {
    try {
      const before = await this.#start;
      const after = await this.#observe({ ignoredAtStart: before.ignored });
      const same = after.trustsCtime ? sameStat : sameApartFromCtime;
      const changes = (await statChanges(before.statTables, after.statTables, same)).filter(
        (change) => nameOf(change.path) !== DRAFT_NAME && !this.#ownWrites.explain(change.path, change, same),
      );
      this.replaced = changes.filter((change) => change.before.mode !== 0).map(({ path }) => path);
      const sourceChanges = listGitPaths(changes.map(({ path }) => path));
      return { sourceChanges, ...(before.stash !== after.stash && { stash: after.stash }) };
    } catch (error) {
      return { sourceChanges: { error } };
    } finally {
      await this.close();
    }
  }

  /** Ends a watch whose answer is not needed. */
  async close(): Promise<void> {
    await this.started;
    this.#checkout.ownWrites.delete(this.#ownWrites);
  }

  async #observe(options: { since?: number; ignoredAtStart?: PathList }): Promise<Observation> {
    const { since = performance.now(), ignoredAtStart } = options;
    const repo = await this.#checkout.open();
    const [scanned, [stash]] = await allOrThrow([
      this.#checkout.scan.read({ repo, reference: repo.head }, { since }),
      listStash(repo),
    ]);
    const foreign = packPaths(scanned.layout.foreign.toSorted());
    const ignored = ignoredAtStart ?? packPaths(scanned.layout.ignored.toSorted());
    const [ofForeign, ofIgnored] = await allOrThrow([statAll(repo.top, foreign), statAll(repo.top, ignored)]);
    // Every build writes into an ignored folder, so only its going counts.
    for (let row = 0; row < ignored.count; row++)
      if (isFolder(modeAt(ofIgnored, row))) putStat(ofIgnored, row, { ...FOLDER, size: 1 });
    const statTables = [
      ...statTablesOf(scanned),
      asSeen({ list: foreign, stats: ofForeign }),
      asSeen({ list: ignored, stats: ofIgnored }),
    ];
    return { statTables, ignored, stash: stash?.id ?? "", trustsCtime: isOn(repo.config, "core.trustctime", true) };
  }
}
