import { nameOf } from "../../git/git-path.ts";
import type { Change, CommitId } from "../../git/objects.ts";
import { withScratch } from "../../system/files.ts";
import type { Place } from "../places.ts";
import { isRuleFile } from "../scan/list-jobs.ts";
import { attach } from "../worktree/registration.ts";
import { makeMove, planMove } from "./worktree-move.ts";

const changesRules = ({ path }: Change): boolean => isRuleFile(nameOf(path));

/** Puts the worktree's files back as `commit` has them. Ignored files stay as they are. */
export async function restoreWorktree(place: Place, commit: string): Promise<void> {
  const attached = await attach(place);
  const destination = async () => ({ tree: commit as CommitId });
  const restored = new Set<string>();
  // The rules go back first, from the top down. Under the changed ones, an ignored file would look new and be deleted.
  const only = (changes: Change[]): Change[] => {
    const rules = changes.filter((change) => changesRules(change) && !restored.has(change.path));
    const depthOf = ({ path }: Change): number => path.split("/").length;
    const top = rules.reduce((least, change) => Math.min(least, depthOf(change)), Number.POSITIVE_INFINITY);
    return rules.length > 0 ? rules.filter((change) => depthOf(change) === top) : changes;
  };
  for (;;) {
    const move = await planMove(attached, destination, { only });
    await withScratch((copies) => makeMove(attached, move, copies));
    const rules = move.surveyed.changes.filter((change) => changesRules(change) && !restored.has(change.path));
    if (rules.length === 0) return;
    for (const { path } of rules) restored.add(path);
  }
}
