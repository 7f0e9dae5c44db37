import { LIMITS } from "../contract/limits.ts";
import type { News, Result } from "../contract/results.ts";
import { firstBytes } from "./cut.ts";

/** A result that would get less than this waits for the next batch instead. */
const LEAST_RESULT_BYTES = 1024;
const SHRINK = 0.9;

/**
 * The first of each kind of news, as many as one response holds. Questions come first, then results, whose texts are
 * cut to an equal share; messages fill what is left and are never cut.
 */
export function fitBatch<T extends News>(offered: T, render: (batch: T) => string): T {
  const fits = (batch: T) =>
    Buffer.byteLength(render(batch)) <= LIMITS.responseBytes && textBytes(batch.results) <= LIMITS.resultsBytes;
  const fill = (start: T, kind: "questions" | "results" | "messages", items: unknown[]): T => {
    let batch = start;
    for (let count = 1; count <= items.length; count++) {
      const larger = { ...start, [kind]: items.slice(0, count) };
      // A piece that has the response to itself always goes, or it would block the queue for good.
      if (!fits(larger) && (!isEmpty(batch) || "children" in batch)) break;
      batch = larger;
    }
    return batch;
  };

  let batch = fill({ ...offered, questions: [], results: [], messages: [] }, "questions", offered.questions);
  batch = fill(batch, "results", cutTo(offered.results, LEAST_RESULT_BYTES));
  const whole = offered.results.slice(0, batch.results.length);
  for (let share = equalShare(whole); share > LEAST_RESULT_BYTES; share = Math.floor(share * SHRINK)) {
    const roomier = { ...batch, results: cutTo(whole, share) };
    if (!fits(roomier)) continue;
    batch = roomier;
    break;
  }
  return fill(batch, "messages", offered.messages);
}

function isEmpty({ results, questions, messages }: News): boolean {
  return results.length + questions.length + messages.length === 0;
}

function textBytes(results: Result[]): number {
  return results.reduce((sum, { text }) => sum + Buffer.byteLength(text), 0);
}

/** The most that one text may keep, when short texts leave what they do not need to the long ones. */
function equalShare(results: Result[]): number {
  const sizes = results.map(({ text }) => Buffer.byteLength(text)).sort((a, b) => a - b);
  let left: number = LIMITS.resultsBytes;
  for (const [index, size] of sizes.entries()) {
    const share = Math.floor(left / (sizes.length - index));
    if (size > share) return share;
    left -= size;
  }
  return LIMITS.resultBytes;
}

function cutTo(results: Result[], maxBytes: number): Result[] {
  return results.map((result) => {
    const text = firstBytes(result.text, maxBytes);
    return text === result.text ? result : { ...result, text, truncated: true };
  });
}
