// Clears a folder that was used before of all that is not to be in it. Runs on worker threads, or directly.
import { chmodSync, lstatSync, unlinkSync } from "node:fs";
import { type GitPath, onDisk, within } from "../../git/git-path.ts";
import { type PathList, PathReader } from "../../git/path-list.ts";
import { isFolder, modeAt } from "../../system/file-stats.ts";
import { entriesIn } from "../../system/folder-entries.ts";
import type { StatTable } from "../scan/stat-diff.ts";

/** The permissions and owners that a new folder gets. */
export type NewFolder = { mode: number; uid: number; gid: number };

/** `wanted` is sorted, and a row of it without stat data stands for nothing. */
type PruneInput = { root: string; folders: PathList; wanted: StatTable; newFolder: NewFolder };

/**
 * Deletes the unwanted files in each of these folders, and gives their subfolders. These are real folders, so a caller
 * that goes down level by level never follows a link.
 */
export function pruneFolders(input: PruneInput, from: number, to: number): { wanted: GitPath[]; unwanted: GitPath[] } {
  const { root, newFolder } = input;
  const [folders, paths, { stats }] = [new PathReader(input.folders), new PathReader(input.wanted.list), input.wanted];
  const subfolders = { wanted: [] as GitPath[], unwanted: [] as GitPath[] };
  const holdsWanted = (folder: GitPath): boolean => {
    for (let [row, end] = paths.below(folder); row < end; row++) if (modeAt(stats, row) !== 0) return true;
    return false;
  };
  for (let n = from; n < to; n++) {
    const folder = folders.at(n);
    for (const entry of entriesIn(onDisk(root, folder)) ?? []) {
      const path = within(folder, entry.name);
      const row = paths.find(path);
      const mode = row < 0 ? 0 : modeAt(stats, row);
      if (!entry.isDirectory()) {
        if (mode === 0 || isFolder(mode)) unlinkSync(onDisk(root, path));
      } else {
        const isWanted = (isFolder(mode) || holdsWanted(path)) && makeLikeNew(onDisk(root, path), newFolder);
        subfolders[isWanted ? "wanted" : "unwanted"].push(path);
      }
    }
  }
  return subfolders;
}

export const pruneJob = { module: import.meta.url, run: pruneFolders };

/** Gives a folder the permissions of a new one. False if it is no folder, or has another owner. */
export function makeLikeNew(folder: string | Buffer, { mode, uid, gid }: NewFolder): boolean {
  const now = lstatSync(folder, { throwIfNoEntry: false });
  if (!now?.isDirectory() || now.uid !== uid || now.gid !== gid) return false;
  if (now.mode !== mode) chmodSync(folder, mode);
  return true;
}
