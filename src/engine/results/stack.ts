// Children that started on another's result. Such a child shares that one's base, and its results hold the work of both.
// So whichever of them is applied, the checkout gets the work that they have in common, and that counts for all of them.
import { readdirSync } from "node:fs";
import { basename } from "node:path";
import * as v from "valibot";
import { diffTrees } from "../git/diff.ts";
import { type GitPath, isUnder, upwardsFrom } from "../git/git-path.ts";
import { conflictedPaths, editTree, mergeTrees } from "../git/merge.ts";
import type { CommitId, TreeId } from "../git/objects.ts";
import { openStore } from "../git/open-store.ts";
import type { Repo } from "../git/repo.ts";
import { commitId, count, treeId } from "../git/schemas.ts";
import { type ChildFolder, childFolder, NAME_PATTERN, projectOf, stackPath, stacksFolder } from "../storage.ts";
import { exists } from "../system/file-stats.ts";
import { writeDurably } from "../system/files.ts";
import { readJsonRecord } from "../system/json-record.ts";
import { type Moment, readApplyRecord, sinceLastFullApply } from "./apply-record.ts";
import { presenceOf, type Trees } from "./presence.ts";

const VERSION = 1;

const layer = v.object({
  name: v.pipe(v.string(), v.regex(NAME_PATTERN)),
  run: count,
  commit: commitId,
  tree: treeId,
  base: commitId,
});

/** One result in a stack. */
export type Layer = Omit<v.InferOutput<typeof layer>, "commit"> & { commit?: CommitId };

/** A result and all that it builds on, from the bottom up. */
export type Stack = Layer[];

/** A stack that has reached the checkout, or only these `paths` of it. */
export type LandedStack = { stack: Stack; moment?: Moment; paths?: Set<GitPath> };

/** What another child added to the work that both have in common. `base` is set if a refresh has parted their bases. */
export type Addition = Trees & { base?: TreeId };

/** The results that a child started on. Empty for one that started on the checkout. */
export async function layersBelow(child: ChildFolder): Promise<Stack> {
  if (!exists(stackPath(child))) return [];
  const schema = v.object({ below: v.array(layer) });
  return (await readJsonRecord(stackPath(child), { version: VERSION, schema }))?.below ?? [];
}

export async function writeLayersBelow(child: ChildFolder, below: Stack): Promise<void> {
  await writeDurably(stackPath(child), `${JSON.stringify({ version: VERSION, below })}\n`);
}

export async function stackOf(
  child: ChildFolder,
  { run, tree, base }: { run: number; tree: string; base: string },
): Promise<Stack> {
  return [...(await layersBelow(child)), { name: child.name, run, tree: tree as TreeId, base: base as CommitId }];
}

/** The other children whose results build on the same first child as this one's. */
export async function stackedWith(child: ChildFolder): Promise<ChildFolder[]> {
  if (!exists(stacksFolder(child))) return [];
  const named = (name: string) => childFolder(projectOf(child), { sessionId: child.sessionId, name });
  const bottomOf = async (name: string) => (await layersBelow(named(name)))[0]?.name ?? name;
  const bottom = await bottomOf(child.name);
  const names = new Set([bottom]);
  for (const name of readdirSync(stacksFolder(child)).map((file) => basename(file, ".json"))) {
    // A record that cannot be read is reported when its own child is applied.
    if (NAME_PATTERN.test(name) && (await bottomOf(name).catch(() => name)) === bottom) names.add(name);
  }
  return [...names].filter((name) => name !== child.name).map(named);
}

/** What the other children of a stack have applied. */
export async function landedStacks(child: ChildFolder): Promise<LandedStack[]> {
  const landed: LandedStack[] = [];
  for (const other of await stackedWith(child)) {
    const all = (await readApplyRecord(other).catch(() => undefined))?.applications.filter(({ whole }) => whole) ?? [];
    for (const each of sinceLastFullApply(all))
      landed.push({ stack: await stackOf(other, each), moment: each.moment, paths: each.paths && new Set(each.paths) });
  }
  return landed;
}

/** The latest result that both stacks hold, and its height in them. */
export function commonLayer(one: Stack, other: Stack): (Layer & { height: number }) | undefined {
  const height = one.findLastIndex(({ name }, n) => name === other[n]?.name);
  if (height < 0) return undefined;
  return { ...(one[height].run <= other[height].run ? one : other)[height], height };
}

/** The ancestor for a merge. Like git's own virtual ancestor, it has conflict markers in the `marked` files. */
export type Ancestor = { tree: TreeId; marked: GitPath[] };

/** A result merged onto `base`, which prevails where no markers can show a conflict. Unset once `git gc` has taken a tree. */
export async function ancestorOn(repo: Repo, layer: Layer, base: CommitId): Promise<Ancestor | undefined> {
  const isOnBase = layer.base === base;
  const [theirs, old, ours] = await (await openStore(repo)).treesOf([
    layer.tree,
    ...(isOnBase ? [] : [layer.base, base]),
  ]);
  if (isOnBase) return theirs && { tree: theirs, marked: [] };
  if (!old || !ours || !theirs) return undefined;
  const merge = await mergeTrees(repo, { base: old, ours, theirs });
  const unmarked = new Set([...merge.conflicted, ...conflictedPaths(merge)]).difference(new Set(merge.marked));
  return { tree: await changedApartFrom(repo, ours, merge.tree, [...unmarked]), marked: merge.marked };
}

/** `to`, with these paths as `from` has them. A file and a folder of one name count as one path. */
export async function changedApartFrom(repo: Repo, from: TreeId, to: TreeId, paths: GitPath[]): Promise<TreeId> {
  if (paths.length === 0) return to;
  const [left, above] = [new Set(paths), new Set(paths.values().flatMap(upwardsFrom))];
  const changes = (await diffTrees(repo, from, to)).filter(({ path }) => !above.has(path) && !isUnder(path, left));
  return editTree(repo, from, changes);
}

/** The other children whose applies have brought all of this result. */
export async function appliedWith(child: ChildFolder, result: Omit<Layer, "name">): Promise<string[]> {
  const holdsResult = ({ name, run, tree, base }: Layer) =>
    name === child.name && (run === result.run || (tree === result.tree && base === result.base));
  return (await landedStacks(child)).flatMap(({ stack, paths }) =>
    !paths && stack.some(holdsResult) ? stack[stack.length - 1].name : [],
  );
}

/**
 * The paths that another child of the stack changed further, and that the checkout holds in that form. A change to them
 * from lower in the stack is then neither missing nor edited. `start` is where both began.
 */
export async function supersededPaths(
  repo: Repo,
  above: Addition[],
  start: TreeId,
  checkout: TreeId,
): Promise<GitPath[]> {
  const superseded: GitPath[] = [];
  for (const { base = start, from, to } of above) {
    const { paths, held, gone, edited } = await presenceOf(repo, { from: base, to }, checkout);
    if (paths.length > 0 && held.size + edited.size === 0) continue;
    const lacking = gone.union(edited);
    for (const { path } of await diffTrees(repo, from, to)) if (!lacking.has(path)) superseded.push(path);
  }
  return superseded;
}
