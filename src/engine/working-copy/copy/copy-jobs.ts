// Copying and deleting many files. These run on worker threads, or directly when there are few.
import {
  accessSync,
  type BigIntStats,
  chmodSync,
  constants,
  copyFileSync,
  existsSync,
  fstatSync,
  futimesSync,
  lstatSync,
  lutimesSync,
  mkdirSync,
  openSync,
  type PathLike,
  readlinkSync,
  readSync,
  rmdirSync,
  symlinkSync,
  unlinkSync,
  writeSync,
} from "node:fs";
import { type GitPath, onDisk, parentOf, within } from "../../git/git-path.ts";
import { copyIndexStat, type IndexStats, indexStatAt, putIndexStat } from "../../git/index-writer.ts";
import { type PathList, PathReader } from "../../git/path-list.ts";
import { READ_ONLY_THAT_FILE, withFile } from "../../system/descriptors.ts";
import {
  ABSENT,
  type FileStat,
  isFile,
  isFolder,
  isGone,
  isLink,
  type StatRows,
  sameStat,
  settlesAt,
  statAt,
  statOf,
} from "../../system/file-stats.ts";
import { entriesIn } from "../../system/folder-entries.ts";

/** What was copied into a folder: for each path of a sorted list, the stat data of its source and of its copy. */
export type Copies = {
  list: PathList;
  sources: StatRows;
  stats: IndexStats;
  /** From this time on, others could write in the folder. */
  usedFrom: number;
};

export type CopyInput = {
  source: string;
  target: string;
  list: PathList;
  /** The stat data that each source must still have. A row that is no file, link or folder is passed over. */
  stats: StatRows;
  /** No copy gets a modification time outside these. */
  earliestMs?: number;
  latestMs: number;
  /** For a target that is not empty, and has been pruned. A file there is replaced, unless it is still a true copy. */
  earlier?: Copies[];
  /** Receives the stat data of each copy that succeeded. */
  copies?: IndexStats;
  /** Whether a source that may not be read counts as changed, and not as a failure. */
  skipUnreadable?: boolean;
};

const isDenied = (error: unknown): boolean => (error as NodeJS.ErrnoException).code === "EACCES";

/** Copies these rows, and gives those whose source has changed. Their copies, if any, may hold anything. */
export function copyPaths(input: CopyInput, from: number, to: number): number[] {
  const paths = new PathReader(input.list);
  const moved: number[] = [];
  const keepsCopy = input.earlier && trueCopiesAmong(input.earlier, input.copies);
  let made: GitPath | undefined;
  // The first file shows whether the disk can share blocks between the two folders.
  let clones = true;
  paths.eachOnDisk(input.source, from, to, (source, row) => {
    const [path, seen] = [paths.at(row), statAt(input.stats, row)];
    if (!isFile(seen.mode) && !isLink(seen.mode) && !isFolder(seen.mode)) return;
    const folder = isFolder(seen.mode) ? path : parentOf(path);
    if (folder !== made) mkdirSync(onDisk(input.target, folder), { recursive: true });
    made = folder;
    if (isFolder(seen.mode)) return;

    const target = onDisk(input.target, path);
    const there = keepsCopy ? statOf(target) : ABSENT;
    if (there.mode !== 0 && keepsCopy?.(path, row, seen, there)) return;
    if (there.mode !== 0) unlinkSync(target);
    const seconds = Math.max(input.earliestMs ?? -Infinity, Math.min(seen.mtimeMs, input.latestMs)) / 1000;
    try {
      if (clones && isFile(seen.mode)) clones = tryToClone(source, target);
      const copy = !isFile(seen.mode) ? copyAnything : clones ? finishCopy : copyFile;
      const stat = copy(source, target, seen, seconds);
      if (!stat) moved.push(row);
      else if (input.copies) putIndexStat(input.copies, row, stat);
    } catch (error) {
      if (!(input.skipUnreadable && isDenied(error)) && sameStat(statOf(source), seen)) throw error;
      moved.push(row);
    }
  });
  return moved;
}

/** Gives a test for a file that is untouched since it was copied, from a source that is too. It notes each in `kept`. */
function trueCopiesAmong(earlier: Copies[], kept: IndexStats | undefined) {
  const readers = earlier.map(({ list }) => new PathReader(list));
  return (path: GitPath, row: number, source: FileStat, copy: FileStat): boolean =>
    earlier.some(({ sources, stats, usedFrom }, n) => {
      const old = readers[n].find(path);
      if (old < 0 || !sameStat(statAt(sources, old), source) || !sameStat(indexStatAt(stats, old), copy)) return false;
      // A write within one tick of the file clock need not show in the stat data.
      if (settlesAt(source.ctimeMs) > copy.ctimeMs || settlesAt(copy.ctimeMs) > usedFrom) return false;
      if (kept) copyIndexStat(stats, old, kept, row);
      return true;
    });
}

function tryToClone(source: PathLike, target: PathLike): boolean {
  try {
    copyFileSync(source, target, constants.COPYFILE_EXCL | constants.COPYFILE_FICLONE_FORCE);
    return true;
  } catch {
    return false;
  }
}

/** Gives the copy's stat data, or `undefined` if the source is no longer as it was seen. */
type Copy = (source: PathLike, target: PathLike, seen: FileStat, seconds: number) => BigIntStats | undefined;

// The copy is never a hard link, through which an edit would reach the user's file.
const copyAnything: Copy = (source, target, seen, seconds) => {
  if (isLink(seen.mode)) symlinkSync(readlinkSync(source, "buffer"), target);
  else copyFileSync(source, target, constants.COPYFILE_EXCL);
  return finishCopy(source, target, seen, seconds);
};

const finishCopy: Copy = (source, target, seen, seconds) => {
  lutimesSync(target, seconds, seconds);
  return sameStat(statOf(source), seen) ? lstatSync(target, { bigint: true }) : undefined;
};

const buffer = Buffer.allocUnsafeSlow(256 * 1024);

/** A small file is copied through open files, so that the kernel looks up two paths and not five. */
const copyFile: Copy = (source, target, seen, seconds) => {
  if (seen.size >= buffer.length) return copyAnything(source, target, seen, seconds);
  const [size, now] = withFile(
    openSync(source, READ_ONLY_THAT_FILE),
    (fd) => [readSync(fd, buffer), fstatSync(fd)] as const,
  );
  if (size !== seen.size || !sameStat(now, seen)) return copyAnything(source, target, seen, seconds);
  return withFile(openSync(target, "wx", now.mode), (fd) => {
    for (let written = 0; written < size; ) written += writeSync(fd, buffer, written, size - written);
    futimesSync(fd, seconds, seconds);
    return fstatSync(fd, { bigint: true });
  });
};

export const copyJob = { module: import.meta.url, run: copyPaths };

export type FolderLevel = { folders: GitPath[]; others: GitPath[]; unreadable: GitPath[] };

type FoldersInput = { root: string; list: PathList; skipUnreadable?: boolean };

export function readFolders({ root, list, skipUnreadable }: FoldersInput, from: number, to: number): FolderLevel {
  const paths = new PathReader(list);
  const found: FolderLevel = { folders: [], others: [], unreadable: [] };
  for (let row = from; row < to; row++) {
    const folder = paths.at(row);
    try {
      if (skipUnreadable) ifPresent(() => accessSync(onDisk(root, folder), constants.X_OK));
      for (const entry of entriesIn(onDisk(root, folder)) ?? [])
        (entry.isDirectory() ? found.folders : found.others).push(within(folder, entry.name));
    } catch (error) {
      if (!skipUnreadable || !isDenied(error)) throw error;
      found.unreadable.push(folder);
    }
  }
  return found;
}

export const readFoldersJob = { module: import.meta.url, run: readFolders };

/** The rows whose path can be reached. One behind a folder that may not be entered cannot. */
export function findPresent({ root, list }: FoldersInput, from: number, to: number): number[] {
  const rows: number[] = [];
  new PathReader(list).eachOnDisk(root, from, to, (path, row) => existsSync(path) && rows.push(row));
  return rows;
}

export const presentJob = { module: import.meta.url, run: findPresent };

/** Gives the owner full access to a folder. Tools such as Go leave read-only ones, which only root could empty or move. */
export function makeWritable(root: string, folder: GitPath): void {
  const path = onDisk(root, folder);
  const { mode } = statOf(path);
  if (isFolder(mode) && (mode & 0o700) !== 0o700) chmodSync(path, mode | 0o700);
}

/** Deletes all but the subfolders of each folder, and gives those. */
export function emptyFolders(input: { root: string; list: PathList }, from: number, to: number): GitPath[] {
  const paths = new PathReader(input.list);
  for (let row = from; row < to; row++) makeWritable(input.root, paths.at(row));
  const { folders, others } = readFolders(input, from, to);
  for (const path of others) ifPresent(() => unlinkSync(onDisk(input.root, path)));
  return folders;
}

export const emptyFoldersJob = { module: import.meta.url, run: emptyFolders };

export function removeFolders({ root, list }: { root: string; list: PathList }, from: number, to: number): void {
  const paths = new PathReader(list);
  for (let row = from; row < to; row++) ifPresent(() => rmdirSync(onDisk(root, paths.at(row))));
}

export const removeFoldersJob = { module: import.meta.url, run: removeFolders };

function ifPresent(work: () => void): void {
  try {
    work();
  } catch (error) {
    if (!isGone(error)) throw error;
  }
}
