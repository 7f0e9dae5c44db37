// Tells whether files hold exactly the bytes of a blob. It needs no git, and no store.
import { tableOf } from "../../git/entry-table.ts";
import type { GitPath } from "../../git/git-path.ts";
import { type Change, type Entry, isSubmodule } from "../../git/objects.ts";
import { PathReader, sharedWordsOf } from "../../git/path-list.ts";
import type { Repo } from "../../git/repo.ts";
import type { OperationOptions } from "../../system/async.ts";
import type { FileStat } from "../../system/file-stats.ts";
import { runOnThreads } from "../../system/threads.ts";
import { type CompareInput, compareJob } from "./compare-jobs.ts";
import { asSeen, seenSize } from "./stat-diff.ts";

/** Of the input's rows, those whose file has other bytes. */
export async function findDiffering(input: CompareInput, effort: OperationOptions): Promise<number[]> {
  const microseconds = (n: number): number => 8 + seenSize(input.seen, input.rows[n]) / 1000;
  return (
    await runOnThreads(compareJob, input, { ...effort, count: input.rows.length, microseconds, step: "reading" })
  ).flat();
}

/** Those of the files that are byte for byte what one of the changes made of their path. */
export async function matchSavedBlobs(
  repo: Repo,
  files: { path: GitPath; stat: FileStat; mode: number | undefined }[],
  changes: Change[],
  signal?: AbortSignal,
): Promise<Map<GitPath, Entry>> {
  const made = new Map(changes.map(({ path, after }) => [path, after]));
  const candidates = new Map(
    files.flatMap(({ path, stat, mode }) => {
      const entry = made.get(path);
      return entry && entry.mode === mode && !isSubmodule(entry) ? [[path, { entry, stat }]] : [];
    }),
  );
  if (candidates.size === 0) return new Map();
  const table = await tableOf(repo.format, candidates);
  const [paths, rows] = [new PathReader(table), sharedWordsOf([...Array(table.count).keys()])];
  const seen = asSeen({ list: table, stats: table.stats });
  for (const row of await findDiffering({ root: repo.top, table, seen, rows }, { signal }))
    candidates.delete(paths.at(row));
  return new Map([...candidates].map(([path, { entry }]) => [path, entry]));
}
