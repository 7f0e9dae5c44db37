// Merges children's latest results into the checkout's files, all or nothing. HEAD and the index are never written.
import { rename } from "node:fs/promises";
import { EngineError, explained } from "../errors.ts";
import { type GitPath, listGitPaths, toText } from "../git/git-path.ts";
import type { Repo } from "../git/repo.ts";
import type { ChangeSummary, Landing } from "../outcomes.ts";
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
import { afterLanding, type PendingResult, readPendingResult } from "../results/pending.ts";
import { bytesLeft } from "../results/pending-bytes.ts";
import { select } from "../results/selection.ts";
import { stackedWith } from "../results/stack.ts";
import { snapshotFor } from "../results/standing.ts";
import { summarize } from "../results/summary.ts";
import { appliedFolder } from "../storage.ts";
import { allOrThrow, type OperationOptions } from "../system/async.ts";
import { crashPoint } from "../system/crash-points.ts";
import { makePrivateFolder, unlessGone } from "../system/files.ts";
import type { Part } from "../working-copy/update/check-out.ts";
import { copiesAfter, copiesBefore, isUnfinished } from "../working-copy/update/journal.ts";
import { copiesAreWhole } from "../working-copy/update/take-back.ts";
import { barred, findBarrier } from "./barriers.ts";
import { describeConflicts } from "./conflicts.ts";
import { type ApplyPlan, droppedByDrivers, planApplies } from "./plan.ts";

export type ApplyOptions = OperationOptions & {
  dryRun?: boolean;
  /** Goes ahead on another branch than the child began on, or during a git operation. */
  here?: boolean;
  /** Takes only these files and folders, also if they were taken back by hand after an earlier apply. */
  paths?: string[];
  /** The folder of the checkout from which `paths` count first, as in a shell. Without it, that is the top. */
  subfolder?: string;
};

/** The results in their order, up to the first that conflicts. */
export type Landed = { plans: ApplyPlan[]; landings: Landing[] };

/**
 * Applies the children's latest results in this order, all or none. Throws for one that must not be applied now, and
 * answers `conflict` for one that does not merge. The caller holds the checkout's lock.
 */
export async function applyResults(repo: Repo, children: WorktreeContext[], options: ApplyOptions): Promise<Landed> {
  try {
    return await applyLocked(repo, children, options);
  } catch (error) {
    // Whatever fails from the first write on says what it left, even if the call has been cancelled.
    if (!(error instanceof EngineError && error.aftermath)) options.signal?.throwIfAborted();
    throw explained(error, "apply", children[0].address);
  }
}

async function applyLocked(repo: Repo, children: WorktreeContext[], options: ApplyOptions): Promise<Landed> {
  const whole = await allOrThrow(children.map((child) => readApplicable(repo, child)));
  const pendings = options.paths ? await select(repo, whole, options.paths, options.subfolder) : whole;
  for (let n = 1; n < pendings.length; n++) {
    for (const { stack, selection } of pendings.slice(0, n))
      pendings[n] = await afterLanding(repo, pendings[n], { stack, paths: selection?.chosen });
  }
  const summaries = new Map<Landing, Promise<ChangeSummary | undefined>>();
  const planFrom = async (first: number): Promise<Landed> => {
    const [next, ...later] = pendings.slice(first);
    const plans = await planApplies(repo, [next, ...later], () => snapshotFor(repo, next, options, later));
    for (const plan of plans) await refuseBarred(repo, plan, options);
    const landings = await allOrThrow(plans.map((plan, n) => landingOf(repo, plan, plans.slice(0, n))));
    // The lines are counted while the files are written.
    const counted = summariesOf(
      repo,
      plans.filter((_, n) => landings[n].state === "would_apply"),
    );
    for (const [n, landing] of landings.filter(({ state }) => state === "would_apply").entries())
      summaries.set(
        landing,
        counted.then((all) => all[n]),
      );
    return { plans, landings };
  };
  const landed = await planFrom(0);
  const writing = !options.dryRun && !endsInConflict(landed) && write(repo, landed, planFrom, options);
  const [written] = await allOrThrow([writing, ...summaries.values()]);
  const finish = async (landing: Landing): Promise<Landing> => {
    if (landing.state !== "would_apply") return landing;
    return { ...landing, summary: await summaries.get(landing), state: written ? "applied" : "would_apply" };
  };
  return { ...landed, landings: await Promise.all(landed.landings.map(finish)) };
}

/**
 * Writes the results in rounds. A result that depends on an earlier one's files begins a new round, and it and those
 * after it are planned again, in place. If that shows a conflict, all is taken back and the answer is false.
 */
async function write(
  repo: Repo,
  { plans, landings }: Landed,
  planFrom: (first: number) => Promise<Landed>,
  options: OperationOptions,
): Promise<boolean> {
  const lateConflict = new Error("A result conflicts with the files that an earlier one wrote.");
  const parts: (Part & { child: WorktreeContext })[] = [];
  async function* rounds(): AsyncGenerator<Part[]> {
    for (let first = 0; first < plans.length; ) {
      if (first > 0) {
        const again = await planFrom(first);
        plans.splice(first, Infinity, ...again.plans);
        landings.splice(first, Infinity, ...again.landings);
        if (endsInConflict(again)) throw lateConflict;
      }
      const waiting = plans.findIndex(({ waits }, n) => waits && n > first);
      const round = plans.slice(first, waiting < 0 ? undefined : waiting);
      first += round.length;
      const recorded = await allOrThrow(round.map(needsRecord));
      const added = await partsFor(
        repo,
        round.filter((_, n) => recorded[n]),
        options,
      );
      parts.push(...added);
      if (added.length > 0) yield added;
    }
  }
  const stopped = await plans[0].pending.child.checkout
    .checkOutRounds(repo, rounds())
    .finally(() => Promise.all(parts.map(({ child, journal }) => isUnfinished(journal) || clearApplyMarker(child))));
  if (stopped?.error === lateConflict && !stopped.unfinished) return false;
  if (!stopped) return true;
  const open = parts.filter(({ journal }) => isUnfinished(journal)).map(({ child }) => child.address);
  const [address = parts[0].child.address, ...earlier] = open.reverse();
  const { problem, cause } = explained(stopped.error, "apply", address);
  const aftermath = { address, earlier, written: stopped.written, recorded: !stopped.unfinished };
  throw new EngineError(problem, { cause, aftermath });
}

const endsInConflict = ({ landings }: Landed): boolean => landings.at(-1)?.state === "conflict";

/** A new result is recorded even if the checkout has all of it, so that the next one brings only what is new. */
async function needsRecord({ changes, pending: { child, bytes, trees, reached } }: ApplyPlan): Promise<boolean> {
  if (changes.length + bytes.unapplied.size > 0 || trees?.from !== trees?.to) return true;
  // In a stack, a result that takes all earlier work back changes nothing, and must still keep the others from bringing it.
  return !reached && (await stackedWith(child)).length > 0;
}

async function readApplicable(repo: Repo, child: WorktreeContext): Promise<PendingResult> {
  await giveUpBrokenUndo(repo, child);
  const pending = await readPendingResult(repo, child);
  requireWhole(pending.record, child.address);
  requireSameCheckout(repo, child.address, pending.record);
  return pending;
}

async function refuseBarred(repo: Repo, plan: ApplyPlan, options: ApplyOptions): Promise<void> {
  const barrier = await findBarrier(repo, plan, options);
  if (barrier) throw barred(plan.pending.child, barrier);
  const { links } = plan.diskCheck.collisions;
  if (links.length > 0) throw new EngineError({ reason: "through-link", paths: links.map(toText) });
}

/** The files of a result that a selection leaves for later. */
function leftBy({ pending: { selection }, standing }: ApplyPlan): GitPath[] {
  return selection ? [...standing.again.union(new Set(selection.unapplied)).difference(selection.chosen)] : [];
}

/** What a plan would come to. `earlier` are those that are carried out before it. */
async function landingOf(repo: Repo, plan: ApplyPlan, earlier: ApplyPlan[]): Promise<Landing> {
  const { pending, snapshot, standing, trees, merge, changes, diskCheck, conflicts } = plan;
  const { result } = pending;
  const written = new Set(conflicts.length > 0 ? [] : changes.map(({ path }) => path));
  const combined = merge?.tree ?? (snapshot.tree === trees.from ? trees.to : undefined);
  const { run, commit, tree, unverified = false } = result;
  const left = leftBy(plan);
  const landing = {
    ...{ run, commit, tree, unverified, hunks: [], notes: [], obstacles: [], rivals: [] },
    merged: changes.length + conflicts.length > 0 && combined !== (left.length > 0 ? trees.to : tree),
    changed: listGitPaths([...written]),
    conflicts: listGitPaths(conflicts),
    left: listGitPaths(left),
    again: listGitPaths([...standing.again.intersection(written)]),
    editedSince: listGitPaths([...standing.edited]),
    rejected: listGitPaths([...standing.rejected]),
    dropped: listGitPaths(conflicts.length > 0 ? [] : await droppedByDrivers(repo, plan)),
    takesBack: listGitPaths((result.takesBack ?? []).filter((path) => written.has(path))),
    ...bytesLeft(pending.bytes, diskCheck),
  };
  if (conflicts.length > 0) return { ...landing, ...(await describeConflicts(repo, plan, earlier)), state: "conflict" };
  return { ...landing, state: changes.length === 0 ? "already_applied" : "would_apply" };
}

/** A failure to count the lines must not fail an apply that is already writing. */
function summariesOf(repo: Repo, plans: ApplyPlan[]): Promise<ChangeSummary[]> {
  const pairs = plans.map(({ snapshot, trees, merge, changes }) =>
    merge ? { from: snapshot.tree, to: merge.tree, changes } : { ...trees, changes },
  );
  return summarize(repo, pairs).catch(() => []);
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
function stillApplied({ pending: { record, result }, standing }: ApplyPlan): Application[] {
  const isGone = (path: GitPath): boolean => standing.again.has(path) && !standing.held.has(path);
  const current = appliedOn(record, result.base);
  const kept = current.findLastIndex(({ files }) => files.length === 0 || !files.every(({ path }) => isGone(path))) + 1;
  return record.applications.slice(0, record.applications.length - current.length + kept);
}

/** Each apply is on record before the first of its files changes, so that undo works after any crash. */
async function partsFor(repo: Repo, plans: ApplyPlan[], { signal }: OperationOptions) {
  if (plans.length === 0) return [];
  const moment = momentOf(repo);
  // It is awaited only once the files are ready.
  moment.catch(() => {});
  const partFor = async (plan: ApplyPlan): Promise<Part & { child: WorktreeContext }> => {
    const { child, record, result, selection } = plan.pending;
    const earlier = stillApplied(plan);
    const save = (...added: Application[]) =>
      writeApplyRecord(child, { ...record, applications: [...earlier, ...added] });
    if (earlier.length < record.applications.length) await save();
    const paths = selection && leftBy(plan).length > 0 ? [...selection.chosen] : undefined;
    return {
      child,
      diskCheck: plan.diskCheck,
      journal: appliedFolder(child, earlier.length + 1),
      absentRules: plan.snapshot.scanned.cache.absentRules,
      signal,
      async begin(log) {
        const { run, tree, base } = result;
        await markApplyInProgress(child);
        await save({ run, tree, paths, base, checkout: repo.top, whole: false, moment: await moment, ...log });
        crashPoint("apply:recorded");
      },
      async rollBack() {
        // The record is in place even if its flush failed, and absent if the failure came earlier.
        if ((await readApplyRecord(child)).applications.length > earlier.length) await save();
      },
    };
  };
  return allOrThrow(plans.map(partFor));
}
