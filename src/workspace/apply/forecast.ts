import { listPaths } from "../../contract/paths.ts";
import type { Forecast } from "../../contract/worktrees.ts";
import { differenceOf, mergeTrees, overlap } from "../../git/merge.ts";
import type { Repo } from "../../git/repo.ts";
import type { Place } from "../places.ts";
import { listGitPaths } from "../rewrite/path-lists.ts";
import { openCheckoutOf, readIncoming } from "./incoming.ts";
import { markersLeft, type Plan, planLanding } from "./landing.ts";
import { workState } from "./work-state.ts";

/** Whether a child's latest result would merge into the checkout now, and which of the others it would not merge with. */
export async function forecast(place: Place, others: Place[]): Promise<Forecast> {
  const empty: Forecast = { state: "empty", conflicts: listPaths([]), conflictsWith: [] };
  if ((await workState(place)) !== "unapplied") return empty;
  const repo = await openCheckoutOf(place);
  const incoming = await readIncoming(repo, place);
  const plan = await planLanding(repo, incoming);
  const conflicts = [...plan.conflicts, ...(await markersLeft(repo, incoming, plan.trees))];
  if (conflicts.length + plan.changes.length === 0) return empty;

  const conflictsWith: string[] = [];
  for (const other of others) {
    if ((await workState(other)) === "unapplied" && (await clashes(repo, plan, other))) conflictsWith.push(other.name);
  }
  return { state: conflicts.length > 0 ? "conflict" : "clean", conflicts: listGitPaths(conflicts), conflictsWith };
}

async function clashes(repo: Repo, plan: Plan, other: Place): Promise<boolean> {
  const { trees } = await readIncoming(repo, other);
  if (!trees || !overlap(plan.theirs, await differenceOf(repo, trees.from, trees.to))) return false;
  const own = { base: plan.trees.from, theirs: plan.trees.to };
  if (trees.from === own.base) return (await mergeTrees(repo, { ...own, ours: trees.to })).conflicted.length > 0;
  // What lies between two different bases is neither child's work. So the other result lands first, and then this one.
  const landed = await mergeTrees(repo, { base: trees.from, ours: plan.snapshot.tree, theirs: trees.to });
  const { conflicted } = await mergeTrees(repo, { ...own, ours: landed.tree });
  const anyway = new Set(plan.merge?.conflicted);
  return conflicted.some((path) => !anyway.has(path));
}
