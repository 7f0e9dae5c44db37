import { type GitPath, listGitPaths, toText } from "../git/git-path.ts";
import { overlap } from "../git/merge.ts";
import { withScratchObjects } from "../git/open-store.ts";
import type { Repo } from "../git/repo.ts";
import { type Forecast, listPaths, type Rival, withRivals } from "../outcomes.ts";
import { type PendingResult, readPendingResult } from "../results/pending.ts";
import { stackedWith } from "../results/stack.ts";
import { snapshotFor } from "../results/standing.ts";
import { applyRecordPath, worktreeRecordPath } from "../storage.ts";
import { stampOf } from "../system/file-stats.ts";
import type { StoredTree } from "../working-copy/snapshot.ts";
import { CONTEXT, type Worktree } from "../worktree/worktree.ts";
import { findBarrier } from "./barriers.ts";
import { clashes } from "./conflicts.ts";
import { type ApplyPlan, obstaclesOf, planApply } from "./plan.ts";

const NOTHING_TO_APPLY: Forecast = { state: "empty", conflicts: listPaths([]), conflictsWith: [] };

/** The forecasts for one checkout. Its methods run under the checkout's lock, so none is made of half an apply. */
export class Forecasts {
  /** What each worktree would bring. Every forecast asks this of every other worktree. */
  readonly #pending = new WeakMap<Worktree, { stamp: string; pending: Promise<PendingResult> }>();
  /** Where two results conflict, and the trees for which that was found. Each pair is merged once, for both its sides. */
  readonly #pairs = new Map<string, { trees: string; paths: GitPath[] }>();
  readonly #latest = new Map<Worktree, Forecast>();

  /** The last one that was made, unless the checkout is known to have changed since. */
  of(worktree: Worktree): Forecast | undefined {
    return this.#latest.get(worktree);
  }

  /** After a change to the checkout. It is known to hold all of `applied`. */
  forget(applied: Worktree[]): void {
    this.#latest.clear();
    for (const worktree of applied) this.#latest.set(worktree, NOTHING_TO_APPLY);
  }

  /** Takes a worktree out of the others' forecasts. Without it the checkout is the same, so all else in them holds. */
  drop(worktree: Worktree): void {
    this.#latest.delete(worktree);
    this.#pending.delete(worktree);
    for (const pair of this.#pairs.keys()) if (pair.split("\0").includes(worktree.folder)) this.#pairs.delete(pair);
    this.#noteConflicts(worktree, []);
  }

  /** Whether a latest result would merge into the checkout, as a scan saw it after `since`, and with each of `others`. */
  async make(repo: Repo, worktree: Worktree, others: Worktree[], since: number): Promise<Forecast> {
    this.#latest.delete(worktree);
    const forecast = await this.#compute(repo, worktree, others, since);
    this.#noteConflicts(worktree, forecast.rivals ?? []);
    this.#latest.set(worktree, forecast);
    return forecast;
  }

  /** A conflict between two results is mutual, so the other side learns of it without a merge of its own. */
  #noteConflicts({ address }: Worktree, rivals: Rival[]): void {
    for (const [other, forecast] of this.#latest) {
      const rest = (forecast.rivals ?? []).filter((rival) => rival.address !== address);
      const mutual = rivals.filter((rival) => rival.address === other.address).map(({ paths }) => ({ address, paths }));
      this.#latest.set(other, withRivals(forecast, [...rest, ...mutual]));
    }
  }

  async #compute(repo: Repo, worktree: Worktree, others: Worktree[], since: number): Promise<Forecast> {
    // A forecast writes no file, so unlike an apply it need not look at the files before the scan.
    const pending = await this.#pendingOf(repo, worktree);
    const { applied, difference, bytes, result } = pending;
    if (applied.length + bytes.paths.length === 0 && difference?.files.length === 0 && !result.unsettled)
      return NOTHING_TO_APPLY;
    const snapshot = await snapshotFor(repo, pending, { since });
    const rivals = new Map<Worktree, PendingResult>();
    // A result that cannot be read cannot be applied either.
    for (const other of others)
      await this.#pendingOf(repo, other).then(
        (theirs) => rivals.set(other, theirs),
        () => {},
      );
    return withScratchObjects(repo, (scratch) => this.#merge(scratch, pending, snapshot, rivals));
  }

  async #merge(
    repo: Repo,
    pending: PendingResult,
    snapshot: StoredTree,
    others: Map<Worktree, PendingResult>,
  ): Promise<Forecast> {
    const plan = await planApply(repo, pending, async () => snapshot);
    const barrier = await findBarrier(repo, plan);
    const conflicts = [...plan.conflicts.map(toText), ...(barrier && "paths" in barrier ? barrier.paths.paths : [])];
    if (!barrier && conflicts.length + plan.changes.length === 0) return NOTHING_TO_APPLY;

    const rivals: Rival[] = [];
    for (const [other, theirs] of others) {
      const paths = await this.#clashes(repo, plan, theirs);
      if (paths.length > 0) rivals.push({ address: other.address, paths: listGitPaths(paths) });
    }
    const obstacles = obstaclesOf(plan);
    const forecast: Forecast = {
      state: barrier || conflicts.length > 0 ? "conflict" : "clean",
      conflicts: listPaths(conflicts),
      conflictsWith: [],
      ...(obstacles.length > 0 && { obstacles }),
      ...(barrier && { barrier }),
    };
    return withRivals(forecast, rivals);
  }

  async #clashes(repo: Repo, plan: ApplyPlan, theirs: PendingResult): Promise<GitPath[]> {
    if (!theirs.trees || !theirs.difference || !overlap(plan.theirs, theirs.difference)) return [];
    const pair = [plan.pending.child.folder, theirs.child.folder].sort().join("\0");
    const sides = [plan.trees, theirs.trees].map(({ from, to }) => from + to).sort();
    const trees = [...sides, plan.trees.from === theirs.trees.from ? "" : plan.snapshot.tree].join();
    const known = this.#pairs.get(pair);
    const paths = known?.trees === trees ? known.paths : await clashes(repo, plan, theirs);
    this.#pairs.set(pair, { trees, paths });
    return paths;
  }

  async #pendingOf(repo: Repo, worktree: Worktree): Promise<PendingResult> {
    const child = worktree[CONTEXT];
    const stamp = [worktreeRecordPath(child), ...[child, ...(await stackedWith(child))].map(applyRecordPath)]
      .map(stampOf)
      .join();
    const known = this.#pending.get(worktree);
    if (known?.stamp === stamp) return known.pending;
    const pending = readPendingResult(repo, child);
    this.#pending.set(worktree, { stamp, pending });
    pending.catch(() => this.#pending.delete(worktree));
    return pending;
  }
}
