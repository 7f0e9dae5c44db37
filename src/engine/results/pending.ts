// What a child's latest result brings to the checkout, and which of its changes were brought before.
import { EngineError } from "../errors.ts";
import { patchedTree } from "../git/apply-patch.ts";
import { diffTrees, type Treeish } from "../git/diff.ts";
import type { GitPath } from "../git/git-path.ts";
import { type Difference, differenceOf, withPathsFrom } from "../git/merge.ts";
import type { TreeId } from "../git/objects.ts";
import { openStore } from "../git/open-store.ts";
import { type Repo, RepoOpener } from "../git/repo.ts";
import { absorbedPatchPath, patchPath } from "../storage.ts";
import { allOrThrow } from "../system/async.ts";
import { exists } from "../system/file-stats.ts";
import { digestOf } from "../system/files.ts";
import { type Application, type ApplyRecord, appliedOn, type Moment, readApplyRecord } from "./apply-record.ts";
import type { WorktreeContext } from "./context.ts";
import { type LatestResult, latestResult } from "./latest-result.ts";
import { type IncomingBytes, readIncomingBytes } from "./pending-bytes.ts";
import type { Trees } from "./presence.ts";
import {
  type Addition,
  type Ancestor,
  ancestorOn,
  changedApartFrom,
  commonLayer,
  type LandedStack,
  landedStacks,
  type Stack,
  stackOf,
  supersededPaths,
} from "./stack.ts";
import { readRecord } from "./worktree-record.ts";

export type PendingResult = {
  child: WorktreeContext;
  result: LatestResult;
  record: ApplyRecord;
  /** The changes that have reached the checkout, oldest first. Each starts where the one before it ends. */
  applied: (Trees & { lastSeen?: Moment })[];
  /** When an apply of a whole result, or a refresh, last looked at the checkout. A later apply of a part has its own. */
  lastSeen: Moment | undefined;
  bytes: IncomingBytes;
  /** What the result adds to those. Unset once `git gc` has taken the base, so that only the patch is left. */
  trees?: Trees;
  /** The difference between `trees`. */
  difference?: Difference;
  /** Set if only the `chosen` files are to be applied, of all that the work has `touched`. No apply has brought `unapplied`. */
  selection?: { chosen: Set<GitPath>; touched: GitPath[]; unapplied: GitPath[] };
  /** The result, above those that it builds on. */
  stack: Stack;
  /** The highest result of the stack that has reached the checkout. */
  reached?: { height: number; run: number };
  /** What other children of the stack added to the work that it has in common with them, and applied. */
  above: Addition[];
};

/** Two projects can share a folder of records, and a patch of one might happen to fit the other. */
export async function openCheckoutOf(child: WorktreeContext): Promise<Repo> {
  const [repo, record] = await Promise.all([child.checkout.open(), readRecord(child)]);
  // A checkout that is gone has been moved here.
  if (!record || record.checkout === repo.top || !exists(record.checkout)) return repo;
  const origin = await new RepoOpener(record.checkout).open().catch(() => repo);
  if (origin.commonDir === repo.commonDir) return repo;
  throw new EngineError({ reason: "other-repository", address: child.address, checkout: record.checkout });
}

/** `given` stands in for the latest result. */
export async function readPendingResult(
  repo: Repo,
  child: WorktreeContext,
  given?: LatestResult,
): Promise<PendingResult> {
  let [pending, landed] = await Promise.all([readOwnResult(repo, child, given), landedStacks(child)]);
  for (const other of landed) pending = await afterLanding(repo, pending, other);
  return pending;
}

/** What is left of a result once the checkout has another of its stack. Any other result changes nothing. */
export async function afterLanding(repo: Repo, pending: PendingResult, landed: LandedStack): Promise<PendingResult> {
  const { child, result, record, stack, trees, applied, above } = pending;
  const [common, top] = [commonLayer(stack, landed.stack), landed.stack[landed.stack.length - 1]];
  if (!trees || !common) return pending;
  const ancestor = ancestorOn(repo, common, result.base);
  const [onOwnBase, onTopBase, [topTree, topBase]] = await allOrThrow([
    ancestor,
    top.base === result.base ? ancestor : ancestorOn(repo, common, top.base),
    (await openStore(repo)).treesOf([top.tree, top.base]),
  ]);
  if (!onOwnBase) return pending;
  const part = (start: TreeId, tree: TreeId) => (landed.paths ? withPathsFrom(repo, start, tree, landed.paths) : tree);
  const base = top.base === result.base ? undefined : topBase;
  const added = onTopBase && topTree ? [{ base, from: onTopBase.tree, to: await part(onTopBase.tree, topTree) }] : [];
  const whole =
    common.base === result.base
      ? onOwnBase.tree
      : await withoutAbsorbed(repo, pending, onOwnBase, added, landed.moment);
  // The files that the child's own applies of a part have brought are further along already.
  const ahead = appliedOn(record, result.base).filter(({ run }) => common.name !== child.name || run >= common.run);
  const from = await withPathsFrom(
    repo,
    await part(trees.from, whole),
    trees.from,
    new Set(ahead.flatMap(({ paths }) => paths ?? [])),
  );
  const further = [...above, ...added];
  const { height = -1, run = 0 } = pending.reached ?? {};
  if ((common.height - height || common.run - run) < 0 || from === trees.from) return { ...pending, above: further };
  return {
    ...pending,
    above: further,
    reached: landed.paths ? pending.reached : common,
    applied: [...applied, { from: trees.from, to: from, lastSeen: landed.moment }],
    trees: { from, to: trees.to },
    difference: await differenceOf(repo, from, trees.to),
    ...(common.name === child.name && !landed.paths && { bytes: await readIncomingBytes(child, result.run, [common]) }),
  };
}

/** A refresh that came after an apply has put that into the base, with what it `added` and the user's edits to it. */
async function withoutAbsorbed(
  repo: Repo,
  { child, result }: PendingResult,
  { tree, marked }: Ancestor,
  added: Addition[],
  appliedAt: Moment | undefined,
): Promise<TreeId> {
  if (!appliedAt || appliedAt.atMs > ((await readRecord(child))?.filledAt ?? 0)) return tree;
  const [base = tree] = await (await openStore(repo)).treesOf([result.base]);
  return changedApartFrom(repo, base, tree, [...marked, ...(await supersededPaths(repo, added, base, base))]);
}

/** Goes by the child's own applies. Trees that `git gc` has taken are rebuilt from their patches. */
async function readOwnResult(repo: Repo, child: WorktreeContext, given?: LatestResult): Promise<PendingResult> {
  const [result, record] = await Promise.all([given ?? latestResult(child), readApplyRecord(child)]);
  const applications = appliedOn(record, result.base);
  const absorbed = record.absorbed.find(({ base }) => base === result.base);
  const lastFull = applications.findLastIndex(({ paths }) => !paths);
  const lastSeen = applications[lastFull]?.moment ?? absorbed?.moment;
  const results: Pick<Application, "run" | "tree" | "paths" | "moment">[] = [...applications, result];
  const names = [result.base, absorbed?.from ?? result.base, ...results.map(({ tree }) => tree)];
  const resolving = openStore(repo).then((store) => store.treesOf(names));
  // The trees are nearly always there, so the comparison does not wait to learn that.
  const compared = child.differences.ofResult(repo, (applications.at(-1)?.tree ?? result.base) as Treeish, result.tree);
  const [[base, beforeBase, ...found]] = await Promise.all([resolving, compared.catch(() => {})]);
  const bytes = await readIncomingBytes(child, result.run, applications);
  const stack = await stackOf(child, result);
  const reached = applications[lastFull] && { height: stack.length - 1, run: applications[lastFull].run };
  const pending = { child, result, record, lastSeen, bytes, stack, reached, applied: [], above: [] };
  if (!base) return pending;

  const applied: PendingResult["applied"] = [];
  if (absorbed) {
    const patch = { file: absorbedPatchPath(child, result.base), reverse: true };
    const start = beforeBase ?? (exists(patch.file) ? (await patchedTree(repo, base, [patch])).tree : undefined);
    if (start) applied.push({ from: start, to: base });
  }
  for (const [n, { run, paths, moment }] of results.entries()) {
    const tree = found[n] ?? (await patchedTree(repo, base, [{ file: await wholePatch(child, run) }])).tree;
    if (!tree) throw patchDamaged(child, run);
    const from = applied.at(-1)?.to ?? base;
    const to = paths ? await withPathsFrom(repo, from, tree, new Set(paths)) : tree;
    applied.push({ from, to, lastSeen: n > lastFull ? moment : undefined });
  }
  const trees = applied.pop() as Trees;
  const isCompared = found.every(Boolean) && !applications.at(-1)?.paths;
  const difference = await (isCompared ? compared : differenceOf(repo, trees.from, trees.to));
  return { ...pending, applied, trees, difference };
}

/** A patch that is cut between two files still applies, so only its digest can tell. */
async function wholePatch(child: WorktreeContext, run: number): Promise<string> {
  const file = patchPath(child, run);
  const [record, digest] = await Promise.all([readRecord(child), digestOf(file)]);
  if (digest && (!record || digest === record.results.find((result) => result.run === run)?.patchDigest)) return file;
  throw patchDamaged(child, run);
}

export function patchDamaged(child: WorktreeContext, run: number): EngineError {
  return new EngineError({ reason: "patch-damaged", address: child.address, run, file: patchPath(child, run) });
}

/**
 * Without its base, a result can only be applied as a patch: in place of the one applied before, or else to a checkout
 * that has lost that one. If a file does not fit, nothing changes.
 */
export async function applyWithoutBase(
  repo: Repo,
  { child, result, record }: PendingResult,
  checkout: TreeId,
): Promise<{ trees: Trees; misfits: GitPath[] }> {
  const patch = { file: await wholePatch(child, result.run) };
  const earlier = appliedOn(record, result.base).at(-1);
  const takeBack = earlier && { file: await wholePatch(child, earlier.run), reverse: true };
  const without = (takeBack && (await patchedTree(repo, checkout, [takeBack])).tree) ?? checkout;
  // Where some of the earlier apply remains, the rest may have been taken back on purpose.
  const held = new Set((await diffTrees(repo, checkout, without)).map(({ path }) => path));
  const gone = held.size > 0 ? (earlier?.files ?? []).flatMap(({ path }) => (held.has(path) ? [] : path)) : [];
  const { tree = checkout, misfits = [] } =
    gone.length > 0 ? { misfits: gone } : await patchedTree(repo, without, [patch]);
  return { trees: { from: checkout, to: tree }, misfits };
}
