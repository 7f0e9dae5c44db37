// What a child's latest result brings to the checkout: the change from its base, or from the result last applied.
import { CrewError } from "../../contract/errors.ts";
import { patchedTree } from "../../git/apply-patch.ts";
import type { Treeish } from "../../git/diff.ts";
import type { GitPath } from "../../git/git-path.ts";
import { type Difference, differenceOf } from "../../git/merge.ts";
import type { TreeId } from "../../git/objects.ts";
import { openStore } from "../../git/open-store.ts";
import { openRepo, type Repo } from "../../git/repo.ts";
import { exists } from "../../system/file-stats.ts";
import { type Place, patchPath } from "../places.ts";
import { digestOf } from "../result-files.ts";
import { readRecord } from "../worktree-record.ts";
import { type Application, type ApplyRecord, appliedOn, readApplyRecord } from "./apply-record.ts";
import { type LatestResult, latestResult } from "./latest-result.ts";

export type Trees = { from: TreeId; to: TreeId };

export type Incoming = {
  place: Place;
  result: LatestResult;
  record: ApplyRecord;
  applied: Application | undefined;
  /** Unset once `git gc` has taken the base, so that only the patch is left. */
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

/** `given` stands in for the stored record of applies. */
export async function readIncoming(repo: Repo, place: Place, given?: ApplyRecord): Promise<Incoming> {
  const [result, record] = await Promise.all([latestResult(place), given ?? readApplyRecord(place)]);
  const applied = appliedOn(record, result.base);
  const start = (applied?.tree ?? result.base) as Treeish;
  const resolving = openStore(repo).then((store) => store.treesOf([result.base, start, result.tree]));
  // The trees are nearly always there, so the comparison does not wait to learn that.
  const compared = differenceOf(repo, start, result.tree);
  const [[base, from, to]] = await Promise.all([resolving, compared.catch(() => {})]);
  const incoming = { place, result, record, applied };
  if (from && to) return { ...incoming, trees: { from, to }, difference: await compared };
  if (!base) return incoming;
  const rebuild = async (run: number): Promise<TreeId> => {
    const { tree } = await patchedTree(repo, base, [{ file: await wholePatch(place, run) }]);
    if (tree) return tree;
    throw patchDamaged(place, run);
  };
  const trees = { from: applied ? await rebuild(applied.run) : base, to: await rebuild(result.run) };
  return { ...incoming, trees, difference: await differenceOf(repo, trees.from, trees.to) };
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

/** Without its base, a result can only be laid on the checkout as it is. If a file does not fit, nothing changes. */
export async function laidOn(
  repo: Repo,
  { place, result, applied }: Incoming,
  checkout: TreeId,
): Promise<{ trees: Trees; misfits: GitPath[] }> {
  const file = await wholePatch(place, result.run);
  const takeBack = applied ? [{ file: await wholePatch(place, applied.run), reverse: true }] : [];
  const { tree = checkout, misfits = [] } = await patchedTree(repo, checkout, [...takeBack, { file }]);
  return { trees: { from: checkout, to: tree }, misfits };
}
