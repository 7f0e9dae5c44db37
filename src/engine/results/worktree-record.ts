import { EngineError } from "../errors.ts";
import { type GitPath, gitRefuses } from "../git/git-path.ts";
import { type CommitId, isObjectId, type TreeId } from "../git/objects.ts";
import type { Position } from "../git/position.ts";
import type { Unsettled } from "../outcomes.ts";
import { type ChildFolder, worktreeRecordPath } from "../storage.ts";
import { writeWhole } from "../system/files.ts";
import { readJsonRecord } from "../system/json-record.ts";

const VERSION = 2;

/** `removing` can still be undone. From `proven` on, a removal is finished rather than undone once git has begun. */
const STATES = ["reserved", "ready", "removing", "proven", "removed"] as const;

export type SavedResult = {
  run: number;
  commit: CommitId;
  tree: TreeId;
  base: CommitId;
  /** SHA-256 of the patch, and of the bundle if the child committed. */
  patchDigest?: string;
  bundleDigest?: string;
  /** Where the user stood when the base was taken. */
  position?: Position;
  /** The commit of the worktree's files as they lay, where the result differs from them. */
  filesCommit?: CommitId;
  unsettled?: Unsettled;
  /** The paths in which it takes back the user's uncommitted work. */
  takesBack?: GitPath[];
};

/** The ignored paths that were copied in, and the span of the copies' change times. */
export type Included = {
  paths: GitPath[];
  from: number;
  until: number;
  /** When `setup` ended. What `node_modules` held by then counts as installed, whichever tool put it there. */
  setUpAt?: number;
};

/** What the engine knows of one child's worktree. It outlives the worktree. */
export type WorktreeRecord = {
  state: (typeof STATES)[number];
  /** The top of the checkout when the worktree was reserved. Projects can share a folder of records. */
  checkout: string;
  /** Where the child starts, from the top: empty, or ending in a slash. */
  subfolder: string;
  base: CommitId;
  /** The user's `HEAD` at the first snapshot. */
  origin?: CommitId;
  /** Where the user stood when `base` was taken. */
  position?: Position;
  /** The time by which the files of `base` were in place. */
  filledAt?: number;
  /** The worktree's folder name under `.git/worktrees`. */
  registration?: string;
  included: Included;
  skippedEnvironments: string[];
  missingDependencies: string[];
  /** The checkout's untracked files that were copied without being stored, and those that could not be read. */
  secrets?: string[];
  leftOut?: string[];
  results: SavedResult[];
  /** During a removal: the paths that go to the leftovers. */
  leftovers?: GitPath[];
};

export const NOTHING_INCLUDED: Included = { paths: [], from: 0, until: 0 };

const isId = (value: unknown): boolean => typeof value === "string" && isObjectId(value);
const isName = (name: unknown): boolean => typeof name === "string" && !/^\.{0,2}$|[/\0]/.test(name);
const isPath = (path: unknown): boolean => typeof path === "string" && path.split("/").every(isName);
/** A character beyond one byte would lose its upper half on the way to the disk, and could become a dot or a slash. */
const isGitPath = (path: string): boolean => isPath(path) && !/[\u0100-\uffff]/.test(path);
const optional = (value: unknown, holds: (value: unknown) => boolean): boolean => value === undefined || holds(value);

function isValid(stored: object): boolean {
  const record = stored as WorktreeRecord;
  return (
    STATES.includes(record.state) &&
    typeof record.checkout === "string" &&
    (record.subfolder === "" || isPath(record.subfolder.slice(0, -1))) &&
    isId(record.base) &&
    optional(record.origin, isId) &&
    optional(record.registration, isName) &&
    record.included.paths.every((path) => isGitPath(path) && !gitRefuses(path, false)) &&
    [record.included.from, record.included.until, record.included.setUpAt ?? 0].every(Number.isFinite) &&
    [...record.skippedEnvironments, ...record.missingDependencies].every(isPath) &&
    [...(record.secrets ?? []), ...(record.leftOut ?? [])].every(isPath) &&
    record.results.every(
      ({ run, commit, tree, base }) => Number.isInteger(run) && run > 0 && [commit, tree, base].every(isId),
    ) &&
    (record.leftovers === undefined || record.leftovers.every(isGitPath))
  );
}

export function readRecord(child: ChildFolder): Promise<WorktreeRecord | undefined> {
  return readJsonRecord(worktreeRecordPath(child), { version: VERSION, isValid });
}

export function writeRecord(child: ChildFolder, record: WorktreeRecord): Promise<void> {
  return writeWhole(worktreeRecordPath(child), `${JSON.stringify({ ...record, version: VERSION }, null, 2)}\n`);
}

export async function requireRecord(child: ChildFolder): Promise<WorktreeRecord> {
  const record = await readRecord(child);
  if (record) return record;
  throw new EngineError({ reason: "no-worktree", address: child.name, folder: child.folder });
}

/** Only for the holder of the worktree's claim. */
export async function updateRecord(child: ChildFolder, change: Partial<WorktreeRecord>): Promise<WorktreeRecord> {
  const record = { ...(await requireRecord(child)), ...change };
  await writeRecord(child, record);
  return record;
}

/** The user's `HEAD` when the base was taken. What the base adds to it is their uncommitted work. */
export const usersHead = ({ position, origin }: WorktreeRecord): CommitId | undefined =>
  position ? position.head : origin;
