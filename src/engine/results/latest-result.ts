import { readdir } from "node:fs/promises";
import { dirname } from "node:path";
import { CrewError } from "../../contract/errors.ts";
import type { CommitId, TreeId } from "../git/objects.ts";
import { listRefs, resolveNames } from "../git/refs.ts";
import { type Place, patchPath, resultRefs, runFolder } from "../storage.ts";
import { exists } from "../system/file-stats.ts";
import { unlessGone } from "../system/files.ts";
import { digestOf } from "./result-files.ts";
import { resultsInRefs } from "./saved-results.ts";
import { readRecord, type SavedResult } from "./worktree-record.ts";

/** `unverified` is a result of which only a patch is left, with nothing to tell whether that is whole. */
export type LatestResult = SavedResult & { unverified?: boolean };

/** By the child's record, or without one by its refs and patches. */
export async function latestResult(place: Place): Promise<LatestResult> {
  const record = await readRecord(place);
  const result = record ? record.results.at(-1) : await withoutRecord(place);
  if (result) return result;
  const message = `${place.name} has no saved result. Wait for its run to end, or reopen its session to have its work saved.`;
  throw new CrewError({ code: "WORKSPACE_UNAVAILABLE", reason: "no-result", message });
}

async function withoutRecord(place: Place): Promise<LatestResult | undefined> {
  const checkout = { top: place.checkout };
  const held = resultsInRefs(place, await listRefs(checkout, [resultRefs(place)])).at(-1);
  const runs = ((await unlessGone(readdir(dirname(runFolder(place, 1))))) ?? []).map(Number);
  const run = Math.max(0, ...runs.filter((run) => Number.isInteger(run) && exists(patchPath(place, run))));
  if (held && held.run >= run) {
    const [tree] = await resolveNames(checkout, [`${held.commit}^{tree}`]);
    return { ...held, tree: tree as TreeId };
  }
  // The digest names no object. It stands in for the ids, so that a second apply knows this result again.
  const digest = await digestOf(patchPath(place, run));
  if (!digest) return undefined;
  return { run, commit: "" as CommitId, tree: digest as TreeId, base: digest as CommitId, unverified: true };
}
