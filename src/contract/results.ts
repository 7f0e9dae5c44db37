import type { CommitSummary, Evidence, Paths, Unfinished } from "../engine/startup.ts";
import type { Message, Result } from "./result-schema.ts";

export type { Message, Result };
export type Status = Result["status"];
export type Canceller = NonNullable<Result["cancelledBy"]>;
export type Usage = Result["usage"];
export type Artifacts = NonNullable<Result["artifacts"]>;
export type Check = NonNullable<Artifacts["check"]>;
export type Reviewed = NonNullable<Result["reviewed"]>;

export type Task = {
  agent: string;
  task: string;
  name?: string;
  context?: "fresh" | "fork";
  target?: string;
  from?: string;
  budgetMinutes?: number;
  model?: string;
};

export type Question = { name: string; run: number; text: string };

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
  /** The names that a spawn's children got, in the order of its tasks. */
  started?: string[];
  children?: RosterEntry[];
};

export type Sent = { name: string; run: number; delivery: "queued" | "answered" | "started" };
/** `awaitsAnswer` says that the user's message waits until the parent has answered the child's question. */
export type Told = Sent & { awaitsAnswer?: true; interrupted?: true };
/** `checkStopped` says that the child had completed, and that its `check` command was cut short. */
export type Cancelled = {
  name: string;
  run: number;
  status: Status | "stopping";
  checkStopped?: true;
  /** With `remove`: the answer of the removal. */
  removal?: string;
};

/** How a command of `verify` ended on the merged files. Only one that did not pass has a `tail` of its output. */
export type VerifyRun = {
  kind: "setup" | "check";
  command: string;
  exitCode: number | null;
  blocked: boolean;
  tail: string;
  outputPath?: string;
  timedOut?: boolean;
};

/** For several results, `name`, `commit` and the evidence are those of the first, and the rest is of all together. */
export type Applied = Evidence & {
  name: string;
  commit: string;
  state: "applied" | "already_applied" | "would_apply" | "branched" | "conflict" | "check_failed";
  changed: Paths;
  conflicts: Paths;
  reviewedBy: string[];
  merged: boolean;
  /** With `branch`: its name and its commits. `commit` is then the last of those. */
  branch?: string;
  commits?: CommitSummary[];
  /** The further results of the call. */
  with?: string[];
  /** The files that `paths` left unapplied. */
  left?: Paths;
  /** The result that conflicts, or the first with which `verify` fails. Unset if the checkout fails by itself. */
  failedWith?: string;
  /** The results of the same call that it conflicts with. */
  conflictsWith?: string[];
  /** Set with `verify`. `passed` says that its checks passed on the very files that the apply leaves. */
  verify?: { passed: boolean; runs: VerifyRun[] };
  removal?: string;
};

export const NEWS_MESSAGE = "crews-news";
/** Tells the parent what the user did to the crew. Its details are `{ id }`. */
export const USER_ACTION_MESSAGE = "crews-user-action";

export const NO_USAGE: Usage = { tokens: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, total: 0 }, cost: 0 };
