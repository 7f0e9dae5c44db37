import { copyFile } from "node:fs/promises";
import { join } from "node:path";
import { statOf, UNTRUSTED } from "../system/file-stats.ts";
import { withScratch } from "../system/files.ts";
import { runOnOneThread } from "../system/threads.ts";
import { type EntryTable, newTable, SKIP_WORKTREE, tableOf } from "./entry-table.ts";
import type { GitPath } from "./git-path.ts";
import { readIndexJob } from "./index-reader.ts";
import { digestJob, type KnownIndex, type NewIndex, writeIndexJob } from "./index-writer.ts";
import type { Entry } from "./objects.ts";
import type { Repo } from "./repo.ts";
import { NO_INDEX, runGit } from "./run.ts";

export const indexPath = (repo: Repo): string => join(repo.gitDir, "index");

/** Keeps a scratch index plain, whatever the user's settings say about theirs. */
export const PLAIN_INDEX = { "core.sparseCheckout": "false", "index.sparse": "false", "core.ignoreStat": "false" };

/** Reads an index that was `known`. If the file still has the same bytes, that table is reused, which saves its memory. */
export async function readIndexAgain(repo: Repo, known: KnownIndex): Promise<KnownIndex> {
  const file = indexPath(repo);
  const { mode, size } = statOf(file);
  const digest = mode === 0 ? "" : await runOnOneThread(digestJob, { file, format: repo.format }, size / 1500);
  return digest === known.digest ? known : { digest, table: await readIndex(repo) };
}

export async function readIndex(repo: Repo, file = indexPath(repo)): Promise<EntryTable> {
  const { mode, size, mtimeMs: writtenAtMs } = statOf(file);
  if (mode === 0) return newTable(repo.format, 0, 0);
  const read = (file: string): Promise<EntryTable | undefined> =>
    runOnOneThread(readIndexJob, { file, format: repo.format, writtenAtMs }, size / 300);
  const table =
    (await read(file)) ??
    (await withScratch(async (scratch) => {
      const index = join(scratch, "index");
      await copyFile(file, index);
      await runGit(repo, ["update-index", "--no-split-index", "--force-write-index"], { index, config: PLAIN_INDEX });
      return read(index);
    }));
  if (!table) throw new Error(`The git index ${file} uses an extension that pi-crews does not know. Upgrade pi-crews.`);
  return table;
}

export function writeIndex(index: NewIndex): Promise<KnownIndex> {
  return runOnOneThread(writeIndexJob, index, index.table.count / 2);
}

/** Ignore and attributes files that a sparse checkout keeps off the disk. Git reads them from the index. */
export type AbsentRules = ReadonlyMap<GitPath, Entry>;

/** Gives `work` an index of just these entries, so that git neither loads nor changes the real one. */
export async function withScratchIndex<T>(
  repo: Repo,
  entries: ReadonlyMap<GitPath, Entry>,
  absentRules: AbsentRules,
  work: (index: string) => Promise<T>,
): Promise<T> {
  const rows = new Map();
  for (const [path, entry] of absentRules) rows.set(path, { entry, stat: UNTRUSTED, flags: SKIP_WORKTREE });
  for (const [path, entry] of entries) rows.set(path, { entry, stat: UNTRUSTED });
  return withScratch(async (scratch) => {
    const file = join(scratch, "index");
    if (rows.size > 0) await writeIndex({ file, table: await tableOf(repo.format, rows) });
    return work(file);
  });
}

/** The index for a command that only looks up rules. */
export function withRulesIndex<T>(
  repo: Repo,
  absentRules: AbsentRules,
  work: (index: string) => Promise<T>,
): Promise<T> {
  return absentRules.size === 0 ? work(NO_INDEX) : withScratchIndex(repo, new Map(), absentRules, work);
}
