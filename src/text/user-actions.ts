// What the parent is told when the user does something to the crew. Each `user…` text completes "The user ...".
import type { Result, Told } from "../contract/results.ts";
import type { GroupOutcome, Paths, Removed } from "../engine/startup.ts";
import { fenced, quoted } from "./cut.ts";
import { countOf, joinPaths } from "./lists.ts";

export const userActionText = (deed: string): string => `A note from pi-crews, which needs no answer. The user ${deed}`;

const filesText = (changed: Paths): string => (countOf(changed) > 0 ? ` Changed files: ${joinPaths(changed)}` : "");

export function userApplied({ address, run, changed, left }: GroupOutcome["results"][number]): string {
  const part = countOf(left) > 0 ? "some files of " : "";
  return `applied ${part}result ${run} of ${address} to the checkout.${filesText(changed)}`;
}

export function userBranched(address: string, run: number, branch: string): string {
  return `made the branch ${quoted(branch)} from result ${run} of ${address}. The checkout's files did not change, so do not apply it unless they ask.`;
}

export function userRefreshed(name: string, run: number | undefined): string {
  return `refreshed ${name} onto the checkout as it is now, with no conflict.${run ? ` Its work is saved as result ${run}.` : ""}`;
}

export function userUndid(address: string, run: number, restored: Paths): string {
  return `undid the apply of result ${run} of ${address}, so what that apply brought is no longer in the checkout. Do not apply it again unless they ask.${filesText(restored)}`;
}

export function userTold({ name, run, awaitsAnswer }: Told, message: string): string {
  const next = awaitsAnswer
    ? "It reads it once you have answered its question."
    : `It is for run ${run}, whose result comes to you as news.`;
  return `wrote to ${name} directly. ${next}\n${fenced(message)}`;
}

export function userRemoved(name: string, removed: Removed): string {
  const unapplied = removed.unapplied ? " Its latest result is not applied, and its patch is kept." : "";
  return `removed the worktree of ${name}, which can no longer be continued or be a target.${unapplied}`;
}

/** Says, to the parent and to the user, that a run never got some of the user's messages. */
export function droppedUserLines({ droppedUserMessages: count }: Result): string[] {
  return count ? [`It ended before it received ${count} of the messages that the user sent with /crew tell.`] : [];
}
