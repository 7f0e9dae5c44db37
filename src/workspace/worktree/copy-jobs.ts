// Copying and deleting many files. These run on worker threads, or directly when there are few.
import {
  constants,
  copyFileSync,
  lstatSync,
  lutimesSync,
  mkdirSync,
  readdirSync,
  readlinkSync,
  rmSync,
  symlinkSync,
  unlinkSync,
} from "node:fs";
import { type GitPath, onDisk, parentOf, within } from "../../git/git-path.ts";
import { type IndexStats, putIndexStat } from "../../git/index-writer.ts";
import { type PathList, PathReader } from "../../git/path-list.ts";
import { isFile, isFolder, isGone, isLink, type StatRows, sameStat, statAt, statOf } from "../../system/file-stats.ts";

export type CopyInput = {
  source: string;
  target: string;
  list: PathList;
  /** Each source as it was seen. A row that is no file, link or folder is passed over. */
  stats: StatRows;
  /** No copy gets a later modification time than this. */
  latestMs: number;
  /** Takes the stat data of each good copy. */
  copies?: IndexStats;
};

/** Gives the rows whose source is not as it was seen. Their copies, if any, may hold anything. */
export function copyPaths(input: CopyInput, from: number, to: number): number[] {
  const paths = new PathReader(input.list);
  const moved: number[] = [];
  let made: GitPath | undefined;
  for (let row = from; row < to; row++) {
    const [path, seen] = [paths.at(row), statAt(input.stats, row)];
    if (!isFile(seen.mode) && !isLink(seen.mode) && !isFolder(seen.mode)) continue;
    const folder = isFolder(seen.mode) ? path : parentOf(path);
    if (folder !== made) mkdirSync(onDisk(input.target, folder), { recursive: true });
    made = folder;
    if (isFolder(seen.mode)) continue;

    const [source, target] = [onDisk(input.source, path), onDisk(input.target, path)];
    try {
      // Never a hard link: an edit would reach the user's file.
      if (isLink(seen.mode)) symlinkSync(readlinkSync(source, "buffer"), target);
      else copyFileSync(source, target, constants.COPYFILE_EXCL | constants.COPYFILE_FICLONE);
    } catch (error) {
      if (sameStat(statOf(source), seen)) throw error;
    }
    if (!sameStat(statOf(source), seen)) {
      moved.push(row);
      continue;
    }
    const seconds = Math.min(seen.mtimeMs, input.latestMs) / 1000;
    lutimesSync(target, seconds, seconds);
    if (input.copies) putIndexStat(input.copies, row, lstatSync(target, { bigint: true }));
  }
  return moved;
}

export const copyJob = { module: import.meta.url, run: copyPaths };

export type Found = { folders: GitPath[]; others: GitPath[] };

export function readFolders({ root, list }: { root: string; list: PathList }, from: number, to: number): Found {
  const paths = new PathReader(list);
  const found: Found = { folders: [], others: [] };
  for (let row = from; row < to; row++) {
    const folder = paths.at(row);
    try {
      for (const entry of readdirSync(onDisk(root, folder), { withFileTypes: true, encoding: "latin1" })) {
        (entry.isDirectory() ? found.folders : found.others).push(within(folder, entry.name));
      }
    } catch (error) {
      if (!isGone(error)) throw error;
    }
  }
  return found;
}

export const readFoldersJob = { module: import.meta.url, run: readFolders };

/** Deletes files, or with `whole`, folders and all in them. */
export function deletePaths(input: { root: string; list: PathList; whole: boolean }, from: number, to: number): void {
  const paths = new PathReader(input.list);
  for (let row = from; row < to; row++) {
    const path = onDisk(input.root, paths.at(row));
    try {
      if (input.whole) rmSync(path, { recursive: true });
      else unlinkSync(path);
    } catch (error) {
      if (!isGone(error)) throw error;
    }
  }
}

export const deleteJob = { module: import.meta.url, run: deletePaths };
