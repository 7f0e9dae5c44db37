// Has a child's own git refuse a push that would publish the user's uncommitted work.
import { join } from "node:path";
import type { OpenWorktree } from "../../results/context.ts";
import { usersHead } from "../../results/worktree-record.ts";
import { exists } from "../../system/file-stats.ts";
import { writeWhole } from "../../system/files.ts";
import { readStart, submoduleGitDirs } from "../work/submodule-start.ts";
import { asPattern, type GitSetting, includeIn } from "./secret-rules.ts";

const REASONS = {
  push:
    "this worktree began with uncommitted work of the user, which a push would publish. " +
    "Do not work around this. Say in your report that the main agent can call apply_agent with branch, " +
    "which commits your changes without that work, and push that branch from the checkout.",
  "submodule-push":
    "this submodule began with uncommitted work of the user, which a push could publish. " +
    "Do not work around this. Say in your report what is left to push.",
  "mirror-push":
    "pushing all refs would publish the user's stash and snapshots of their uncommitted work. " +
    "Name the branches to push, in a command that has neither --mirror nor refs/*.",
};

/** Git has no setting that only a push of all refs reads, so that one is known by its command. */
const PUSHES_ALL_REFS = /\bpush\b.*(--mirror|\brefs\/\*)/;

/** The git directories of the submodules, at any depth, in which the user had uncommitted work. */
async function dirtySubmodules(around: { gitDir: string }): Promise<string[]> {
  const dirty: string[] = [];
  for (const gitDir of submoduleGitDirs(around)) {
    const isDirty = await readStart(gitDir).then(
      (start) => start?.base !== start?.head,
      () => true,
    );
    dirty.push(...(isDirty ? [gitDir] : []), ...(await dirtySubmodules({ gitDir })));
  }
  return dirty;
}

/** Gives the settings that turn the refusals on. */
export async function refusePushes({ worktree, record }: OpenWorktree): Promise<GitSetting[]> {
  const refuse = async (kind: keyof typeof REASONS, gitDirs: string): Promise<GitSetting> => {
    const file = join(worktree.gitDir, `${kind}.config`);
    // Only `git push` reads this setting. It stops at a value that is no boolean, and prints it, whatever the remote or the
    // options. A `pre-push` hook is shared and can be skipped, and a rewritten URL gives way to a remote's `pushurl`.
    if (!exists(file)) await writeWhole(file, `[push]\n\tfollowTags = "Push refused: ${REASONS[kind]}"\n`);
    return includeIn(gitDirs, file);
  };
  // A child may add a worktree of its own, and push from there.
  const worktrees = `${asPattern(worktree.commonDir)}/worktrees/*`;
  const settings = [
    record.base === usersHead(record)
      ? { ...(await refuse("mirror-push", worktrees)), onlyFor: PUSHES_ALL_REFS }
      : await refuse("push", worktrees),
  ];
  for (const gitDir of await dirtySubmodules(worktree))
    settings.push(await refuse("submodule-push", asPattern(gitDir)));
  return settings;
}
