// What is known of a worktree between its reservation and its creation.
import { resolve } from "node:path";
import { toGitPath } from "../../git/git-path.ts";
import { PathReader } from "../../git/path-list.ts";
import type { WorktreeContext } from "../../results/context.ts";
import { withRealParent, worktreePath } from "../place/locate.ts";
import type { ReadyWorktree } from "./create.ts";
import type { Base } from "./reservation.ts";

/** Nothing may be read or written at `path` until the worktree is ready. */
export type PlannedWorktree = Pick<ReadyWorktree, "path" | "cwd" | "checkout"> & {
  /** Whether the base has this file, given from the top of the worktree. */
  hasFile(path: string): boolean;
};

export function plannedWorktree(child: WorktreeContext, base: Base): PlannedWorktree {
  const { top, subfolder } = base.snapshot.scanned.repo;
  const path = withRealParent(worktreePath(child));
  const files = new PathReader(base.blueprint.table);
  return { path, cwd: resolve(path, subfolder), checkout: top, hasFile: (file) => files.find(toGitPath(file)) >= 0 };
}
