import { createHash, randomUUID } from "node:crypto";
import { createReadStream, type PathLike } from "node:fs";
import { type FileHandle, mkdir, mkdtemp, open, readFile, rename, rm, rmdir } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { isGone } from "./file-stats.ts";

/** A process can have only so many files open. */
const FLUSHED_AT_ONCE = 64;

export async function makePrivateFolder(folder: string): Promise<void> {
  await mkdir(folder, { recursive: true, mode: 0o700 });
}

/** Gives `undefined` for a path that does not exist. Any other failure stays one. */
export async function unlessGone<T>(attempt: Promise<T>): Promise<T | undefined> {
  try {
    return await attempt;
  } catch (error) {
    if (isGone(error)) return undefined;
    throw error;
  }
}

export const readTextIfPresent = (file: string): Promise<string | undefined> => unlessGone(readFile(file, "utf8"));

/** A text, or a function that writes to the open file. */
type Content = string | ((draft: FileHandle) => Promise<unknown>);

const writeInto = (draft: FileHandle, content: Content): Promise<unknown> =>
  typeof content === "string" ? draft.writeFile(content) : content(draft);

/** Replaces a file in one step, so that a killed process leaves the old one or the whole new one. Nothing is flushed. */
export async function writeWhole(file: string, content: Content): Promise<void> {
  await makePrivateFolder(dirname(file));
  const draftPath = `${file}.${randomUUID()}.tmp`;
  const draft = await open(draftPath, "wx");
  try {
    await writeInto(draft, content);
    await rename(draftPath, file);
  } catch (error) {
    await rm(draftPath, { force: true });
    throw error;
  } finally {
    await draft.close();
  }
}

/** Like `writeWhole`, and once it has returned, the new file also survives a power cut. */
export async function writeDurably(file: string, content: Content): Promise<void> {
  await writeWhole(file, (draft) => writeInto(draft, content).then(() => draft.sync()));
  await flushToDisk([dirname(file)]);
}

/** Waits until these files and folders would survive a power cut. */
export async function flushToDisk(paths: Iterable<PathLike>): Promise<void> {
  const all = [...new Set(paths)];
  const flush = async (path: PathLike): Promise<void> => {
    const handle = await open(path, "r");
    await handle.sync().finally(() => handle.close());
  };
  for (let at = 0; at < all.length; at += FLUSHED_AT_ONCE)
    await Promise.all(all.slice(at, at + FLUSHED_AT_ONCE).map(flush));
}

export async function withScratch<T>(work: (folder: string) => Promise<T>): Promise<T> {
  const folder = await mkdtemp(join(tmpdir(), "pi-crews-"));
  try {
    return await work(folder);
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

export async function removeIfEmpty(folder: string): Promise<void> {
  await rmdir(folder).catch(() => {});
}

/** The SHA-256 of a file's bytes, or `undefined` for one that is not there. */
export async function digestOf(file: string | Buffer): Promise<string | undefined> {
  const digest = createHash("sha256");
  return unlessGone(pipeline(createReadStream(file), digest).then(() => digest.digest("hex")));
}
