import { setImmediate } from "node:timers/promises";
import type { Progress } from "../outcomes.ts";

/** What every long operation takes: a way to stop it, and a way to watch it. */
export type OperationOptions = { signal?: AbortSignal; onProgress?: (progress: Progress) => void };

const LONGEST_STRETCH_MS = 8;

/** A loop that lets the event loop run, so that a long list does not freeze the screen. */
export async function forEachYielding<T>(
  items: Iterable<T>,
  visit: (item: T) => void,
  signal?: AbortSignal,
): Promise<void> {
  let visited = 0;
  let pauseAt = performance.now() + LONGEST_STRETCH_MS;
  for (const item of items) {
    visit(item);
    if (++visited % 128 !== 0 || performance.now() < pauseAt) continue;
    await setImmediate();
    signal?.throwIfAborted();
    pauseAt = performance.now() + LONGEST_STRETCH_MS;
  }
}

/** `Promise.all` that waits for every part even after one failed, so that nothing is at work during the clean-up. */
export async function allOrThrow<const T extends readonly unknown[]>(
  parts: T,
): Promise<{ -readonly [K in keyof T]: Awaited<T[K]> }> {
  await Promise.allSettled(parts);
  return Promise.all(parts);
}
