import { hash } from "node:crypto";
import { join } from "node:path";
import PQueue from "p-queue";
import { type Repo, RepoOpener } from "../git/repo.ts";
import { crashPoint } from "../system/crash-points.ts";
import { withQueuedLock } from "../system/lock.ts";
import { Scan } from "./scan/scan.ts";
import { type Snapshot, type SnapshotOptions, type StoredTree, storeTree, takeSnapshot } from "./snapshot.ts";
import { type CheckOutOptions, checkOutRounds, type Part, type Stopped } from "./update/check-out.ts";
import type { DiskCheck } from "./update/disk-check.ts";
import { deleteJournal, isUnfinished, openJournal, type UndoLog } from "./update/journal.ts";
import type { OwnWrites } from "./update/own-writes.ts";
import { type TakeBackPlan, takeBack } from "./update/take-back.ts";

/** A worktree recovers by itself. The checkout waits for the user's undo, whose `confirm` may still refuse. */
export type RecoveryPolicy = {
  confirm?: (plan: TakeBackPlan) => Promise<boolean>;
  /** Runs once the files are as they were, while the journal is still open. */
  rollBack: () => Promise<void>;
};

/** One folder that git works in, the user's checkout or a worktree, with what is remembered of it between operations. */
export class WorkingCopy {
  /** The folder of the locks that processes share. */
  readonly locks: string;
  readonly scan = new Scan();
  /** One list for each open watch. */
  readonly ownWrites = new Set<OwnWrites>();
  readonly #locate: () => string;
  #opener: RepoOpener | undefined;
  readonly #turns = new PQueue({ concurrency: 1 });

  /** `locate` is asked each time, since a worktree gets its folder later, and may be moved. */
  constructor(locate: () => string, locks: string) {
    this.#locate = locate;
    this.locks = locks;
  }

  /** Where it is opened, which may lie below the top of the working tree. */
  get folder(): string {
    return this.#locate();
  }

  /** The repository as it is now. Throws if the folder lies in none. */
  open(): Promise<Repo> {
    this.#opener ??= new RepoOpener(this.folder);
    return this.#opener.open();
  }

  /** Stores the files as a commit on `HEAD`. A caller that must not see half an apply holds the lock. */
  snapshot(repo: Repo, options?: SnapshotOptions): Promise<Snapshot> {
    return takeSnapshot(this.scan, repo, options);
  }

  /** Like `snapshot`, without the commit. */
  storeTree(repo: Repo, options?: SnapshotOptions): Promise<StoredTree> {
    return storeTree(this.scan, repo, options);
  }

  /**
   * Writes changes to the files, all or none. The journal is flushed before the first write, so that `recover` works
   * after any crash, and its copies stay afterwards. Throws if it fails before that write, and else says what it left.
   */
  checkOut(repo: Repo, diskCheck: DiskCheck, options: CheckOutOptions): Promise<Stopped | undefined> {
    return this.checkOutRounds(repo, [[{ ...options, diskCheck }]]);
  }

  /** Like `checkOut`, for several sets of changes that each get a journal of their own. */
  checkOutRounds(repo: Repo, rounds: Iterable<Part[]> | AsyncIterable<Part[]>): Promise<Stopped | undefined> {
    return checkOutRounds(repo, { top: repo.top, ownWrites: this.ownWrites }, rounds);
  }

  /**
   * Takes back a `checkOut`, finished or not, and deletes its journal. Later edits stay; if one overlaps, nothing is
   * written. The journal is open meanwhile, so after a crash the same call finishes the job.
   */
  async recover(repo: Repo, journal: string, log: UndoLog, policy: RecoveryPolicy): ReturnType<typeof takeBack> {
    const outcome = await takeBack({ top: repo.top, ownWrites: this.ownWrites }, log, journal, async (plan) => {
      if (policy.confirm && !(await policy.confirm(plan))) return false;
      if (!isUnfinished(journal)) await openJournal(journal, log);
      return true;
    });
    if (!outcome.done) return outcome;
    crashPoint("update:written");
    await policy.rollBack();
    crashPoint("update:rolled-back");
    await deleteJournal(journal);
    return outcome;
  }

  /** Runs `work` while no other apply, undo or snapshot of this working tree does, in any process. */
  withLock<T>(repo: Repo, signal: AbortSignal | undefined, work: () => Promise<T>): Promise<T> {
    const file = join(this.locks, `checkout-${hash("sha256", repo.top).slice(0, 32)}.lock`);
    return withQueuedLock(this.#turns, file, signal, work, { lock: "checkout" });
  }
}
