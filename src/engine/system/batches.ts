import { allOrThrow } from "./async.ts";
import { THREAD_COUNT } from "./pool.ts";

type Batching = { smallest: number; largest?: number; signal?: AbortSignal };

/** Shares a list among enough calls at once to fill the cores, for work that is done outside our own threads. */
export async function inBatches<T, R>(
  items: T[],
  batching: Batching,
  call: (batch: T[]) => Promise<R[]>,
): Promise<R[]> {
  const { smallest, largest = Number.POSITIVE_INFINITY, signal } = batching;
  const size = Math.max(smallest, Math.min(largest, Math.ceil(items.length / THREAD_COUNT)));
  const outputs: R[][] = [];
  let next = 0;
  const lane = async (): Promise<void> => {
    for (let batch = next++; batch * size < items.length; batch = next++) {
      signal?.throwIfAborted();
      outputs[batch] = await call(items.slice(batch * size, (batch + 1) * size));
    }
  };
  await allOrThrow(Array.from({ length: THREAD_COUNT * 2 }, lane));
  return outputs.flat();
}
