import type { Failure } from "../contract/errors.ts";
import type { Artifacts, Result } from "../contract/results.ts";
import type {
  Checkout,
  CheckoutChanges,
  FinishedRun,
  LeasedWorktree,
  OperationOptions,
  Paths,
  PlannedWorktree,
  ReadyWorktree,
  Worktree,
} from "../engine/index.ts";
import { errorText, failureOf } from "../text/failures.ts";
import { notSaved } from "../text/refusals.ts";
import type { AroundCommand, CommandEnd, PendingWorktree, StepCheckpoints } from "./child-port.ts";
import type { Ending } from "./records.ts";
import type { Roster } from "./roster.ts";

/** `notes` are told to the child before its task or message. */
export type PreparedEnvironment = {
  cwd: string;
  worktree?: ReadyWorktree | PlannedWorktree;
  /** Set if the worktree is still being made. No later step but `beforeWork` is called until `ready` has settled. */
  pending?: Omit<PendingWorktree, "ready"> & { ready: Promise<ReadyWorktree> };
  notes: string[];
  aroundCommand?: AroundCommand;
  checkpoints?: StepCheckpoints;
};

/** `wasQueued` says that the run had to wait for its turn. */
export type PrepareOptions = OperationOptions & { wasQueued: boolean };

/** The open child's own shell, outside its conversation and its budget. */
export type Shell = {
  run(label: "setup" | "check", command: string): Promise<CommandEnd>;
  endProcesses(): Promise<void>;
};

/** What a run left in its workplace. `failure` says that it could not be saved. */
export type Saved = Pick<Result, "artifacts" | "reviewed" | "stash" | "shared" | "sourceChanges" | "snapshot"> &
  Pick<Ending, "checkedTree" | "examinedTree"> & { failure?: Failure };

/** Where one run works. Its steps are called in this order; `save` always is, after the session has closed. */
export type RunEnvironment = {
  /** Gives the run the base that its call asked for, before it waits for its turn. */
  takeBase?(options: OperationOptions): Promise<void>;
  prepare(options: PrepareOptions): Promise<PreparedEnvironment>;
  beforeWork?(shell: Shell): Promise<void>;
  /** The child's model has read the notes of its `PreparedEnvironment`. */
  notesRead?(): void;
  /** Only after a completed run. Never rejects. */
  afterWork?(shell: Shell): Promise<void>;
  /** Never rejects. */
  save(ended: Pick<Result, "status" | "error" | "wrappedUp">): Promise<Saved>;
};

/** What a run in a worktree works with. */
export type WorktreeServices = { roster: Roster; checkout: Checkout; lease: LeasedWorktree };

export function withErrorText<T extends object>(found: T | { error: unknown }): T | { error: string } {
  return "error" in found ? { error: errorText(found.error) } : found;
}

export function sourceChangesOf(changes: CheckoutChanges | undefined): Artifacts["sourceChanges"] {
  if (!changes) return { error: "there is no reading of the checkout from the start of this run" };
  return withErrorText<Paths>(changes.sourceChanges);
}

/** A forecast that cannot be made is reported as such, and fails nothing. */
export function artifactsOf(finished: FinishedRun): Artifacts {
  const outlook =
    "forecast" in finished ? { merge: finished.forecast } : { mergeError: errorText(finished.forecastError) };
  return { ...finished.result, ...outlook, sourceChanges: sourceChangesOf(finished.changes) };
}

export function captureFailed({ path }: Worktree, error: unknown): Saved {
  const { code, message } = failureOf(error);
  return { failure: { code, message: notSaved(path, message) } };
}
