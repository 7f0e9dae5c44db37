// Which of a child's results are in the checkout, and what it takes to undo each.

import { EngineError } from "../errors.ts";
import { type GitPath, isSafePath } from "../git/git-path.ts";
import { type CommitId, isObjectId, type TreeId } from "../git/objects.ts";
import type { Repo } from "../git/repo.ts";
import { applyRecordPath, type ChildFolder } from "../storage.ts";
import { exists } from "../system/file-stats.ts";
import { flushToDisk, writeWhole } from "../system/files.ts";
import { readJsonRecord } from "../system/json-record.ts";
import type { UndoLog } from "../working-copy/update/undo-log.ts";

const VERSION = 2;

/** A time, with the user's branch and the ids of the stash's entries at that time. */
export type Moment = { atMs: number; head?: CommitId; branch?: string; stash: CommitId[] };

export type Application = UndoLog & {
  run: number;
  tree: string;
  /** The base of that result. */
  base: string;
  /** The top of the checkout that was written to. */
  checkout: string;
  /** False while an apply or an undo is writing, and so after a crash. */
  whole: boolean;
  moment?: Moment;
};

export type ApplyRecord = {
  /** Oldest first. Undo takes the last one off. */
  applications: Application[];
  /** The labels of the conflict markers that a refresh put into the worktree. */
  markerLabels: string[];
  /** For a base that a refresh took: the tree that it would be without the child's changes that the checkout held. */
  absorbed: { base: CommitId; from: TreeId; moment: Moment }[];
  /** What each undo wrote, which can explain why another apply's change is gone. */
  undos: { atMs: number; paths: GitPath[] }[];
};

export async function readApplyRecord(child: ChildFolder): Promise<ApplyRecord> {
  const stored = await readJsonRecord<ApplyRecord>(applyRecordPath(child), {
    version: VERSION,
    isValid: ({ applications, markerLabels }) => each(applications, isApplication) && each(markerLabels, isId),
  });
  const { applications = [], markerLabels = [], absorbed = [], undos = [] } = stored ?? {};
  return { applications, markerLabels, absorbed, undos };
}

export async function writeApplyRecord(child: ChildFolder, record: ApplyRecord): Promise<void> {
  await writeWhole(applyRecordPath(child), async (draft) => {
    await draft.writeFile(`${JSON.stringify({ version: VERSION, ...record })}\n`);
    await draft.sync();
  });
  await flushToDisk([child.folder]);
}

/** The applications that a result of this base builds on, oldest first. Those from before a refresh are in the base. */
export function appliedOn({ applications }: ApplyRecord, base: string): Application[] {
  return applications.slice(applications.findLastIndex((application) => application.base !== base) + 1);
}

/** A checkout that is gone has been moved here. One that exists is another worktree of the repository. */
export function requireSameCheckout(repo: Repo, address: string, { applications }: ApplyRecord): void {
  const checkout = applications.at(-1)?.checkout ?? repo.top;
  if (checkout === repo.top || !exists(checkout)) return;
  throw new EngineError({ reason: "other-checkout", address, checkout });
}

/** Half an apply must not be built on: the undo that follows would take back part of what came later. */
export function requireWhole({ applications }: ApplyRecord, address: string): void {
  if (applications.at(-1)?.whole !== false) return;
  throw new EngineError({ reason: "interrupted", address });
}

type Fields = Record<string, unknown> | null | undefined;

const each = <T>(list: unknown, isValid: (item: T) => boolean): boolean => Array.isArray(list) && list.every(isValid);
export const isId = (value: unknown): boolean => typeof value === "string" && isObjectId(value);
const isCount = (value: unknown): boolean => Number.isSafeInteger(value) && (value as number) >= 0;
const isSize = (value: unknown): boolean => value === null || isCount(value);
const isPath = (value: unknown): boolean => typeof value === "string" && isSafePath(value);
const isFile = (file: Fields): boolean => isPath(file?.path) && isSize(file?.before) && isSize(file?.after);
const isFolder = (folder: Fields): boolean =>
  isPath(folder?.path) && (folder?.mode === undefined || (isCount(folder.mode) && Number(folder.mode) <= 0o7777));

function isApplication(fields: Fields): boolean {
  const { run, tree, base, checkout, whole } = fields ?? {};
  return (
    isCount(run) &&
    each([tree, base], isId) &&
    typeof checkout === "string" &&
    typeof whole === "boolean" &&
    isUndoLog(fields)
  );
}

export function isUndoLog(fields: Fields): boolean {
  return each(fields?.files, isFile) && each(fields?.oldFolders, isFolder) && each(fields?.newFolders, isFolder);
}
