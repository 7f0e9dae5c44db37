// What a child's latest result brings to the checkout: the change from its base, or from the result last applied.
import { CrewError, messageOf } from "../../contract/errors.ts";
import { patchedTree } from "../../git/apply-patch.ts";
import type { TreeId } from "../../git/objects.ts";
import { resolveNames } from "../../git/refs.ts";
import { openRepo, type Repo } from "../../git/repo.ts";
import { exists } from "../../system/file-stats.ts";
import { type Place, patchPath } from "../places.ts";
import { digestOf } from "../result-files.ts";
import { readRecord, type SavedResult } from "../worktree-record.ts";
import { type Application, type ApplyRecord, appliedOn, readApplyRecord } from "./apply-record.ts";

export type Trees = { from: TreeId; to: TreeId };

export type Incoming = {
  place: Place;
  result: SavedResult;
  record: ApplyRecord;
  applied: Application | undefined;
  /** Unset once `git gc` has taken the base, so that only the patch is left. */
  trees: Trees | undefined;
};

export async function latestResult(place: Place): Promise<SavedResult> {
  const result = (await readRecord(place))?.results.at(-1);
  if (result) return result;
  const message = `${place.name} has no saved result. Wait for its run to end, or reopen its session to have its work saved.`;
  throw new CrewError({ code: "WORKSPACE_UNAVAILABLE", reason: "no-result", message });
}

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
  const names = [result.base, applied?.tree ?? result.base, result.tree].map((id) => `${id}^{tree}`);
  const [base, from, to] = (await resolveNames(repo, names)) as (TreeId | undefined)[];
  const incoming = { place, result, record, applied };
  if (from && to) return { ...incoming, trees: { from, to } };
  if (!base) return { ...incoming, trees: undefined };
  const rebuild = async (run: number) => patchedTree(repo, base, [{ file: await wholePatch(place, run) }]);
  return { ...incoming, trees: { from: applied ? await rebuild(applied.run) : base, to: await rebuild(result.run) } };
}

/** A patch that is cut between two files still applies, so only its digest can tell. */
async function wholePatch(place: Place, run: number): Promise<string> {
  const file = patchPath(place, run);
  const [record, digest] = await Promise.all([readRecord(place), digestOf(file)]);
  if (digest && digest === record?.results.find((result) => result.run === run)?.patchDigest) return file;
  const message = `Nothing was written: git no longer has result ${run} of ${place.name}, and ${file} is missing or has been changed. Restore that file, or use git apply on what is left of it.`;
  throw new CrewError({ code: "WORKSPACE_UNAVAILABLE", reason: "patch-damaged", message });
}

/** Without its base, a result can only be laid on the checkout as it is. */
export async function laidOn(repo: Repo, { place, result, applied }: Incoming, checkout: TreeId): Promise<Trees> {
  const file = await wholePatch(place, result.run);
  const takeBack = applied ? [{ file: await wholePatch(place, applied.run), reverse: true }] : [];
  try {
    return { from: checkout, to: await patchedTree(repo, checkout, [...takeBack, { file }]) };
  } catch (cause) {
    const message = `Nothing was written: git no longer has the base of ${place.name}, and its patch does not fit the checkout. Bring in what fits with git apply --reject ${file} (${messageOf(cause)})`;
    throw new CrewError({ code: "WORKSPACE_DIRTY", reason: "patch-does-not-fit", message, cause });
  }
}
