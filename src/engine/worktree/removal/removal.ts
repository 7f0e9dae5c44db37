import { rename } from "node:fs/promises";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { explained } from "../../errors.ts";
import { type GitPath, isUnder, parentOf, toText } from "../../git/git-path.ts";
import { type KeepReason, type Kept, listPaths, type Removal, type Removed } from "../../outcomes.ts";
import type { WorktreeContext } from "../../results/context.ts";
import { checkResultFiles, flushResultFiles, rewriteResultFiles } from "../../results/saved-results.ts";
import { readRecord, writeRecord } from "../../results/worktree-record.ts";
import { allOrThrow, type OperationOptions } from "../../system/async.ts";
import { crashPoint } from "../../system/crash-points.ts";
import { exists } from "../../system/file-stats.ts";
import { rescanAt, type ScanResult } from "../../working-copy/scan/scan.ts";
import { changedBetween, statTablesOf } from "../../working-copy/scan/stat-changes.ts";
import type { WithSpares } from "../creation/spares.ts";
import { placeOf, worktreePath } from "../place/locate.ts";
import { ignoredWork } from "../work/ignored.ts";
import { findGitDir, unregister, withWorktreeList } from "../work/registration.ts";
import { ignoredInSubmodules, type UnchangedSubmodule } from "../work/submodule-changes.ts";
import { describeLeftovers, finishRemoval } from "./finish.ts";
import { type Proof, prove, refsUnchanged } from "./proof.ts";
import { recoverWorktree, undoRemoval } from "./recovery.ts";
import { salvage } from "./salvage.ts";
import { findRemovalTarget, type RemovalTarget, requireOurs, stampOfGitDir } from "./target.ts";

export type RemoveOptions = OperationOptions & { salvage?: boolean };

type Verdict = RemovalTarget & { proof: Proof | undefined; reasons: KeepReason[]; toRewrite: number[] };

async function judge(child: WorktreeContext, { salvage, ...options }: RemoveOptions): Promise<Verdict> {
  const target = await findRemovalTarget(child);
  const { checkout, worktree, results } = target;
  const [proof, damaged] = await allOrThrow([
    worktree && prove({ ...target, worktree }, { ...options, write: salvage }),
    checkResultFiles(checkout, child, results),
  ]);
  // A damaged patch of the session's own child is written again from its ref.
  const reasons: KeepReason[] = [...(proof?.reasons ?? []), ...(child.own ? [] : damaged)];
  if (!target.baseKnown) reasons.push({ kind: "base-unknown" });
  return { ...target, proof, reasons, toRewrite: damaged.flatMap((reason) => ("run" in reason ? reason.run : [])) };
}

const kept = (child: WorktreeContext, reasons: KeepReason[]): Kept => ({
  outcome: "kept",
  worktreePath: worktreePath(child),
  reasons,
});

const removed = (leftovers: Removed["leftovers"], salvaged: string[]): Removed => ({
  outcome: "removed",
  salvaged,
  ...(leftovers && { leftovers }),
});

/** Why `removeWorktree` would keep the worktree, if it would. It removes and saves nothing. */
export async function whyKept(child: WorktreeContext, options: OperationOptions = {}): Promise<Kept | undefined> {
  try {
    // The removal itself finishes or undoes these first.
    if (((await readRecord(child))?.state ?? "ready") !== "ready") return undefined;
    const { reasons } = await judge(child, options);
    return reasons.length > 0 ? kept(child, reasons) : undefined;
  } catch (error) {
    options.signal?.throwIfAborted();
    throw explained(error, "remove", child.name);
  }
}

/** Removes a worktree and its refs, if that provably loses nothing. */
export async function removeWorktree(child: WithSpares, options: RemoveOptions = {}): Promise<Removal> {
  try {
    const stored = await readRecord(child);
    if (stored && (await recoverWorktree(child)) !== "ready")
      return removed(await describeLeftovers(child, stored), []);
    const verdict = await judge(child, options);
    const { checkout, worktree, record, proof, results, reasons } = verdict;
    crashPoint("removal:proved");
    // A lock is the user's word, and nothing that could be saved.
    if (options.salvage ? reasons.some(({ kind }) => kind === "locked") : reasons.length > 0)
      return kept(child, reasons);

    for (const result of results.filter(({ run }) => verdict.toRewrite.includes(run))) {
      await rewriteResultFiles(checkout, child, record.origin, result);
    }
    const salvaged =
      worktree && proof && reasons.length > 0 ? await salvage(child, { ...verdict, worktree }, proof) : [];
    await flushResultFiles(child, results);
    crashPoint("removal:saved");

    const outcome = await withWorktreeList(checkout, child, options.signal, () => detach(child, verdict));
    if ("changed" in outcome)
      return kept(child, [{ kind: "changed-during-removal", paths: listPaths(outcome.changed) }]);
    const leftovers = await finishRemoval(checkout, child, { ...record, leftovers: outcome.leftovers }, verdict.refs);
    return removed(leftovers, salvaged);
  } catch (error) {
    options.signal?.throwIfAborted();
    throw explained(error, "remove", child.name);
  }
}

/** Moves the folder out of any writer's way, checks that the proof still holds, and has git forget the worktree. */
async function detach(
  child: WorktreeContext,
  verdict: Verdict,
): Promise<{ changed: string[] } | { leftovers: GitPath[] }> {
  const { checkout, worktree, record, proof } = verdict;
  const { path, aside } = placeOf(child);
  const gitDir = await findGitDir(checkout, child, record.registration);
  requireOurs(child, path, gitDir);
  await writeRecord(child, { ...record, state: "removing" });
  crashPoint("removal:begun");
  try {
    if (exists(path)) await rename(path, aside);
    crashPoint("removal:renamed");
    const before = proof?.files?.scanned;
    const now = before && (await rescanAt(before, aside));
    const changed = before ? await changedSince(before, now) : exists(aside) ? ["."] : [];
    const ignored = now && changed.length === 0 ? await ignoredWork(now, record.included) : [];
    const inSubmodules = await rescanSubmodules(proof?.submodules.unchanged ?? [], aside);
    changed.push(...inSubmodules.changed);
    if (await gitDirChanged(gitDir, verdict)) changed.push(".git");
    if (exists(path)) changed.push(".");
    if (changed.length > 0) {
      await undoRemoval(child);
      return { changed };
    }

    const { heldBack = [], foreign = [] } = proof?.files ?? {};
    const submodules = [...(proof?.submodules.changed ?? []), ...inSubmodules.ignored];
    const moving = new Set([...ignored, ...heldBack, ...foreign, ...submodules, ...(proof?.unkept ?? [])]);
    const leftovers = [...moving].filter((each) => !isUnder(parentOf(each), moving));
    await writeRecord(child, { ...record, state: "proven", leftovers });
    crashPoint("removal:confirmed");
    if (worktree) await unregister(checkout, worktree);
    crashPoint("removal:unregistered");
    child.files.scan.forget();
    return { leftovers };
  } catch (error) {
    await undoRemoval(child);
    throw error;
  }
}

/** What changed since the proof in the submodules that it let go, and the ignored files to set aside from them. */
async function rescanSubmodules(
  submodules: UnchangedSubmodule[],
  top: string,
): Promise<{ changed: string[]; ignored: GitPath[] }> {
  const rescanned: UnchangedSubmodule[] = [];
  for (const submodule of submodules) {
    const folder = toText(submodule.path);
    const scanned = await rescanAt(submodule.scanned, join(top, folder));
    const changed = (await changedSince(submodule.scanned, scanned)).map((path) => `${folder}/${path}`);
    if (!scanned || changed.length > 0) return { changed, ignored: [] };
    rescanned.push({ ...submodule, scanned });
  }
  return { changed: [], ignored: await ignoredInSubmodules(rescanned) };
}

async function gitDirChanged(gitDir: string | undefined, verdict: Verdict): Promise<boolean> {
  const { worktree, ownRefs, proof, gitDirStamp } = verdict;
  const now = stampOfGitDir(gitDir);
  if (now.rest !== gitDirStamp.rest) return true;
  if (now.reftable === gitDirStamp.reftable) return false;
  if (!worktree || !proof || !(await refsUnchanged(worktree, ownRefs, proof))) return true;
  // Asking git took a moment.
  return !isDeepStrictEqual(stampOfGitDir(gitDir), now);
}

async function changedSince(before: ScanResult, now: ScanResult | undefined): Promise<string[]> {
  if (!now) return [".gitignore or .gitattributes"];
  const foreign = now.layout.foreign.filter((path) => !before.layout.foreign.includes(path));
  return [...(await changedBetween(statTablesOf(before), statTablesOf(now))), ...foreign].map(toText);
}
