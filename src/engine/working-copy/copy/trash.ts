import { setTimeout } from "node:timers/promises";
import { type GitPath, TOP } from "../../git/git-path.ts";
import { type PathList, packPaths } from "../../git/path-list.ts";
import { isFolder, sizeAt, statOf } from "../../system/file-stats.ts";
import { runOnThreads } from "../../system/threads.ts";
import { statAll } from "../scan/stats.ts";
import { emptyFoldersJob, removeFoldersJob } from "./copy-jobs.ts";

/**
 * How long a delete waits to start. A small folder is deleted on the main thread, which would hold up the removal's
 * answer.
 */
const ANSWER_FIRST_MS = 20;

/** Deletes a folder that holds nothing of value, on all cores. */
export async function deleteFolder(root: string, options?: { background: boolean }): Promise<void> {
  if (isFolder(statOf(root).mode)) await deleteFolders(root, [TOP], options);
}

export async function deleteFolders(root: string, folders: GitPath[], { background = false } = {}): Promise<void> {
  const levels: PathList[] = [];
  for (let list = packPaths(folders); list.count > 0; ) {
    levels.unshift(list);
    // A folder's own size tells roughly how many names it holds. A long one must not be emptied on the main thread.
    const stats = await statAll(root, list);
    const plan = {
      count: list.count,
      microseconds: (row: number) => Math.max(2000, sizeAt(stats, row) / 3),
      background,
    };
    list = packPaths((await runOnThreads(emptyFoldersJob, { root, list }, plan)).flat());
  }
  for (const list of levels)
    await runOnThreads(removeFoldersJob, { root, list }, { count: list.count, microseconds: 500, background });
}

/** Deletes folders in the background. A failure leaves the folder for the next start, which tries again. */
export class Trash {
  readonly #deleting = new Map<string, Promise<void>>();

  add(folder: string, afterwards?: () => void): void {
    if (this.#deleting.has(folder)) return;
    const ended = (): void => void this.#deleting.delete(folder);
    const deleted = setTimeout(ANSWER_FIRST_MS).then(() => deleteFolder(folder, { background: true }));
    this.#deleting.set(folder, deleted.then(afterwards).then(ended, ended));
  }

  async emptied(): Promise<void> {
    await Promise.all(this.#deleting.values());
  }
}
