import type { StoreKind } from "../outcomes.ts";
import type { GitPath } from "./git-path.ts";
import type { Change, CommitId, ObjectId, TreeId } from "./objects.ts";

export type NewCommit = { tree: TreeId; parents: CommitId[]; message: string };

/** A commit, a tree, or nothing for the empty tree. */
export type TreeStart = CommitId | { tree: TreeId } | undefined;

/** All that the engine asks of a repository's objects. Nothing here knows about filters, ignore rules or an index. */
export type ObjectStore = {
  kind: StoreKind;
  /** Stores the bytes of these regular files of the working tree. */
  writeFiles(paths: GitPath[], signal?: AbortSignal): Promise<ObjectId[]>;
  /** Those of the objects that the repository does not have. */
  missing(ids: ObjectId[]): Promise<ObjectId[]>;
  /** The tree that each commit or tree stands for, or `undefined` where the repository lacks it. */
  treesOf(ids: ObjectId[]): Promise<(TreeId | undefined)[]>;
  /**
   * The tree that `start` stands for, with these changes made. Each `before` must be what that tree holds.
   * Fails if the blob of an `after` is missing.
   */
  editTree(start: TreeStart, changes: Change[]): Promise<TreeId>;
  writeCommit(commit: NewCommit): Promise<CommitId>;
  /** Writes a ref and flushes it to the disk. Fails if the ref exists, unless `replace` is set. */
  createRef(name: string, id: ObjectId, options?: { replace?: boolean }): Promise<void>;
  /** Those of the commits that are not in the history of any of `tips`. */
  unreachable(commits: CommitId[], tips: CommitId[]): Promise<CommitId[]>;
};
