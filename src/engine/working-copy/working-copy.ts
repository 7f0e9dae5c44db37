import { hash } from "node:crypto";
import { join } from "node:path";
import PQueue from "p-queue";
import type { FilterOptions } from "../git/filters.ts";
import type { GitPath } from "../git/git-path.ts";
import type { Change, CommitId } from "../git/objects.ts";
import { type Repo, RepoOpener } from "../git/repo.ts";
import { crashPoint } from "../system/crash-points.ts";
import { makePrivateFolder } from "../system/files.ts";
import { withQueuedLock } from "../system/lock.ts";
import { Scan } from "./scan/scan.ts";
import { type Snapshot, type SnapshotOptions, takeSnapshot } from "./snapshot.ts";
import type { DiskCheck } from "./update/disk-check.ts";
import {
  closeJournal,
  copiesAfter,
  deleteJournal,
  isUnfinished,
  openJournal,
  saveCopies,
  type UndoLog,
} from "./update/journal.ts";
import { materialize } from "./update/materialize.ts";
import { type TakeBackPlan, takeBack } from "./update/take-back.ts";
import { writeUpdate } from "./update/write.ts";

/** The hooks let a caller change its own records while the journal is open, so that they move with the files. */
export type CheckOutOptions = FilterOptions & {
  /** The folder for the journal. What it holds is replaced, so an unfinished one must be recovered first. */
  journal: string;
  oldBase?: CommitId;
  /** Submodules that are not set up, and so come and go as empty folders. */
  submodules?: Change[];
  /** Runs before the first write. */
  begin?: (log: UndoLog) => Promise<void>;
  /** Runs after the last write. */
  commit?: (log: UndoLog) => Promise<void>;
  /** Runs after a failure, once the files are as they were. */
  rollBack?: () => Promise<void>;
};

/** Why a `checkOut` stopped after it had begun to write, and whether its journal is left for `recover`. */
export type Stopped = { error: unknown; written: "none" | "some" | "all"; unfinished: boolean };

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

  /**
   * Writes changes to the files, all or none. The journal is flushed before the first write, so that `recover` works
   * after any crash, and its copies stay afterwards. Throws if it fails before that write, and else says what it left.
   */
  async checkOut(repo: Repo, diskCheck: DiskCheck, options: CheckOutOptions): Promise<Stopped | undefined> {
    const { journal, oldBase, submodules = [], absentRules, signal } = options;
    const giveUp = async (): Promise<void> => {
      await options.rollBack?.();
      await deleteJournal(journal);
    };
    const prepare = async () => {
      await deleteJournal(journal);
      await makePrivateFolder(journal);
      const update = await materialize(repo, diskCheck, copiesAfter(journal), { absentRules, signal });
      for (const { path, after } of submodules) (after ? update.newFolders : update.oldFolders).push({ path });
      const log = await saveCopies(repo.top, update, journal);
      signal?.throwIfAborted();
      await openJournal(journal, { ...log, oldBase });
      await options.begin?.(log);
      return { update, log };
    };
    const { update, log } = await prepare().catch(async (error) => {
      await giveUp().catch(() => {});
      throw error;
    });

    const changed = new Set<GitPath>();
    try {
      await writeUpdate(repo.top, update, changed);
    } catch (error) {
      // Only our own writes go back: the failure may be that someone else has changed one of the other files.
      const ours = { ...log, files: log.files.filter(({ path }) => changed.has(path)) };
      const back = await takeBack(repo.top, ours, journal).catch(() => undefined);
      if (back?.done) await giveUp().catch(() => {});
      return { error, written: back?.done ? "none" : "some", unfinished: isUnfinished(journal) };
    }
    try {
      crashPoint("update:written");
      await options.commit?.(log);
      await closeJournal(journal);
      return undefined;
    } catch (error) {
      return { error, written: "all", unfinished: isUnfinished(journal) };
    }
  }

  /**
   * Takes back a `checkOut`, finished or not, and deletes its journal. Later edits stay; if one overlaps, nothing is
   * written. The journal is open meanwhile, so after a crash the same call finishes the job.
   */
  async recover(repo: Repo, journal: string, log: UndoLog, policy: RecoveryPolicy): ReturnType<typeof takeBack> {
    const outcome = await takeBack(repo.top, log, journal, async (plan) => {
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
