import { EngineError } from "../errors.ts";
import { listGitPaths, toText } from "../git/git-path.ts";
import type { Repo } from "../git/repo.ts";
import {
  type ApplyOutcome,
  type BranchOutcome,
  type Captured,
  type Forecast,
  type GroupOutcome,
  type Landing,
  listPaths,
  type Removal,
  SHARED_KINDS,
  type Undone,
  type WorkState,
} from "../outcomes.ts";
import { evidenceOn } from "../results/evidence.ts";
import { openCheckoutOf } from "../results/pending.ts";
import { hasLandedWork } from "../results/work-state.ts";
import { keptFolder, patchPath } from "../storage.ts";
import { allOrThrow, type OperationOptions } from "../system/async.ts";
import { exists } from "../system/file-stats.ts";
import { type CheckoutChanges, Watch } from "../working-copy/watch.ts";
import type { WorkingCopy } from "../working-copy/working-copy.ts";
import { type Base, reserveWorktrees } from "../worktree/creation/reservation.ts";
import type { RemoveOptions } from "../worktree/removal/removal.ts";
import type { RunFacts } from "../worktree/work/capture.ts";
import { CONTEXT, type LeasedWorktree, type Worktree } from "../worktree/worktree.ts";
import { type ApplyOptions, applyResults, type Landed } from "./apply.ts";
import { type BranchOptions, branchResult } from "./branch.ts";
import { Forecasts } from "./forecast.ts";
import { CheckoutRun, dropKeptSnapshot, findKeptSnapshot, type KeptSnapshot } from "./kept-snapshot.ts";
import { treeAfter } from "./plan.ts";
import { SharedStateReader } from "./shared-state/reader.ts";
import { SharedStateWatch } from "./shared-state/shared-state-watch.ts";
import { undoApply } from "./undo.ts";
import { firstFailing, type ScratchWorktrees, type Verify } from "./verify.ts";

export type GroupOptions = ApplyOptions & { verify?: Verify };

/** A group has the first of these states that one of its results has. */
const STATES = ["conflict", "applied", "would_apply"] as const;

/** The leases keep the children from running while their results are in use. Their reviewers may go on. */
function withLeases<T>([first, ...rest]: Worktree[], work: () => Promise<T>): Promise<T> {
  return first ? first.withLease(() => withLeases(rest, work), { use: "shared" }) : work();
}

/** What is known of a worktree's latest result. Both are unset if it has none. */
export type WorkStatus = { work?: WorkState; forecast?: Forecast };

/** What a run left: its result, what changed in the checkout meanwhile, and the forecast or why there is none. */
export type FinishedRun = { result: Captured; changes?: CheckoutChanges } & (
  | { forecast: Forecast }
  | { forecastError: unknown }
);

/** The user's working copy. Its snapshots, applies, undos and forecasts run one after the other, in all processes. */
export class Checkout {
  readonly #files: WorkingCopy;
  readonly #scratches: ScratchWorktrees;
  readonly #onChange: () => void;
  readonly #forecasts = new Forecasts();
  readonly #sharedState = new SharedStateReader();
  /** The `performance.now()` at which this process last wrote to the checkout. No forecast may use an earlier scan. */
  #writtenAt = 0;
  /** When each base was asked for, as a `performance.now()`. An apply or an undo empties it. */
  #reservedAt = new WeakMap<Base, number>();
  /** Stands for the latest call of `refreshStatus`. */
  #latestRound: object | undefined;

  constructor(files: WorkingCopy, scratches: ScratchWorktrees, onChange: () => void) {
    this.#files = files;
    this.#scratches = scratches;
    this.#onChange = onChange;
  }

  /** Stores the files as a commit on `HEAD`, which no ref holds. `secrets` and `leftOut` are on disk and not in it. */
  async snapshot(
    options: OperationOptions = {},
  ): Promise<{ commit: string; tree: string; secrets: string[]; leftOut: string[] }> {
    const repo = await this.#files.open();
    const { commit, tree, secrets, leftOut } = await this.#files.withLock(repo, options.signal, () =>
      this.#files.snapshot(repo, options),
    );
    return { commit, tree, secrets: secrets.map(toText), leftOut: leftOut.map(toText) };
  }

  /** Takes one snapshot as the base of all these new worktrees, or of none. `LeasedWorktree.create` then makes each. */
  async reserve(worktrees: LeasedWorktree[], options?: OperationOptions): Promise<Base> {
    const [reservedAt, now] = [this.#reservedAt, performance.now()];
    const base = await reserveWorktrees(
      worktrees.map(({ worktree }) => worktree[CONTEXT]),
      options,
    );
    reservedAt.set(base, now);
    return base;
  }

  /** A watch that begins right after a reservation can be given its `base`, and then needs no scan to start from. */
  watch(base?: Base): Watch {
    return new Watch(this.#files, base && this.#reservedAt.get(base));
  }

  /** Reads what the watches of a run start from, so that they find it cached. Never rejects. */
  async warmUp(): Promise<void> {
    const readSharedState = (repo: Repo) => allOrThrow(SHARED_KINDS.map((kind) => this.#sharedState.read(repo, kind)));
    await this.watch().close();
    await this.#files
      .open()
      .then(readSharedState)
      .catch(() => {});
  }

  /** Watches what all worktrees share for one run of `child`, which works in the worktree of `owner` or else here. */
  watchSharedState(child: Worktree, run: number, owner?: Worktree): SharedStateWatch {
    return new SharedStateWatch(this.#sharedState, { child: child[CONTEXT], run, owner: owner?.[CONTEXT] });
  }

  /** Begins a run of a child in the checkout itself, and keeps a snapshot under that child's base ref. */
  beginRun(child: Worktree, options: OperationOptions = {}): CheckoutRun {
    return new CheckoutRun(child[CONTEXT], options);
  }

  /** The snapshot that is still kept for such a child. */
  keptSnapshot(child: Worktree): Promise<KeptSnapshot | undefined> {
    return findKeptSnapshot(child[CONTEXT]);
  }

  /** Lets go of that snapshot, and gives its commit. Not for a child that has a worktree. */
  dropSnapshot(child: Worktree): Promise<string | undefined> {
    return dropKeptSnapshot(child[CONTEXT]);
  }

  /** Merges a worktree's latest work into the files, all or nothing. `HEAD` and the index are never written. */
  async apply(worktree: Worktree, options: ApplyOptions = {}): Promise<ApplyOutcome> {
    const [{ address: _, ...outcome }] = (await this.applyAll([worktree], options)).results;
    return outcome;
  }

  /** Applies these in their order, all or none, so that each can be undone alone. `verify` first judges the merged files. */
  async applyAll(worktrees: Worktree[], options: GroupOptions = {}): Promise<GroupOutcome> {
    const twice = worktrees.find((worktree, n) => worktrees.indexOf(worktree) < n);
    if (twice) throw new EngineError({ reason: "named-twice", address: twice.address });
    if (worktrees.length === 0)
      return { state: "already_applied", changed: listPaths([]), results: [], verified: false };
    const [repo] = await allOrThrow(worktrees.map((worktree) => openCheckoutOf(worktree[CONTEXT])));
    const savedAs = await allOrThrow(worktrees.map((worktree) => worktree.saveChanges()));
    const { plans, landings, failed, ...verdict } = await withLeases(worktrees, () =>
      this.#verifyAndLand(repo, worktrees, options),
    );

    const withEvidence = async (landing: Landing, n: number) => {
      const { address, name, results } = worktrees[n];
      const whole = evidenceOn(await results.readEvidence(), name, landing);
      // Nobody has checked or reviewed a part on its own.
      const evidence = landing.left.paths.length > 0 ? { ...whole, reviews: [], checkPassed: null } : whole;
      return { ...landing, address, evidence, savedAs: savedAs[n], patchPath: patchPath(worktrees[n], landing.run) };
    };
    const found = STATES.find((state) => landings.some((landing) => landing.state === state)) ?? "already_applied";
    const state = failed ? "check_failed" : found;
    const changes = state === "applied" || state === "would_apply" ? plans.flatMap((plan) => plan.changes) : [];
    const changed = listGitPaths(changes.map(({ path }) => path));
    return { ...verdict, state, changed, results: await Promise.all(landings.map(withEvidence)) };
  }

  /** The checkout is not locked while the checks run, so the results are merged anew afterwards. */
  async #verifyAndLand(
    repo: Repo,
    worktrees: Worktree[],
    { verify, ...options }: GroupOptions,
  ): Promise<Landed & Pick<GroupOutcome, "verified" | "failedWith"> & { failed?: boolean }> {
    const first = await this.#land(repo, worktrees, { ...options, dryRun: options.dryRun || verify !== undefined });
    if (!verify || first.landings.at(-1)?.state === "conflict") return { ...first, verified: false };
    const trees = await allOrThrow(first.plans.map((plan) => treeAfter(repo, plan)));
    const stages = worktrees.map((worktree, n) => ({ worktree, tree: trees[n] }));
    const failing = await firstFailing(stages, verify, this.#scratches, options);
    if (failing || options.dryRun) return { ...first, ...failing, failed: Boolean(failing), verified: !failing };
    const landed = await this.#land(repo, worktrees, options);
    const last = landed.plans[landed.plans.length - 1];
    return { ...landed, verified: last.conflicts.length === 0 && (await treeAfter(repo, last)) === trees.at(-1) };
  }

  #land(repo: Repo, worktrees: Worktree[], options: ApplyOptions): Promise<Landed> {
    return this.#write(repo, worktrees, options.signal, async () => {
      const children = worktrees.map((worktree) => worktree[CONTEXT]);
      const landed = await applyResults(repo, children, options);
      const states = new Set(landed.landings.map(({ state }) => state));
      if (states.has("applied"))
        this.#noteWrite(worktrees.filter((_, n) => landed.landings[n].left.paths.length === 0));
      else if (states.size === 1 && states.has("already_applied"))
        for (const each of worktrees) this.#forecasts.drop(each);
      return landed;
    });
  }

  /** Commits a worktree's latest work on `HEAD` as a new branch, with none of the user's uncommitted work. */
  async branch(worktree: Worktree, branch: string, options: BranchOptions = {}): Promise<BranchOutcome> {
    const child = worktree[CONTEXT];
    const [repo, savedAs] = [await openCheckoutOf(child), await worktree.saveChanges()];
    const make = async () => {
      const [result, known] = await allOrThrow([worktree.results.latest(), worktree.results.readEvidence()]);
      const evidence = evidenceOn(known, worktree.name, result);
      return { ...(await branchResult(repo, child, branch, options)), evidence, savedAs };
    };
    return worktree.withLease(make, { use: "shared" });
  }

  /** Takes a worktree's last apply back out of the files, and keeps the edits that were made since. */
  async undo(worktree: Worktree): Promise<Undone> {
    const repo = await this.#files.open();
    const undo = async (): Promise<Undone> => {
      const undone = await undoApply(repo, worktree[CONTEXT]);
      if (undone.state === "undone") this.#noteWrite([]);
      return undone;
    };
    return withLeases([worktree], () => this.#write(repo, [worktree], undefined, undo));
  }

  #write<T>(repo: Repo, worktrees: Worktree[], signal: AbortSignal | undefined, work: () => Promise<T>): Promise<T> {
    const reload = () => Promise.allSettled(worktrees.map((worktree) => worktree.reload()));
    return this.#files.withLock(repo, signal, () => {
      // A watch can tell these writes from the user's only if it has begun before them.
      this.#reservedAt = new WeakMap();
      return work().finally(reload);
    });
  }

  #noteWrite(applied: Worktree[]): void {
    this.#writtenAt = performance.now();
    this.#forecasts.forget(applied);
  }

  /** Removes a worktree like `LeasedWorktree.remove`, and says where its work is if the checkout lacks it. */
  async remove(leased: LeasedWorktree, options?: RemoveOptions): Promise<Removal> {
    const { worktree } = leased;
    const removal = await leased.remove(options);
    if (removal.outcome === "kept") return removal;
    // The user may have taken an applied result out again.
    if (worktree.recordedWork === "applied") await this.forecast(worktree).catch(() => {});
    const { work } = this.statusOf(worktree);
    this.#forecasts.drop(worktree);
    this.#onChange();
    if (work !== "unapplied") return removal;
    const { run, patchPath } = await worktree.results.latest();
    const folder = keptFolder(worktree[CONTEXT], run);
    const partly = await hasLandedWork(worktree[CONTEXT]);
    const unapplied = { patchPath, keptFolder: exists(folder) ? folder : undefined, ...(partly && { partly }) };
    return { ...removal, unapplied };
  }

  /** Whether a worktree's latest result would merge into the checkout now, and which of `others` it conflicts with. */
  forecast(worktree: Worktree, others: Worktree[] = []): Promise<Forecast> {
    return this.#forecast(worktree, others, performance.now());
  }

  async #forecast(worktree: Worktree, others: Worktree[], since: number): Promise<Forecast> {
    const repo = await openCheckoutOf(worktree[CONTEXT]);
    return this.#files
      .withLock(repo, undefined, () => {
        const rivals = others.filter(
          (other) => other !== worktree && other.state === "ready" && this.statusOf(other).work === "unapplied",
        );
        return this.#forecasts.make(repo, worktree, rivals, Math.max(since, this.#writtenAt));
      })
      .finally(this.#onChange);
  }

  /** What the last forecast found, or else what the records say. It reads nothing, so a screen may ask for each frame. */
  statusOf(worktree: Worktree): WorkStatus {
    const [forecast, work] = [this.#forecasts.of(worktree), worktree.recordedWork];
    if (!forecast) return { work };
    return { forecast, work: forecast.state !== "empty" ? "unapplied" : work === "unapplied" ? "applied" : work };
  }

  /**
   * Brings `statusOf` up to date for these worktrees, from one scan. With `missingOnly`, a forecast that exists stays.
   * Such a call ends early once a later one begins, and any call does when the signal aborts. It never rejects.
   */
  async refreshStatus(
    worktrees: Worktree[],
    { missingOnly = false, signal }: { missingOnly?: boolean; signal?: AbortSignal } = {},
  ): Promise<void> {
    const [round, since] = [{}, performance.now()];
    this.#latestRound = round;
    if (!missingOnly) await Promise.allSettled(worktrees.map((worktree) => worktree.reload()));
    for (const worktree of worktrees) {
      if (signal?.aborted || (missingOnly && this.#latestRound !== round)) return;
      if (worktree.state !== "ready" || !worktree.recordedWork || (missingOnly && this.#forecasts.of(worktree)))
        continue;
      await this.#forecast(worktree, worktrees, since).catch(() => {});
    }
  }

  /**
   * Ends a run: captures the worktree, unless `facts` is a result that was captured already, ends the watch, and makes
   * the forecast. One scan of the checkout serves both, beside the capture.
   */
  async finishRun(
    leased: LeasedWorktree,
    facts: RunFacts | Captured,
    { watch, others = [] }: { watch?: Watch; others?: Worktree[] } = {},
  ): Promise<FinishedRun> {
    const since = performance.now();
    const finish = async () => {
      const result = "commit" in facts ? facts : await leased.capture(facts);
      return this.#forecast(leased.worktree, others, since).then(
        (forecast) => ({ result, forecast }),
        (forecastError) => ({ result, forecastError }),
      );
    };
    const [finished, changes] = await allOrThrow([finish(), watch?.finish()]);
    return { ...finished, changes };
  }
}
