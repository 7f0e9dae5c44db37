import type { Failure } from "../contract/errors.ts";
import type { Artifacts, Result } from "../contract/results.ts";
import type { Effort } from "../engine/system/effort.ts";
import type { ReadyWorktree } from "../engine/worktree/creation/create.ts";
import type { CommandEnd } from "./child-port.ts";
import type { Ending } from "./records.ts";

/** `notes` are told to the child before its task or message. */
export type Site = { cwd: string; worktree?: ReadyWorktree; notes: string[] };

/** The open child's own shell, outside its conversation and its budget. */
export type Shell = {
  run(label: "setup" | "check", command: string): Promise<CommandEnd>;
  endProcesses(): Promise<void>;
};

/** What a run left in its workplace. `failure` says that it could not be saved. */
export type Saved = Pick<Result, "artifacts" | "reviewed" | "stash"> &
  Pick<Ending, "checkedTree" | "examinedTree"> & { failure?: Failure };

/** Where one run works. Its steps are called in this order; `save` always is, after the session has closed. */
export type Workplace = {
  /** Gives the run the base that its call asked for, before it waits for its turn. */
  takeBase?(effort: Effort): Promise<void>;
  /** `waited`: the run had to wait in line since it was admitted. */
  prepare(effort: Effort, waited: boolean): Promise<Site>;
  beforeWork?(shell: Shell): Promise<void>;
  /** The child's model has read the notes of its `Site`. */
  notesRead?(): void;
  /** Only after a completed run. Never rejects. */
  afterWork?(shell: Shell): Promise<void>;
  /** Never rejects. */
  save(ended: Pick<Result, "status" | "wrappedUp">): Promise<Saved>;
};

export const NOT_WATCHED: Artifacts["sourceChanges"] = {
  error: "there is no reading of the checkout from the start of this run",
};

export function sharedFolder(cwd: string): Workplace {
  return { prepare: async () => ({ cwd, notes: [] }), save: async () => ({}) };
}
