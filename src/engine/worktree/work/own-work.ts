// Tells a child's own work from what it merely checked out. The user's uncommitted work is a commit in the worktree, so
// the files of a child that left that commit would seem to revert it.

import { lstatSync } from "node:fs";
import { failedFor } from "../../errors.ts";
import { mergeBase } from "../../git/commits.ts";
import { diffTrees, type Treeish } from "../../git/diff.ts";
import { type GitPath, onDisk } from "../../git/git-path.ts";
import { mergeTrees, withPathsFrom } from "../../git/merge.ts";
import { type CommitId, EMPTY_TREE, isSubmodule, type TreeId } from "../../git/objects.ts";
import { openStore } from "../../git/open-store.ts";
import { readHeadMoves, readHeadReflog } from "../../git/reflog.ts";
import type { OpenWorktree } from "../../results/context.ts";
import { usersHead } from "../../results/worktree-record.ts";
import { exists } from "../../system/file-stats.ts";

/** The message of the reflog entry with which a worktree gets a new base. */
export const REFRESH_ENTRY = "pi-crews: refresh";

/** The commit that a child's files started from, when that is not the base. */
type Departure = {
  /** Unset on an orphan branch. */
  commit: CommitId | undefined;
  /** Where `HEAD` stood before. */
  from: CommitId;
  /** False if the files may hold the base's changes all the same. Where the two then conflict, the files are right. */
  certain: boolean;
};

export type OwnWork = {
  /** The base with the child's changes. */
  tree: TreeId;
  /** Set if the files started from another commit than the base. */
  leftBase?: {
    commit: CommitId | undefined;
    /** The paths whose changes do not merge onto the base. They hold conflict markers with these labels. */
    conflicts: GitPath[];
    labels: string[];
  };
};

/** What the child made of its base, given the tree of the worktree's files. */
export async function ownWork(opened: OpenWorktree, files: TreeId): Promise<OwnWork> {
  const departure = await findDeparture(opened, files);
  if (!departure) return { tree: files };
  const { worktree, record } = opened;
  const { commit, from, certain } = departure;
  const store = await openStore(worktree);
  const [theirs, base = EMPTY_TREE[worktree.format]] = await store.treesOf([record.base, ...(commit ? [commit] : [])]);
  if (base === theirs) return { tree: files };
  try {
    const merge = await mergeTrees(worktree, { base, ours: files, theirs: theirs as TreeId });
    // A file that is as it was before the move was carried along, and already holds the base's changes.
    const changed = new Set((await diffTrees(worktree, from, files)).map(({ path }) => path));
    const conflicts = certain ? merge.conflicted.filter((path) => changed.has(path)) : [];
    const tree = await withPathsFrom(
      worktree,
      merge.tree,
      files,
      new Set(merge.conflicted).difference(new Set(conflicts)),
    );
    return { tree, leftBase: { commit, conflicts, labels: Object.values(merge.labels) } };
  } catch (error) {
    if (!failedFor(error, "old-git")) throw error;
    // The work must be saved even by a git that cannot merge it.
    const conflicts = (await diffTrees(worktree, base, record.base)).map(({ path }) => path);
    return { tree: files, leftBase: { commit, conflicts, labels: [] } };
  }
}

/** Replays the reflog. A checkout or a hard reset brings another commit's files, and any other move keeps the work. */
async function findDeparture(opened: OpenWorktree, files: TreeId): Promise<Departure | undefined> {
  const { worktree, record } = opened;
  const { base } = record;
  if (!worktree.head) return { commit: undefined, from: base, certain: false };
  if (worktree.head === base && (await readHeadReflog(worktree)).commits.every((commit) => commit === base))
    return undefined;

  const all = await readHeadMoves(worktree);
  const moves = all.slice(all.findLastIndex(({ action }) => action === REFRESH_ENTRY) + 1);
  // The base and the child's own commits, each with the departure that it was made under.
  const own = new Map<CommitId, Departure | undefined>([[base, undefined]]);
  let departure: Departure | undefined;
  let from = base;
  for (const { commit, action, atMs } of moves) {
    const isReset = action.startsWith("reset:");
    if (commit === from) continue;
    if (own.has(commit)) {
      departure = own.get(commit) ?? (isReset ? departure && { ...departure, certain: false } : undefined);
    } else if (isReset || action.startsWith("checkout:")) {
      if (!isReset || !(await keptFiles(opened, from, commit, atMs))) departure = { commit, from, certain: true };
      else if (await lostUsersEdit(opened, commit, files)) departure ??= { commit, from, certain: false };
    } else if (!/^[^:]*\(start\):/.test(action)) {
      if (action.startsWith("commit (initial)")) departure = { commit: undefined, from, certain: false };
      own.set(commit, departure);
    }
    from = commit;
  }
  if (from === worktree.head) return departure;
  // The reflog has lost entries. What both commits share is then the only start that takes nothing from the user.
  const commit = await mergeBase(worktree, base, worktree.head);
  return commit === base ? undefined : { commit, from: base, certain: false };
}

/** Whether a reset left the files alone. A hard one makes every file anew in which the two commits differ. */
async function keptFiles(
  { worktree, record }: OpenWorktree,
  from: Treeish,
  to: Treeish,
  atMs: number,
): Promise<boolean> {
  const changes = await diffTrees(worktree, from, to);
  const isOlder = (file: string | Buffer): boolean => {
    const { birthtimeMs, mtimeMs } = lstatSync(file);
    // The reflog counts whole seconds, so a file of the reset's own second tells only if it came with the base.
    return (birthtimeMs || mtimeMs) < Math.max(atMs - 1000, record.filledAt ?? 0);
  };
  const files = changes.flatMap(({ path, before }) =>
    before && !isSubmodule(before) ? [onDisk(worktree.top, path)] : [],
  );
  return changes.length === 0 || files.some((file) => exists(file) && !lstatSync(file).isDirectory() && isOlder(file));
}

/** Whether a file that the user had edited is as `commit` has it. A hard reset after a soft one leaves no other trace. */
async function lostUsersEdit({ worktree, record }: OpenWorktree, commit: CommitId, files: TreeId): Promise<boolean> {
  const head = usersHead(record);
  const unlikeCommit = new Set((await diffTrees(worktree, commit, files)).map(({ path }) => path));
  const uncommitted = head ? await diffTrees(worktree, head, record.base) : [];
  return uncommitted.some(({ path, before, after }) => before && after && !unlikeCommit.has(path));
}
