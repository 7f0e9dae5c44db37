// How the checkout stands to what a child's last apply wrote. The user may have edited it, or taken it back with git.
import { CrewError } from "../../contract/errors.ts";
import type { GitPath } from "../../git/git-path.ts";
import type { Repo } from "../../git/repo.ts";
import { exists } from "../../system/file-stats.ts";
import { appliedFolder, type Place } from "../places.ts";
import { type Drift, driftSince } from "../rewrite/reversal.ts";
import type { ApplyRecord } from "./apply-record.ts";

/** A checkout that is gone has been moved here. One that exists is another worktree of the repository. */
export function requireSameCheckout(repo: Repo, place: Place, { applications }: ApplyRecord): void {
  const checkout = applications.at(-1)?.checkout ?? repo.top;
  if (checkout === repo.top || !exists(checkout)) return;
  const message = `${place.name} was applied to another checkout, ${checkout}. Undo it from a Pi that runs there, or use git apply on the patch here.`;
  throw new CrewError({ code: "WORKSPACE_UNAVAILABLE", reason: "other-checkout", message });
}

/** Half an apply must not be built on: the undo that follows would take back part of what came later. */
export function requireWhole({ applications }: ApplyRecord, address: string): void {
  if (applications.at(-1)?.whole !== false) return;
  const message = `Nothing was written: an earlier apply or undo of ${address} was interrupted. Run /crew undo ${address} first.`;
  throw new CrewError({ code: "WORKSPACE_DIRTY", reason: "interrupted", message });
}

/** `without` is set when nothing is left of the last applies: the record as if those had been undone. */
type Standing = Drift & { without?: ApplyRecord };

/** Over all the applies of results with this base, since one `git stash` takes back several. */
export async function standingOf(repo: Repo, place: Place, record: ApplyRecord, base: string): Promise<Standing> {
  const { applications } = record;
  const touched = new Set<GitPath>();
  const edited: GitPath[] = [];
  const asBefore = new Set<GitPath>();
  let without: ApplyRecord | undefined;
  for (let at = applications.length - 1; applications[at]?.base === base; at--) {
    // Only undo depends on the copies. If they were deleted, the record alone counts.
    const drift = await driftSince(repo.top, applications[at], appliedFolder(place, at + 1)).catch(() => undefined);
    if (!drift) break;
    for (const path of drift.edited) if (!touched.has(path)) edited.push(path);
    for (const { path } of applications[at].files) {
      touched.add(path);
      asBefore.delete(path);
    }
    for (const path of drift.takenBack) asBefore.add(path);
    if (edited.length > 0 && asBefore.size === touched.size) {
      without = { ...record, applications: applications.slice(0, at) };
    }
  }
  return { edited, takenBack: edited.filter((path) => asBefore.has(path)), without };
}
