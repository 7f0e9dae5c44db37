import { lstatSync, readdirSync } from "node:fs";
import { sep } from "node:path";
import { setImmediate } from "node:timers/promises";

const BLOCK_BYTES = 512;
const SLICE_MS = 8;
const SEPARATOR = Buffer.from(sep);

/**
 * The space allocated to a folder and all below it. Links are not followed, a file with several names counts once,
 * and what is missing or unreadable counts as nothing.
 */
export async function diskUse(folder: string, signal?: AbortSignal): Promise<number> {
  const linked = new Set<string>();
  const waiting: Buffer[] = [Buffer.from(folder)];
  let blocks = 0;
  let sliceEnds = 0;
  // Synchronous calls in short slices are several times faster than a promise for each file, and stall nothing.
  for (let path = waiting.pop(); path; path = waiting.pop()) {
    if (performance.now() > sliceEnds) {
      await setImmediate();
      signal?.throwIfAborted();
      sliceEnds = performance.now() + SLICE_MS;
    }
    try {
      const stat = lstatSync(path);
      if (!stat.isDirectory() && stat.nlink > 1) {
        const identity = `${stat.dev}:${stat.ino}`;
        if (linked.has(identity)) continue;
        linked.add(identity);
      }
      blocks += stat.blocks;
      if (!stat.isDirectory()) continue;
      for (const name of readdirSync(path, "buffer")) waiting.push(Buffer.concat([path, SEPARATOR, name]));
    } catch {
      // A child may be changing the folder while it is measured.
    }
  }
  return blocks * BLOCK_BYTES;
}
