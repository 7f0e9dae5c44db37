import { hash } from "node:crypto";
import { join } from "node:path";
import PQueue from "p-queue";
import { type Repo, RepoOpener } from "../git/repo.ts";
import { withQueuedLock } from "../system/lock.ts";
import { Scan } from "./scan/scan.ts";
import { type Snapshot, type SnapshotOptions, takeSnapshot } from "./snapshot.ts";

/** One folder that git works in, the user's checkout or a worktree, with what is remembered of it between operations. */
export class WorkingCopy {
  /** Where it is opened, which may lie below the top of the working tree. */
  readonly folder: string;
  /** The folder of the locks that processes share. */
  readonly locks: string;
  readonly scan = new Scan();
  readonly #opener: RepoOpener;
  readonly #turns = new PQueue({ concurrency: 1 });

  constructor(folder: string, locks: string) {
    this.folder = folder;
    this.locks = locks;
    this.#opener = new RepoOpener(folder);
  }

  /** The repository as it is now. Throws if the folder lies in none. */
  open(): Promise<Repo> {
    return this.#opener.open();
  }

  /** Stores the files as a commit on `HEAD`. A caller that must not see half an apply holds the lock. */
  snapshot(repo: Repo, options?: SnapshotOptions): Promise<Snapshot> {
    return takeSnapshot(this.scan, repo, options);
  }

  /** Runs `work` while no other apply, undo or snapshot of this working tree does, in any process. */
  withLock<T>(repo: Repo, signal: AbortSignal | undefined, work: () => Promise<T>): Promise<T> {
    const file = join(this.locks, `checkout-${hash("sha256", repo.top).slice(0, 32)}.lock`);
    return withQueuedLock(this.#turns, file, signal, work, { lock: "checkout" });
  }
}
