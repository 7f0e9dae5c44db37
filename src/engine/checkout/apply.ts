// Merges a child's latest result into the checkout's files, all or nothing. HEAD and the index are never written.
import { rename } from "node:fs/promises";
import { EngineError, explained } from "../errors.ts";
import { type GitPath, listGitPaths, toText } from "../git/git-path.ts";
import type { Repo } from "../git/repo.ts";
import type { Landing } from "../outcomes.ts";
import {
  type Application,
  appliedOn,
  readApplyRecord,
  requireSameCheckout,
  requireWhole,
  writeApplyRecord,
} from "../results/apply-record.ts";
import type { WorktreeContext } from "../results/context.ts";
import { momentOf } from "../results/history.ts";
import { clearApplyMarker, markApplyInProgress } from "../results/interrupted.ts";
import { type PendingResult, readPendingResult } from "../results/pending.ts";
import { bytesLeft } from "../results/pending-bytes.ts";
import { snapshotFor } from "../results/standing.ts";
import { summarize } from "../results/summary.ts";
import { appliedFolder } from "../storage.ts";
import { allOrThrow, type OperationOptions } from "../system/async.ts";
import { crashPoint } from "../system/crash-points.ts";
import { exists } from "../system/file-stats.ts";
import { makePrivateFolder, unlessGone } from "../system/files.ts";
import { copiesAfter, copiesBefore, isUnfinished } from "../working-copy/update/journal.ts";
import { copiesAreWhole } from "../working-copy/update/take-back.ts";
import { describeConflicts } from "./conflicts.ts";
import { type ApplyPlan, droppedByDrivers, findBarrier, obstaclesOf, planApply } from "./plan.ts";

/** With `here`, the apply goes ahead on another branch than the child began on, or during a git operation. */
export type ApplyOptions = OperationOptions & { dryRun?: boolean; here?: boolean };

/**
 * Applies a child's latest result. Throws for one that must not be applied now, and answers `conflict` for one that
 * does not merge. The caller holds the checkout's lock.
 */
export async function applyResult(repo: Repo, child: WorktreeContext, options: ApplyOptions): Promise<Landing> {
  try {
    return await applyLocked(repo, child, options);
  } catch (error) {
    // Whatever fails from the first write on says what it left, even if the call has been cancelled.
    if (!(error instanceof EngineError && error.aftermath)) options.signal?.throwIfAborted();
    throw explained(error, "apply", child.address);
  }
}

async function applyLocked(repo: Repo, child: WorktreeContext, options: ApplyOptions): Promise<Landing> {
  await giveUpBrokenUndo(repo, child);
  const pending = await readPendingResult(repo, child);
  const { record, result } = pending;
  requireWhole(record, child.address);
  requireSameCheckout(repo, child.address, record);
  const plan = await planApply(repo, pending, () => snapshotFor(repo, pending, options));
  const { snapshot, standing, trees, merge, changes, diskCheck, conflicts } = plan;
  const barrier = await findBarrier(repo, pending, plan, options);
  if (barrier) {
    const canRefresh = child.own && exists(child.files.folder);
    throw new EngineError({ reason: "barred", address: child.address, barrier, canRefresh });
  }
  const { links } = diskCheck.collisions;
  if (links.length > 0) throw new EngineError({ reason: "through-link", paths: links.map(toText) });

  const written = new Set(conflicts.length > 0 ? [] : changes.map(({ path }) => path));
  const combined = merge?.tree ?? (snapshot.tree === trees.from ? trees.to : undefined);
  const { run, commit, tree, unverified = false } = result;
  const landing = {
    ...{ run, commit, tree, unverified, hunks: [], notes: [], obstacles: [] },
    merged: changes.length + conflicts.length > 0 && combined !== tree,
    changed: listGitPaths([...written]),
    conflicts: listGitPaths(conflicts),
    again: listGitPaths([...standing.again.intersection(written)]),
    editedSince: listGitPaths([...standing.edited]),
    rejected: listGitPaths([...standing.rejected]),
    dropped: listGitPaths(conflicts.length > 0 ? [] : await droppedByDrivers(repo, plan)),
    takesBack: listGitPaths((result.takesBack ?? []).filter((path) => written.has(path))),
    ...bytesLeft(pending.bytes, diskCheck),
  };
  if (conflicts.length > 0) {
    const obstacles = obstaclesOf(plan);
    return { ...landing, ...(merge && (await describeConflicts(repo, merge, changes))), state: "conflict", obstacles };
  }
  // A new result is recorded even if the checkout has all of it, so that the next one brings only what is new.
  const bringsSomething =
    changes.length + pending.bytes.unapplied.size > 0 ||
    (pending.trees !== undefined && pending.trees.from !== pending.trees.to);
  const [from, to] = merge ? [snapshot.tree, merge.tree] : [trees.from, trees.to];
  const [summary] = await allOrThrow([
    // A failure to count the lines must not fail an apply that is already writing.
    summarize(repo, from, to, changes).catch(() => undefined),
    bringsSomething && !options.dryRun && write(repo, pending, plan, options),
  ]);
  if (changes.length === 0) return { ...landing, state: "already_applied" };
  return { ...landing, summary, state: options.dryRun ? "would_apply" : "applied" };
}

/** An interrupted apply whose copies are damaged cannot be undone, so it is finished instead. The copies are kept. */
async function giveUpBrokenUndo(repo: Repo, child: WorktreeContext): Promise<void> {
  const record = await readApplyRecord(child);
  const [last, copies] = [record.applications.at(-1), appliedFolder(child, record.applications.length)];
  if (!last || last.whole || (await copiesAreWhole(repo.top, last, copies))) return;
  // The journal itself stays, so that the apply counts as unfinished for as long as it is on record.
  const kept = `${copies}.damaged-${Date.now()}`;
  await makePrivateFolder(kept);
  for (const side of [copiesBefore, copiesAfter]) await unlessGone(rename(side(copies), side(kept)));
  await writeApplyRecord(child, { ...record, applications: record.applications.slice(0, -1) });
  await clearApplyMarker(child);
}

/** The applications that stay on record. The new one replaces the latest of which nothing is left in the files. */
function stillApplied({ record, result }: PendingResult, { standing }: ApplyPlan): Application[] {
  const isGone = (path: GitPath): boolean => standing.again.has(path) && !standing.held.has(path);
  const current = appliedOn(record, result.base);
  const kept = current.findLastIndex(({ files }) => files.length === 0 || !files.every(({ path }) => isGone(path))) + 1;
  return record.applications.slice(0, record.applications.length - current.length + kept);
}

/** Writes the files. The apply is on record before the first of them changes, so that undo works after any crash. */
async function write(repo: Repo, pending: PendingResult, plan: ApplyPlan, { signal }: OperationOptions) {
  const { child, record, result } = pending;
  const earlier = stillApplied(pending, plan);
  const journal = appliedFolder(child, earlier.length + 1);
  const save = (...added: Application[]) =>
    writeApplyRecord(child, { ...record, applications: [...earlier, ...added] });
  if (earlier.length < record.applications.length) await save();

  const moment = momentOf(repo);
  const writing = child.checkout.checkOut(repo, plan.diskCheck, {
    journal,
    absentRules: plan.snapshot.scanned.cache.absentRules,
    signal,
    async begin(log) {
      const { run, tree, base } = result;
      await markApplyInProgress(child);
      await save({ run, tree, base, checkout: repo.top, whole: false, moment: await moment, ...log });
      crashPoint("apply:recorded");
    },
    async rollBack() {
      // The record is in place even if its flush failed, and absent if the failure came earlier.
      if ((await readApplyRecord(child)).applications.length > earlier.length) await save();
    },
  });
  const [stopped] = await allOrThrow([writing, moment]).finally(() => isUnfinished(journal) || clearApplyMarker(child));
  if (!stopped) return;
  const { problem, cause } = explained(stopped.error, "apply", child.address);
  const aftermath = { address: child.address, written: stopped.written, recorded: !stopped.unfinished };
  throw new EngineError(problem, { cause, aftermath });
}
