// Which of a child's results are in the checkout, and what it takes to undo each.

import * as v from "valibot";
import { EngineError } from "../errors.ts";
import { MARKER_NAMES } from "../git/merge.ts";
import type { Repo } from "../git/repo.ts";
import { commitId, count, objectId, safePath, time, treeId } from "../git/schemas.ts";
import { appliedFolder, applyRecordPath, type ChildFolder } from "../storage.ts";
import { exists } from "../system/file-stats.ts";
import { writeDurably } from "../system/files.ts";
import { readJsonRecord } from "../system/json-record.ts";
import { isUnfinished, undoLogSchema } from "../working-copy/update/journal.ts";

const VERSION = 2;

const momentSchema = v.object({
  atMs: time,
  head: v.optional(commitId),
  branch: v.optional(v.string()),
  stash: v.array(commitId),
});

const applicationSchema = v.object({
  ...undoLogSchema.entries,
  run: count,
  tree: objectId,
  /** Set if only these files of the result were applied, and some of it was left. */
  paths: v.optional(v.array(safePath)),
  /** The base of that result. */
  base: objectId,
  /** The top of the checkout that was written to. */
  checkout: v.string(),
  /** False while an apply or an undo is unfinished. Version 1 stored this; now the journal tells. */
  whole: v.optional(v.boolean(), true),
  moment: v.optional(momentSchema),
});

const recordSchema = v.object({
  /** The applies, oldest first. Undo takes the last one off. */
  applications: v.array(applicationSchema),
  /** The labels of the conflict markers that a refresh put into the worktree. */
  markerLabels: v.array(v.union([objectId, v.picklist(Object.values(MARKER_NAMES))])),
  /** For a base that a refresh took: the tree that it would be without the child's changes that the checkout held. */
  absorbed: v.optional(v.array(v.object({ base: commitId, from: treeId, moment: momentSchema })), () => []),
  /** What each undo wrote, which can explain why another apply's change is gone. */
  undos: v.optional(v.array(v.object({ atMs: time, paths: v.array(safePath) })), () => []),
});

/** A time, with the user's branch and the ids of the stash's entries at that time. */
export type Moment = v.InferOutput<typeof momentSchema>;
export type Application = v.InferOutput<typeof applicationSchema>;
export type ApplyRecord = v.InferOutput<typeof recordSchema>;

export async function readApplyRecord(child: ChildFolder): Promise<ApplyRecord> {
  const record = await readJsonRecord(applyRecordPath(child), { version: VERSION, schema: recordSchema });
  const last = record?.applications.at(-1);
  if (record && last && isUnfinished(appliedFolder(child, record.applications.length))) last.whole = false;
  return record ?? { applications: [], markerLabels: [], absorbed: [], undos: [] };
}

export function writeApplyRecord(child: ChildFolder, record: ApplyRecord): Promise<void> {
  const applications = record.applications.map(({ whole: _, ...stored }) => stored);
  const text = JSON.stringify({ version: VERSION, ...record, applications });
  return writeDurably(applyRecordPath(child), `${text}\n`);
}

/** The applications that a result of this base builds on, oldest first. Those from before a refresh are in the base. */
export function appliedOn({ applications }: ApplyRecord, base: string): Application[] {
  return applications.slice(applications.findLastIndex((application) => application.base !== base) + 1);
}

/** The last apply of all files of a result, which replaces the earlier ones, and the applies of some files since. */
export function sinceLastFullApply<T extends Pick<Application, "paths">>(applications: T[]): T[] {
  const last = applications.findLastIndex(({ paths }) => !paths);
  return applications.slice(Math.max(0, last));
}

/** Throws if the last apply went to another worktree of the repository. A checkout that is gone was moved here. */
export function requireSameCheckout(repo: Repo, address: string, { applications }: ApplyRecord): void {
  const checkout = applications.at(-1)?.checkout ?? repo.top;
  if (checkout === repo.top || !exists(checkout)) return;
  throw new EngineError({ reason: "other-checkout", address, checkout });
}

/** Throws until the user has undone an unfinished apply or undo, which would else take back part of what came later. */
export function requireWhole({ applications }: ApplyRecord, address: string): void {
  if (applications.at(-1)?.whole !== false) return;
  throw new EngineError({ reason: "interrupted", address });
}
