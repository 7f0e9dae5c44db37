// Takes a child's last apply back out of the checkout. It needs neither the worktree nor any git object.
import { rm } from "node:fs/promises";
import type { Undone } from "../../contract/applying.ts";
import { openRepo } from "../../git/repo.ts";
import { asWorkspaceError } from "../failure.ts";
import { appliedFolder, type Place, patchPath } from "../places.ts";
import { listGitPaths } from "../rewrite/path-lists.ts";
import { copiesBefore, reverse } from "../rewrite/reversal.ts";
import { readRecord } from "../worktree-record.ts";
import { type Application, readApplyRecord, writeApplyRecord } from "./apply-record.ts";
import { withCheckoutLock } from "./checkout-lock.ts";
import { putUpSign, takeDownSign } from "./interrupted.ts";
import { requireSameCheckout } from "./last-apply.ts";

export async function undoApply(place: Place): Promise<Undone> {
  const repo = await openRepo(place.checkout);
  return withCheckoutLock(repo, place, undefined, async () => {
    const record = await readApplyRecord(place);
    const earlier = record.applications.slice(0, -1);
    const last = record.applications.at(-1);
    if (!last) return { state: "nothing" };
    requireSameCheckout(repo, place, record);

    const copies = appliedFolder(place, record.applications.length);
    const save = (applications: Application[]) => writeApplyRecord(place, { ...record, applications });
    const { conflicts, restored, keptEdits } = await reverse(repo.top, last, copies, async () => {
      await putUpSign(place);
      await save([...earlier, { ...last, whole: false }]);
    }).catch((cause) => {
      throw asWorkspaceError(cause, "The undo is not finished");
    });
    if (conflicts.length > 0)
      return { state: "conflict", conflicts: listGitPaths(conflicts), copies: copiesBefore(copies) };
    await save(earlier).catch((cause) => {
      throw asWorkspaceError(cause, "The files are restored, but the undo is not on record");
    });
    await takeDownSign(place);
    await rm(copies, { recursive: true, force: true });
    const base = (await readRecord(place).catch(() => undefined))?.results.at(-1)?.base ?? last.base;
    return {
      state: "undone",
      run: last.run,
      restored: listGitPaths(restored),
      keptEdits: listGitPaths(keptEdits),
      earlierRun: earlier.at(-1)?.run,
      onlyIn: base === last.base ? undefined : patchPath(place, last.run),
    };
  });
}
