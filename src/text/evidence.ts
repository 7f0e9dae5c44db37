// What is known of a result beside its changes: how its run ended, its check and its reviews.
import type { Result } from "../contract/results.ts";

/** Stands between a child's answer and the one that it gave to a later message of the same run. */
export const LATER_ANSWER = "\n\n[After a later message, it added:]\n\n";

/** The lines that a result's text gets for the way in which its run ended. */
export function endingLines({ status, text, wrappedUp }: Result): string[] {
  return [
    ...(status !== "completed" && text ? ["The run did not complete, so do not take its text for a full report."] : []),
    ...(wrappedUp ? ["Its time ran short and it was told to wrap up, so the task may be unfinished."] : []),
  ];
}
