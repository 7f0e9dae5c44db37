import { rename } from "node:fs/promises";
import { isDeepStrictEqual } from "node:util";
import { failureOf } from "../../../contract/errors.ts";
import { listPaths } from "../../../contract/paths.ts";
import { asWorkspaceError } from "../../failure.ts";
import { type GitPath, isUnder, parentOf, toText } from "../../git/git-path.ts";
import type { KeepReason, Kept, Removal, Removed } from "../../outcomes.ts";
import { checkResultFiles, flushResultFiles, rewriteResultFiles } from "../../results/saved-results.ts";
import { readRecord, writeRecord } from "../../results/worktree-record.ts";
import { asideFolder, type Place, worktreePath } from "../../storage.ts";
import { allEnded, type Effort } from "../../system/effort.ts";
import { exists } from "../../system/file-stats.ts";
import { reached } from "../../system/steps.ts";
import { forgetScan, lookAgain, type Reading } from "../../working-copy/scan/scan.ts";
import { changedBetween, sheetsOf } from "../../working-copy/watch.ts";
import { ignoredWork } from "../work/ignored.ts";
import { findGitDir, unregister, withWorktreeList } from "../work/registration.ts";
import { describeLeftovers, finishRemoval } from "./finish.ts";
import { namesNothingNew, type Proof, prove } from "./proof.ts";
import { recoverWorktree, undoRemoval } from "./recovery.ts";
import { salvage } from "./salvage.ts";
import { findRemains, type Remains, requireOurs, stampOfGitDir } from "./target.ts";

/** `own` is for this session's child, whose damaged patch is simply written again from its ref. */
type RemovalOptions = { own: boolean; salvage?: boolean };

type Verdict = Remains & { proof: Proof | undefined; reasons: KeepReason[]; toRewrite: number[] };

async function judge(place: Place, options: RemovalOptions, effort: Effort): Promise<Verdict> {
  const remains = await findRemains(place);
  const { checkout, worktree, results } = remains;
  const [proof, damaged] = await allEnded([
    worktree && prove({ ...remains, worktree }, { ...effort, write: options.salvage }),
    checkResultFiles(checkout, place, results),
  ]);
  const reasons: KeepReason[] = [...(proof?.reasons ?? []), ...(options.own ? [] : damaged)];
  if (!remains.baseKnown) reasons.push({ kind: "base-unknown" });
  return { ...remains, proof, reasons, toRewrite: damaged.flatMap((reason) => ("run" in reason ? reason.run : [])) };
}

const kept = (place: Place, reasons: KeepReason[]): Kept => ({
  outcome: "kept",
  worktreePath: worktreePath(place),
  reasons,
});

const removed = (leftovers: Removed["leftovers"], salvaged: string[]): Removed => ({
  outcome: "removed",
  salvaged,
  ...(leftovers && { leftovers }),
});

function refused(place: Place, error: unknown, signal?: AbortSignal): Kept {
  signal?.throwIfAborted();
  const explained = asWorkspaceError(error, `Could not remove the worktree of ${place.name}`);
  return { outcome: "refused", failure: failureOf(explained) };
}

/** What `removeWorktree` would answer. Changes nothing. */
export async function judgeRemoval(
  place: Place,
  { own }: RemovalOptions,
  effort: Effort = {},
): Promise<Kept | { outcome: "removable" }> {
  try {
    // The removal itself finishes or undoes these first.
    if (((await readRecord(place))?.state ?? "ready") !== "ready") return { outcome: "removable" };
    const { reasons } = await judge(place, { own }, effort);
    return reasons.length > 0 ? kept(place, reasons) : { outcome: "removable" };
  } catch (error) {
    return refused(place, error, effort.signal);
  }
}

/** Removes a worktree and its refs, if that provably loses nothing. The caller sees to it that nobody is using it. */
export async function removeWorktree(place: Place, options: RemovalOptions, effort: Effort = {}): Promise<Removal> {
  try {
    const stored = await readRecord(place);
    if (stored && (await recoverWorktree(place)) !== "ready")
      return removed(await describeLeftovers(place, stored), []);
    const verdict = await judge(place, options, effort);
    const { checkout, worktree, record, proof, results, reasons } = verdict;
    reached("removal:proved");
    // A lock is the user's word, and nothing that could be saved.
    if (options.salvage ? reasons.some(({ kind }) => kind === "locked") : reasons.length > 0)
      return kept(place, reasons);

    for (const result of results.filter(({ run }) => verdict.toRewrite.includes(run))) {
      await rewriteResultFiles(checkout, place, record.origin, result);
    }
    const salvaged =
      worktree && proof && reasons.length > 0 ? await salvage(place, { ...verdict, worktree }, proof) : [];
    await flushResultFiles(place, results);
    reached("removal:saved");

    const outcome = await withWorktreeList(checkout, place, effort.signal, () => letGo(place, verdict));
    if ("changed" in outcome)
      return kept(place, [{ kind: "changed-during-removal", paths: listPaths(outcome.changed) }]);
    const leftovers = await finishRemoval(checkout, place, { ...record, leftovers: outcome.leftovers }, verdict.refs);
    return removed(leftovers, salvaged);
  } catch (error) {
    return refused(place, error, effort.signal);
  }
}

/** Moves the folder out of any writer's way, checks that the proof still holds, and has git forget the worktree. */
async function letGo(place: Place, verdict: Verdict): Promise<{ changed: string[] } | { leftovers: GitPath[] }> {
  const { checkout, worktree, record, proof } = verdict;
  const gitDir = await findGitDir(checkout, place, record.registration);
  requireOurs(place, worktreePath(place), gitDir);
  await writeRecord(place, { ...record, state: "removing" });
  reached("removal:begun");
  try {
    if (exists(worktreePath(place))) await rename(worktreePath(place), asideFolder(place));
    reached("removal:renamed");
    const before = proof?.files?.reading;
    const now = before && (await lookAgain(before, asideFolder(place)));
    const changed = before ? await changedSince(before, now) : exists(asideFolder(place)) ? ["."] : [];
    const ignored = now && changed.length === 0 ? await ignoredWork(now, record.included) : [];
    if (await gitDirChanged(gitDir, verdict)) changed.push(".git");
    if (exists(worktreePath(place))) changed.push(".");
    if (changed.length > 0) {
      await undoRemoval(place);
      return { changed };
    }

    const { heldBack = [], foreign = [], submodules = [] } = proof?.files ?? {};
    const moving = new Set([...ignored, ...heldBack, ...foreign, ...submodules, ...(proof?.unkept ?? [])]);
    const leftovers = [...moving].filter((path) => !isUnder(parentOf(path), moving));
    await writeRecord(place, { ...record, state: "proven", leftovers });
    reached("removal:confirmed");
    if (worktree) await unregister(checkout, place, worktree.gitDir);
    reached("removal:unregistered");
    if (worktree) forgetScan(worktree.top);
    return { leftovers };
  } catch (error) {
    await undoRemoval(place);
    throw error;
  }
}

async function gitDirChanged(gitDir: string | undefined, verdict: Verdict): Promise<boolean> {
  const { worktree, ownRefs, proof, gitDirStamp } = verdict;
  const now = stampOfGitDir(gitDir);
  if (now.rest !== gitDirStamp.rest) return true;
  if (now.reftable === gitDirStamp.reftable) return false;
  if (!worktree || !proof || !(await namesNothingNew(worktree, ownRefs, proof))) return true;
  // Asking git took a moment.
  return !isDeepStrictEqual(stampOfGitDir(gitDir), now);
}

async function changedSince(before: Reading, now: Reading | undefined): Promise<string[]> {
  if (!now) return [".gitignore or .gitattributes"];
  const foreign = now.layout.foreign.filter((path) => !before.layout.foreign.includes(path));
  return [...(await changedBetween(sheetsOf(before), sheetsOf(now))), ...foreign].map(toText);
}
