// What the crew itself tells a child in the course of a run.
import type { Captured, Paths } from "../engine/startup.ts";
import { fenced } from "./cut.ts";
import { joinPaths } from "./lists.ts";

export function wrapUpNotice(minutesLeft: number): string {
  const left = minutesLeft > 1 ? `${Number(minutesLeft.toFixed(1))} minutes` : `${minutesLeft * 60} seconds`;
  return `Your time is nearly up: ${left} of work remain, and the step you were in was stopped to tell you. Wrap up now. Start nothing long, leave the files in a consistent state, and write your final report: what is done, what is not, and what you verified.`;
}

export function reviewNotice(
  owner: string,
  { commit, baseCommit, patchPath }: Pick<Captured, "commit" | "baseCommit" | "patchPath">,
): string {
  return `The latest result of ${owner} is commit ${commit}, on the base ${baseCommit}. Its patch is ${patchPath}`;
}

export const AFTER_COMPACTION = "Your conversation was compacted, which interrupted you. Go on from where you were.";

export const INTERRUPTED = "The step that you were in was stopped, so that you read this at once.";

const FROM_USER = "The user, not the main agent, writes to you. This answers no question of yours to the main agent:";

/** Gives a message as the child reads it. The user's is fenced, since it may share a prompt with the parent's. */
export function mailText({ text, from }: { text: string; from?: "user" }): string {
  return from ? `${FROM_USER}\n${fenced(text)}` : text;
}

/** Takes a prompt apart into what the user wrote and the rest, in order. */
export function bySender(prompt: string): { text: string; from?: "user" }[] {
  const pieces = prompt.split(new RegExp(`^${FROM_USER}\n(\`{3,})\n([^]*?)\n\\1$`, "m"));
  // Each match adds its two groups to the list: the fence, then the user's text.
  return pieces.flatMap((text, n) => {
    if (n % 3 === 2) return { text, from: "user" as const };
    return n % 3 === 0 && text.trim() ? { text: text.replace(/^\n+|\n+$/g, "") } : [];
  });
}

export const GO_ON = {
  cut: "Your last message was cut off by the output limit. Go on from exactly where it stopped, repeat nothing, and be brief.",
  empty: "You stopped without a report. If the task is unfinished, go on with it. Then write your final report.",
};

export const REFRESH_INTERRUPTED =
  "Your worktree was moved onto a newer state of the checkout (HEAD), and the list of conflicts was lost in an interruption. Compare with git diff HEAD, and read files again before you edit them.";

export function markersNotice(marked: Paths): string {
  return `These files still have conflicts from a refresh: ${joinPaths(marked)}. Between conflict markers, the first side is yours and the second is the checkout's. Keep the intent of both, and remove every marker.`;
}
