// Tells a child's own work from what it merely checked out. The user's uncommitted work is a commit in the worktree, so
// the files of a child that left that commit would seem to revert it.

import { lstatSync } from "node:fs";
import { join } from "node:path";
import * as v from "valibot";
import { failedFor } from "../../errors.ts";
import { mergeBase } from "../../git/commits.ts";
import { diffTrees, type Treeish } from "../../git/diff.ts";
import { entryAt } from "../../git/entry-table.ts";
import { type GitPath, onDisk } from "../../git/git-path.ts";
import { mergeTrees, withNamedMarkers, withPathsFrom } from "../../git/merge.ts";
import { type CommitId, EMPTY_TREE, isSubmodule, sameEntry, type TreeId } from "../../git/objects.ts";
import { openStore } from "../../git/open-store.ts";
import { PathReader } from "../../git/path-list.ts";
import { readHeadMoves, readHeadReflog } from "../../git/reflog.ts";
import { type Departure, departureSchema } from "../../results/checkpoint-log.ts";
import type { OpenWorktree } from "../../results/context.ts";
import { presenceOf } from "../../results/presence.ts";
import { usersHead } from "../../results/worktree-record.ts";
import { exists, statAt, statOf } from "../../system/file-stats.ts";
import type { HashedScan } from "../../working-copy/scan/hash-changes.ts";
import { RETURN_ENTRY } from "./git-state.ts";

/** The message of the reflog entry with which a worktree gets a new base. */
export const REFRESH_ENTRY = "pi-crews: refresh";

const REWIND_ENTRY = "pi-crews: rewind";

/** The message of the reflog entry of a rewind. It carries the step's departure, which the later entries would hide. */
export const rewindEntry = (departure: Departure | undefined): string =>
  departure ? `${REWIND_ENTRY} ${JSON.stringify(departure)}` : REWIND_ENTRY;

function departureIn(entry: string): Departure | undefined {
  const parsed = v.safeParse(v.pipe(v.string(), v.parseJson(), departureSchema), entry.slice(REWIND_ENTRY.length));
  return parsed.success ? parsed.output : undefined;
}

export type OwnWork = {
  /** The base with the child's changes. */
  tree: TreeId;
  departure?: Departure;
  /** Set if the files started from another commit than the base. */
  leftBase?: {
    commit: CommitId | undefined;
    /** The paths whose changes do not merge onto the base. They hold conflict markers with these labels. */
    conflicts: GitPath[];
    labels: string[];
  };
};

/** What the child made of its base, given the worktree's files. */
export async function ownWork(opened: OpenWorktree, found: HashedScan & { tree: TreeId }): Promise<OwnWork> {
  const departure = await findDeparture(opened, found.tree);
  return departure ? { ...(await mergeOntoBase(opened, found, departure)), departure } : { tree: found.tree };
}

async function mergeOntoBase(
  opened: OpenWorktree,
  found: HashedScan & { tree: TreeId },
  departure: Departure,
): Promise<OwnWork> {
  const files = found.tree;
  const { worktree, record } = opened;
  const { commit, certain } = departure;
  const store = await openStore(worktree);
  const [theirs, base = EMPTY_TREE[worktree.format]] = await store.treesOf([record.base, ...(commit ? [commit] : [])]);
  if (base === theirs) return { tree: files };
  try {
    const merge = await mergeTrees(worktree, { base, ours: files, theirs: theirs as TreeId });
    const conflicts = certain ? await replacedByGit(opened, departure, found, merge.conflicted) : [];
    const tree = await withPathsFrom(
      worktree,
      conflicts.length > 0 ? await withNamedMarkers(worktree, merge) : merge.tree,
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

/** Those of the files that the move may have replaced. Any other was carried along, and holds the base's changes already. */
async function replacedByGit(
  { worktree }: OpenWorktree,
  { commit, from, atMs = 0 }: Departure,
  found: HashedScan & { tree: TreeId },
  paths: GitPath[],
): Promise<GitPath[]> {
  if (paths.length === 0) return [];
  const before = new Map((await diffTrees(worktree, from, found.tree)).map(({ path, before }) => [path, before]));
  const { table } = found.scanned.cache;
  const rows = new PathReader(table);
  // The reflog counts whole seconds. A reset also writes this file, which tells its time exactly.
  const resetAt = statOf(join(worktree.gitDir, "ORIG_HEAD")).mtimeMs;
  const movedAt = commit && resetAt - atMs < 1000 ? resetAt : atMs - 1000;
  return paths.filter((path) => {
    const [row, { mode, ctimeMs }] = [rows.find(path), statOf(onDisk(worktree.top, path))];
    // A soft reset leaves a file's entry in the index alone, and a mixed one leaves it without stat data.
    const untouched =
      row >= 0 && (sameEntry(entryAt(table, row), before.get(path)) || statAt(table.stats, row).ino === 0);
    return before.has(path) && !untouched && !(mode !== 0 && ctimeMs < movedAt);
  });
}

/** Replays the reflog. A checkout or a hard reset brings another commit's files, and any other move keeps the work. */
async function findDeparture(opened: OpenWorktree, files: TreeId): Promise<Departure | undefined> {
  const { worktree, record } = opened;
  const { base } = record;
  if (!worktree.head) return { commit: undefined, from: base, certain: false };
  if (worktree.head === base && (await readHeadReflog(worktree)).commits.every((commit) => commit === base))
    return undefined;

  const all = await readHeadMoves(worktree);
  const moves = all.slice(
    Math.max(
      0,
      all.findLastIndex(({ action }) => action === REFRESH_ENTRY),
    ),
  );
  // The base and the child's own commits, each with the departure that it was made under.
  const own = new Map<CommitId, Departure | undefined>([[base, undefined]]);
  let departure: Departure | undefined;
  let from = base;
  const whenLeft = new Map<CommitId, Departure | undefined>();
  let rebasedOnto: CommitId | undefined;
  for (const { commit, action, atMs } of moves) {
    const isReset = action.startsWith("reset:");
    const isRewind = action.startsWith(REWIND_ENTRY);
    if (commit === from && !isRewind) continue;
    whenLeft.set(from, departure);
    if (isRewind) {
      departure = departureIn(action);
    } else if (action === RETURN_ENTRY) {
      departure = whenLeft.get(commit);
    } else if (own.has(commit)) {
      departure = own.get(commit) ?? (isReset ? departure && { ...departure, certain: false } : undefined);
    } else if (isReset || /^checkout:|^[^:]*\(abort\):/.test(action)) {
      if (!isReset || !(await keptFiles(opened, from, commit, atMs))) departure = { commit, from, atMs, certain: true };
      else if (await lostUsersEdit(opened, commit, files)) departure ??= { commit, from, certain: false };
    } else if (departure?.commit === from && action.endsWith(": Fast-forward")) {
      departure = { ...departure, commit };
    } else if (/^[^:]*\(start\):/.test(action)) {
      rebasedOnto = commit;
    } else {
      if (action.startsWith("commit (initial)")) departure = { commit: undefined, from, certain: false };
      own.set(commit, departure);
    }
    from = commit;
  }
  if (moves[0]?.commit === base && from === worktree.head) {
    // A rebase of another branch, or with --onto, leaves the commit of the user's work behind.
    if (departure || !rebasedOnto || (await holdsUsersWork(opened, files))) return departure;
    return { commit: rebasedOnto, from: base, certain: false };
  }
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

/** False only if the user had uncommitted work, and the files hold none of it or git is too old to tell. */
async function holdsUsersWork({ worktree, record }: OpenWorktree, files: TreeId): Promise<boolean> {
  const head = usersHead(record);
  const [to, from = EMPTY_TREE[worktree.format]] = await (await openStore(worktree)).treesOf(
    [record.base, head ?? []].flat(),
  );
  try {
    const { paths, gone, held } = await presenceOf(worktree, { from, to: to as TreeId }, files);
    return paths.length === 0 || held.size > 0 || gone.size === 0;
  } catch (error) {
    if (failedFor(error, "old-git")) return false;
    throw error;
  }
}
