// What the crew keeps in the parent session. Each record holds only what is new, so their size grows with the work done.
import type { Message, Result } from "../contract/results.ts";
import type { Refreshed, RunEnding } from "../engine/index.ts";
import type { ChildProfile } from "./child-port.ts";

export type OwnWorktreeRules = { includes: string[]; setup?: string; check?: string };

/** What is fixed when a child is admitted. */
export type ChildDefinition = {
  agent: string;
  task: string;
  /** The agent's instructions. */
  role: string;
  profile: ChildProfile;
  workplace: { kind: "shared" } | ({ kind: "own" } & OwnWorktreeRules) | { kind: "target"; owner: string };
};

export type ChildState = {
  /** The latest run that was admitted. */
  run: number;
  budgetMinutes: number;
  setUp: boolean;
  /** The question that waits for the parent's answer. */
  question: string | null;
  /** The result that `check` was started on, until the run has ended. */
  checkedCommit?: string;
  /** The worktree's tree from before the `target` children that may not write, while any of them is at work. */
  treeBeforeReview?: string | null;
  /** The base that a refresh began on, until its outcome is on record. */
  refreshingFrom?: string | null;
  /** What came of the refreshes that the child has not read about. */
  unreadRefresh?: Refreshed | null;
};

export type Ending = {
  result: Result;
  workedMs: number;
  /** The tree that the `check` command ran on. */
  checkedTree?: string;
  /** The tree that a `target` child found in the worktree. */
  examinedTree?: string;
  /** Those of its whole report, of which the result may hold only the start. */
  firstLines?: string[];
};

/** What the user did to a child, in the words for the parent. */
export type UserAction = { id: string; text: string };

export type CrewRecord = { name: string } & (
  | { kind: "admitted"; project: string; charter: ChildDefinition; budgetMinutes: number }
  | { kind: "changed"; facts: Partial<ChildState> }
  | { kind: "mailed"; text: string }
  /** What was mailed so far has been handed to the child, or dropped. */
  | { kind: "emptied" }
  | { kind: "said"; message: Message }
  | ({ kind: "ended" } & Ending)
  /** A `target` child's changes became this child's next result. */
  | { kind: "amended"; result: Result; ending?: RunEnding }
  | ({ kind: "acted" } & UserAction)
);

/** A reopened session's records in order, and the news among them that the parent never received. */
export type History = { records: CrewRecord[]; undelivered: { results: Result[]; messages: Message[] } };
