// Has a child's own git refuse to push while the worktree's base holds the user's uncommitted work.
import { join } from "node:path";
import type { OpenWorktree } from "../../results/context.ts";
import { usersHead } from "../../results/worktree-record.ts";
import { exists } from "../../system/file-stats.ts";
import { writeWhole } from "../../system/files.ts";
import { type GitSetting, includeIn } from "./secret-rules.ts";

const REFUSAL =
  "Push refused: this worktree began with uncommitted work of the user, which a push would publish. " +
  "Do not work around this. Say in your report that the main agent can call apply_agent with branch, " +
  "which commits your changes without that work, and push that branch from the checkout.";

// Only `git push` reads this setting. It stops at a value that is no boolean, and prints it, whatever the remote or the
// options. A `pre-push` hook is shared and can be skipped, and a rewritten URL gives way to a remote's `pushurl`.
const CONFIG = `[push]\n\tfollowTags = "${REFUSAL}"\n`;

/** Gives the setting that turns the refusal on, or none if the base is a commit of the user's. */
export async function refusePushes({ worktree, record }: OpenWorktree): Promise<GitSetting[]> {
  if (record.base === usersHead(record)) return [];
  const file = join(worktree.gitDir, "push.config");
  if (!exists(file)) await writeWhole(file, CONFIG);
  return [includeIn(worktree, file)];
}
