import { rmSync } from "node:fs";
import { entryAt } from "../../git/entry-table.ts";
import { checkOutEntries } from "../../git/filters.ts";
import { type GitPath, onDisk } from "../../git/git-path.ts";
import { indexPath, writeIndex } from "../../git/index-file.ts";
import { newIndexStats, type WrittenIndex } from "../../git/index-writer.ts";
import type { Entry } from "../../git/objects.ts";
import { PathReader } from "../../git/path-list.ts";
import type { Repo } from "../../git/repo.ts";
import { allOrThrow, forEachYielding, type OperationOptions } from "../../system/async.ts";
import { crashPoint } from "../../system/crash-points.ts";
import { copyAll } from "../../working-copy/copy/copier.ts";
import { saveStartingBytes } from "../../working-copy/update/starting-bytes.ts";
import type { Source } from "./blueprint.ts";

/** Git reads a file again if it is from the same second as the index. */
const BEFORE_THE_INDEX_MS = 2000;

/** Copies the checkout's files, which are already inflated and filtered, and writes an index that knows the copies. */
export async function fill(
  worktree: Repo,
  { snapshot, blueprint }: Source,
  effort: OperationOptions,
): Promise<WrittenIndex> {
  const { repo: checkout, cache } = snapshot.scanned;
  const { table, uncopied } = blueprint;
  const paths = new PathReader(table);
  const copies = newIndexStats(table.count);
  const latestMs = Date.now() - BEFORE_THE_INDEX_MS;
  const [cacheTree, moved] = await allOrThrow([
    blueprint.cacheTree(),
    copyAll({ source: checkout.top, target: worktree.top, list: table, stats: table.stats, latestMs, copies }, effort),
  ]);
  crashPoint("worktree:copied");

  // Files that changed since the snapshot, or that were too new to tell, come from their blobs.
  const fromBlobs = new Map<GitPath, Entry>();
  await forEachYielding(uncopied.concat(moved), (row) => {
    rmSync(onDisk(worktree.top, paths.at(row)), { force: true });
    fromBlobs.set(paths.at(row), entryAt(table, row));
  });
  const options = { absentRules: cache.absentRules, signal: effort.signal };
  await checkOutEntries(worktree, fromBlobs, options);
  await saveStartingBytes(worktree, paths, options);
  return writeIndex({ file: indexPath(worktree), table, stats: copies, cacheTree });
}
