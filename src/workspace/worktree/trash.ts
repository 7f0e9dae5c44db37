import { chmodSync } from "node:fs";
import { type GitPath, onDisk, TOP } from "../../git/git-path.ts";
import { packPaths } from "../../git/path-list.ts";
import { isFolder, statOf } from "../../system/file-stats.ts";
import { processWide } from "../../system/process-wide.ts";
import { spread } from "../../system/threads.ts";
import { walk } from "./copier.ts";
import { deleteJob } from "./copy-jobs.ts";

const deleting = processWide("deleting", () => new Map<string, Promise<void>>());

async function deleteEach(root: string, paths: GitPath[], whole: boolean, background: boolean): Promise<void> {
  const plan = { count: paths.length, microseconds: whole ? 40 : 25, background };
  await spread(deleteJob, { root, list: packPaths(paths), whole }, plan);
}

/** Tools such as Go leave read-only folders, which only root could empty or move. */
export function makeWritable(root: string, folder: GitPath): void {
  const path = onDisk(root, folder);
  const { mode } = statOf(path);
  if (isFolder(mode) && (mode & 0o700) !== 0o700) chmodSync(path, mode | 0o700);
}

/** Deletes a folder that holds nothing of value, on all cores. */
export async function deleteFolder(root: string, { background = false } = {}): Promise<void> {
  if (!isFolder(statOf(root).mode)) return;
  const enter = (folder: GitPath): boolean => {
    makeWritable(root, folder);
    return true;
  };
  const levels = [[TOP]];
  for await (const { folders, others } of walk(root, [TOP], {
    background,
    enter: process.getuid?.() ? enter : undefined,
  })) {
    levels.unshift(folders);
    await deleteEach(root, others, false, background);
  }
  for (const folders of levels) await deleteEach(root, folders, true, background);
}

/** A failure leaves the folder for the next start, which tries again. */
export function deleteInBackground(folder: string): void {
  if (deleting.has(folder)) return;
  const ended = (): void => void deleting.delete(folder);
  deleting.set(folder, deleteFolder(folder, { background: true }).then(ended, ended));
}

export async function finishDeleting(): Promise<void> {
  await Promise.all(deleting.values());
}
