import type { Failure } from "./errors.ts";
import type { Paths } from "./paths.ts";
import type { Captured, Forecast } from "./worktrees.ts";

export type Status = "completed" | "failed" | "cancelled" | "timed_out";

export type Usage = {
  tokens: { input: number; output: number; cacheRead: number; cacheWrite: number; total: number };
  cost: number;
};

export type Check = { command: string; exitCode: number | null; commit: string; tail: string };

export type Artifacts = Captured & {
  sourceChanges: Paths | { error: string };
  merge?: Forecast;
  check?: Check;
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
  reviewed?: { name: string; commit: string; changed: Paths };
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
};

export type News = { results: Result[]; questions: Question[]; messages: Message[]; pending: Pending[] };

export type Report = News & {
  ended: "done" | "background" | "question" | "message" | "timeout" | "steered";
  children?: RosterEntry[];
};

export type Sent = { name: string; run: number; delivery: "queued" | "answered" | "started" };
export type Cancelled = { name: string; run: number; status: Status | "stopping" };

export type Applied = {
  name: string;
  commit: string;
  state: "applied" | "already_applied" | "would_apply" | "conflict";
  changed: Paths;
  conflicts: Paths;
  reviewedBy: string[];
  checkPassed: boolean | null;
  merged: boolean;
  removal?: string;
};
