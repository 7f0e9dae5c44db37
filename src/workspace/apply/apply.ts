// Merges a child's latest result into the checkout's files, all or nothing. HEAD and the index are never written.
import { rm } from "node:fs/promises";
import type { Landing } from "../../contract/applying.ts";
import { CrewError } from "../../contract/errors.ts";
import { listPaths } from "../../contract/paths.ts";
import { onDisk } from "../../git/git-path.ts";
import type { Repo } from "../../git/repo.ts";
import type { Effort } from "../../system/effort.ts";
import { isFile, statOf } from "../../system/file-stats.ts";
import { flushToDisk } from "../../system/files.ts";
import { reached } from "../../system/steps.ts";
import { asWorkspaceError } from "../failure.ts";
import { appliedFolder, type Place } from "../places.ts";
import { unmergedPaths } from "../proof.ts";
import { listGitPaths, refusal } from "../rewrite/path-lists.ts";
import { copiesAfter, copiesBefore, rewriteOrTakeBack, type Trace, traceOf } from "../rewrite/reversal.ts";
import { stage } from "../rewrite/staging.ts";
import { type Application, writeApplyRecord } from "./apply-record.ts";
import { withCheckoutLock } from "./checkout-lock.ts";
import { describeConflicts } from "./hunks.ts";
import { type Incoming, openCheckoutOf, readIncoming } from "./incoming.ts";
import { putUpSign, takeDownSign } from "./interrupted.ts";
import { markersLeft, type Plan, planLanding } from "./landing.ts";
import { requireSameCheckout, standingOf } from "./last-apply.ts";

const FLUSHED_AT_ONCE = 64;

/** `address` is what the user calls the child. */
export type ApplyOptions = { address: string; dryRun?: boolean };

export async function applyResult(place: Place, options: ApplyOptions, effort: Effort = {}): Promise<Landing> {
  const repo = await openCheckoutOf(place);
  return withCheckoutLock(repo, place, effort.signal, async () => {
    const incoming = await readIncoming(repo, place);
    const { record, applied, result } = incoming;
    if (record.applications.at(-1)?.whole === false) {
      const message = `Nothing was written: an earlier apply or undo of ${options.address} was interrupted. Run /crew undo ${options.address} first.`;
      throw new CrewError({ code: "WORKSPACE_DIRTY", reason: "interrupted", message });
    }
    requireSameCheckout(repo, place, record);
    const { edited, takenBack, without } = await standingOf(repo, place, record, result.base);
    if (applied?.tree !== result.tree) {
      return { ...(await land(repo, incoming, options, effort)), takenBack: listGitPaths(takenBack) };
    }
    if (!without) return { ...nothingToDo(incoming), editedSince: listGitPaths(edited) };
    // The user took it all back with git, as by a stash, and now asks for it again.
    if (!options.dryRun) await writeApplyRecord(place, without);
    return land(repo, await readIncoming(repo, place, without), options, effort);
  });
}

function nothingToDo({ result: { run, commit, tree } }: Incoming): Landing {
  const none = listPaths([]);
  const details = { hunks: [], notes: [], obstacles: [], editedSince: none, takenBack: none };
  return { run, commit, tree, state: "already_applied", changed: none, conflicts: none, merged: false, ...details };
}

async function land(repo: Repo, incoming: Incoming, options: ApplyOptions, effort: Effort): Promise<Landing> {
  const plan = await planLanding(repo, incoming, effort);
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
  const dropCopies = () => rm(copies, { recursive: true, force: true });
  await dropCopies();
  const prepare = async () => {
    const { absentRules } = plan.snapshot.reading.memory;
    const rewrite = await stage(repo, plan.surveyed, copiesAfter(copies), { absentRules, signal });
    const trace = await traceOf(repo.top, rewrite, copies);
    await flushOriginals(trace, copies);
    signal?.throwIfAborted();
    return { rewrite, trace };
  };
  const { rewrite, trace } = await prepare().catch(async (error) => {
    await dropCopies();
    throw failed(error, "Nothing was written");
  });

  const application: Application = {
    run: result.run,
    tree: result.tree,
    base: result.base,
    checkout: repo.top,
    whole: false,
    ...trace,
  };
  const save = (...added: Application[]) =>
    writeApplyRecord(place, { ...record, applications: [...record.applications, ...added] });
  await putUpSign(place);
  await save(application);
  reached("apply:recorded");
  const stopped = await rewriteOrTakeBack(repo.top, rewrite, trace, copies);
  if (stopped && !stopped.takenBack)
    throw failed(stopped.error, `Only some files were written. Run /crew undo ${address}`);
  await (stopped ? save() : save({ ...application, whole: true }));
  await takeDownSign(place);
  if (!stopped) return;
  await dropCopies();
  throw failed(stopped.error, "The checkout is as it was");
}

function failed(cause: unknown, outcome: string): CrewError {
  const { code, reason, message } = asWorkspaceError(cause, "The apply stopped") as CrewError;
  return new CrewError({ code, reason, message: `${outcome}. ${message}`, cause });
}

async function flushOriginals({ files }: Trace, copies: string): Promise<void> {
  const originals = files
    .map(({ path }) => onDisk(copiesBefore(copies), path))
    .filter((copy) => isFile(statOf(copy).mode));
  for (let at = 0; at < originals.length; at += FLUSHED_AT_ONCE)
    await flushToDisk(originals.slice(at, at + FLUSHED_AT_ONCE));
}
