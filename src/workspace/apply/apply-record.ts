// Which of a child's results are in the checkout, and what it takes to undo each.

import { isObjectId } from "../../git/objects.ts";
import { isSafePath } from "../../git/safe-path.ts";
import { flushToDisk, writeWhole } from "../../system/files.ts";
import { readJsonRecord } from "../../system/json-record.ts";
import { applyRecordPath, type Place } from "../places.ts";
import type { Trace } from "../rewrite/reversal.ts";

const VERSION = 1;

export type Application = Trace & {
  run: number;
  tree: string;
  /** The base of that result. */
  base: string;
  /** The top of the checkout that was written to. */
  checkout: string;
  /** False while an apply or an undo is writing, and so after a crash. */
  whole: boolean;
};

export type ApplyRecord = {
  /** Oldest first. Undo takes the last one off. */
  applications: Application[];
  /** The labels of the conflict markers that a refresh put into the worktree. */
  markerLabels: string[];
};

export async function readApplyRecord(place: Place): Promise<ApplyRecord> {
  const stored = await readJsonRecord<ApplyRecord>(applyRecordPath(place), {
    version: VERSION,
    isValid: ({ applications, markerLabels }) => each(applications, isApplication) && each(markerLabels, isId),
  });
  return { applications: stored?.applications ?? [], markerLabels: stored?.markerLabels ?? [] };
}

export async function writeApplyRecord(place: Place, record: ApplyRecord): Promise<void> {
  await writeWhole(applyRecordPath(place), async (draft) => {
    await draft.writeFile(`${JSON.stringify({ version: VERSION, ...record })}\n`);
    await draft.sync();
  });
  await flushToDisk([place.folder]);
}

/** The application that a result of this base builds on. One from before a refresh is part of the new base. */
export function appliedOn({ applications }: ApplyRecord, base: string): Application | undefined {
  const last = applications.at(-1);
  return last?.base === base ? last : undefined;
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
    isTrace(fields)
  );
}

export function isTrace(fields: Fields): boolean {
  return each(fields?.files, isFile) && each(fields?.oldFolders, isFolder) && each(fields?.newFolders, isFolder);
}
