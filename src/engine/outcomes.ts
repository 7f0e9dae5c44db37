// What the engine's operations answer. All of it is plain data, which a caller may store or print as JSON.

export const LISTED_PATHS = 20;

/** The first few of a sorted list, and how many more there are. */
export type Paths = { paths: string[]; omitted: number };

export function listPaths(all: Iterable<string>): Paths {
  const sorted = [...new Set(all)].sort();
  return { paths: sorted.slice(0, LISTED_PATHS), omitted: Math.max(0, sorted.length - LISTED_PATHS) };
}

/** A worktree of any session of the repository. */
export type WorktreeId = { sessionId: string; name: string };

export type StoreKind = "libgit2" | "git";

/** `why` says what rules libgit2 out. */
export type StoreChoice = { kind: "libgit2" } | { kind: "git"; why: string };

export type Progress = { step: "copying" | "reading"; done: number; total: number };

export type CommitSummary = { id: string; subject: string };

/** One changed file. The counts are null for a binary one. */
export type FileChange = { path: string; added: number | null; removed: number | null };

/** The first few files of each kind of change, and how many more there are. */
export type ChangeSummary = Record<"added" | "changed" | "deleted", { files: FileChange[]; omitted: number }>;

export const OPERATIONS = ["merge", "rebase", "am", "cherry-pick", "revert", "bisect"] as const;
export type Operation = (typeof OPERATIONS)[number];

/** Why a worktree's files are no finished work. Such a result is saved, and cannot be applied. */
export type Unsettled =
  | { kind: "worktree-operation"; operation: Operation }
  | { kind: "worktree-unmerged"; paths: Paths }
  /** The child's changes to another commit do not merge onto its base. */
  | { kind: "off-base"; paths: Paths };

type HeadPosition = { branch?: string; head?: string };

/** Why a result cannot be applied now, even if it merges. */
export type Barrier =
  | Unsettled
  | { kind: "unmerged-paths"; paths: Paths }
  | { kind: "markers-left"; paths: Paths }
  | { kind: "other-branch"; began: HeadPosition; now: HeadPosition }
  | { kind: "checkout-operation"; operation: Operation; began: HeadPosition; now: HeadPosition };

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
  /** The base holds the user's uncommitted work, and so does the history of `commit`. */
  holdsUncommitted?: boolean;
  /** The results that the child started on, from the bottom up. Their work is part of this one. */
  buildsOn?: { name: string; run: number }[];
};

/** Another result, and the files in which it conflicts with this one. */
export type Rival = { address: string; paths: Paths };

export type Forecast = {
  state: "clean" | "conflict" | "empty";
  conflicts: Paths;
  conflictsWith: string[];
  /** The same results, each with its files. Unset if there are none. */
  rivals?: Rival[];
  /** The conflicts that lie in the checkout, so that no refresh resolves them. */
  obstacles?: Landing["obstacles"];
  barrier?: Barrier;
};

export function withRivals({ rivals: _, ...forecast }: Forecast, unsorted: Rival[]): Forecast {
  const rivals = unsorted.toSorted((a, b) => a.address.localeCompare(b.address, "en", { numeric: true }));
  return { ...forecast, conflictsWith: rivals.map(({ address }) => address), ...(rivals.length > 0 && { rivals }) };
}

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

export type Kept = { outcome: "kept"; worktreePath: string; reasons: KeepReason[] };

export type Removed = {
  outcome: "removed";
  leftovers?: { folder: string; paths: Paths; bytes: number };
  /** The refs that hold what the proof found. */
  salvaged: string[];
  /** Where the latest result is stored, if it is not applied. `partly` is set if an apply brought some of that work. */
  unapplied?: { patchPath: string; keptFolder?: string; partly?: true };
};

export type Removal = Removed | Kept;

export type WorkState = "unapplied" | "applied" | "empty";

/** Why a path cannot be written, other than a conflict of the merge. */
export type Obstacle = (typeof OBSTACLES)[number];
export const OBSTACLES = [
  "in-the-way",
  "unstored",
  "submodule",
  "outside-sparse-checkout",
  "base-gone",
  "hidden-content",
] as const;

/** The conflicting parts of one file, with markers. */
export type Hunks = { path: string; text: string };

/** What came of merging a result into the checkout. */
export type Landing = {
  state: "applied" | "already_applied" | "would_apply" | "conflict";
  commit: string;
  changed: Paths;
  conflicts: Paths;
  /** Set if the conflict is with results that were to be applied before this one, and not with the checkout. */
  rivals: Rival[];
  /** Files that `paths` left out, and that are still unapplied. */
  left: Paths;
  /** The checkout had moved on, so that nobody has checked the combined tree. */
  merged: boolean;
  run: number;
  tree: string;
  hunks: Hunks[];
  /** Git's own words for the conflicts that have no markers. */
  notes: string[];
  obstacles: { kind: Obstacle; paths: Paths }[];
  summary?: ChangeSummary;
  /** Files whose applied change had gone from the checkout, and is written again. */
  again: Paths;
  /** Files in which the user changed applied lines. They stay as edited. */
  editedSince: Paths;
  /** Files whose applied change the user took back, which is not written again. */
  rejected: Paths;
  /** Files in which a merge driver left out some of the result's change. */
  dropped: Paths;
  /** Files in which the result takes back the user's uncommitted work. */
  takesBack: Paths;
  /** Files that lack some of the bytes which the result keeps for them. */
  bytesLeft?: KeptBytes;
  /** Only the patch was left, with no record to check it against. */
  unverified: boolean;
};

export type ApplyOutcome = Landing & {
  patchPath: string;
  evidence: Evidence;
  /** The result as which the worktree's changes were saved first, if it had any. */
  savedAs?: number;
};

/** What came of committing a result on `HEAD` as a new branch. Only `branched` made one. */
export type Branching = {
  state: "branched" | "already_applied" | "would_apply" | "conflict";
  branch: string;
  run: number;
  /** The branch's last commit, or the result's if no branch was made. */
  commit: string;
  /** The branch's commits, oldest first. */
  commits: CommitSummary[];
  /** How many of the child's commits could not stand alone on `HEAD`, and are part of the next one. */
  folded: number;
  /** The branch has other files than the result, so that nobody has checked them. */
  merged: boolean;
  changed: Paths;
  summary?: ChangeSummary;
  conflicts: Paths;
  /** Whether the conflict is with the user's uncommitted work, and not just with `HEAD`. */
  withUncommitted?: boolean;
  /** The files into which the result copies uncommitted work, each with one such line unless it is binary. */
  copied?: { path: string; line?: string }[];
};

export type BranchOutcome = Branching & Pick<ApplyOutcome, "evidence" | "savedAs">;

/** What came of applying several results as one. With `conflict` and `check_failed`, none was written. */
export type GroupOutcome = {
  state: Landing["state"] | "check_failed";
  changed: Paths;
  /** In the given order. After a conflict, the last is the one that conflicts. */
  results: (ApplyOutcome & { address: string })[];
  /** Whether `verify` passed on the very files that the apply leaves. */
  verified: boolean;
  /** The first result with which `verify` does not pass. Unset if the checkout fails without any of them. */
  failedWith?: string;
};

export type Undone =
  /** `onlyIn` is the patch of a result that a refresh has made part of the base, so that no later result holds it. */
  | { state: "undone"; run: number; restored: Paths; keptEdits: Paths; earlierRun?: number; onlyIn?: string }
  /** Nothing was written. `copies` holds the files as they were before the apply. */
  | { state: "conflict"; conflicts: Paths; copies: string }
  /** Nothing was written, because these children were applied later to the same files. Newest first. */
  | { state: "blocked"; by: WorktreeId[]; paths: Paths }
  /** Nothing was written, because the checkout does not hold the apply. `branch` is where it was made. */
  | {
      state: "missing";
      run: number;
      paths: Paths;
      why: "stash" | "switch" | Operation | "unknown";
      branch?: string;
      earlierRun?: number;
    }
  /** Nothing was written, because files of the apply have been renamed. */
  | { state: "renamed"; run: number; renames: { from: string; to: string }[] }
  /** `cameWith` names the children of its stack whose applies brought its work. */
  | { state: "nothing"; cameWith?: string[] };

export type Refreshed = {
  baseCommit: string;
  conflicts: Paths;
  /** The conflicts that markers cannot show, such as a binary file or an edit against a deletion. */
  unmarked: Paths;
  /** Files that were applied and then put back as they were, so that the worktree loses those changes too. */
  rejected: Paths;
};

/** How many files differ between two states, and how many lines. A binary file has no lines. */
export type ChangeTotals = { files: number; added: number; removed: number };

/** What git was in the middle of: an operation, a conflict outside one, or a branch with no commit yet. */
export const HALFWAY = [...OPERATIONS, "conflict", "orphan"] as const;

/** What is saved of one step of a child. A worktree can be rewound only to one that is `saved`. */
export type StepState = { changes?: ChangeTotals } & (
  | { state: "saved" | "before-refresh"; commit: string }
  | { state: "halfway"; commit: string; halfway: (typeof HALFWAY)[number] }
  | { state: "not-saved" }
);

export type Rewound = {
  step: string;
  /** The result that holds the state which was left. */
  leftRun: number;
  /** Patches on that result, of files which it lacks and the rewind replaced. */
  otherPatches: string[];
  /** What one of the two checkpoints leaves out, and so is not as it was at the step for certain. */
  leftAlone: Paths;
  /** The branch that `HEAD` was on. It has moved since, or is checked out elsewhere, so it was left alone. */
  detachedFrom?: string;
};

/** `text` is git's patch without colour, with binary contents left out. */
export type ResultDiff = {
  run: number;
  patchPath: string;
  text: string;
  truncated: boolean;
  unfinished: Unfinished[];
  savedAs?: number;
  /** Set if the child is still at work. The patch is then that of its latest checkpoint, and `run` is no result yet. */
  soFar?: true;
};

export const ENDINGS = ["completed", "wrapped_up", "failed", "cancelled", "timed_out", "rewound", "unknown"] as const;

/** How a run that wrote to a worktree ended. `by` is its child: the worktree's owner, or a `target` child. */
export type RunEnding = { by: string; how: (typeof ENDINGS)[number] };
export type Unfinished = { by: string; how: Exclude<RunEnding["how"], "completed"> };

/** `firstLines` has the first line of the report, and of each answer to a later message. */
export type Review = { name: string; firstLines: string[]; wrappedUp?: boolean };

/** What is known of one result. `checkPassed` is null unless a check ran to its end on exactly that tree. */
export type Evidence = { unfinished: Unfinished[]; reviews: Review[]; checkPassed: boolean | null };

/** What all worktrees of a repository share. */
export const SHARED_KINDS = ["branch", "tag", "stash", "setting", "hook", "shallow"] as const;
export type SharedKind = (typeof SHARED_KINDS)[number];

/** One change to that. `name` is a full ref name, a stash entry's commit, a setting's key or a hook's path. */
export type SharedChange = {
  name: string;
  how: "added" | "changed" | "deleted";
  /** Whether it surely came from the child's worktree. Otherwise it only happened during one of its commands. */
  byChild: boolean;
  /** `lost`: what was there before no longer exists. Only a change that `stands` can be taken back. */
  state: "stands" | "put-back" | "changed-again" | "lost";
} /** `holdsUncommitted`: its history has the user's uncommitted work. `checkedOut`: the child's worktree is on it. */ & (
  | {
      kind: "branch" | "tag";
      before?: string;
      after?: string;
      holdsUncommitted: boolean;
      checkedOut: boolean;
      renamedFrom?: string;
    }
  | { kind: "stash"; message: string }
  /** A value that may be secret is saved in a file. */
  | { kind: "setting"; before: (string | { file: string })[] }
  | { kind: "hook"; copy?: string }
  /** The repository had its whole history, and a fetch has cut that off. */
  | { kind: "shallow" }
);

/** What changed in shared state during a run, and what could not be watched. */
export type SharedReport = {
  gitDir: string;
  worktreePath?: string;
  changes: SharedChange[];
  problems: { about: SharedKind | "everything"; error: string }[];
};
