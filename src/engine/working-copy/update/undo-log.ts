// Takes a rewrite back. It works from raw copies of the files before and after, since objects are neither byte-exact
// nor safe from `git gc`, and it needs no record of how far the rewrite came.
import { mkdirSync } from "node:fs";
import { copyFile, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { EngineError, failedFor } from "../../errors.ts";
import { type GitPath, onDisk, parentOf, toText } from "../../git/git-path.ts";
import { mergeFiles } from "../../git/merge.ts";
import { ABSENT, type FileStat, isFile, statOf } from "../../system/file-stats.ts";
import { flushToDisk, withScratch } from "../../system/files.ts";
import { findCollisions, isFileOrLink } from "./collisions.ts";
import { copyItem, sameContent, type Version } from "./file-io.ts";
import { clearDrafts, type Edit, type Folder, lookAtAll, permissionsOf, type Rewrite, rewrite } from "./write.ts";

/** The sizes of a path's two copies, or null for a side where there is no file. */
type LoggedFile = { path: GitPath; before: number | null; after: number | null };
export type UndoLog = { files: LoggedFile[]; oldFolders: Folder[]; newFolders: Folder[] };

export const copiesBefore = (copies: string): string => join(copies, "before");
export const copiesAfter = (copies: string): string => join(copies, "after");

/** Copies what `plan` will replace. Its sources must lie in `copiesAfter(copies)`. */
export async function undoLogOf(top: string, plan: Rewrite, copies: string): Promise<UndoLog> {
  const files: LoggedFile[] = [];
  for (const { path, seen, source } of plan.edits) {
    const copy = isFileOrLink(seen.mode) ? onDisk(copiesBefore(copies), path) : undefined;
    if (copy) {
      mkdirSync(onDisk(copiesBefore(copies), parentOf(path)), { recursive: true });
      await copyItem(onDisk(top, path), copy);
    }
    files.push({ path, before: copy ? statOf(copy).size : null, after: source ? statOf(source).size : null });
  }
  return { files, oldFolders: plan.oldFolders, newFolders: plan.newFolders };
}

const FLUSHED_AT_ONCE = 64;

/** After this, a power cut cannot take both a file and its copy, or leave a copy short. */
export async function flushCopies({ files }: UndoLog, copies: string): Promise<void> {
  const all = [copiesBefore(copies), copiesAfter(copies)]
    .flatMap((root) => files.map(({ path }) => onDisk(root, path)))
    .filter((copy) => isFile(statOf(copy).mode));
  for (let at = 0; at < all.length; at += FLUSHED_AT_ONCE) await flushToDisk(all.slice(at, at + FLUSHED_AT_ONCE));
}

type Versions = { path: GitPath; seen: FileStat; now: Version; before: Version; after: Version };

async function versionsOf(top: string, files: LoggedFile[], copies: string): Promise<Versions[]> {
  const copyIn = (root: string, path: GitPath, size: number | null): Version => {
    if (size === null) return undefined;
    const file = onDisk(root, path);
    const stat = statOf(file);
    if (isFileOrLink(stat.mode) && stat.size === size) return { file, stat };
    throw new EngineError({ reason: "copy-damaged", path: toText(path), folder: root });
  };
  const onDiskNow = await lookAtAll(
    top,
    files.map(({ path }) => path),
  );
  return files.map(({ path, before, after }) => {
    const seen = onDiskNow.get(path) ?? ABSENT;
    return {
      path,
      seen,
      now: isFileOrLink(seen.mode) ? { file: onDisk(top, path), stat: seen } : undefined,
      before: copyIn(copiesBefore(copies), path, before),
      after: copyIn(copiesAfter(copies), path, after),
    };
  });
}

/** Whether every copy is there in its recorded size. A power cut can leave one short. */
export function copiesAreWhole(top: string, undoLog: UndoLog, copies: string): Promise<boolean> {
  return versionsOf(top, undoLog.files, copies).then(
    () => true,
    (error) => (failedFor(error, "copy-damaged") ? false : Promise.reject(error)),
  );
}

/** Without an `edit`, the file holds nothing of the rewrite. */
type Step = { edit?: Edit; keepsEdit: boolean } | "conflict";

/** Content and permissions are taken back apart, and each only where it is still what the rewrite made it. */
async function stepBack({ path, seen, now, before, after }: Versions, merged: string): Promise<Step> {
  const allFiles = now && before && after && [now, before, after].every(({ stat }) => isFile(stat.mode));
  const mode = allFiles ? permissionsOf((now.stat.mode === after.stat.mode ? before : now).stat.mode) : undefined;
  if (await sameContent(now, before)) {
    const needsMode = mode !== undefined && mode !== permissionsOf(seen.mode);
    return { edit: needsMode ? { path, seen, source: before?.file, mode } : undefined, keepsEdit: false };
  }
  if (await sameContent(now, after)) return { edit: { path, seen, source: before?.file, mode }, keepsEdit: false };
  if (!now) return { keepsEdit: true };
  if (!allFiles) return "conflict";
  if (await sameContent(before, after)) return { edit: { path, seen, source: now.file, mode }, keepsEdit: true };
  const content = await withScratch(async (folder) => {
    for (const [name, { file }] of Object.entries({ now, before, after })) await copyFile(file, join(folder, name));
    return mergeFiles(folder, { base: "after", ours: "now", theirs: "before" });
  });
  if (!content) return "conflict";
  if (content.equals(await readFile(now.file)) && mode === permissionsOf(seen.mode)) return { keepsEdit: true };
  await writeFile(merged, content);
  return { edit: { path, seen, source: merged, mode }, keepsEdit: true };
}

/** `missing` are the files that hold nothing to take back. */
export type Reversed = { conflicts: GitPath[]; missing: GitPath[]; restored: GitPath[]; keptEdits: GitPath[] };

/** Writes nothing if there are conflicts, or if `confirm`, which is asked first, says no. */
export function reverse(
  top: string,
  undoLog: UndoLog,
  copies: string,
  confirm: (planned: Reversed) => Promise<boolean> = async () => true,
): Promise<Reversed> {
  return withScratch(async (scratch) => {
    await clearDrafts(
      top,
      undoLog.files.map(({ path }) => path),
    );
    const versions = await versionsOf(top, undoLog.files, copies);
    const edits: Edit[] = [];
    const conflicts: GitPath[] = [];
    const keptEdits: GitPath[] = [];
    const missing: GitPath[] = [];
    for (const [index, version] of versions.entries()) {
      const step = await stepBack(version, join(scratch, String(index)));
      if (step === "conflict") conflicts.push(version.path);
      else if (step.edit) edits.push(step.edit);
      else missing.push(version.path);
      if (step !== "conflict" && step.keepsEdit) keptEdits.push(version.path);
    }
    const arriving = edits.flatMap(({ path, seen, source }) => (source && !isFileOrLink(seen.mode) ? [path] : []));
    const leaving = new Set(edits.flatMap(({ path, source }) => (source ? [] : [path])));
    const collisions = await findCollisions(
      top,
      arriving,
      leaving,
      new Map(edits.map(({ path, seen }) => [path, seen])),
    );
    conflicts.push(...collisions.inTheWay);
    const planned = { conflicts, missing, restored: edits.map(({ path }) => path), keptEdits };
    if (conflicts.length > 0 || !(await confirm(planned))) return { ...planned, restored: [] };

    await rewrite(top, {
      edits,
      oldFolders: [...undoLog.newFolders, ...collisions.displaced],
      newFolders: undoLog.oldFolders,
    });
    return planned;
  });
}

/** What stopped a rewrite, and whether its files are as they were. */
type Stopped = { error: unknown; takenBack: boolean };

export async function rewriteOrTakeBack(
  top: string,
  plan: Rewrite,
  undoLog: UndoLog,
  copies: string,
): Promise<Stopped | undefined> {
  const done = new Set<GitPath>();
  try {
    await rewrite(top, plan, done);
    return undefined;
  } catch (error) {
    const written = { ...undoLog, files: undoLog.files.filter(({ path }) => done.has(path)) };
    const reversed = await reverse(top, written, copies).catch(() => undefined);
    return { error, takenBack: reversed?.conflicts.length === 0 };
  }
}
