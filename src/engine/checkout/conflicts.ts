// Which results conflict with each other, and what a reader needs to see of a merge that conflicts.
import { type GitPath, listGitPaths, toText } from "../git/git-path.ts";
import { conflictedPaths, MARKER_NAMES, type Merge, mergeTrees, overlap, withMarkerNames } from "../git/merge.ts";
import type { Change } from "../git/objects.ts";
import type { Repo } from "../git/repo.ts";
import { NO_INDEX, runGit } from "../git/run.ts";
import { type Hunks, type Landing, LISTED_PATHS, type Rival } from "../outcomes.ts";
import { afterLanding, type PendingResult } from "../results/pending.ts";
import { commonLayer } from "../results/stack.ts";
import { type ApplyPlan, obstaclesOf, planApply } from "./plan.ts";

const CONTEXT_LINES = 2;
const LEFT_IN_TREE = / +Version \w+ of .* left in tree\.$/s;

/** The files in which a plan would conflict only because another result is applied first. Without a common path, no merge runs. */
export async function clashes(repo: Repo, plan: ApplyPlan, other: PendingResult): Promise<GitPath[]> {
  const { trees, difference, result } = other;
  if (!trees || !difference || !overlap(plan.theirs, difference)) return [];
  const common = commonLayer(plan.pending.stack, other.stack);
  // Results of one stack can only conflict in what each adds to the work that they have in common.
  if (common?.base === result.base && common.base === plan.pending.result.base)
    return conflictedPaths(await mergeTrees(repo, { base: common.tree, ours: trees.to, theirs: plan.trees.to }));
  const { trees: rest = plan.trees } = common ? await afterLanding(repo, plan.pending, { stack: other.stack }) : {};
  const own = { base: rest.from, theirs: plan.trees.to };
  if (trees.from === own.base) return conflictedPaths(await mergeTrees(repo, { ...own, ours: trees.to }));
  // What lies between two different bases is neither child's work. So the other result lands first, and then this one.
  const landed = await mergeTrees(repo, { base: trees.from, ours: plan.snapshot.tree, theirs: trees.to });
  const anyway = new Set(plan.conflicts);
  return conflictedPaths(await mergeTrees(repo, { ...own, ours: landed.tree })).filter((path) => !anyway.has(path));
}

/** Says what a plan conflicts with: the checkout, or else some of the `earlier` results that are applied with it. */
export async function describeConflicts(
  repo: Repo,
  plan: ApplyPlan,
  earlier: ApplyPlan[],
): Promise<Partial<Pick<Landing, "conflicts" | "hunks" | "notes" | "obstacles" | "rivals">>> {
  const { merge, pending, changes } = plan;
  const found = { conflicts: listGitPaths(plan.conflicts), obstacles: obstaclesOf(plan) };
  if (!merge?.conflicted.length) return found;
  if (earlier.length === 0) return { ...found, ...(await describeMerge(repo, merge, changes, MARKER_NAMES)) };
  const alone = await planApply(repo, pending, async () => earlier[0].snapshot);
  if (alone.merge?.conflicted.length) return describeConflicts(repo, alone, []);

  const rivalry = (other: ApplyPlan, paths: GitPath[]): Rival => ({
    address: other.pending.child.address,
    paths: listGitPaths(paths),
  });
  const rivals: Rival[] = [];
  for (const other of earlier) {
    const paths = await clashes(repo, alone, other.pending);
    if (paths.length > 0) rivals.push(rivalry(other, paths));
  }
  // Several can be in the way together, although none is alone.
  if (rivals.length === 0) rivals.push(...earlier.map((other) => rivalry(other, conflictedPaths(merge))));
  const names = { ours: rivals.map(({ address }) => address).join(", "), theirs: pending.child.address };
  return { ...found, rivals, ...(await describeMerge(repo, merge, changes, names)) };
}

/** `changes` lead to the merged tree, and `names` are those of its two sides. */
async function describeMerge(repo: Repo, merge: Merge, changes: Change[], names: Record<"ours" | "theirs", string>) {
  const named = (text: string): string => withMarkerNames(text, merge.labels, names);
  const marked = new Set(merge.marked.slice(0, LISTED_PATHS));
  const hunks: Hunks[] = [];
  for (const { path, after } of changes) {
    if (!after || !marked.has(path)) continue;
    const { stdout } = await runGit(repo, ["cat-file", "blob", after.id], { index: NO_INDEX });
    hunks.push({ path: toText(path), text: named(markedParts(stdout.toString(), merge.labels)) });
  }
  // Git describes the tree that it made, which never reaches the checkout.
  const notes = merge.unmarked.slice(0, LISTED_PATHS).map(({ message }) => named(message).replace(LEFT_IN_TREE, ""));
  return { hunks, notes };
}

function markedParts(text: string, { ours, theirs }: Merge["labels"]): string {
  const lines = text.replace(/\r?\n$/, "").split(/\r?\n/);
  const parts: string[] = [];
  let opened = 0;
  for (const [at, line] of lines.entries()) {
    if (line.includes(`< ${ours}`)) opened = at;
    if (!line.includes(`> ${theirs}`)) continue;
    const first = Math.max(0, opened - CONTEXT_LINES);
    parts.push(`@@ near line ${opened + 1}`, lines.slice(first, at + 1 + CONTEXT_LINES).join("\n"));
  }
  return parts.join("\n");
}
