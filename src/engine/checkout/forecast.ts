import { toText } from "../git/git-path.ts";
import type { Repo } from "../git/repo.ts";
import { type Forecast, listPaths } from "../outcomes.ts";
import { type PendingResult, readPendingResult } from "../results/pending.ts";
import { snapshotFor } from "../results/standing.ts";
import { applyRecordPath, worktreeRecordPath } from "../storage.ts";
import { stampOf } from "../system/file-stats.ts";
import { CONTEXT, type Worktree } from "../worktree/worktree.ts";
import { clashes } from "./conflicts.ts";
import { findBarrier, obstaclesOf, planApply } from "./plan.ts";

const NOTHING_TO_APPLY: Forecast = { state: "empty", conflicts: listPaths([]), conflictsWith: [] };

/** The forecasts for one checkout. Its methods run under the checkout's lock, so none is made of half an apply. */
export class Forecasts {
  /** What each worktree would bring. Every forecast asks this of every other worktree. */
  readonly #pending = new WeakMap<Worktree, { stamp: string; pending: Promise<PendingResult> }>();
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
    this.#noteConflicts(worktree, []);
  }

  /** Whether a latest result would merge into the checkout, as a scan saw it after `since`, and with each of `others`. */
  async make(repo: Repo, worktree: Worktree, others: Worktree[], since: number): Promise<Forecast> {
    this.#latest.delete(worktree);
    const forecast = await this.#compute(repo, worktree, others, since);
    this.#noteConflicts(worktree, forecast.conflictsWith);
    this.#latest.set(worktree, forecast);
    return forecast;
  }

  /** A conflict between two results is mutual, so the other side learns of it without a merge of its own. */
  #noteConflicts({ address }: Worktree, conflictsWith: string[]): void {
    for (const [other, forecast] of this.#latest) {
      const rest = forecast.conflictsWith.filter((each) => each !== address);
      this.#latest.set(other, {
        ...forecast,
        conflictsWith: conflictsWith.includes(other.address) ? [...rest, address] : rest,
      });
    }
  }

  async #compute(repo: Repo, worktree: Worktree, others: Worktree[], since: number): Promise<Forecast> {
    // A forecast writes no file, so unlike an apply it need not look at the files before the scan.
    const pending = await this.#incomingOf(repo, worktree);
    const { applied, difference, bytes, result } = pending;
    if (applied.length + bytes.paths.length === 0 && difference?.files.length === 0 && !result.unsettled)
      return NOTHING_TO_APPLY;
    const snapshot = await snapshotFor(repo, pending, { since });
    const plan = await planApply(repo, pending, async () => snapshot);
    const barrier = await findBarrier(repo, pending, plan);
    const conflicts = [...plan.conflicts.map(toText), ...(barrier && "paths" in barrier ? barrier.paths.paths : [])];
    if (!barrier && conflicts.length + plan.changes.length === 0) return NOTHING_TO_APPLY;

    const conflictsWith: string[] = [];
    for (const other of others) {
      // A result that cannot be read cannot be applied either.
      const theirs = await this.#incomingOf(repo, other).catch(() => undefined);
      if (theirs && (await clashes(repo, plan, theirs)).length > 0) conflictsWith.push(other.address);
    }
    const state = barrier || conflicts.length > 0 ? "conflict" : "clean";
    const obstacles = obstaclesOf(plan);
    return {
      state,
      conflicts: listPaths(conflicts),
      conflictsWith,
      ...(obstacles.length > 0 && { obstacles }),
      ...(barrier && { barrier }),
    };
  }

  #incomingOf(repo: Repo, worktree: Worktree): Promise<PendingResult> {
    const child = worktree[CONTEXT];
    const stamp = [worktreeRecordPath(child), applyRecordPath(child)].map(stampOf).join();
    const known = this.#pending.get(worktree);
    if (known?.stamp === stamp) return known.pending;
    const pending = readPendingResult(repo, child);
    this.#pending.set(worktree, { stamp, pending });
    pending.catch(() => this.#pending.delete(worktree));
    return pending;
  }
}
