// What the crew itself tells a child in the course of a run.
import type { Captured } from "../contract/worktrees.ts";

export function wrapUpNotice(minutesLeft: number): string {
  const left = minutesLeft > 1 ? `${Number(minutesLeft.toFixed(1))} minutes` : `${minutesLeft * 60} seconds`;
  return `Your time is nearly up: ${left} of work remain, and the step you were in was stopped to tell you. Wrap up now. Start nothing long, leave the files in a consistent state, and write your final report: what is done, what is not, and what you verified.`;
}

export function reviewNotice(owner: string, { commit, baseCommit, patchPath }: Captured): string {
  return `The latest result of ${owner} is commit ${commit}, on the base ${baseCommit}. Its patch is ${patchPath}`;
}
