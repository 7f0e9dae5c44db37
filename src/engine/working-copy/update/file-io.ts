// Copies and compares files and links. A promise for each call costs several times what a small file does, so small
// ones are handled at once, and the event loop gets its turn between them.
import { constants, copyFileSync, type PathLike, readFileSync, readlinkSync, symlinkSync } from "node:fs";
import { copyFile, readFile } from "node:fs/promises";
import { setImmediate } from "node:timers/promises";
import { type GitPath, onDisk } from "../../git/git-path.ts";
import { type FileStat, isFile, isLink, statOf } from "../../system/file-stats.ts";
import { digestOf } from "../../system/files.ts";

const SMALL_BYTES = 256 * 1024;
/** Working on a file as text takes several copies of it in memory. */
export const LARGEST_TEXT_BYTES = 32 * 1024 * 1024;
const LONGEST_STRETCH_MS = 8;
const NEW_COPY = constants.COPYFILE_EXCL | constants.COPYFILE_FICLONE;

let pauseAt = 0;

/** Keeps a long run of synchronous calls from freezing the screen. */
export async function yieldToEventLoop(): Promise<void> {
  if (performance.now() < pauseAt) return;
  await setImmediate();
  pauseAt = performance.now() + LONGEST_STRETCH_MS;
}

export async function copyItem(from: PathLike, to: PathLike): Promise<void> {
  await yieldToEventLoop();
  const { mode, size } = statOf(from);
  if (isLink(mode)) symlinkSync(readlinkSync(from, "buffer"), to);
  else if (size <= SMALL_BYTES) copyFileSync(from, to, NEW_COPY);
  else await copyFile(from, to, NEW_COPY);
}

export async function readBytes(file: PathLike): Promise<Buffer> {
  await yieldToEventLoop();
  return statOf(file).size <= SMALL_BYTES ? readFileSync(file) : readFile(file);
}

/** One character per byte, or `undefined` for a file that is too large or is none. */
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

export async function sameContent(one: Version, other: Version): Promise<boolean> {
  if (!one || !other) return one === other;
  if (one.stat.size !== other.stat.size || isLink(one.stat.mode) !== isLink(other.stat.mode)) return false;
  await yieldToEventLoop();
  if (isLink(one.stat.mode)) return readlinkSync(one.file, "latin1") === readlinkSync(other.file, "latin1");
  if (one.stat.size <= SMALL_BYTES) return readFileSync(one.file).equals(readFileSync(other.file));
  const [first, second] = await Promise.all([digestOf(one.file), digestOf(other.file)]);
  return first !== undefined && first === second;
}
