// Copies and compares files and links. A promise for each call costs several times what a small file does, so small
// ones are handled at once, and the event loop gets its turn between them.
import { constants, copyFileSync, type PathLike, readFileSync, readlinkSync, symlinkSync } from "node:fs";
import { copyFile, readFile } from "node:fs/promises";
import { setImmediate } from "node:timers/promises";
import { type FileStat, isLink, statOf } from "../../system/file-stats.ts";
import { digestOf } from "../result-files.ts";

const SMALL_BYTES = 256 * 1024;
const LONGEST_STRETCH_MS = 8;
const NEW_COPY = constants.COPYFILE_EXCL | constants.COPYFILE_FICLONE;

let pauseAt = 0;

/** Keeps a long run of synchronous calls from freezing the screen. */
export async function giveWay(): Promise<void> {
  if (performance.now() < pauseAt) return;
  await setImmediate();
  pauseAt = performance.now() + LONGEST_STRETCH_MS;
}

export async function copyItem(from: PathLike, to: PathLike): Promise<void> {
  await giveWay();
  const { mode, size } = statOf(from);
  if (isLink(mode)) symlinkSync(readlinkSync(from, "buffer"), to);
  else if (size <= SMALL_BYTES) copyFileSync(from, to, NEW_COPY);
  else await copyFile(from, to, NEW_COPY);
}

export async function readBytes(file: PathLike): Promise<Buffer> {
  await giveWay();
  return statOf(file).size <= SMALL_BYTES ? readFileSync(file) : readFile(file);
}

/** A file or link, or `undefined` for none. */
export type Version = { file: string | Buffer; stat: FileStat } | undefined;

export async function sameContent(one: Version, other: Version): Promise<boolean> {
  if (!one || !other) return one === other;
  if (one.stat.size !== other.stat.size || isLink(one.stat.mode) !== isLink(other.stat.mode)) return false;
  await giveWay();
  if (isLink(one.stat.mode)) return readlinkSync(one.file, "latin1") === readlinkSync(other.file, "latin1");
  if (one.stat.size <= SMALL_BYTES) return readFileSync(one.file).equals(readFileSync(other.file));
  const [first, second] = await Promise.all([digestOf(one.file), digestOf(other.file)]);
  return first !== undefined && first === second;
}
