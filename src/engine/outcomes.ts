import type { Failure } from "../contract/errors.ts";
import type { Paths } from "../contract/paths.ts";

export type StoreKind = "libgit2" | "git";

/** `why` says what rules libgit2 out. */
export type StoreChoice = { kind: "libgit2" } | { kind: "git"; why: string };

export type Progress = { step: "copying" | "reading"; done: number; total: number };

export type CommitSummary = { id: string; subject: string };

/** One changed file. The counts are null for a binary one. */
export type FileChange = { path: string; added: number | null; removed: number | null };

/** The first few files of each kind of change, and how many more there are. */
export type ChangeSummary = Record<"added" | "changed" | "deleted", { files: FileChange[]; omitted: number }>;

export type Operation = "merge" | "rebase" | "am" | "cherry-pick" | "revert" | "bisect";

/** Why a worktree's files are no finished work. Such a result is saved, and cannot be applied. */
export type Unsettled =
  | { kind: "worktree-operation"; operation: Operation }
  | { kind: "worktree-unmerged"; paths: Paths }
  /** The child's changes to another commit do not merge onto its base. */
  | { kind: "off-base"; paths: Paths };

type Stand = { branch?: string; head?: string };

/** Why a result cannot be applied now, even if it merges. */
export type Barrier =
  | Unsettled
  | { kind: "unmerged-paths"; paths: Paths }
  | { kind: "markers-left"; paths: Paths }
  | { kind: "other-branch"; began: Stand; now: Stand }
  | { kind: "checkout-operation"; operation: Operation; began: Stand; now: Stand };

/** `folder` holds these files as the child wrote them. */
export type KeptBytes = { folder: string; paths: Paths };

/** A worktree's state, saved as a result. */
export type Captured = {
  worktreePath: string;
  baseCommit: string;
  commit: string;
  tree: string;
  ref: string;
  patchPath: string;
  changed: Paths;
  /** Line counts for `changed.paths`. */
  files: FileChange[];
  summary?: ChangeSummary;
  commits: CommitSummary[];
  notInPatch: Paths;
  /** Files that the commit does not give back byte for byte. */
  keptBytes?: KeptBytes;
  /** The paths in which the result takes back the user's uncommitted work. */
  takesBack?: Paths;
  /** Set if the child moved to another commit: the commit of its files as they lie, and where they differ from the result. */
  leftBase?: { filesCommit: string; differing: Paths };
  unsettled?: Unsettled;
};

export type Forecast = {
  state: "clean" | "conflict" | "empty";
  conflicts: Paths;
  conflictsWith: string[];
  barrier?: Barrier;
};

/** One thing that removing a worktree would lose, or that makes it impossible to tell. */
export type KeepReason =
  | { kind: "changed-files"; paths: Paths }
  /** Bytes that a filter or a line-ending rule keeps out of git, and that no result has kept. */
  | { kind: "hidden-content"; paths: Paths }
  | { kind: "staged-content"; paths: Paths }
  | { kind: "submodule-files"; paths: Paths }
  /** Nested repositories, unreadable folders and names that git refuses. */
  | { kind: "outside-git"; paths: Paths }
  | { kind: "unsaved-commits"; commits: CommitSummary[]; omitted: number }
  | { kind: "own-refs"; refs: Paths }
  | { kind: "operation-under-way"; operation: Operation }
  | { kind: "locked" }
  | { kind: "history-unknown"; why: string }
  | { kind: "base-unknown" }
  | { kind: "patch-missing"; run: number }
  | { kind: "patch-incomplete"; run: number }
  | { kind: "changed-during-removal"; paths: Paths };

export type Kept =
  /** Reported as `WORKSPACE_DIRTY`. */
  | { outcome: "kept"; worktreePath: string; reasons: KeepReason[] }
  /** The worktree is busy, is not ours, or git failed. Nothing changed. */
  | { outcome: "refused"; failure: Failure };

export type Removed = {
  outcome: "removed";
  leftovers?: { folder: string; paths: Paths; bytes: number };
  /** The refs that hold what the proof found. */
  salvaged: string[];
  /** Where the latest result is stored, if it is not applied. */
  unapplied?: { patchPath: string; keptFolder?: string };
};

export type Removal = Removed | Kept;
