// Takes a child's last apply back out of the checkout. It needs neither the worktree nor any git object.
import { rm } from "node:fs/promises";
import type { Undone } from "../contract/applying.ts";
import { CrewError, messageOf } from "../contract/errors.ts";
import { openRepo } from "../git/repo.ts";
import { exists } from "../system/file-stats.ts";
import { type Application, readApplyRecord, writeApplyRecord } from "./apply-record.ts";
import { withCheckoutLock } from "./checkout-lock.ts";
import { putUpSign, takeDownSign } from "./interrupted.ts";
import { listGitPaths } from "./path-lists.ts";
import { appliedFolder, type Place } from "./places.ts";
import { copiesBefore, reverse } from "./reversal.ts";

export async function undoApply(place: Place): Promise<Undone> {
  const repo = await openRepo(place.checkout);
  return withCheckoutLock(repo, place, undefined, async () => {
    const record = await readApplyRecord(place);
    const earlier = record.applications.slice(0, -1);
    const last = record.applications.at(-1);
    if (!last) return { state: "nothing" };
    // A checkout that is gone has been moved here.
    if (last.checkout !== repo.top && exists(last.checkout)) {
      const message = `${place.name} was applied to another checkout. Undo it from a Pi that runs in ${last.checkout}`;
      throw new CrewError({ code: "WORKSPACE_UNAVAILABLE", reason: "other-checkout", message });
    }

    const copies = appliedFolder(place, record.applications.length);
    const save = (applications: Application[]) => writeApplyRecord(place, { ...record, applications });
    const { conflicts, restored, keptEdits } = await reverse(repo.top, last, copies, async () => {
      await putUpSign(place);
      await save([...earlier, { ...last, whole: false }]);
    }).catch((cause) => {
      if (cause instanceof CrewError) throw cause;
      const message = `The undo stopped: ${messageOf(cause)}. Put that right, and undo again to finish it.`;
      throw new CrewError({ code: "WORKSPACE_UNAVAILABLE", reason: "write-failed", message, cause });
    });
    if (conflicts.length > 0)
      return { state: "conflict", conflicts: listGitPaths(conflicts), copies: copiesBefore(copies) };
    await save(earlier);
    await takeDownSign(place);
    await rm(copies, { recursive: true, force: true });
    return {
      state: "undone",
      run: last.run,
      restored: listGitPaths(restored),
      keptEdits: listGitPaths(keptEdits),
      earlierRun: earlier.at(-1)?.run,
    };
  });
}
