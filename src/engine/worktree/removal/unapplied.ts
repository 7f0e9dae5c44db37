import type { Removed } from "../../outcomes.ts";
import { workState } from "../../results/work-state.ts";
import { readRecord } from "../../results/worktree-record.ts";
import { keptFolder, type Place, patchPath } from "../../storage.ts";
import { exists } from "../../system/file-stats.ts";

/** Where a child's latest result is stored, if it has not reached the checkout. */
export async function unappliedWork(place: Place): Promise<Pick<Removed, "unapplied">> {
  const run = (await readRecord(place))?.results.at(-1)?.run;
  if (run === undefined || (await workState(place)) !== "unapplied") return {};
  const folder = keptFolder(place, run);
  return { unapplied: { patchPath: patchPath(place, run), keptFolder: exists(folder) ? folder : undefined } };
}
