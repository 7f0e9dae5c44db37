import type { Paths } from "../../../contract/paths.ts";
import { findMarkers } from "../../git/merge.ts";
import { readApplyRecord } from "../../results/apply-record.ts";
import type { Place } from "../../storage.ts";
import { listGitPaths } from "../../working-copy/update/path-lists.ts";
import { worktreeChanges } from "./capture.ts";
import { attach } from "./registration.ts";

/** The files of a worktree that still hold the conflict markers of any refresh. */
export async function markersInWorktree(place: Place): Promise<Paths> {
  // A damaged record must not keep the child from running. Apply and refresh report it.
  const labels = (await readApplyRecord(place).catch(() => undefined))?.markerLabels ?? [];
  if (labels.length === 0) return listGitPaths([]);
  const [{ worktree, record }, { tree }] = await Promise.all([attach(place), worktreeChanges(place)]);
  return listGitPaths(await findMarkers(worktree, record.base, tree, labels));
}
