import { setImmediate } from "node:timers/promises";
import type { Progress } from "../outcomes.ts";

/** What every long operation takes: a way to stop it, and a way to watch it. */
export type OperationOptions = { signal?: AbortSignal; onProgress?: (progress: Progress) => void };

const LONGEST_STRETCH_MS = 8;
/** Reading the clock costs more than most synchronous visits do. */
const VISITS_PER_CLOCK_READING = 128;

/**
 * Visits the items in order and lets the event loop run in between, so that a long list does not freeze the screen.
 * An asynchronous visit is awaited. It may take long without ever yielding, so the clock is read after each.
 */
export async function forEachYielding<T>(
  items: Iterable<T>,
  visit: (item: T) => unknown,
  signal?: AbortSignal,
): Promise<void> {
  let visited = 0;
  let pauseAt = performance.now() + LONGEST_STRETCH_MS;
  for (const item of items) {
    const visiting = visit(item);
    if (visiting instanceof Promise) await visiting;
    else if (++visited % VISITS_PER_CLOCK_READING !== 0) continue;
    if (performance.now() < pauseAt) continue;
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
