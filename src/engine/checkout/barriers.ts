// Why a result must not be applied or branched now, although it may merge.
import { EngineError } from "../errors.ts";
import { isAncestor } from "../git/commits.ts";
import { listGitPaths } from "../git/git-path.ts";
import { findMarkers } from "../git/merge.ts";
import { positionOf } from "../git/position.ts";
import type { Repo } from "../git/repo.ts";
import type { Barrier } from "../outcomes.ts";
import type { ApplyRecord } from "../results/apply-record.ts";
import type { WorktreeContext } from "../results/context.ts";
import type { Trees } from "../results/presence.ts";
import { exists } from "../system/file-stats.ts";
import { unmergedPaths } from "../working-copy/scan/indexed.ts";
import type { ApplyPlan } from "./plan.ts";

/** Why this plan must not be carried out, whether or not it merges. With `here`, the user accepts where they stand. */
export async function findBarrier(
  repo: Repo,
  { pending: { result, record }, snapshot, trees, changes, conflicts }: ApplyPlan,
  { here = false } = {},
): Promise<Barrier | undefined> {
  if (result.unsettled) return result.unsettled;
  if (changes.length + conflicts.length === 0) return undefined;
  const unmerged = unmergedPaths(snapshot.scanned.cache);
  if (unmerged.length > 0) return { kind: "unmerged-paths", paths: listGitPaths(unmerged) };
  const markers = await markersLeft(repo, trees, record);
  if (markers || here) return markers;

  const [then, now] = [result.position, await positionOf(repo)];
  const places = { began: { branch: then?.branch, head: then?.head }, now: { branch: now.branch, head: now.head } };
  const started = now.operations.find(({ startedAt }) => !then?.operations.some((old) => old.startedAt === startedAt));
  if (started) return { kind: "checkout-operation", operation: started.operation, ...places };
  const sameBranch = now.branch !== undefined && now.branch === then?.branch;
  if (!then?.head || sameBranch || (await isAncestor(repo, then.head, now.head))) return undefined;
  return { kind: "other-branch", ...places };
}

/** A barrier if this change adds conflict markers that a refresh put into the worktree. */
export async function markersLeft(repo: Repo, { from, to }: Trees, record: ApplyRecord): Promise<Barrier | undefined> {
  const paths = await findMarkers(repo, from, to, record.markerLabels);
  return paths.length > 0 ? { kind: "markers-left", paths: listGitPaths(paths) } : undefined;
}

export function barred({ address, own, files }: WorktreeContext, barrier: Barrier): EngineError {
  return new EngineError({ reason: "barred", address, barrier, canRefresh: own && exists(files.folder) });
}
