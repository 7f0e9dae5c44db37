// What the crew itself tells a child in the course of a run.
import type { Captured, Paths, Refreshed } from "../engine/startup.ts";
import { fenced } from "./cut.ts";
import { countOf, joinPaths } from "./lists.ts";

const NEARLY_UP = "Your time is nearly up: ";

export function wrapUpNotice(minutesLeft: number): string {
  const left = minutesLeft > 1 ? `${Number(minutesLeft.toFixed(1))} minutes` : `${minutesLeft * 60} seconds`;
  return `${NEARLY_UP}${left} of work remain, and the step you were in was stopped to tell you. Wrap up now. Start nothing long, leave the files in a consistent state, and write your final report: what is done, what is not, and what you verified.`;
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

type Piece = { text: string; from?: "user" | "crew" };

/** Takes a prompt apart by who wrote what, in order. A piece without `from` is the parent's. */
export function bySender(prompt: string): Piece[] {
  const pieces = prompt.split(new RegExp(`^${FROM_USER}\n(\`{3,})\n([^]*?)\n\\1$`, "m"));
  // Each match adds its two groups to the list: the fence, then the user's text.
  return pieces.flatMap((text, n): Piece[] => {
    if (n % 3 === 2) return [{ text, from: "user" }];
    return n % 3 === 0 ? splitOffNotices(text.replace(/^\n+|\n+$/g, "")) : [];
  });
}

/** A notice in the course of a run is one line, and comes before the messages of its prompt. */
function splitOffNotices(text: string): Piece[] {
  if (!text.trim()) return [];
  const [line] = text.split("\n", 1);
  if (![NEARLY_UP, AFTER_COMPACTION, INTERRUPTED, ...Object.values(GO_ON)].some((start) => line.startsWith(start)))
    return [{ text }];
  return [{ text: line, from: "crew" }, ...splitOffNotices(text.slice(line.length).replace(/^\n+/, ""))];
}

export const GO_ON = {
  cut: "Your last message was cut off by the output limit. Go on from exactly where it stopped, repeat nothing, and be brief.",
  empty: "You stopped without a report. If the task is unfinished, go on with it. Then write your final report.",
};

const RESOLVE = `Between conflict markers, the first side, "checkout", is the checkout's, and the second, "result", is yours. Keep the intent of both, and remove every marker`;

export function refreshNotice({ conflicts, unmarked, rejected }: Refreshed): string {
  const lines = [
    "Your worktree now starts from the checkout as it is today, which is your HEAD, with your changes merged in and uncommitted. Read files again before you edit them.",
  ];
  if (countOf(conflicts) > 0) {
    lines.push(
      `These files have conflicts: ${joinPaths(conflicts)}. ${RESOLVE}: a result that still holds one is refused.`,
    );
  }
  if (countOf(rejected) > 0) {
    lines.push(
      `Your earlier changes to ${joinPaths(rejected)} were applied and then taken back, so they are gone here too.`,
    );
  }
  if (countOf(unmarked) > 0) {
    lines.push(
      `No markers show the conflict in ${joinPaths(unmarked)} (a binary file, a deletion, a rename, a submodule, or a merge driver that kept your side). Compare with git diff HEAD, and decide what each should be.`,
    );
  }
  return lines.join("\n");
}

export const REFRESH_INTERRUPTED =
  "Your worktree was moved onto a newer state of the checkout (HEAD), and the list of conflicts was lost in an interruption. Compare with git diff HEAD, and read files again before you edit them.";

export function markersNotice(marked: Paths): string {
  return `These files still have conflicts from a refresh: ${joinPaths(marked)}. ${RESOLVE}.`;
}
