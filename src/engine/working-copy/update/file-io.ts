// Copies and compares files and links. An asynchronous call costs several times what a small file does, so small files
// are handled synchronously. Loop over many of them with `forEachYielding`.
import { constants, copyFileSync, type PathLike, readFileSync, readlinkSync, symlinkSync } from "node:fs";
import { copyFile, readFile } from "node:fs/promises";
import { type GitPath, onDisk } from "../../git/git-path.ts";
import { type FileStat, isFile, isLink, statOf } from "../../system/file-stats.ts";
import { digestOf } from "../../system/files.ts";

const SMALL_BYTES = 256 * 1024;
/** Working on a file as text takes several copies of it in memory. */
export const LARGEST_TEXT_BYTES = 32 * 1024 * 1024;
const NEW_COPY = constants.COPYFILE_EXCL | constants.COPYFILE_FICLONE;

/** Copies a file or a link to a path where nothing is yet. */
export async function copyItem(from: PathLike, to: PathLike): Promise<void> {
  const { mode, size } = statOf(from);
  if (isLink(mode)) symlinkSync(readlinkSync(from, "buffer"), to);
  else if (size <= SMALL_BYTES) copyFileSync(from, to, NEW_COPY);
  else await copyFile(from, to, NEW_COPY);
}

export async function readBytes(file: PathLike): Promise<Buffer> {
  return statOf(file).size <= SMALL_BYTES ? readFileSync(file) : readFile(file);
}

/** Reads a file with one character per byte. Gives `undefined` if it is too large or is no regular file. */
export async function readText(file: PathLike): Promise<string | undefined> {
  const { mode, size } = statOf(file);
  return isFile(mode) && size <= LARGEST_TEXT_BYTES ? (await readBytes(file)).toString("latin1") : undefined;
}

/** A file or link, or `undefined` for none. */
export type Version = { file: string | Buffer; stat: FileStat } | undefined;

/** The regular file at a path, if there is one. */
export function versionAt(root: string, path: GitPath): Version {
  const file = onDisk(root, path);
  const stat = statOf(file);
  return isFile(stat.mode) ? { file, stat } : undefined;
}

export const isFileOrLink = (mode: number): boolean => isFile(mode) || isLink(mode);

export async function sameContent(one: Version, other: Version): Promise<boolean> {
  if (!one || !other) return one === other;
  if (one.stat.size !== other.stat.size || isLink(one.stat.mode) !== isLink(other.stat.mode)) return false;
  if (isLink(one.stat.mode)) return readlinkSync(one.file, "latin1") === readlinkSync(other.file, "latin1");
  if (one.stat.size <= SMALL_BYTES) return readFileSync(one.file).equals(readFileSync(other.file));
  const [first, second] = await Promise.all([digestOf(one.file), digestOf(other.file)]);
  return first !== undefined && first === second;
}
