// What the parent is told when the user does something to the crew. Each text completes "The user ...".
import type { Paths, Removed } from "../engine/startup.ts";
import { quoted } from "./cut.ts";
import { countOf, joinPaths } from "./lists.ts";

export const userActionText = (deed: string): string => `A note from pi-crews, which needs no answer. The user ${deed}`;

const filesText = (changed: Paths): string => (countOf(changed) > 0 ? ` Changed files: ${joinPaths(changed)}` : "");

export function userApplied(address: string, run: number, changed: Paths): string {
  return `applied result ${run} of ${address} to the checkout.${filesText(changed)}`;
}

export function userBranched(address: string, run: number, branch: string): string {
  return `made the branch ${quoted(branch)} from result ${run} of ${address}. The checkout's files did not change, so do not apply it unless they ask.`;
}

export function userUndid(address: string, run: number, restored: Paths): string {
  return `undid the apply of result ${run} of ${address}, so what that apply brought is no longer in the checkout. Do not apply it again unless they ask.${filesText(restored)}`;
}

export function userRemoved(name: string, removed: Removed): string {
  const unapplied = removed.unapplied ? " Its latest result is not applied, and its patch is kept." : "";
  return `removed the worktree of ${name}, which can no longer be continued or be a target.${unapplied}`;
}
