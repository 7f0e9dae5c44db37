import type { Failure } from "./errors.ts";
import type { Paths } from "./paths.ts";

export type StoreKind = "libgit2" | "git";

/** `why` says what rules libgit2 out. */
export type StoreChoice = { kind: "libgit2" } | { kind: "git"; why: string };

export type Progress = { step: "copying" | "reading"; done: number; total: number };

export type CommitSummary = { id: string; subject: string };

/** One changed file. The counts are null for a binary one. */
export type FileChange = { path: string; added: number | null; removed: number | null };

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
  commits: CommitSummary[];
  notInPatch: Paths;
};

export type Forecast = { state: "clean" | "conflict" | "empty"; conflicts: Paths; conflictsWith: string[] };

/** One thing that removing a worktree would lose, or that makes it impossible to tell. */
export type KeepReason =
  | { kind: "changed-files"; paths: Paths }
  | { kind: "staged-content"; paths: Paths }
  | { kind: "submodule-files"; paths: Paths }
  /** Nested repositories, unreadable folders and names that git refuses. */
  | { kind: "outside-git"; paths: Paths }
  | { kind: "unsaved-commits"; commits: CommitSummary[]; omitted: number }
  | { kind: "own-refs"; refs: Paths }
  | { kind: "operation-under-way"; operation: "merge" | "rebase" | "am" | "cherry-pick" | "revert" | "bisect" }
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
};

export type Removal = Removed | Kept;
