import type { Removed } from "../../contract/worktrees.ts";
import { exists } from "../../system/file-stats.ts";
import { workState } from "../apply/work-state.ts";
import { keptFolder, type Place, patchPath } from "../places.ts";
import { readRecord } from "../worktree-record.ts";

/** Where a child's latest result is stored, if it has not reached the checkout. */
export async function unappliedWork(place: Place): Promise<Pick<Removed, "unapplied">> {
  const run = (await readRecord(place))?.results.at(-1)?.run;
  if (run === undefined || (await workState(place)) !== "unapplied") return {};
  const folder = keptFolder(place, run);
  return { unapplied: { patchPath: patchPath(place, run), keptFolder: exists(folder) ? folder : undefined } };
}
