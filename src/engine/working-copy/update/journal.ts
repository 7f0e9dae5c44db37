// A journal is a folder with raw copies of the files before and after an update, since git's objects are neither
// byte-exact nor safe from `git gc`. While its `journal.json` exists, the update is unfinished.
import { mkdirSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import * as v from "valibot";
import { onDisk, parentOf } from "../../git/git-path.ts";
import { commitId, count, safePath } from "../../git/schemas.ts";
import { forEachYielding } from "../../system/async.ts";
import { crashPoint } from "../../system/crash-points.ts";
import { exists, isFile, statOf } from "../../system/file-stats.ts";
import { flushToDisk, writeDurably } from "../../system/files.ts";
import { readJsonRecord } from "../../system/json-record.ts";
import { copyItem, isFileOrLink } from "./file-io.ts";
import type { Update } from "./write.ts";

const VERSION = 2;

const foldersSchema = v.array(v.object({ path: safePath, mode: v.optional(v.pipe(count, v.maxValue(0o7777))) }));

export const undoLogSchema = v.object({
  /** The sizes of each path's two copies, or null for a side where there is no file. */
  files: v.array(v.object({ path: safePath, before: v.nullable(count), after: v.nullable(count) })),
  oldFolders: foldersSchema,
  newFolders: foldersSchema,
});

const journalSchema = v.object({
  ...undoLogSchema.entries,
  /** The base that a worktree had, if the update is to give it another. */
  oldBase: v.optional(commitId),
});

/** What an update changes. With the copies, that is enough to take it back, however far it came. */
export type UndoLog = v.InferOutput<typeof undoLogSchema>;
export type Journal = v.InferOutput<typeof journalSchema>;

export const copiesBefore = (folder: string): string => join(folder, "before");
export const copiesAfter = (folder: string): string => join(folder, "after");
const journalPath = (folder: string): string => join(folder, "journal.json");

export const isUnfinished = (folder: string): boolean => exists(journalPath(folder));

export function readJournal(folder: string): Promise<Journal | undefined> {
  return readJsonRecord(journalPath(folder), { version: VERSION, schema: journalSchema });
}

/** Copies the files that an update will replace, and flushes both sides. Its sources lie in `copiesAfter(folder)`. */
export async function saveCopies(top: string, update: Update, folder: string): Promise<UndoLog> {
  const files: UndoLog["files"] = [];
  await forEachYielding(update.edits, async ({ path, seen, source }) => {
    const copy = isFileOrLink(seen.mode) ? onDisk(copiesBefore(folder), path) : undefined;
    if (copy) {
      mkdirSync(onDisk(copiesBefore(folder), parentOf(path)), { recursive: true });
      await copyItem(onDisk(top, path), copy);
    }
    files.push({ path, before: copy ? statOf(copy).size : null, after: source ? statOf(source).size : null });
  });
  const log = { files, oldFolders: update.oldFolders, newFolders: update.newFolders };
  await flushFiles(log, copiesBefore(folder), copiesAfter(folder));
  return log;
}

/** Flushes the regular files that the log names, under each of these folders. */
export function flushFiles({ files }: UndoLog, ...roots: string[]): Promise<void> {
  const all = roots.flatMap((root) => files.map(({ path }) => onDisk(root, path)));
  return flushToDisk(all.filter((file) => isFile(statOf(file).mode)));
}

/** Marks the update as unfinished. No file of the working tree may change before this. */
export async function openJournal(folder: string, { files, oldFolders, newFolders, oldBase }: Journal): Promise<void> {
  const text = JSON.stringify({ version: VERSION, oldBase, files, oldFolders, newFolders });
  await writeDurably(journalPath(folder), `${text}\n`);
  crashPoint("update:journalled");
}

/** Marks the update as finished, and keeps its copies. */
export async function closeJournal(folder: string): Promise<void> {
  if (!isUnfinished(folder)) return;
  await rm(journalPath(folder));
  await flushToDisk([folder]);
}

/** Deletes the whole folder. The journal goes first, so that it never outlives the copies that it names. */
export async function deleteJournal(folder: string): Promise<void> {
  await closeJournal(folder);
  await rm(folder, { recursive: true, force: true });
}
