// How the checkout stands to what a child's last apply wrote. The user may have edited it, or taken it back with git.
import { CrewError } from "../../contract/errors.ts";
import type { Repo } from "../../git/repo.ts";
import { exists } from "../../system/file-stats.ts";
import { appliedFolder, type Place } from "../places.ts";
import { type Drift, driftSince } from "../rewrite/reversal.ts";
import { type ApplyRecord, appliedOn } from "./apply-record.ts";

/** A checkout that is gone has been moved here. One that exists is another worktree of the repository. */
export function requireSameCheckout(repo: Repo, place: Place, { applications }: ApplyRecord): void {
  const checkout = applications.at(-1)?.checkout ?? repo.top;
  if (checkout === repo.top || !exists(checkout)) return;
  const message = `${place.name} was applied to another checkout, ${checkout}. Undo it from a Pi that runs there, or use git apply on the patch here.`;
  throw new CrewError({ code: "WORKSPACE_UNAVAILABLE", reason: "other-checkout", message });
}

/** `without` is set when nothing is left of that apply: the record as if it had been undone. */
export type Standing = Drift & { without?: ApplyRecord };

export async function standingOf(repo: Repo, place: Place, record: ApplyRecord, base: string): Promise<Standing> {
  const unknown: Drift = { edited: [], takenBack: [] };
  const applied = appliedOn(record, base);
  if (!applied) return unknown;
  // Only undo depends on the copies. If they were deleted, the record alone counts.
  const copies = appliedFolder(place, record.applications.length);
  const drift = await driftSince(repo.top, applied, copies).catch(() => unknown);
  if (drift.takenBack.length === 0 || drift.takenBack.length < applied.files.length) return drift;
  return { ...drift, without: { ...record, applications: record.applications.slice(0, -1) } };
}
