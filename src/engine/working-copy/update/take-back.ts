// Takes an update back from the copies in its journal, and keeps the edits that were made since. It compares each file
// with its copies, so it needs no record of how far the update came.
import { copyFile, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { EngineError, failedFor } from "../../errors.ts";
import { type GitPath, onDisk, toText } from "../../git/git-path.ts";
import { mergeFiles } from "../../git/merge.ts";
import { forEachYielding } from "../../system/async.ts";
import { ABSENT, type FileStat, isFile, statOf } from "../../system/file-stats.ts";
import { withScratch } from "../../system/files.ts";
import { findCollisions } from "./disk-check.ts";
import { isFileOrLink, sameContent, type Version } from "./file-io.ts";
import { copiesAfter, copiesBefore, type UndoLog } from "./journal.ts";
import type { Destination } from "./own-writes.ts";
import { clearDrafts, type Edit, lookAtAll, permissionsOf, writeUpdate } from "./write.ts";

type Versions = { path: GitPath; seen: FileStat; now: Version; before: Version; after: Version };

async function versionsOf(top: string, files: UndoLog["files"], copies: string): Promise<Versions[]> {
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

/** What to do with one file. Without an `edit`, it holds nothing of the update. */
type Step = { edit?: Edit; keepsEdit: boolean } | "conflict";

/** Plans one file's way back. Content and permissions each go back only where they are still as the update left them. */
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

/** The paths by what happens to them. `missing` are those that hold nothing to take back. */
export type TakeBackPlan = { conflicts: GitPath[]; missing: GitPath[]; restored: GitPath[]; keptEdits: GitPath[] };

/** Takes the update back, unless there are conflicts or `confirm` refuses. `done` says whether it did. */
export function takeBack(
  destination: Destination,
  undoLog: UndoLog,
  copies: string,
  confirm: (planned: TakeBackPlan) => Promise<boolean> = async () => true,
): Promise<TakeBackPlan & { done: boolean }> {
  const { top } = destination;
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
    await forEachYielding(versions.entries(), async ([index, version]) => {
      const step = await stepBack(version, join(scratch, String(index)));
      if (step === "conflict") conflicts.push(version.path);
      else if (step.edit) edits.push(step.edit);
      else missing.push(version.path);
      if (step !== "conflict" && step.keepsEdit) keptEdits.push(version.path);
    });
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
    if (conflicts.length > 0 || !(await confirm(planned))) return { ...planned, done: false };

    await writeUpdate(destination, {
      edits,
      oldFolders: [...undoLog.newFolders, ...collisions.displaced],
      newFolders: undoLog.oldFolders,
    });
    return { ...planned, done: true };
  });
}
