// Works out what applying a result would do to the checkout as it is now. Writes objects, and no file.
import { diffTrees } from "../../git/diff.ts";
import type { GitPath } from "../../git/git-path.ts";
import { type Difference, differenceOf, findMarkers, type Merge, mergeTrees, overlap } from "../../git/merge.ts";
import type { Change } from "../../git/objects.ts";
import type { Repo } from "../../git/repo.ts";
import { type Survey, surveyAround } from "../rewrite/staging.ts";
import type { Snapshot } from "../snapshot.ts";
import { type Incoming, laidOn, type Trees } from "./incoming.ts";

export type Plan = {
  snapshot: Snapshot;
  trees: Trees;
  /** What the result changes. */
  theirs: Difference;
  /** Unset where no path changed on both sides. */
  merge: Merge | undefined;
  /** What changes in the checkout. After a conflict these files hold markers. */
  changes: Change[];
  surveyed: Survey;
  /** The paths that keep the result out: those that do not merge, and those with an obstacle. */
  conflicts: GitPath[];
};

export async function planLanding(repo: Repo, incoming: Incoming, scan: () => Promise<Snapshot>): Promise<Plan> {
  const known = incoming.difference;
  const planned = await surveyAround(repo, known?.files ?? [], async () => {
    const snapshot = await scan();
    const { trees, misfits } = incoming.trees
      ? { trees: incoming.trees, misfits: [] }
      : await laidOn(repo, incoming, snapshot.tree);
    const theirs = known ?? (await differenceOf(repo, trees.from, trees.to));
    const ours = await differenceOf(repo, trees.from, snapshot.tree);
    const sides = { base: trees.from, ours: snapshot.tree, theirs: trees.to };
    const merge = overlap(ours, theirs) ? await mergeTrees(repo, sides) : undefined;
    const changes = merge ? await diffTrees(repo, snapshot.tree, merge.tree) : theirs.files;
    return { snapshot, trees, theirs, merge, changes, misfits };
  });
  const { merge, surveyed, misfits } = planned;
  if (misfits.length > 0) surveyed.obstacles.set("base-gone", misfits);
  // Git names a file that it would move aside after one of the two sides.
  const aside = merge ? new RegExp(`~(${merge.labels.ours}|${merge.labels.theirs})(_\\d+)?$`) : "";
  const unmerged = (merge?.conflicted ?? []).map((path) => path.replace(aside, "") as GitPath);
  return { ...planned, conflicts: [...unmerged, ...[...surveyed.obstacles.values()].flat()] };
}

/** The files in which the result still holds conflict markers from a refresh. */
export function markersLeft(repo: Repo, { record }: Incoming, { from, to }: Trees): Promise<GitPath[]> {
  return findMarkers(repo, from, to, record.markerLabels);
}
