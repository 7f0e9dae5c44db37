// A worker's refresh, and what the worker must hear of it. That stays on record until its model has read it.

import { type LeasedWorktree, listPaths, type Paths, type Refreshed, type RefreshOptions } from "../engine/index.ts";
import { markersNotice, REFRESH_INTERRUPTED, refreshNotice } from "../text/child-notices.ts";
import { countOf } from "../text/lists.ts";
import { type Child, requireWorktree } from "./child.ts";
import type { Roster } from "./roster.ts";

function union(...lists: (Paths | undefined)[]): Paths {
  const { paths, omitted } = listPaths(lists.flatMap((list) => list?.paths ?? []));
  return { paths, omitted: Math.max(omitted, ...lists.map((list) => list?.omitted ?? 0)) };
}

export async function refreshChild(
  child: Child,
  lease: LeasedWorktree,
  roster: Roster,
  options: RefreshOptions,
): Promise<Refreshed> {
  const { baseCommit } = await lease.open();
  const { unreadRefresh: earlier, refreshingFrom } = child.state;
  const followsInterrupted = Boolean(refreshingFrom) && refreshingFrom !== baseCommit;
  if (!followsInterrupted) roster.change(child, { refreshingFrom: baseCommit });
  const refreshed = await lease.refresh(options);
  const unmarked = union(earlier?.unmarked, refreshed.unmarked);
  roster.change(child, {
    refreshingFrom: followsInterrupted ? refreshingFrom : null,
    ...(!(options.onlyIfClean && countOf(refreshed.conflicts) > 0) && {
      unreadRefresh: { ...refreshed, unmarked, rejected: union(earlier?.rejected, refreshed.rejected) },
    }),
  });
  return refreshed;
}

/** Refreshes an idle worker without a run, unless that conflicts. `run` is the result that it has afterwards, if new. */
export async function refreshIdle(child: Child, roster: Roster): Promise<Refreshed & { run?: number }> {
  const { worktree } = child;
  // Changes by hand become a result first, as they were before the merge.
  await worktree.saveChanges();
  const refreshed = await worktree.withLease(async (lease) => {
    requireWorktree(child);
    return refreshChild(child, lease, roster, { onlyIfClean: true });
  });
  return { ...refreshed, run: await worktree.saveChanges() };
}

/** Gives what the child must be told of its refreshes. It hears of conflict markers for as long as a file has any. */
export async function refreshNotes({ state }: Child, lease: LeasedWorktree, baseCommit: string): Promise<string[]> {
  const { unreadRefresh, refreshingFrom } = state;
  const marked = await lease.markers();
  const notes = refreshingFrom && refreshingFrom !== baseCommit ? [REFRESH_INTERRUPTED] : [];
  if (unreadRefresh) notes.push(refreshNotice({ ...unreadRefresh, conflicts: union(marked, unreadRefresh.unmarked) }));
  else if (countOf(marked) > 0) notes.push(markersNotice(marked));
  return notes;
}

export function markRefreshRead(child: Child, roster: Roster): void {
  const { unreadRefresh, refreshingFrom } = child.state;
  if (unreadRefresh || refreshingFrom) roster.change(child, { unreadRefresh: null, refreshingFrom: null });
}
