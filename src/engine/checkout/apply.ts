// Merges a child's latest result into the checkout's files, all or nothing. HEAD and the index are never written.
import { rename, rm } from "node:fs/promises";
import { Barred, type Landing } from "../../contract/applying.ts";
import { CrewError } from "../../contract/errors.ts";
import { asWorkspaceError } from "../failure.ts";
import type { GitPath } from "../git/git-path.ts";
import type { Repo } from "../git/repo.ts";
import {
  type Application,
  appliedOn,
  readApplyRecord,
  requireSameCheckout,
  requireWhole,
  writeApplyRecord,
} from "../results/apply-record.ts";
import { momentOf } from "../results/history.ts";
import { type Incoming, openCheckoutOf, readIncoming } from "../results/incoming.ts";
import { bytesLeft } from "../results/incoming-bytes.ts";
import { putUpSign, takeDownSign } from "../results/interrupted.ts";
import { snapshotFor } from "../results/standing.ts";
import { summarize } from "../results/summary.ts";
import { appliedFolder, type Place } from "../storage.ts";
import { allEnded, type Effort } from "../system/effort.ts";
import { unlessGone } from "../system/files.ts";
import { reached } from "../system/steps.ts";
import { stage } from "../working-copy/update/materialize.ts";
import { listGitPaths, refusal } from "../working-copy/update/path-lists.ts";
import {
  copiesAfter,
  copiesAreWhole,
  flushCopies,
  rewriteOrTakeBack,
  traceOf,
} from "../working-copy/update/undo-log.ts";
import { withCheckoutLock } from "../working-copy/working-copy.ts";
import { describeConflicts } from "./conflicts.ts";
import { droppedByDrivers, findBarrier, type Plan, planLanding } from "./plan.ts";

/** `address` is what the user calls the child. `here` applies on another branch, or in the middle of a git operation. */
type ApplyOptions = { address: string; dryRun?: boolean; here?: boolean };

export async function applyResult(place: Place, options: ApplyOptions, effort: Effort = {}): Promise<Landing> {
  try {
    const repo = await openCheckoutOf(place);
    return await withCheckoutLock(repo, place, effort.signal, () => applyLocked(repo, place, options, effort));
  } catch (error) {
    // Whatever fails from the first write on explains itself, even if the call has been cancelled.
    if (error instanceof CrewError && error.reason !== "git-failed") throw error;
    throw asWorkspaceError(error, "Nothing was written", effort.signal);
  }
}

async function applyLocked(repo: Repo, place: Place, options: ApplyOptions, effort: Effort): Promise<Landing> {
  await giveUpBrokenUndo(repo, place);
  const incoming = await readIncoming(repo, place);
  const { record, result } = incoming;
  requireWhole(record, options.address);
  requireSameCheckout(repo, place, record);
  const plan = await planLanding(repo, incoming, () => snapshotFor(repo, incoming, effort));
  const { snapshot, standing, trees, merge, changes, surveyed, conflicts } = plan;
  const barrier = await findBarrier(repo, incoming, plan, options);
  if (barrier) throw new Barred(barrier);
  if (surveyed.room.links.length > 0) {
    const next = "Replace the link with a folder, or have the child put those files elsewhere.";
    throw refusal("through-link", "the result would write through a symbolic link", surveyed.room.links, next);
  }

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
    ...bytesLeft(incoming.bytes, surveyed),
  };
  if (conflicts.length > 0) {
    const obstacles = [...surveyed.obstacles].map(([kind, paths]) => ({ kind, paths: listGitPaths(paths) }));
    return { ...landing, ...(merge && (await describeConflicts(repo, merge, changes))), state: "conflict", obstacles };
  }
  // A new result is recorded even if the checkout has all of it, so that the next one brings only what is new.
  const isNews =
    changes.length + incoming.bytes.unapplied.size > 0 ||
    (incoming.trees !== undefined && incoming.trees.from !== incoming.trees.to);
  const [from, to] = merge ? [snapshot.tree, merge.tree] : [trees.from, trees.to];
  const [summary] = await allEnded([
    // The files matter more than their line counts, and are being written by now.
    summarize(repo, from, to, changes).catch(() => undefined),
    isNews && !options.dryRun && write(repo, incoming, plan, options, effort),
  ]);
  if (changes.length === 0) return { ...landing, state: "already_applied" };
  return { ...landing, summary, state: options.dryRun ? "would_apply" : "applied" };
}

/** An interrupted apply whose copies are damaged cannot be undone, so it is finished instead. The copies are kept. */
async function giveUpBrokenUndo(repo: Repo, place: Place): Promise<void> {
  const record = await readApplyRecord(place);
  const [last, copies] = [record.applications.at(-1), appliedFolder(place, record.applications.length)];
  if (!last || last.whole || (await copiesAreWhole(repo.top, last, copies))) return;
  await unlessGone(rename(copies, `${copies}.damaged-${Date.now()}`));
  await writeApplyRecord(place, { ...record, applications: record.applications.slice(0, -1) });
  await takeDownSign(place);
}

/** The applications that stay on record. The newest go if nothing is left of them, since this one takes their place. */
function stillApplied({ record, result }: Incoming, { standing }: Plan): Application[] {
  const isGone = (path: GitPath): boolean => standing.again.has(path) && !standing.held.has(path);
  const current = appliedOn(record, result.base);
  const kept = current.findLastIndex(({ files }) => files.length === 0 || !files.every(({ path }) => isGone(path))) + 1;
  return record.applications.slice(0, record.applications.length - current.length + kept);
}

/** The copies and the record are on disk before the first file changes, so that undo works after any crash. */
async function write(repo: Repo, incoming: Incoming, plan: Plan, { address }: ApplyOptions, { signal }: Effort) {
  const { place, record, result } = incoming;
  const earlier = stillApplied(incoming, plan);
  const copies = appliedFolder(place, earlier.length + 1);
  const save = (...added: Application[]) =>
    writeApplyRecord(place, { ...record, applications: [...earlier, ...added] });
  const dropCopies = () => rm(copies, { recursive: true, force: true });
  const prepare = async () => {
    await dropCopies();
    const { absentRules } = plan.snapshot.reading.memory;
    const [rewrite, moment] = await allEnded([
      stage(repo, plan.surveyed, copiesAfter(copies), { absentRules, signal }),
      momentOf(repo),
    ]);
    const trace = await traceOf(repo.top, rewrite, copies);
    await flushCopies(trace, copies);
    signal?.throwIfAborted();
    const { run, tree, base } = result;
    const application: Application = { run, tree, base, checkout: repo.top, whole: false, moment, ...trace };
    await putUpSign(place);
    await save(application);
    return { rewrite, application };
  };
  if (earlier.length < record.applications.length) await save();
  const { rewrite, application } = await prepare().catch(async (error) => {
    // A record whose flush failed is in place all the same. Without its copies, the next apply passes over it.
    if ((await readApplyRecord(place)).applications.length > earlier.length) await save().catch(() => {});
    await dropCopies();
    await takeDownSign(place);
    throw error;
  });
  reached("apply:recorded");

  const undo = `/crew undo ${address}`;
  const stopped = await rewriteOrTakeBack(repo.top, rewrite, application, copies);
  reached("apply:written");
  if (stopped && !stopped.takenBack) throw failed(stopped.error, `Only some files were written: ${undo} restores them`);
  try {
    await (stopped ? save().then(dropCopies) : save({ ...application, whole: true }));
    await takeDownSign(place);
  } catch (error) {
    const state = stopped ? "The checkout is as it was" : "Every file was written";
    throw failed(stopped?.error ?? error, `${state}, but that is not on record: run ${undo} before you apply again`);
  }
  if (stopped) throw failed(stopped.error, "The checkout is as it was");
}

function failed(cause: unknown, outcome: string): CrewError {
  const { code, reason, message } = asWorkspaceError(cause, "The apply stopped") as CrewError;
  return new CrewError({ code, reason, message: `${outcome}. ${message}`, cause });
}
