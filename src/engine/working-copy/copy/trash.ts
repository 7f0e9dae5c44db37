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
/** How long `close()` waits. Nobody should sit through the delete of a large tree. */
const CLOSE_WAITS_MS = 300;

type DeleteOptions = { background?: boolean; signal?: AbortSignal };

/** Deletes a folder that holds nothing of value, on all cores. */
export async function deleteFolder(root: string, options?: DeleteOptions): Promise<void> {
  if (isFolder(statOf(root).mode)) await deleteFolders(root, [TOP], options);
}

export async function deleteFolders(root: string, folders: GitPath[], options: DeleteOptions = {}): Promise<void> {
  const levels: PathList[] = [];
  for (let list = packPaths(folders); list.count > 0; ) {
    levels.unshift(list);
    // A folder's own size tells roughly how many names it holds. A long one must not be emptied on the main thread.
    const stats = await statAll(root, list);
    const plan = {
      count: list.count,
      microseconds: (row: number) => Math.max(2000, sizeAt(stats, row) / 3),
      ...options,
    };
    list = packPaths((await runOnThreads(emptyFoldersJob, { root, list }, plan)).flat());
  }
  for (const list of levels)
    await runOnThreads(removeFoldersJob, { root, list }, { count: list.count, microseconds: 500, ...options });
}

/** Deletes folders in the background. A failure leaves the folder for the next start, which tries again. */
export class Trash {
  readonly #deleting = new Map<string, Promise<void>>();
  #stop = new AbortController();

  /** `handOver` leaves the rest of the folder to another process. Without it, `close()` waits to the end. */
  add(folder: string, { afterwards, handOver }: { afterwards(): void; handOver?: () => void }): void {
    if (this.#deleting.has(folder)) return;
    const signal = handOver && this.#stop.signal;
    const ended = (): void => void this.#deleting.delete(folder);
    const deleted = setTimeout(ANSWER_FIRST_MS).then(() => deleteFolder(folder, { background: true, signal }));
    this.#deleting.set(folder, deleted.then(afterwards, () => signal?.aborted && handOver?.()).then(ended, ended));
  }

  async close(): Promise<void> {
    const timer = globalThis.setTimeout(() => {
      this.#stop.abort();
      this.#stop = new AbortController();
    }, CLOSE_WAITS_MS);
    await Promise.all(this.#deleting.values());
    clearTimeout(timer);
  }
}
