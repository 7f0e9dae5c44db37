// Works out what applying a result would do to the checkout as it is now. Writes objects, and no file.

import { diffTrees } from "../git/diff.ts";
import { type GitPath, isUnder, listGitPaths, nameOf, nulFields, nulTerminated, upwardsFrom } from "../git/git-path.ts";
import {
  conflictedPaths,
  type Difference,
  differenceOf,
  editTree,
  hasMergeDrivers,
  type Merge,
  mergeTrees,
  overlap,
} from "../git/merge.ts";
import type { Change, TreeId } from "../git/objects.ts";
import type { Repo } from "../git/repo.ts";
import { NO_INDEX, runGit } from "../git/run.ts";
import type { Landing } from "../outcomes.ts";
import { applyWithoutBase, type PendingResult } from "../results/pending.ts";
import { landBytes } from "../results/pending-bytes.ts";
import { presenceOf, type Trees } from "../results/presence.ts";
import { narrowed } from "../results/selection.ts";
import { type Standing, standingOf } from "../results/standing.ts";
import { allOrThrow } from "../system/async.ts";
import { isRuleFile } from "../working-copy/scan/list-jobs.ts";
import type { StoredTree } from "../working-copy/snapshot.ts";
import { checkDisk, type DiskCheck, lookAround } from "../working-copy/update/disk-check.ts";
import { withUnchanged } from "../working-copy/update/hidden-content.ts";

/** What a result does to the checkout's tree. */
type TreePlan = {
  /** As far as it is selected. */
  pending: PendingResult;
  /** Its tree holds the results that come before this one. */
  snapshot: StoredTree;
  standing: Standing;
  /** From the ancestor of the merge to the result. */
  trees: Trees;
  /** What differs between those. */
  theirs: Difference;
  /** Unset where no path changed on both sides. */
  merge: Merge | undefined;
  /** What changes in the checkout. After a conflict these files hold markers. */
  changes: Change[];
  /** The files that a patch without its base does not fit. */
  misfits: GitPath[];
};

export type ApplyPlan = TreePlan & {
  diskCheck: DiskCheck;
  /** The paths that keep the result out: those that do not merge, and those with an obstacle. */
  conflicts: GitPath[];
  /** Set if its files depend on what an earlier result writes. It must be planned again once that is on disk. */
  waits: boolean;
};

export async function planApply(
  repo: Repo,
  pending: PendingResult,
  scan: () => Promise<StoredTree>,
): Promise<ApplyPlan> {
  return (await planApplies(repo, [pending], scan))[0];
}

/** Plans each result on the tree that those before it leave, from one scan. It ends with the first that conflicts. */
export async function planApplies(
  repo: Repo,
  pendings: PendingResult[],
  scan: () => Promise<StoredTree>,
): Promise<ApplyPlan[]> {
  const expected = pendings.flatMap(({ difference }) => difference?.files ?? []);
  const { planned, seen } = await lookAround(repo, expected, async () => {
    const snapshot = await scan();
    const planned: TreePlan[] = [];
    const ours = changesOfCheckout(repo, snapshot.tree, planned);
    for (const pending of pendings) {
      const last = planned.at(-1);
      if (last?.merge?.conflicted.length) break;
      const tree = last ? await treeAfter(repo, last) : snapshot.tree;
      planned.push(await planTree(repo, pending, { ...snapshot, tree }, ours));
    }
    return { planned, changes: planned.flatMap(({ changes }) => changes) };
  });
  const written = new Set<GitPath>();
  const plans = await allOrThrow(
    planned.map((plan) => {
      const above = new Set(written.values().flatMap(upwardsFrom));
      const own = plan.changes.filter(({ path }) => !above.has(path) && !isUnder(path, written));
      const waits = own.length < plan.changes.length || written.values().some((path) => isRuleFile(nameOf(path)));
      for (const { path } of plan.changes) written.add(path);
      return checkDisk(repo, own, seen).then((diskCheck) => withObstacles(repo, plan, diskCheck, waits));
    }),
  );
  return plans.slice(0, plans.findIndex(({ conflicts }) => conflicts.length > 0) + 1 || undefined);
}

/** The checkout's tree once the plan is carried out. */
export async function treeAfter(repo: Repo, { snapshot, merge, trees, theirs }: TreePlan): Promise<TreeId> {
  return merge?.tree ?? (snapshot.tree === trees.from ? trees.to : editTree(repo, snapshot.tree, theirs.files));
}

/** Gives at least all that differs between `from` and `onto`, which is the checkout's tree after the plans so far. */
type Ours = (from: TreeId, onto: TreeId) => Promise<Difference>;

/** Git is asked once for each base, as long as the plans only put files side by side. */
function changesOfCheckout(repo: Repo, checkout: TreeId, planned: TreePlan[]): Ours {
  const sinceBase = new Map<TreeId, Difference>();
  return async (from, onto) => {
    // Deletions can together empty a folder that none of them names.
    if (planned.some(({ merge, theirs }) => merge || theirs.files.some(({ after }) => !after)))
      return differenceOf(repo, from, onto);
    const users = sinceBase.get(from) ?? (await differenceOf(repo, from, checkout));
    sinceBase.set(from, users);
    const all = from === onto ? [] : [users, ...planned.map(({ theirs }) => theirs)];
    return { files: all.flatMap(({ files }) => files), folders: all.flatMap(({ folders }) => folders) };
  };
}

async function planTree(repo: Repo, whole: PendingResult, snapshot: StoredTree, ours: Ours): Promise<TreePlan> {
  const pending = await narrowed(repo, whole, snapshot.tree);
  const { trees: fresh, misfits } = pending.trees
    ? { trees: pending.trees, misfits: [] }
    : await applyWithoutBase(repo, pending, snapshot.tree);
  const standing = await standingOf(repo, pending, fresh.from, snapshot);
  const { from, onto } = standing;
  const trees = { from, to: fresh.to };
  const known = pending.difference;
  const theirs = known && from === fresh.from ? known : await differenceOf(repo, from, trees.to);
  const needsMerge = onto !== snapshot.tree || (theirs.files.length > 0 && overlap(await ours(from, onto), theirs));
  const merge = needsMerge ? await mergeTrees(repo, { base: from, ours: onto, theirs: trees.to }) : undefined;
  const merged = merge ? await diffTrees(repo, snapshot.tree, merge.tree) : theirs.files;
  const changes = withUnchanged(merged, pending.bytes.paths, snapshot);
  return { pending, snapshot, standing, trees, theirs, merge, changes, misfits };
}

async function withObstacles(repo: Repo, planned: TreePlan, checked: DiskCheck, waits: boolean): Promise<ApplyPlan> {
  const { pending, snapshot, theirs, merge, misfits } = planned;
  // A filter may refuse a file with conflict markers, and none of these files will be written.
  const diskCheck = merge?.conflicted.length ? checked : await landBytes(repo, checked, snapshot, pending.bytes);
  // To the merge, a file that the snapshot leaves out looks deleted.
  const unstored = new Set([...snapshot.secrets, ...snapshot.leftOut]);
  const hidden = theirs.files.filter(({ path, before }) => before && unstored.has(path));
  const edited = new Set(hidden.flatMap(({ path, after }) => (after ? path : [])));
  const inTheWay = new Set([...(diskCheck.obstacles.get("in-the-way") ?? []), ...hidden.map(({ path }) => path)]);
  for (const [kind, paths] of [
    ["in-the-way", inTheWay.difference(edited)],
    ["unstored", edited],
  ] as const) {
    if (paths.size > 0) diskCheck.obstacles.set(kind, [...paths]);
    else diskCheck.obstacles.delete(kind);
  }
  if (misfits.length > 0) diskCheck.obstacles.set("base-gone", misfits);
  return {
    ...planned,
    merge: merge && {
      ...merge,
      unmarked: merge.unmarked.filter(({ paths }) => !paths.every((path) => edited.has(path))),
    },
    diskCheck,
    waits,
    changes: waits ? planned.changes : diskCheck.changes,
    conflicts: [...(merge ? conflictedPaths(merge) : []), ...[...diskCheck.obstacles.values()].flat()],
  };
}

export const obstaclesOf = ({ diskCheck }: ApplyPlan): Landing["obstacles"] =>
  [...diskCheck.obstacles].map(([kind, paths]) => ({ kind, paths: listGitPaths(paths) }));

/** The paths in which a merge driver left out some of the result's change without a conflict. */
export async function droppedByDrivers(repo: Repo, { merge, trees }: ApplyPlan): Promise<GitPath[]> {
  if (!merge || !hasMergeDrivers(repo)) return [];
  const plain = await mergeTrees(repo, merge.sides, { drivers: false });
  const decided = new Set((await diffTrees(repo, plain.tree, merge.tree)).map(({ path }) => path));
  const { gone, edited } = await presenceOf(repo, trees, merge.tree);
  const paths = [...gone.union(edited).intersection(decided)];
  // Git's own `union` driver keeps the lines of both sides.
  const input = nulTerminated(paths);
  const fields = nulFields(
    (await runGit(repo, ["check-attr", "--stdin", "-z", "merge"], { input, index: NO_INDEX })).stdout,
  );
  return paths.filter((_, n) => fields[n * 3 + 2] !== "union");
}
