import type { CommitId } from "../../git/objects.ts";
import { savePatch } from "../../results/result-files.ts";
import { type Place, undonePatchPath } from "../../storage.ts";
import { worktreeChanges } from "./capture.ts";
import { attach } from "./registration.ts";
import { restoreWorktree } from "./restore.ts";

/** Restores `commit` when the changes since may be anyone's. Returns the patch that keeps them, if there were any. */
export async function takeBackChanges(place: Place, run: number, commit: string): Promise<string | undefined> {
  const { tree, changed } = await worktreeChanges(place, commit);
  if (changed.paths.length === 0) return undefined;
  const file = undonePatchPath(place, run, tree);
  await savePatch((await attach(place)).worktree, file, commit as CommitId, tree as string as CommitId);
  await restoreWorktree(place, commit, { keepHidden: true });
  return file;
}
