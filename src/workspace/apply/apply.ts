// Merges a child's latest result into the checkout's files, all or nothing. HEAD and the index are never written.
import { rm } from "node:fs/promises";
import type { Landing } from "../../contract/applying.ts";
import { CrewError } from "../../contract/errors.ts";
import { listPaths } from "../../contract/paths.ts";
import type { Repo } from "../../git/repo.ts";
import type { Effort } from "../../system/effort.ts";
import { reached } from "../../system/steps.ts";
import { asWorkspaceError } from "../failure.ts";
import { appliedFolder, type Place } from "../places.ts";
import { unmergedPaths } from "../removal/proof.ts";
import { listGitPaths, refusal } from "../rewrite/path-lists.ts";
import { copiesAfter, flushOriginals, rewriteOrTakeBack, traceOf } from "../rewrite/reversal.ts";
import { stage } from "../rewrite/staging.ts";
import { takeSnapshot } from "../snapshot.ts";
import { type Application, writeApplyRecord } from "./apply-record.ts";
import { withCheckoutLock } from "./checkout-lock.ts";
import { describeConflicts } from "./hunks.ts";
import { type Incoming, openCheckoutOf, readIncoming } from "./incoming.ts";
import { putUpSign, takeDownSign } from "./interrupted.ts";
import { markersLeft, type Plan, planLanding } from "./landing.ts";
import { requireSameCheckout, requireWhole, standingOf } from "./last-apply.ts";

/** `address` is what the user calls the child. */
type ApplyOptions = { address: string; dryRun?: boolean };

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
  const incoming = await readIncoming(repo, place);
  const { record, applied, result } = incoming;
  requireWhole(record, options.address);
  requireSameCheckout(repo, place, record);
  const { edited, takenBack, without } = await standingOf(repo, place, record, result.base);
  if (applied?.tree !== result.tree) {
    return { ...(await land(repo, incoming, options, effort)), takenBack: listGitPaths(takenBack) };
  }
  if (!without) return { ...nothingToDo(incoming), editedSince: listGitPaths(edited) };
  // The user took it back with git, as by a stash, and now asks for it again.
  if (!options.dryRun) await writeApplyRecord(place, without);
  const rest = await standingOf(repo, place, without, result.base);
  const landing = await land(repo, await readIncoming(repo, place, without), options, effort);
  return { ...landing, takenBack: listGitPaths(rest.takenBack) };
}

function nothingToDo({ result: { run, commit, tree, unverified = false } }: Incoming): Landing {
  const none = listPaths([]);
  const details = { hunks: [], notes: [], obstacles: [], editedSince: none, takenBack: none, unverified };
  return { run, commit, tree, state: "already_applied", changed: none, conflicts: none, merged: false, ...details };
}

async function land(repo: Repo, incoming: Incoming, options: ApplyOptions, effort: Effort): Promise<Landing> {
  const plan = await planLanding(repo, incoming, () => takeSnapshot(repo, effort));
  const { snapshot, trees, merge, changes, surveyed, conflicts } = plan;
  const unmerged = unmergedPaths(snapshot.reading.memory);
  if (unmerged.length > 0) {
    const next = "Resolve them and git add them, or abort the merge, then apply again.";
    throw refusal("unmerged-paths", "the checkout has unmerged paths", unmerged, next);
  }
  const markers = await markersLeft(repo, incoming, trees);
  if (markers.length > 0) {
    const next = `Have ${options.address} resolve them (send_agent), then apply again.`;
    throw refusal("markers-left", "the result still holds conflict markers from a refresh", markers, next);
  }
  if (surveyed.room.links.length > 0) {
    const next = "Replace the link with a folder, or have the child put those files elsewhere.";
    throw refusal("through-link", "the result would write through a symbolic link", surveyed.room.links, next);
  }
  const combined = merge?.tree ?? (snapshot.tree === trees.from ? trees.to : undefined);
  const landing = { ...nothingToDo(incoming), merged: combined !== incoming.result.tree };
  if (conflicts.length > 0) {
    const obstacles = [...surveyed.obstacles].map(([kind, paths]) => ({ kind, paths: listGitPaths(paths) }));
    const described = merge && (await describeConflicts(repo, merge, changes));
    return { ...landing, ...described, state: "conflict", conflicts: listGitPaths(conflicts), obstacles };
  }
  if (!options.dryRun && plan.theirs.files.length > 0) await write(repo, incoming, plan, options, effort);
  if (changes.length === 0) return landing;
  const changed = listGitPaths(changes.map(({ path }) => path));
  return { ...landing, state: options.dryRun ? "would_apply" : "applied", changed };
}

/** The copies and the record are on disk before the first file changes, so that undo works after any crash. */
async function write(repo: Repo, incoming: Incoming, plan: Plan, { address }: ApplyOptions, { signal }: Effort) {
  const { place, record, result } = incoming;
  const copies = appliedFolder(place, record.applications.length + 1);
  const save = (...added: Application[]) =>
    writeApplyRecord(place, { ...record, applications: [...record.applications, ...added] });
  const dropCopies = () => rm(copies, { recursive: true, force: true });
  const prepare = async () => {
    await dropCopies();
    const { absentRules } = plan.snapshot.reading.memory;
    const rewrite = await stage(repo, plan.surveyed, copiesAfter(copies), { absentRules, signal });
    const trace = await traceOf(repo.top, rewrite, copies);
    await flushOriginals(trace, copies);
    signal?.throwIfAborted();
    const { run, tree, base } = result;
    const application: Application = { run, tree, base, checkout: repo.top, whole: false, ...trace };
    await putUpSign(place);
    await save(application);
    return { rewrite, application };
  };
  const { rewrite, application } = await prepare().catch(async (error) => {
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
