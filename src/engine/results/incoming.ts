// What a child's latest result brings to the checkout, and which of its changes were brought before.
import { CrewError } from "../../contract/errors.ts";
import { patchedTree } from "../git/apply-patch.ts";
import type { Treeish } from "../git/diff.ts";
import type { GitPath } from "../git/git-path.ts";
import { type Difference, differenceOf } from "../git/merge.ts";
import type { TreeId } from "../git/objects.ts";
import { openStore } from "../git/open-store.ts";
import { openRepo, type Repo } from "../git/repo.ts";
import { absorbedPatchPath, type Place, patchPath } from "../storage.ts";
import { exists } from "../system/file-stats.ts";
import { type ApplyRecord, appliedOn, type Moment, readApplyRecord } from "./apply-record.ts";
import { type IncomingBytes, readIncomingBytes } from "./incoming-bytes.ts";
import { type LatestResult, latestResult } from "./latest-result.ts";
import type { Trees } from "./presence.ts";
import { digestOf } from "./result-files.ts";
import { readRecord } from "./worktree-record.ts";

export type Incoming = {
  place: Place;
  result: LatestResult;
  record: ApplyRecord;
  /** The changes that have reached the checkout, oldest first. Each starts where the one before it ends. */
  applied: Trees[];
  /** When an apply or a refresh last looked at the checkout. */
  lastSeen: Moment | undefined;
  bytes: IncomingBytes;
  /** What the result adds to those. Unset once `git gc` has taken the base, so that only the patch is left. */
  trees?: Trees;
  /** Between those trees. */
  difference?: Difference;
};

/** Two projects can share a folder of records, and a patch of one might happen to fit the other. */
export async function openCheckoutOf(place: Place): Promise<Repo> {
  const [repo, record] = await Promise.all([openRepo(place.checkout), readRecord(place)]);
  // A checkout that is gone has been moved here.
  if (!record || record.checkout === repo.top || !exists(record.checkout)) return repo;
  const origin = await openRepo(record.checkout).catch(() => repo);
  if (origin.commonDir === repo.commonDir) return repo;
  const message = `${place.name} worked on another repository. Start Pi in ${record.checkout} to use its result.`;
  throw new CrewError({ code: "WORKSPACE_UNAVAILABLE", reason: "other-repository", message });
}

/** `given` stands in for the latest result. Trees that `git gc` has taken are rebuilt from their patches. */
export async function readIncoming(repo: Repo, place: Place, given?: LatestResult): Promise<Incoming> {
  const [result, record] = await Promise.all([given ?? latestResult(place), readApplyRecord(place)]);
  const applications = appliedOn(record, result.base);
  const absorbed = record.absorbed.find(({ base }) => base === result.base);
  const lastSeen = applications.at(-1)?.moment ?? absorbed?.moment;
  const results = [...applications, result];
  const names = [result.base, absorbed?.from ?? result.base, ...results.map(({ tree }) => tree)];
  const resolving = openStore(repo).then((store) => store.treesOf(names));
  // The trees are nearly always there, so the comparison does not wait to learn that.
  const compared = differenceOf(repo, (applications.at(-1)?.tree ?? result.base) as Treeish, result.tree);
  const [[base, beforeBase, ...found]] = await Promise.all([resolving, compared.catch(() => {})]);
  const bytes = await readIncomingBytes(place, result.run, applications.at(-1)?.run);
  const incoming = { place, result, record, lastSeen, bytes, applied: [] };
  if (!base) return incoming;

  const chain = [base];
  if (absorbed) {
    const patch = { file: absorbedPatchPath(place, result.base), reverse: true };
    const start = beforeBase ?? (exists(patch.file) ? (await patchedTree(repo, base, [patch])).tree : undefined);
    if (start) chain.unshift(start);
  }
  for (const [n, { run }] of results.entries()) {
    const tree = found[n] ?? (await patchedTree(repo, base, [{ file: await wholePatch(place, run) }])).tree;
    if (!tree) throw patchDamaged(place, run);
    chain.push(tree);
  }
  const applied = chain.slice(1).map((to, n) => ({ from: chain[n], to }));
  const trees = applied.pop() as Trees;
  const difference = await (found.every(Boolean) ? compared : differenceOf(repo, trees.from, trees.to));
  return { ...incoming, applied, trees, difference };
}

/** A patch that is cut between two files still applies, so only its digest can tell. */
async function wholePatch(place: Place, run: number): Promise<string> {
  const file = patchPath(place, run);
  const [record, digest] = await Promise.all([readRecord(place), digestOf(file)]);
  if (digest && (!record || digest === record.results.find((result) => result.run === run)?.patchDigest)) return file;
  throw patchDamaged(place, run);
}

function patchDamaged(place: Place, run: number): CrewError {
  const message = `Nothing was written: git no longer has result ${run} of ${place.name}, and ${patchPath(place, run)} is missing or has been changed. Restore that file, or use git apply on what is left of it.`;
  return new CrewError({ code: "WORKSPACE_UNAVAILABLE", reason: "patch-damaged", message });
}

/**
 * Without its base, a result can only be applied as a patch: in place of the one applied before, or else to a checkout
 * that has lost that one. If a file does not fit, nothing changes.
 */
export async function applyWithoutBase(
  repo: Repo,
  { place, result, record }: Incoming,
  checkout: TreeId,
): Promise<{ trees: Trees; misfits: GitPath[] }> {
  const patch = { file: await wholePatch(place, result.run) };
  const earlier = appliedOn(record, result.base).at(-1);
  const takeBack = earlier && { file: await wholePatch(place, earlier.run), reverse: true };
  const replaced = takeBack && (await patchedTree(repo, checkout, [takeBack, patch]));
  const { tree = checkout, misfits = [] } = replaced?.tree ? replaced : await patchedTree(repo, checkout, [patch]);
  return { trees: { from: checkout, to: tree }, misfits };
}
