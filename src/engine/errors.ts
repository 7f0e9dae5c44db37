// Why the engine refuses or fails, as data. Whoever calls the engine words it for their own reader.
import type { Barrier, Operation } from "./outcomes.ts";

/** A process that has something open, or that cannot be shown not to. `file` is the one that names it. */
export type Holder = { file: string } & (
  | { state: "running" | "unreachable"; pid: number; host: string }
  | { state: "damaged" }
  | { state: "unreadable"; why: string }
);

/** What was being done when git or the file system failed. */
export type Attempt =
  "snapshot" | "create" | "capture" | "refresh" | "rewind" | "remove" | "apply" | "branch" | "undo" | "record-undo";

/** The data of each reason. An `address` is a worktree's, and each list of paths is whole. */
type Reasons = {
  "no-git": { folder?: string };
  "old-git": { neededFor: "worktree" | "merge"; minor: number; found: string };
  "git-failed": { args: string[]; folder: string; exitCode: number | null; signal: string | null; stderr: string };
  "native-windows": object;
  /** `clones` are the repositories directly inside the folder. */
  "no-repository": { folder: string; clones: string[] };
  "unreadable-location": { folder: string };
  "unknown-store": { value: string };
  "no-libgit2": { why: string };
  "engine-failed": { attempt: Attempt; subject: string };
  "disk-full": { attempt: Attempt; subject: string };
  "no-room": { folder: string; neededBytes: number; freeBytes: number };
  "not-utf8": { file: string };
  "includes-too-large": { paths: string[]; folder: string; neededBytes: number; freeBytes: number };
  "untracked-too-large": {
    limits: { fileBytes: number; bytes: number; files: number };
    largest: { path: string; bytes: number; files: number }[];
  };
  "damaged-record": { file: string };
  "newer-record": { file: string };
  "records-unwritable": { folder: string };
  "leftover-differs": { path: string; folder: string };
  "root-unwritable": { folder: string; configured: boolean };
  "root-in-checkout": { folder: string; checkout: string };

  "lock-held": { lock: "checkout" | "worktree-list" | "session"; file: string; holder?: Holder };
  /** `users` are the names that the leases of this process were taken under. */
  leased: { address: string; users: string[]; elsewhere?: Holder };
  "session-open": { holder: Holder };
  "changed-meanwhile": { folder: string; path?: string };

  "bad-name": { name: string };
  "bad-session": { sessionId: string };
  "bad-address": { address: string };
  "not-found": { address: string };
  ambiguous: { address: string; matches: string[] };
  "folder-in-use": { name: string; folder: string };
  "no-worktree": { address: string; folder?: string };
  "worktree-removed": { address: string; everMade: boolean };
  "not-our-worktree": { path: string };
  "other-repository": { address: string; checkout: string };
  "other-checkout": { address: string; checkout: string };
  "no-result": { address: string };
  "result-gone": { address: string };
  "result-unsettled": { address: string };
  "base-gone": { address: string; file: string };
  "bad-branch": { branch: string };
  /** `taken` is the branch itself, or one that it cannot exist beside, as `fix/a` cannot beside `fix`. */
  "branch-taken": { branch: string; taken: string };
  "no-identity": object;
  "not-signed": object;
  "no-checkpoint": { address: string; step: string };
  "patch-damaged": { address: string; run: number; file: string };

  /** `canRefresh` says whether the worktree can still be continued from this process. */
  barred: { address: string; barrier: Barrier; canRefresh: boolean };
  /** `paths` were asked for, and match none of the files that these results touch. */
  "untouched-paths": { addresses: string[]; paths: string[]; touched: string[] };
  /** Only the patch is left, so there is no tree to take some files from. */
  "only-whole": { address: string };
  "named-twice": { address: string };
  "unsafe-path": { path: string };
  "through-link": { paths: string[] };
  interrupted: { address: string };
  "copy-damaged": { path: string; folder: string };
  "in-the-way": { folder: string; paths: string[] };
  "hidden-content": { folder: string; paths: string[] };
  "staged-content": { paths: string[] };
  "operation-under-way": { address: string; operation: Operation };
  "refresh-interrupted": { address: string; path: string; copies: string; journal: string };
};

export type Reason = keyof Reasons;
export type Problem<R extends Reason = Reason> = { [Each in R]: { reason: Each } & Reasons[Each] }[R];

const REASONS_OF_CODES = {
  INVALID_INPUT: [
    "unsafe-path",
    "bad-name",
    "bad-session",
    "bad-address",
    "ambiguous",
    "bad-branch",
    "no-checkpoint",
    "untouched-paths",
    "named-twice",
  ],
  CHILD_NOT_FOUND: ["not-found"],
  NAME_TAKEN: ["folder-in-use", "branch-taken"],
  CONFIG_INVALID: ["unknown-store", "not-utf8", "no-identity", "not-signed", "root-unwritable", "root-in-checkout"],
  LIMIT_EXCEEDED: ["no-room", "includes-too-large", "untracked-too-large"],
  WORKSPACE_BUSY: ["lock-held", "leased", "session-open", "changed-meanwhile"],
  WORKSPACE_DIRTY: [
    "barred",
    "result-unsettled",
    "through-link",
    "interrupted",
    "in-the-way",
    "hidden-content",
    "staged-content",
    "operation-under-way",
    "refresh-interrupted",
  ],
} satisfies Record<string, Reason[]>;

/** Any reason that is not listed above means that the workspace is unavailable. */
export type EngineCode = keyof typeof REASONS_OF_CODES | "WORKSPACE_UNAVAILABLE";

/** How an apply that had begun to write left the checkout, and whether its record says so. Undo takes `address`, then `earlier`. */
export type Aftermath = { address: string; earlier: string[]; written: "none" | "some" | "all"; recorded: boolean };

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

export class EngineError extends Error {
  override readonly name = "EngineError";
  readonly code: EngineCode;
  readonly reason: Reason;
  readonly problem: Problem;
  readonly aftermath: Aftermath | undefined;

  constructor(problem: Problem, { cause, aftermath }: { cause?: unknown; aftermath?: Aftermath } = {}) {
    const { reason, ...data } = problem;
    super(`${reason} ${JSON.stringify(data)}`, cause === undefined ? undefined : { cause });
    const [code] = Object.entries(REASONS_OF_CODES).find(([, all]) => (all as Reason[]).includes(reason)) ?? [];
    this.code = (code as EngineCode | undefined) ?? "WORKSPACE_UNAVAILABLE";
    this.reason = reason;
    this.problem = problem;
    this.aftermath = aftermath;
  }
}

export const failedFor = (error: unknown, reason: Reason): boolean =>
  error instanceof EngineError && error.reason === reason;

/** Git does not always pass on why a write failed. */
const DISK_FULL = /ENOSPC|EDQUOT|No space left|Out of diskspace|write failure|couldn't write|unable to write file/;

export const isDiskFull = (error: unknown): boolean => DISK_FULL.test(messageOf(error));

/** Adds what was being done to a failure of git or the file system. An error that explains itself stays as it is. */
export function explained(cause: unknown, attempt: Attempt, subject: string): EngineError {
  if (cause instanceof EngineError && cause.reason !== "git-failed") return cause;
  const reason = isDiskFull(cause) ? "disk-full" : "engine-failed";
  return new EngineError({ reason, attempt, subject }, { cause });
}
