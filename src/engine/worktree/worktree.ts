import { EngineError, failedFor } from "../errors.ts";
import type {
  Captured,
  ChangeTotals,
  Kept,
  Paths,
  Refreshed,
  Removal,
  ResultDiff,
  Rewound,
  StepState,
  WorkState,
} from "../outcomes.ts";
import { describeSteps } from "../results/checkpoint-log.ts";
import { diffSoFar } from "../results/diff.ts";
import { Results } from "../results/results.ts";
import { workState } from "../results/work-state.ts";
import { readRecord } from "../results/worktree-record.ts";
import { worktreeRecordPath } from "../storage.ts";
import type { OperationOptions } from "../system/async.ts";
import { exists, statOf, unlessUnreadable } from "../system/file-stats.ts";
import type { Ownership } from "../system/owner.ts";
import {
  type CreateOptions,
  createWorktree,
  openWorktree,
  type ReadyWorktree,
  recordSetup,
} from "./creation/create.ts";
import { type PlannedWorktree, plannedWorktree } from "./creation/planned.ts";
import { prepareSubmodules } from "./creation/refresh-submodules.ts";
import { type Base, releaseReservation } from "./creation/reservation.ts";
import type { WithSpares } from "./creation/spares.ts";
import { type LeaseOptions, takeLease } from "./lease.ts";
import { discardLeftovers } from "./removal/disk-items.ts";
import { recoverWorktree } from "./removal/recovery.ts";
import { type RemoveOptions, removeWorktree, whyKept } from "./removal/removal.ts";
import type { Session } from "./session.ts";
import { captureChanges, captureResult, type RunFacts, worktreeChanges } from "./work/capture.ts";
import { Checkpoints } from "./work/checkpoints.ts";
import { restoreGitState, saveGitState } from "./work/git-state.ts";
import { markersInWorktree, type RefreshOptions, refreshWorktree } from "./work/refresh.ts";
import { openReadyWorktree } from "./work/registration.ts";
import { restoreWorktree, takeBackChanges } from "./work/restore.ts";
import { forgetRewind, lastRewind, rewindWorktree } from "./work/rewind.ts";
import { resultToStartFrom, startFrom } from "./work/start-from.ts";

export type WorktreeState = "none" | "ready" | "removed";

/** `saved` is sent when the changes in an idle worktree have become its next result. */
export type WorktreeEvent = { worktree: Worktree } & (
  | { kind: "status" }
  | { kind: "saved"; run: number; result: Captured }
);

type SavedAs = number | "in-use" | undefined;

/** How the engine's own classes reach a worktree's context. It is no part of the library. */
export const CONTEXT = Symbol("context");

/** One child's worktree and its records, whether the worktree has been made yet, exists, or has been removed. */
export class Worktree {
  readonly sessionId: string;
  readonly name: string;
  /** Its name in the repository's own session, and else `<session id>/<name>`. */
  readonly address: string;
  /** Whether it belongs to the session that the repository was opened for. */
  readonly own: boolean;
  /** The folder of its records. */
  readonly folder: string;
  readonly session: Session;
  readonly results: Results;
  readonly [CONTEXT]: WithSpares;
  readonly #emit: (event: WorktreeEvent) => void;
  #state: WorktreeState = "none";
  #path: string | undefined;
  #recordedWork: WorkState | undefined;
  /** The checkpoints of its latest lease in this process. */
  #checkpoints: Checkpoints | undefined;
  #saving: Promise<SavedAs> | undefined;

  constructor(child: WithSpares, session: Session, emit: (event: WorktreeEvent) => void) {
    this.sessionId = child.sessionId;
    this.name = child.name;
    this.address = child.address;
    this.own = child.own;
    this.folder = child.folder;
    this.session = session;
    this.results = new Results(child);
    this[CONTEXT] = child;
    this.#emit = emit;
  }

  /** The folder of its files, once it has been reserved. */
  get path(): string {
    return this.#path ?? this[CONTEXT].files.folder;
  }

  /** As of the last operation in this process, or the last `reload()`. */
  get state(): WorktreeState {
    return this.#state;
  }

  /** Whether the records say that its latest result was applied. `Checkout.statusOf` goes by the files. */
  get recordedWork(): WorkState | undefined {
    return this.#recordedWork;
  }

  /** When it was made, or last saved, refreshed or removed, in milliseconds since 1970. */
  get changedAt(): number | undefined {
    return unlessUnreadable(() => statOf(worktreeRecordPath(this[CONTEXT])).mtimeMs) || undefined;
  }

  /** What a child that works in it, in this process, has changed as of its latest checkpoint. */
  get changesSoFar(): ChangeTotals | undefined {
    return this.#checkpoints?.totals;
  }

  /** Reads the records again, which another process may have changed. */
  async reload(): Promise<void> {
    try {
      const { state = "reserved" } = (await readRecord(this[CONTEXT])) ?? {};
      this.#path = state === "ready" ? this[CONTEXT].files.folder : undefined;
      this.#recordedWork = await workState(this[CONTEXT]);
      this.#state = state === "reserved" ? "none" : state === "removed" ? state : "ready";
    } catch (error) {
      // It is taken to exist, so that it is opened and reports this error, and is never made a second time.
      if (this.#state === "none") this.#state = "ready";
      throw error;
    } finally {
      this.#emit({ kind: "status", worktree: this });
    }
  }

  /** Takes the worktree for one user, in all processes, until `release()`. Throws at once if it is in use. */
  lease(options: LeaseOptions = {}): LeasedWorktree {
    const leased = new LeasedWorktree(this, takeLease(this[CONTEXT], options), this.#emit);
    this.#checkpoints = leased.checkpoints;
    return leased;
  }

  async withLease<T>(work: (leased: LeasedWorktree) => Promise<T>, options?: LeaseOptions): Promise<T> {
    const leased = this.lease(options);
    try {
      return await work(leased);
    } finally {
      leased.release();
    }
  }

  /** Saves what has changed since the latest result as the next one, and gives its number. A worktree in use is left alone. */
  async saveChanges(): Promise<number | undefined> {
    const saved = await this.#saveOnce();
    return saved === "in-use" ? undefined : saved;
  }

  #saveOnce(): Promise<SavedAs> {
    // A second caller waits for the first, whose lease would otherwise refuse the apply that follows.
    this.#saving ??= this.#saveChanges().finally(() => {
      this.#saving = undefined;
    });
    return this.#saving;
  }

  async #saveChanges(): Promise<SavedAs> {
    const child = this[CONTEXT];
    if ((await readRecord(child))?.state !== "ready" || !exists(child.files.folder)) return undefined;
    const saving = this.withLease((leased) => leased.saveChanges());
    return saving.catch((error) => (failedFor(error, "leased") ? "in-use" : Promise.reject(error)));
  }

  /** The patch of its latest work, after `saveChanges()`. While a child is at work, that is its latest checkpoint. */
  async diff(): Promise<ResultDiff> {
    const savedAs = await this.#saveOnce();
    if (savedAs !== "in-use") return { ...(await this.results.diff()), savedAs };
    await this.#checkpoints?.settle();
    return (await diffSoFar(this[CONTEXT])) ?? this.results.diff();
  }

  /** What is saved of a child's steps, given all their names in order. */
  async steps(names: string[]): Promise<StepState[]> {
    await this.#checkpoints?.settle();
    return describeSteps(this[CONTEXT], await openReadyWorktree(this[CONTEXT]), names);
  }

  /** The run of its latest work, for `LeasedWorktree.startFrom`. Throws while it is in use, or if none can start on it. */
  async runToStartFrom(): Promise<number> {
    await this.saveChanges();
    return this.withLease(async () => (await resultToStartFrom(this[CONTEXT])).run, { use: "shared" });
  }

  /** Why a removal would keep it, or `undefined` if it could go now. This reads every file. */
  async whyKept(options?: OperationOptions): Promise<Kept | undefined> {
    const holder = this.own ? undefined : this.session.holder;
    if (holder) throw new EngineError({ reason: "session-open", holder });
    return whyKept(this[CONTEXT], options);
  }
}

/** A worktree that no other user may change. Each operation first finishes or undoes what a crash left halfway. */
export class LeasedWorktree {
  readonly worktree: Worktree;
  readonly checkpoints: Checkpoints;
  readonly #emit: (event: WorktreeEvent) => void;
  readonly #child: WithSpares;
  readonly #lease: Ownership;
  #recovered: Promise<unknown> | undefined;

  constructor(worktree: Worktree, lease: Ownership, emit: (event: WorktreeEvent) => void) {
    this.worktree = worktree;
    this.#child = worktree[CONTEXT];
    this.#lease = lease;
    this.#emit = emit;
    this.checkpoints = new Checkpoints(this.#child, () => emit({ kind: "status", worktree }));
  }

  release(): void {
    this.checkpoints.stop();
    this.#lease.release();
  }

  /** Every other operation begins with this. */
  async recover(): Promise<void> {
    this.#recovered ??= recoverWorktree(this.#child).finally(() => this.worktree.reload());
    await this.#recovered.catch((error) => {
      this.#recovered = undefined;
      throw error;
    });
  }

  /** Makes the worktree from the base that `Checkout.reserve` gave. After a failure nothing is left of it. */
  create(base: Base, options?: CreateOptions): Promise<ReadyWorktree> {
    // Recovering now would take the reservation for one that a crash had left.
    this.#recovered = Promise.resolve();
    return this.#change(() => createWorktree(this.#child, base, options));
  }

  /** Moves a new worktree onto result `run` of another of its session, so that its own results bring the work of both. */
  async startFrom(source: Worktree, run?: number, options: OperationOptions = {}): Promise<ReadyWorktree> {
    await this.#change(() => startFrom(this.#child, source[CONTEXT], run, options));
    return this.open();
  }

  /** Where `create` will make the worktree. */
  planned(base: Base): PlannedWorktree {
    return plannedWorktree(this.#child, base);
  }

  /** Gives up a reservation for which no worktree will be made. */
  cancelReservation(): Promise<void> {
    return releaseReservation(this.#child);
  }

  /** Throws unless the worktree exists. */
  open(): Promise<ReadyWorktree> {
    return this.#afterRecovery(() => openWorktree(this.#child));
  }

  /** Records that dependencies have just been installed, so that they do not count as work. */
  recordSetup(): Promise<void> {
    return this.#afterRecovery(() => recordSetup(this.#child));
  }

  /** The tree of its files, and where that differs from the base, or from the commit or tree `since`. */
  changes(since?: string): Promise<{ tree: string; changed: Paths }> {
    return this.#afterRecovery(() => worktreeChanges(this.#child, since));
  }

  /** The files that still hold the conflict markers of a refresh. */
  markers(): Promise<Paths> {
    return this.#afterRecovery(() => markersInWorktree(this.#child));
  }

  /** Saves the files as a commit on the base, a patch and a ref. The same run again replaces its result. */
  capture(facts: RunFacts): Promise<Captured> {
    return this.#change(() =>
      this.checkpoints.during(facts.run, (alongside) => captureResult(this.#child, facts, alongside)),
    );
  }

  /** Like `capture`, unless the latest result is still true. */
  captureChanges(run: number): Promise<Captured | undefined> {
    return this.#change(() => captureChanges(this.#child, run));
  }

  /** Saves what has changed since the latest result as the next one, and gives its number. */
  async saveChanges(): Promise<number | undefined> {
    const run = this.worktree.results.lastRun + 1;
    const result = await this.captureChanges(run);
    if (result) this.#emit({ kind: "saved", worktree: this.worktree, run, result });
    return result && run;
  }

  /** Puts the files, the index and `HEAD` back as they were after a step. What they are now is saved as a result first. */
  rewind(step: string): Promise<Rewound> {
    return this.#move(() => rewindWorktree(this.#child, step, () => this.saveChanges())).finally(() => this.#reload());
  }

  /** The latest rewind, until `forgetRewind()`. With it, a caller can bring its own records in line after a crash. */
  lastRewind(): Promise<Rewound | undefined> {
    return this.#afterRecovery(() => lastRewind(this.#child));
  }

  forgetRewind(): Promise<void> {
    return this.#afterRecovery(() => forgetRewind(this.#child));
  }

  /** Moves the worktree onto the checkout as it is now, with its work merged in. Conflicts get markers. */
  refresh(options: RefreshOptions = {}): Promise<Refreshed> {
    return this.#unlessSessionOpen(options, () =>
      this.#move(() => refreshWorktree(this.#child, prepareSubmodules, options)).finally(() => this.#reload()),
    );
  }

  /** Puts the files back as this commit has them. Ignored files stay. */
  restore(commit: string): Promise<void> {
    return this.#move(() => restoreWorktree(this.#child, commit));
  }

  /** Like `restore`, but keeps what it takes back as a patch in the folder of `run`, and gives that file. */
  takeBack(run: number, commit: string): Promise<string | undefined> {
    return this.#move(() => takeBackChanges(this.#child, run, commit));
  }

  /** Remembers `HEAD`, the index and the operations under way, also across a crash. */
  saveGitState(): Promise<void> {
    return this.#afterRecovery(() => saveGitState(this.#child));
  }

  /** Puts back what `saveGitState` remembered, if it did. The files stay as they are. */
  restoreGitState(): Promise<void> {
    return this.#move(() => restoreGitState(this.#child));
  }

  /** Removes the worktree and its refs, if that provably loses nothing. `salvage` first saves what would be lost. */
  remove(options: RemoveOptions = {}): Promise<Removal> {
    // The removal recovers by itself, and its answer covers one that a crash interrupted.
    return this.#unlessSessionOpen(options, () => removeWorktree(this.#child, options).finally(() => this.#reload()));
  }

  /** Deletes the ignored files that a removal set aside. Gives their size, or `undefined` if there were none. */
  discardLeftovers(): Promise<number | undefined> {
    return this.#unlessSessionOpen({}, () => discardLeftovers(this.#child));
  }

  async #afterRecovery<T>(work: () => Promise<T>): Promise<T> {
    await this.recover();
    return work();
  }

  /** For work that changes the records. */
  #change<T>(work: () => Promise<T>): Promise<T> {
    return this.#afterRecovery(work).finally(() => this.#reload());
  }

  /** For work that changes the files, the index or `HEAD`. */
  async #move<T>(work: () => Promise<T>): Promise<T> {
    await this.recover();
    await this.checkpoints.beforeMove();
    return work();
  }

  /** The operation's own outcome matters more than a record that cannot be read afterwards. */
  #reload(): Promise<void> {
    return this.worktree.reload().catch(() => {});
  }

  #unlessSessionOpen<T>({ signal }: OperationOptions, work: () => Promise<T>): Promise<T> {
    return this.#child.own ? work() : this.worktree.session.whileClosed(signal, work);
  }
}
