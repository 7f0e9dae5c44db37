// What the crew needs of a child's session. `pi/child-host.ts` provides it with Pi.

import { matchesGlob } from "node:path";
import type { Failure } from "../contract/errors.ts";
import type { Usage } from "../contract/results.ts";
import type { Checkpoints, GitSetting } from "../engine/index.ts";
import type { ChildDefinition } from "./records.ts";

export type { GitSetting };

/** What a child keeps from its admission on. Plain data, stored in the parent session. */
export type ChildProfile = ChildDefinition["profile"];

/**
 * Awaited before each `bash` call that policy lets through, `setup` and `check` included. What it gives is awaited once
 * after that call, at the latest when the session closes. Calls may overlap. Neither function may reject.
 */
export type AroundCommand = () => Promise<() => Promise<void>>;

/** `stepEnded` is called after each step, and `settle` is awaited before each call that may write. */
export type StepCheckpoints = Pick<Checkpoints, "stepEnded" | "settle">;

/** The top folders of a worktree and of the user's checkout. */
export type WorktreePlace = { path: string; checkout: string };

export type ChildSpec = ChildProfile & {
  name: string;
  run: number;
  cwd: string;
  /** Confines `write` and `edit`, and turns the shell's variables to the worktree. */
  worktree?: WorktreePlace & { gitSettings?: GitSetting[] };
  aroundCommand?: AroundCommand;
  checkpoints?: StepCheckpoints;
  /** Appended to the system prompt. */
  instructions: string;
  conversation: Conversation;
  /** Set while the worktree is still being made. The model may be asked meanwhile, but no tool may run. */
  pending?: PendingWorktree;
};

export type PendingWorktree = {
  /** Gives what has changed in the spec, or nothing if the worktree was not made. The run is then stopped already. */
  ready: Promise<Pick<ChildSpec, "worktree" | "instructions"> | undefined>;
  /** The worktree gets the checkout's files as they were at this time, in milliseconds since 1970. */
  snapshotAt: number;
  /** Whether it is sure to get this file, given from its top. */
  hasFile(path: string): boolean;
};

/** A child's conversation, which outlives the sessions opened on it. */
export type Conversation = {
  readonly folder: string;
  /** The child's own steps that its next request would follow on, over all runs. */
  steps(): ConversationStep[];
  /** Drops all that came after a step from later requests. Only while no session is open. */
  rewindTo(step: string): void;
};

/** One reply of the model with its tool calls. A `compacted` one came before the latest compaction. */
export type ConversationStep = { id: string; run: number; summary: string } & Record<
  "mayWrite" | "isAnswer" | "compacted",
  boolean
>;

export type ChildEvent =
  | { kind: "tool-started"; id: string; name: string; summary: string }
  | { kind: "tool-ended"; id: string }
  | { kind: "retrying"; attempt: number; maxAttempts: number; reason: string }
  | { kind: "retry-ended" }
  /** From the moment a prompt for the user is requested until it is answered. */
  | { kind: "approval-started" }
  | { kind: "approval-ended" }
  | { kind: "usage-changed" };

/** The crew's side of an open session. */
export type ChildHooks = {
  /**
   * Called after each step that was not stopped, before the next model request. The child waits for the answer, and
   * receives those messages word for word. `goesOn` is false when it would otherwise stop here.
   */
  atBoundary(goesOn: boolean): Promise<string[]>;
  /** These two throw to refuse the tool call. After `ask`, the prompt ends. */
  notify(message: string, important: boolean): void;
  ask(question: string): void;
  onEvent(event: ChildEvent): void;
  paceRequest: PaceRequest;
};

/**
 * Makes a model request when its provider's rate limit allows, and again if `attempt` was refused with a time to wait.
 * `attempt` resolves as soon as the answer begins. This rejects when the signal aborts.
 */
export type PaceRequest = <T>(
  provider: string,
  attempt: () => Promise<{ answer: T; retryAfterMs?: number }>,
  signal?: AbortSignal,
) => Promise<T>;

/**
 * `text` holds the answers that the child gave during this prompt. Without any, it is the last that the child wrote
 * along the way, and `isRemark` is set.
 */
export type PromptEnd = { text: string; isRemark?: true } & (
  | { kind: "settled" }
  /** The last answer was cut by the model's output limit, or had no text. */
  | { kind: "cut" | "empty" }
  /** `unsent` says that the stop came before the text had entered the conversation. */
  | { kind: "stopped"; unsent?: boolean }
  | { kind: "failed"; failure: Failure }
);

export type CommandEnd = {
  exitCode: number | null;
  output: string;
  blocked: boolean;
  timedOut?: boolean;
  /** A file with all of the output, where `output` is only its end. */
  wholeOutputPath?: string;
};

/** Each call ends within a few seconds of its signal, even if a tool or an extension ignores it. */
export type ChildSession = {
  /** Whether the child's own part of the conversation has begun. A run can end before the task is in it. */
  isBriefed(): boolean;
  /** Sends the text word for word, and never rejects. The signal stops the step in progress and closes its dialogs. */
  prompt(text: string, signal: AbortSignal): Promise<PromptEnd>;
  /** Runs a command through the child's own `bash`, policy hooks and approvals, outside its conversation. */
  runCommand(command: string, timeoutSeconds: number, signal: AbortSignal): Promise<CommandEnd>;
  /** Since the session was opened. */
  usage(): Usage;
  /** Ends the processes that the child's commands left running. */
  endProcesses(): Promise<void>;
  /** Shuts extensions down, then ends left-over processes. Never rejects. */
  close(): Promise<void>;
};

export type ChildHost = {
  /** `fork` copies the parent's conversation as it is now; `recorded` continues what the folder holds. */
  conversation(folder: string, start: "fresh" | "fork" | "recorded"): Conversation;
  /** The last text and the usage that the conversation holds of its latest run, if that is `run`. Never throws. */
  recordedRun(conversation: Conversation, run: number): { text: string; usage: Usage };
  /** Ends the processes that a child's commands left running when its Pi died. */
  endLostProcesses(conversation: Conversation): Promise<void>;
  /** Rejects with a `CrewError`, and leaves nothing open. */
  open(spec: ChildSpec, hooks: ChildHooks, signal: AbortSignal): Promise<ChildSession>;
};

/** Whether a list of tool names, in which `*` stands for any text, covers this tool. */
export function hasTool(tools: string[], name: string): boolean {
  // Node loads its glob library at the first match, and compiles the pattern for each.
  return tools.some((pattern) => pattern === name || (/[^\w-]/.test(pattern) && matchesGlob(name, pattern)));
}
