// Gives a worker a new base, the checkout as it is now, and merges its work in. Conflicts end up in the worktree only.
import { EngineError, explained } from "../../errors.ts";
import { diffTrees } from "../../git/diff.ts";
import { type GitPath, listGitPaths, toText } from "../../git/git-path.ts";
import {
  findMarkers,
  hasMergeDrivers,
  MARKER_NAMES,
  type Merge,
  mergeTrees,
  withNamedMarkers,
} from "../../git/merge.ts";
import { EMPTY_BLOB, type TreeId } from "../../git/objects.ts";
import { operationsUnderWay } from "../../git/operations.ts";
import { PathReader } from "../../git/path-list.ts";
import { positionOf } from "../../git/position.ts";
import type { Repo } from "../../git/repo.ts";
import type { Paths, Refreshed } from "../../outcomes.ts";
import { readApplyRecord, requireWhole, writeApplyRecord } from "../../results/apply-record.ts";
import type { OpenWorktree, WorktreeContext } from "../../results/context.ts";
import { momentOf } from "../../results/history.ts";
import { type PendingResult, readPendingResult } from "../../results/pending.ts";
import type { Trees } from "../../results/presence.ts";
import { savePatch } from "../../results/result-files.ts";
import { snapshotFor, standingOf } from "../../results/standing.ts";
import { updateRecord } from "../../results/worktree-record.ts";
import { absorbedPatchPath } from "../../storage.ts";
import { allOrThrow, type OperationOptions } from "../../system/async.ts";
import { crashPoint } from "../../system/crash-points.ts";
import { stagedChanges, unmergedPaths } from "../../working-copy/scan/indexed.ts";
import { commitOnHead, type Snapshot } from "../../working-copy/snapshot.ts";
import { worktreeChanges } from "./capture.ts";
import { addWithIntent, resetIndex } from "./git-state.ts";
import { keepingHidden, makeMove, planMove, withRecovery } from "./move.ts";
import { ownWork } from "./own-work.ts";
import type { WorktreeScan } from "./reading.ts";
import { openReadyWorktree } from "./registration.ts";

/** Reads the checkout's submodules. The function that it gives updates a worktree's, and lists those that it had to leave. */
type PrepareSubmodules = (
  snapshot: Snapshot,
  options: OperationOptions,
) => Promise<(opened: OpenWorktree) => Promise<GitPath[]>>;

/** With `onlyIfClean`, a refresh that would conflict changes nothing, and answers with the old base. */
export type RefreshOptions = OperationOptions & { onlyIfClean?: boolean };

/** Refreshes a worktree that the caller has leased, under the checkout's lock. After a failure it is on one base or the other. */
export async function refreshWorktree(
  child: WorktreeContext,
  prepare: PrepareSubmodules,
  options: RefreshOptions = {},
): Promise<Refreshed> {
  try {
    return await withRecovery(child, async () => {
      const opened = await openReadyWorktree(child);
      return child.checkout.withLock(opened.checkout, options.signal, () => refresh(child, opened, prepare, options));
    });
  } catch (error) {
    options.signal?.throwIfAborted();
    throw explained(error, "refresh", child.name);
  }
}

async function refresh(
  child: WorktreeContext,
  opened: OpenWorktree,
  prepare: PrepareSubmodules,
  options: RefreshOptions,
): Promise<Refreshed> {
  const { checkout, worktree, record } = opened;
  const [operation] = await operationsUnderWay(worktree);
  if (operation) {
    throw new EngineError({ reason: "operation-under-way", address: child.address, operation });
  }
  const applies = await readApplyRecord(child);
  requireWhole(applies, child.address);
  const [snapshot, position] = await allOrThrow([
    snapshotFor(checkout, { child, record: applies }, options).then((stored) => commitOnHead(checkout, stored)),
    positionOf(checkout),
  ]);

  const followSubmodules = await prepare(snapshot, options);
  const move = await planMove(
    opened,
    async (now, found) => {
      await refuseStagedWork(opened, found);
      const { tree: work, leftBase } = await ownWork(opened, { ...found, tree: now });
      const asResult = {
        run: Number.POSITIVE_INFINITY,
        commit: record.base,
        base: record.base,
        tree: work,
        position: record.position,
      };
      const pending = await readPendingResult(checkout, child, asResult);
      const fresh = pending.trees as Trees;
      // Applied changes belong to the checkout now, so the user's later edits to them are no conflict.
      const { from, onto, rejected } = await standingOf(checkout, pending, fresh.from, snapshot);
      // The worker's side comes first: git keeps that one where it cannot merge, and no other copy of it may exist.
      const merge = await mergeTrees(checkout, { base: from, ours: work, theirs: onto });
      const offBase = leftBase?.conflicts ?? [];
      return {
        tree: await withNamedMarkers(checkout, merge),
        conflicted: [...merge.conflicted, ...offBase, ...(await decidedByOrder(checkout, merge))],
        marked: [...merge.marked, ...offBase],
        labels: [...Object.values(MARKER_NAMES), ...Object.values(merge.labels), ...(leftBase?.labels ?? [])],
        rejected,
        withoutChild: await withoutChild(checkout, pending, snapshot),
      };
    },
    { ...options, withBytes: keepingHidden(child, opened) },
  );
  options.signal?.throwIfAborted();
  const conflictsIn = (paths: GitPath[]) => ({
    conflicts: listGitPaths(paths),
    unmarked: listGitPaths(paths.filter((path) => !move.marked.includes(path))),
  });
  if (options.onlyIfClean && move.conflicted.length > 0)
    return { baseCommit: record.base, rejected: listGitPaths([]), ...conflictsIn(move.conflicted) };
  const absorbed = applies.absorbed.filter(({ base }) => base !== snapshot.commit);
  if (move.withoutChild !== snapshot.tree) {
    await savePatch(checkout, absorbedPatchPath(child, snapshot.commit), move.withoutChild, snapshot.tree);
    absorbed.push({ base: snapshot.commit, from: move.withoutChild, moment: await momentOf(checkout) });
  }
  const markerLabels = [...new Set([...applies.markerLabels, ...(move.conflicted.length > 0 ? move.labels : [])])];
  await writeApplyRecord(child, { ...applies, absorbed, markerLabels });
  await makeMove(child, opened, move, async () => {
    // A new file that the worker forced past an ignore rule is part of its work only while the index names it.
    const indexed = new PathReader(move.found.scanned.cache.table);
    const added = (await diffTrees(checkout, snapshot.tree, move.tree))
      .filter(({ before }) => !before)
      .map(({ path }) => path);
    await resetIndex(worktree, snapshot.commit);
    await addWithIntent(
      worktree,
      added.filter((path) => indexed.find(path) >= 0),
    );
    crashPoint("refresh:indexed");
    await updateRecord(child, { base: snapshot.commit, position, filledAt: Date.now() });
    crashPoint("refresh:recorded");
    return snapshot.commit;
  });
  const conflicted = [...new Set([...move.conflicted, ...(await followSubmodules(opened))])];
  return {
    baseCommit: snapshot.commit,
    rejected: listGitPaths([...move.rejected]),
    ...conflictsIn(conflicted),
  };
}

/**
 * The checkout without those of the child's changes that it holds, however they came there. They become part of the new
 * base, and a later apply must still be able to tell if they have gone.
 */
async function withoutChild(checkout: Repo, pending: PendingResult, snapshot: Snapshot): Promise<TreeId> {
  const fresh = pending.trees as Trees;
  const applied = [...pending.applied, fresh];
  return (await standingOf(checkout, { ...pending, applied }, fresh.to, snapshot, { keepsRejected: false })).without();
}

/**
 * The files whose merge depends on the order of its sides. A merge driver such as "ours" keeps the first, the worker's,
 * without a conflict, so the next apply would take the user's edit away unless the worker is told to look.
 */
async function decidedByOrder(checkout: Repo, merge: Merge): Promise<GitPath[]> {
  if (!hasMergeDrivers(checkout)) return [];
  const { base, ours, theirs } = merge.sides;
  const other = await mergeTrees(checkout, { base, ours: theirs, theirs: ours });
  const conflicted = new Set([...merge.conflicted, ...other.conflicted]);
  return (await diffTrees(checkout, merge.tree, other.tree)).flatMap(({ path }) => (conflicted.has(path) ? [] : path));
}

/** Throws if the index, which is about to be replaced, holds content that the files and the worker's commits lack. */
async function refuseStagedWork({ worktree, record }: OpenWorktree, { scanned, changes }: WorktreeScan): Promise<void> {
  const committed = await diffTrees(worktree, record.base, worktree.head ?? record.base);
  const elsewhere = Map.groupBy([...changes, ...committed], ({ path }) => path);
  const staged = stagedChanges(scanned.cache).filter(({ path, before, after }) => {
    const copies = [before, ...(elsewhere.get(path) ?? []).map((change) => change.after)];
    return after && after.id !== EMPTY_BLOB[worktree.format] && !copies.some((copy) => copy?.id === after.id);
  });
  const paths = [...staged.map(({ path }) => path), ...unmergedPaths(scanned.cache)];
  if (paths.length > 0) throw new EngineError({ reason: "staged-content", paths: paths.map(toText) });
}

/** The files of a worktree that still hold the conflict markers of any refresh. */
export async function markersInWorktree(child: WorktreeContext): Promise<Paths> {
  // A damaged record must not keep the child from running. Apply and refresh report it.
  const labels = (await readApplyRecord(child).catch(() => undefined))?.markerLabels ?? [];
  if (labels.length === 0) return listGitPaths([]);
  const [{ worktree, record }, { tree }] = await Promise.all([openReadyWorktree(child), worktreeChanges(child)]);
  return listGitPaths(await findMarkers(worktree, record.base, tree, labels));
}
