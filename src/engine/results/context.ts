import type { Repo } from "../git/repo.ts";
import type { ChildFolder } from "../storage.ts";
import type { Trash } from "../working-copy/copy/trash.ts";
import type { WorkingCopy } from "../working-copy/working-copy.ts";
import type { Differences } from "./differences.ts";
import type { WorktreeRecord } from "./worktree-record.ts";

/** What the operations on one worktree work with. Its `Worktree` object owns all of it. */
export type WorktreeContext = ChildFolder & {
  /** What a user of this process calls it: its name in its own session, and else `<session id>/<name>`. */
  address: string;
  own: boolean;
  checkout: WorkingCopy;
  /** The worktree's own files. */
  files: WorkingCopy;
  differences: Differences;
  trash: Trash;
  /** The folder that the user has chosen for new worktrees, if any. */
  worktreeRoot(): string | undefined;
};

/** A worktree that is ready for work, as it was at the start of one operation. */
export type OpenWorktree = { checkout: Repo; worktree: Repo; record: WorktreeRecord; files: WorkingCopy };
