import type { ChangeTotals, Forecast, Progress, Rewound, StepState, Unfinished } from "../engine/startup.ts";
import type { Pending, Result, Status } from "./results.ts";

export type RunningTool = { name: string; summary: string; ms: number };

export type Activity =
  | { state: "queued" }
  | { state: "preparing"; progress?: Progress }
  | { state: "running"; tools: RunningTool[] }
  | { state: "retrying"; attempt: number; maxAttempts: number; reason: string }
  /** `ms` is what is left of the pause. At 0 the child waits for those before it to resume. */
  | { state: "rate-limited"; provider: string; ms: number }
  | { state: "approval" }
  | { state: "asking"; question: string }
  /** The session is closing, or its work is being saved or checked. */
  | { state: "finishing" }
  | { state: "ended"; status: Status };

/** A child as screens and reports show it, read at one moment. Its texts are raw: escape them for a terminal. */
export type ChildView = {
  name: string;
  agent: string;
  task: string;
  run: number;
  activity: Activity;
  workedMs: number;
  budgetMs: number;
  /** Over all its runs, the current one included. */
  cost: number;
  folder: string;
  /** Set while the child has a worktree of its own. */
  worktreePath?: string;
  work?: "unapplied" | "applied" | "empty";
  /** The runs that left that work unfinished, if any did. */
  unfinished?: Unfinished[];
  /** Set while it works in its worktree, from its first checkpoint on. */
  changesSoFar?: ChangeTotals;
  forecast?: Forecast;
  latest?: Result;
};

/** One step of a worker. `summary` is raw text: its command, or the start of its answer. */
export type StepView = { id: string; number: number; summary: string } & (
  | StepState
  | { state: "compacted"; changes?: ChangeTotals }
);

/** `number` is the step's, and `run` that of the result which holds the state after it. */
export type Rewind = Rewound & {
  name: string;
  number: number;
  summary: string;
  run: number;
  leftPatch: string;
  /** How many messages were still waiting for the child. They were written for a later state. */
  droppedMessages: number;
};

/** The details of a tool call that is still waiting. `progress` is that of the snapshot taken at admission. */
export type Waiting = { pending: Pending[]; progress?: Progress; started?: string[] };

/** What the user is asked before a step that is hard to take back. `verb` names what agreeing does. */
export type Confirmation = { title: string; text: string; verb: string };
export type Confirm = (confirmation: Confirmation) => Promise<boolean>;
