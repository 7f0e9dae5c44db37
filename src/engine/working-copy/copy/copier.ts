import { type GitPath, onDisk } from "../../git/git-path.ts";
import { packPaths } from "../../git/path-list.ts";
import type { OperationOptions } from "../../system/async.ts";
import { isFolder, sizeAt, statOf } from "../../system/file-stats.ts";
import { runOnThreads } from "../../system/threads.ts";
import type { StatTable } from "../scan/stat-diff.ts";
import { type CopyInput, copyJob, type FolderLevel, readFoldersJob } from "./copy-jobs.ts";
import { makeLikeNew, type NewFolder, pruneJob } from "./prune-jobs.ts";
import { deleteFolders } from "./trash.ts";

/** Copies on all cores. Gives the rows whose source changed since it was seen. */
export async function copyAll(input: CopyInput, options: OperationOptions): Promise<number[]> {
  // Nearly all of the earlier copies are only looked at.
  const microseconds = input.earlier ? 8 : (row: number): number => 50 + sizeAt(input.stats, row) / 1000;
  return (
    await runOnThreads(copyJob, input, { ...options, count: input.list.count, microseconds, step: "copying" })
  ).flat();
}

/** Leaves nothing in `folders` but the `wanted` paths, each as a file or a folder as it should be. Follows no link. */
export async function prune(
  root: string,
  folders: GitPath[],
  { signal, ...rules }: { wanted: StatTable; newFolder: NewFolder; signal?: AbortSignal },
): Promise<void> {
  const isOurs = (folder: GitPath): boolean => makeLikeNew(onDisk(root, folder), rules.newFolder);
  if (!isFolder(statOf(root).mode) || !folders.every(isOurs)) throw new Error(`${root} has been tampered with.`);
  for (let level = folders; level.length > 0; ) {
    const input = { root, folders: packPaths(level), ...rules };
    const parts = await runOnThreads(pruneJob, input, { count: level.length, microseconds: 60, signal });
    await deleteFolders(
      root,
      parts.flatMap(({ unwanted }) => unwanted),
    );
    level = parts.flatMap(({ wanted }) => wanted);
  }
}

/** Everything below these folders, level by level. Links are not followed. `enter` is asked about each folder found. */
export async function* walk(
  root: string,
  folders: GitPath[],
  plan: { signal?: AbortSignal; enter?: (folder: GitPath) => boolean; skipUnreadable?: boolean } = {},
): AsyncGenerator<FolderLevel> {
  for (let level = folders; level.length > 0; ) {
    const input = { root, list: packPaths(level), skipUnreadable: plan.skipUnreadable };
    const parts = await runOnThreads(readFoldersJob, input, { ...plan, count: level.length, microseconds: 60 });
    level = parts.flatMap((part) => part.folders).filter(plan.enter ?? (() => true));
    yield {
      folders: level,
      others: parts.flatMap((part) => part.others),
      unreadable: parts.flatMap((part) => part.unreadable),
    };
  }
}
