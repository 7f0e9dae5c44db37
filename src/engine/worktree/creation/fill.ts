// Brings a folder up to a snapshot. It copies the checkout's files, which are already inflated and filtered, and only
// those that the folder does not hold yet. A new folder is the case where it holds none.
import { rmSync } from "node:fs";
import { entryAt } from "../../git/entry-table.ts";
import { checkOutEntries } from "../../git/filters.ts";
import { type GitPath, onDisk } from "../../git/git-path.ts";
import { indexPath, writeIndex } from "../../git/index-file.ts";
import { type KnownIndex, newIndexStats } from "../../git/index-writer.ts";
import type { Entry } from "../../git/objects.ts";
import { PathReader } from "../../git/path-list.ts";
import type { Repo } from "../../git/repo.ts";
import { allOrThrow, forEachYielding, type OperationOptions } from "../../system/async.ts";
import { crashPoint } from "../../system/crash-points.ts";
import { statOf, tickOf } from "../../system/file-stats.ts";
import { copyAll } from "../../working-copy/copy/copier.ts";
import type { Copies } from "../../working-copy/copy/copy-jobs.ts";
import { saveStartingBytes } from "../../working-copy/update/starting-bytes.ts";
import type { Source } from "./blueprint.ts";

/** Git reads a file again if it is from the same second as the index. */
const BEFORE_THE_INDEX_MS = 2000;

/** `fromBlobs` are the rows that are still to be written: their files changed since the snapshot, or were too new to tell. */
export type CopiedFiles = { copies: Copies; index: KnownIndex; fromBlobs: number[] };

/** `earlier` describes what `folder` holds, which must have been pruned. */
type Destination = { folder: string; indexFile: string; earlier?: Copies };

/** Copies the files, and writes an index that knows the copies. */
export async function copyFiles(
  { snapshot, blueprint }: Source,
  { folder, indexFile, earlier }: Destination,
  options: OperationOptions,
): Promise<CopiedFiles> {
  const { table, uncopied } = blueprint;
  const stats = newIndexStats(table.count);
  const input = { source: snapshot.scanned.repo.top, target: folder, list: table, stats: table.stats, copies: stats };
  // A build tool with its output elsewhere may remember the file that is replaced, so the new one must look new.
  const now = Date.now() - tickOf(statOf(folder).ctimeMs);
  const times = earlier ? { earliestMs: now, latestMs: now } : { latestMs: Date.now() - BEFORE_THE_INDEX_MS };
  const [cacheTree, moved] = await allOrThrow([
    blueprint.cacheTree(),
    copyAll({ ...input, ...times, earlier: earlier && [earlier] }, options),
  ]);
  crashPoint("worktree:copied");
  const copies = { list: table, sources: table.stats, stats: newIndexStats(table.count), usedFrom: Infinity };
  copies.stats.set(stats);
  const index = await writeIndex({ file: indexFile, table, stats, cacheTree });
  return { copies, index, fromBlobs: uncopied.concat(moved) };
}

/** Gives a working tree the snapshot's files and their index. `copied` says that it has those that can be copied. */
export async function fill(
  worktree: Repo,
  source: Source,
  options: OperationOptions,
  copied?: CopiedFiles,
): Promise<CopiedFiles> {
  const { table } = source.blueprint;
  const files = copied ?? (await copyFiles(source, { folder: worktree.top, indexFile: indexPath(worktree) }, options));
  const paths = new PathReader(table);
  const entries = new Map<GitPath, Entry>();
  await forEachYielding(files.fromBlobs, (row) => {
    rmSync(onDisk(worktree.top, paths.at(row)), { force: true });
    entries.set(paths.at(row), entryAt(table, row));
  });
  const filtering = { absentRules: source.snapshot.scanned.cache.absentRules, signal: options.signal };
  await checkOutEntries(worktree, entries, filtering);
  await saveStartingBytes(worktree, paths, filtering);
  return files;
}
