import type { Barrier, ChangeSummary, KeptBytes, Operation } from "../engine/outcomes.ts";
import { CrewError } from "./errors.ts";
import type { Paths } from "./paths.ts";
import type { Applied } from "./results.ts";

export type WorkState = "unapplied" | "applied" | "empty";

/** Why a path cannot be written, other than a conflict of the merge. */
export type Obstacle = "in-the-way" | "submodule" | "outside-sparse-checkout" | "base-gone" | "hidden-content";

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

/** An apply that was refused before it wrote anything. `barrierText` words it for a reader. */
export class Barred extends CrewError {
  readonly barrier: Barrier;

  constructor(barrier: Barrier) {
    super({ code: "WORKSPACE_DIRTY", reason: barrier.kind, message: `Nothing was written: ${barrier.kind}` });
    this.barrier = barrier;
  }
}

export type Undone =
  /** `onlyIn` is the patch of a result that a refresh has made part of the base, so that no later result holds it. */
  | { state: "undone"; run: number; restored: Paths; keptEdits: Paths; earlierRun?: number; onlyIn?: string }
  /** Nothing was written. `copies` holds the files as they were before the apply. */
  | { state: "conflict"; conflicts: Paths; copies: string }
  /** Nothing was written, because these children were applied later to the same files. Newest first. */
  | { state: "blocked"; by: ChildAddress[]; paths: Paths }
  /** Nothing was written, because the checkout does not hold the apply. `branch` is where it was made. */
  | {
      state: "missing";
      run: number;
      paths: Paths;
      why: "stash" | "switch" | Operation | "unknown";
      branch?: string;
      earlierRun?: number;
    }
  | { state: "nothing" };

export type Refreshed = {
  baseCommit: string;
  conflicts: Paths;
  /** The conflicts that markers cannot show, such as a binary file or an edit against a deletion. */
  unmarked: Paths;
  /** Files that were applied and then put back as they were, so that the worktree loses those changes too. */
  rejected: Paths;
};

/** `text` is git's patch without colour, with binary contents left out. */
export type ResultDiff = { run: number; patchPath: string; text: string; truncated: boolean };

/** A child of any session of this project. */
export type ChildAddress = { sessionId: string; name: string };
