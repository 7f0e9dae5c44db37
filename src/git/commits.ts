import type { CommitSummary } from "../contract/worktrees.ts";
import type { CommitId } from "./objects.ts";
import { asLines, type GitPlace, gitLines } from "./run.ts";

/** The commits in the history of `tips` and not in that of `known`, oldest first. */
export async function listCommits(place: GitPlace, tips: CommitId[], known: CommitId[]): Promise<CommitSummary[]> {
  if (tips.length === 0) return [];
  const args = [
    "rev-list",
    "--reverse",
    "--topo-order",
    "--encoding=UTF-8",
    "--no-commit-header",
    "--format=%H %s",
    "--stdin",
  ];
  const lines = await gitLines(place, args, { input: asLines([...tips, ...known.map((commit) => `^${commit}`)]) });
  return lines.map((line) => ({ id: line.slice(0, line.indexOf(" ")), subject: line.slice(line.indexOf(" ") + 1) }));
}
