import { readFileSync } from "node:fs";
import { isAbsolute } from "node:path";
import * as v from "valibot";
import { EngineError } from "../errors.ts";
import type { GitPath } from "../git/git-path.ts";
import type { CommitId } from "../git/objects.ts";
import { commitId, count, safePath, time, treeId } from "../git/schemas.ts";
import { OPERATIONS } from "../outcomes.ts";
import { type ChildFolder, worktreeRecordPath } from "../storage.ts";
import { unlessUnreadable } from "../system/file-stats.ts";
import { writeWhole } from "../system/files.ts";
import { readJsonRecord } from "../system/json-record.ts";

const VERSION = 2;

const isName = (name: string): boolean => !/^\.{0,2}$|[/\0]/.test(name);
const isInside = (path: string): boolean => path.split("/").every(isName);
const textPath = v.pipe(v.string(), v.check(isInside));
/** Unlike a `safePath`, it may have a name that git refuses. A wider character would be cut to a byte on its way to the disk. */
export const bytePath = v.custom<GitPath>((path) => v.is(textPath, path) && !/[\u0100-\uffff]/.test(path));
const paths = v.object({ paths: v.array(v.string()), omitted: count });
const operation = v.picklist(OPERATIONS);

const position = v.object({
  head: v.optional(commitId),
  branch: v.optional(v.string()),
  operations: v.array(v.object({ operation, startedAt: time })),
});

const savedResult = v.object({
  run: v.pipe(count, v.minValue(1)),
  commit: commitId,
  tree: treeId,
  base: commitId,
  /** SHA-256 of the patch, and of the bundle if the child committed. */
  patchDigest: v.optional(v.string()),
  bundleDigest: v.optional(v.string()),
  /** Where the user stood when the base was taken. */
  position: v.optional(position),
  /** The commit of the worktree's files as they lay, where the result differs from them. */
  filesCommit: v.optional(commitId),
  unsettled: v.optional(
    v.variant("kind", [
      v.object({ kind: v.literal("worktree-operation"), operation }),
      v.object({ kind: v.literal("worktree-unmerged"), paths }),
      v.object({ kind: v.literal("off-base"), paths }),
    ]),
  ),
  /** The paths in which it takes back the user's uncommitted work. */
  takesBack: v.optional(v.array(bytePath)),
});

/** The ignored paths that were copied in, and the span of the copies' change times. */
export const included = v.object({
  paths: v.array(safePath),
  from: time,
  until: time,
  /** The seconds before `from` in which those copies were made that a spare brought along. */
  earlierSeconds: v.optional(v.array(count)),
  /** When `setup` ended. What `node_modules` held by then counts as installed, whichever tool put it there. */
  setUpAt: v.optional(time),
});

/** What the engine knows of one child's worktree. It outlives the worktree. */
const schema = v.object({
  /** `removing` can still be undone. From `proven` on, a removal is finished rather than undone once git has begun. */
  state: v.picklist(["reserved", "ready", "removing", "proven", "removed"]),
  /** The top of the checkout when the worktree was reserved. Projects can share a folder of records. */
  checkout: v.string(),
  /** Where the child starts, from the top: empty, or ending in a slash. */
  subfolder: v.pipe(
    v.string(),
    v.check((folder) => folder === "" || isInside(folder.slice(0, -1))),
  ),
  base: commitId,
  /** The user's `HEAD` at the first snapshot. */
  origin: v.optional(commitId),
  /** Where the user stood when `base` was taken. */
  position: v.optional(position),
  /** The time by which the files of `base` were in place. */
  filledAt: v.optional(time),
  /** The worktree's folder. Without one it lies beside this record. */
  path: v.optional(v.pipe(v.string(), v.check(isAbsolute))),
  /** The worktree's folder name under `.git/worktrees`. */
  registration: v.optional(v.pipe(v.string(), v.check(isName))),
  included,
  missingDependencies: v.array(textPath),
  /** The default copies that the disk had no room for. */
  didNotFit: v.optional(v.array(textPath)),
  /** The checkout's untracked files that were copied without being stored, and those that could not be read. */
  secrets: v.optional(v.array(textPath)),
  leftOut: v.optional(v.array(textPath)),
  /** Nested repositories and paths above the checkout, which the worktree lacks. */
  notCopied: v.optional(v.array(v.string())),
  results: v.array(savedResult),
  /** During a removal: the paths that go to the leftovers. */
  leftovers: v.optional(v.array(bytePath)),
});

export type WorktreeRecord = v.InferOutput<typeof schema>;
export type SavedResult = v.InferOutput<typeof savedResult>;
export type Included = v.InferOutput<typeof included>;

export const NOTHING_INCLUDED: Included = { paths: [], from: 0, until: 0 };

export function readRecord(child: ChildFolder): Promise<WorktreeRecord | undefined> {
  return readJsonRecord(worktreeRecordPath(child), { version: VERSION, schema });
}

const whereabouts = v.pipe(v.string(), v.parseJson(), v.pick(schema, ["state", "path", "registration"]));

/** What tells where the worktree lies, at once. `undefined` if the record is missing or damaged. */
export function peekRecord(child: ChildFolder): v.InferOutput<typeof whereabouts> | undefined {
  return unlessUnreadable(() => v.parse(whereabouts, readFileSync(worktreeRecordPath(child), "utf8")));
}

export function writeRecord(child: ChildFolder, record: WorktreeRecord): Promise<void> {
  return writeWhole(worktreeRecordPath(child), `${JSON.stringify({ ...record, version: VERSION }, null, 2)}\n`);
}

export async function requireRecord(child: ChildFolder): Promise<WorktreeRecord> {
  const record = await readRecord(child);
  if (record) return record;
  throw new EngineError({ reason: "no-worktree", address: child.name, folder: child.folder });
}

/** Only for the holder of the worktree's lease. */
export async function updateRecord(child: ChildFolder, change: Partial<WorktreeRecord>): Promise<WorktreeRecord> {
  const record = { ...(await requireRecord(child)), ...change };
  await writeRecord(child, record);
  return record;
}

/** The user's `HEAD` when the base was taken. What the base adds to it is their uncommitted work. */
export const usersHead = ({ position, origin }: WorktreeRecord): CommitId | undefined =>
  position ? position.head : origin;
