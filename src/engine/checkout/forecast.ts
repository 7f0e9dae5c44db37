import { listPaths } from "../../contract/paths.ts";
import { toText } from "../git/git-path.ts";
import { mergeTrees, overlap } from "../git/merge.ts";
import type { Repo } from "../git/repo.ts";
import type { Forecast } from "../outcomes.ts";
import { type Incoming, openCheckoutOf, readIncoming } from "../results/incoming.ts";
import { snapshotFor } from "../results/standing.ts";
import { applyRecordPath, type Place, worktreeRecordPath } from "../storage.ts";
import { stampOf } from "../system/file-stats.ts";
import { withCheckoutLock } from "../working-copy/working-copy.ts";
import { findBarrier, type Plan, planLanding } from "./plan.ts";

/** What each child would bring, by its folder. Every forecast asks this of every other child. */
const remembered = new Map<string, { stamp: string; incoming: Promise<Incoming> }>();

export const forgetForecasts = (): void => remembered.clear();

/**
 * Whether a child's latest result would merge into the checkout, and which of the others it would not merge with.
 * The checkout is as it is now, or as a scan saw it after the `performance.now()` of `since`.
 */
export async function forecast(place: Place, others: Place[], since?: number): Promise<Forecast> {
  const asked = new Set([place, ...others].map(({ folder }) => folder));
  for (const folder of remembered.keys()) if (!asked.has(folder)) remembered.delete(folder);

  const empty: Forecast = { state: "empty", conflicts: listPaths([]), conflictsWith: [] };
  const repo = await openCheckoutOf(place);
  const incoming = await incomingOf(repo, place);
  const { applied, difference, bytes, result } = incoming;
  if (applied.length + bytes.paths.length === 0 && difference?.files.length === 0 && !result.unsettled) return empty;
  // A forecast writes no file, so unlike an apply it need not look at the files before the scan.
  const snapshot = await withCheckoutLock(repo, place, undefined, () => snapshotFor(repo, incoming, { since }));
  const plan = await planLanding(repo, incoming, async () => snapshot);
  const barrier = await findBarrier(repo, incoming, plan);
  const conflicts = [...plan.conflicts.map(toText), ...(barrier && "paths" in barrier ? barrier.paths.paths : [])];
  if (!barrier && conflicts.length + plan.changes.length === 0) return empty;

  const conflictsWith: string[] = [];
  for (const other of others) {
    // A result that cannot be read cannot be applied either.
    const theirs = await incomingOf(repo, other).catch(() => undefined);
    if (theirs && (await clashes(repo, plan, theirs))) conflictsWith.push(other.name);
  }
  const state = barrier || conflicts.length > 0 ? "conflict" : "clean";
  return { state, conflicts: listPaths(conflicts), conflictsWith, ...(barrier && { barrier }) };
}

function incomingOf(repo: Repo, place: Place): Promise<Incoming> {
  const stamp = [worktreeRecordPath(place), applyRecordPath(place)].map(stampOf).join();
  const known = remembered.get(place.folder);
  if (known?.stamp === stamp) return known.incoming;
  const incoming = readIncoming(repo, place);
  remembered.set(place.folder, { stamp, incoming });
  incoming.catch(() => remembered.delete(place.folder));
  return incoming;
}

async function clashes(repo: Repo, plan: Plan, { trees, difference }: Incoming): Promise<boolean> {
  if (!trees || !difference || !overlap(plan.theirs, difference)) return false;
  const own = { base: plan.trees.from, theirs: plan.trees.to };
  if (trees.from === own.base) return (await mergeTrees(repo, { ...own, ours: trees.to })).conflicted.length > 0;
  // What lies between two different bases is neither child's work. So the other result lands first, and then this one.
  const landed = await mergeTrees(repo, { base: trees.from, ours: plan.snapshot.tree, theirs: trees.to });
  const { conflicted } = await mergeTrees(repo, { ...own, ours: landed.tree });
  const anyway = new Set(plan.merge?.conflicted);
  return conflicted.some((path) => !anyway.has(path));
}
