import type { Captured, Evidence, Forecast, Paths, Unfinished } from "../engine/startup.ts";
import type { Failure } from "./errors.ts";

export type Status = "completed" | "failed" | "cancelled" | "timed_out";

export type Canceller = "parent" | "user";

export type Usage = {
  tokens: { input: number; output: number; cacheRead: number; cacheWrite: number; total: number };
  cost: number;
};

export type Check = { command: string; exitCode: number | null; commit: string; tail: string };

/** `wrapped_up` is a run that completed after it was told to wrap up. An `unknown` one goes on, or its Pi crashed. */
export type Artifacts = Captured & {
  sourceChanges: Paths | { error: string };
  merge?: Forecast;
  /** Why there is no forecast. */
  mergeError?: string;
  check?: Check;
  /** What the agent's `setup` command changed. It is part of the patch. */
  setupChanged?: Paths;
  /** Python environments that `worktreeIncludes` named and that were not copied. */
  skippedEnvironments?: string[];
  /** The checkout's untracked files that were copied without being stored, since they are private or secret. */
  secrets?: Paths;
  /** Those that the worktree lacks, since they could not be read or kept changing. */
  leftOut?: Paths;
};

export type Reviewed = {
  name: string;
  /** The owner's latest result when the run began. */
  commit: string;
  /** Where the worktree differed from that commit when the run ended, apart from `left`. */
  changed: Paths;
  /** What changed during the run of a child that may not write. The last such child to end moves it to `patchPath`. */
  left?: { paths: Paths; patchPath?: string };
  /** The owner's next result, which holds the changes of a child that may write. */
  saved?: { run: number; commit: string; patchPath: string };
};

export type Result = {
  name: string;
  agent: string;
  run: number;
  status: Status;
  text: string;
  truncated: boolean;
  outputPath: string;
  error?: Failure;
  usage: Usage;
  artifacts?: Artifacts;
  reviewed?: Reviewed;
  /** Set when the repository's stash changed during the run: its newest commit, or "" if it is now empty. */
  stash?: string;
  cancelledBy?: Canceller;
  /** The run came near the end of its budget, and was told to wrap up. */
  wrappedUp?: boolean;
  /** How many of the parent's messages the child never received, because the run was stopped or failed. */
  droppedMessages?: number;
  /** How many it had not received when Pi closed. The child gets them when it is continued. */
  keptMessages?: number;
};

export type Task = {
  agent: string;
  task: string;
  name?: string;
  context?: "fresh" | "fork";
  target?: string;
  budgetMinutes?: number;
  model?: string;
};

export type Question = { name: string; run: number; text: string };
export type Message = { name: string; run: number; text: string; important: boolean };

export type Pending = {
  name: string;
  agent: string;
  state: "queued" | "running" | "asking";
  tools: { name: string; seconds: number }[];
};

export type RosterEntry = {
  name: string;
  task: string;
  state: string;
  outputPath?: string;
  work?: "unapplied" | "applied" | "empty";
  unfinished?: Unfinished[];
};

export type News = { results: Result[]; questions: Question[]; messages: Message[]; pending: Pending[] };

export type Report = News & {
  ended: "done" | "background" | "question" | "message" | "timeout" | "steered";
  /** The names that a background call's children got, in the order of its tasks. */
  started?: string[];
  children?: RosterEntry[];
};

export type Sent = { name: string; run: number; delivery: "queued" | "answered" | "started" };
export type Cancelled = { name: string; run: number; status: Status | "stopping" };

export type Applied = Evidence & {
  name: string;
  commit: string;
  state: "applied" | "already_applied" | "would_apply" | "conflict";
  changed: Paths;
  conflicts: Paths;
  reviewedBy: string[];
  merged: boolean;
  removal?: string;
};

export const NEWS_MESSAGE = "crews-news";
/** Tells the parent what the user did to the crew. Its details are `{ id }`. */
export const USER_ACTION_MESSAGE = "crews-user-action";

export const NO_USAGE: Usage = { tokens: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, total: 0 }, cost: 0 };
