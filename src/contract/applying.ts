import type { Paths } from "./paths.ts";
import type { Applied } from "./results.ts";

export type WorkState = "unapplied" | "applied" | "empty";

/** Why a path cannot be written, other than a conflict of the merge. */
export type Obstacle = "in-the-way" | "submodule" | "outside-sparse-checkout" | "base-gone";

/** The conflicting parts of one file, with markers. */
export type Hunks = { path: string; text: string };

/** What came of merging a result into the checkout. */
export type Landing = Pick<Applied, "commit" | "state" | "changed" | "conflicts" | "merged"> & {
  run: number;
  tree: string;
  hunks: Hunks[];
  /** Git's own words for the conflicts that have no markers. */
  notes: string[];
  obstacles: { kind: Obstacle; paths: Paths }[];
  /** For a result that was applied before: its files that have changed since. */
  editedSince: Paths;
  /** Files of an earlier result that the user has put back as they were, which this apply does not bring again. */
  takenBack: Paths;
  /** Only the patch was left, with no record to check it against. */
  unverified: boolean;
};

export type Undone =
  /** `onlyIn` is the patch of a result that a refresh has made part of the base, so that no later result holds it. */
  | { state: "undone"; run: number; restored: Paths; keptEdits: Paths; earlierRun?: number; onlyIn?: string }
  /** Nothing was written. `copies` holds the files as they were before the apply. */
  | { state: "conflict"; conflicts: Paths; copies: string }
  | { state: "nothing" };

export type Refreshed = {
  baseCommit: string;
  conflicts: Paths;
  /** The conflicts that markers cannot show, such as a binary file or an edit against a deletion. */
  unmarked: Paths;
  /** Files that were applied and then put back as they were, so that the worktree loses those changes too. */
  takenBack: Paths;
};

/** `text` is git's patch without colour, with binary contents left out. */
export type ResultDiff = { run: number; patchPath: string; text: string; truncated: boolean };

/** A child of any session of this project. */
export type ChildAddress = { sessionId: string; name: string };
