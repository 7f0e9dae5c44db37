import { statfs } from "node:fs/promises";
import type { GitPath } from "../../git/git-path.ts";
import { packPaths } from "../../git/path-list.ts";
import type { OperationOptions } from "../../system/async.ts";
import { sizeAt } from "../../system/file-stats.ts";
import { runOnThreads } from "../../system/threads.ts";
import { type CopyInput, copyJob, type FolderLevel, readFoldersJob } from "./copy-jobs.ts";

/** ext4 and tmpfs, as `statfs` names them on Linux. */
const NEVER_CLONE = new Set([0xef53, 0x01021994]);

/** Copies on all cores. Gives the rows whose source changed since it was seen. */
export async function copyAll(request: Omit<CopyInput, "clones">, options: OperationOptions): Promise<number[]> {
  const input = { ...request, clones: !NEVER_CLONE.has((await statfs(request.source)).type) };
  const microseconds = (row: number): number => 50 + sizeAt(input.stats, row) / 1000;
  return (
    await runOnThreads(copyJob, input, { ...options, count: input.list.count, microseconds, step: "copying" })
  ).flat();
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
