import { existsSync, lstatSync, readdirSync } from "node:fs";
import { statfs } from "node:fs/promises";
import { dirname, sep } from "node:path";
import { forEachYielding } from "./async.ts";

const BLOCK_BYTES = 512;
const SEPARATOR = Buffer.from(sep);

/**
 * The space allocated to a folder and all below it. Links are not followed, a file with several names counts once,
 * and what is missing or unreadable counts as nothing.
 */
export async function diskUse(folder: string, signal?: AbortSignal): Promise<number> {
  signal?.throwIfAborted();
  const linked = new Set<string>();
  const waiting: Buffer[] = [Buffer.from(folder)];
  let blocks = 0;
  // Synchronous calls, with pauses for the event loop, are several times faster than a promise for each file.
  const measure = (path: Buffer): void => {
    try {
      const stat = lstatSync(path);
      if (!stat.isDirectory() && stat.nlink > 1) {
        const identity = `${stat.dev}:${stat.ino}`;
        if (linked.has(identity)) return;
        linked.add(identity);
      }
      blocks += stat.blocks;
      if (!stat.isDirectory()) return;
      for (const name of readdirSync(path, "buffer")) waiting.push(Buffer.concat([path, SEPARATOR, name]));
    } catch {
      // A child may be changing the folder while it is measured.
    }
  };
  await forEachYielding(drain(waiting), measure, signal);
  return blocks * BLOCK_BYTES;
}

function* drain<T>(stack: T[]): Generator<T> {
  for (let item = stack.pop(); item; item = stack.pop()) yield item;
}

/** The free space of the disk that a folder lies on, or would lie on. */
export async function freeSpace(folder: string): Promise<number> {
  if (!existsSync(folder)) return freeSpace(dirname(folder));
  const { bavail, bsize, blocks } = await statfs(folder);
  // Some virtual file systems give no size at all.
  return blocks === 0 ? Number.POSITIVE_INFINITY : bavail * bsize;
}

/** The space that this many files take, by their sizes. */
export function spaceFor(count: number, sizeOf: (row: number) => number): number {
  let blocks = 0;
  for (let row = 0; row < count; row++) blocks += Math.ceil(sizeOf(row) / 4096);
  return blocks * 4096;
}
