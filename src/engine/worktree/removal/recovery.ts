import { rename } from "node:fs/promises";
import { join } from "node:path";
import { openRepo } from "../../git/repo.ts";
import { readRecord, updateRecord } from "../../results/worktree-record.ts";
import { asideFolder, type Place, trashFolder, worktreePath } from "../../storage.ts";
import { exists } from "../../system/file-stats.ts";
import { deleteInBackground } from "../../working-copy/copy/trash.ts";
import { releaseReservation } from "../creation/reservation.ts";
import { recoverRefresh } from "../work/refresh-journal.ts";
import { eraseRegistration, findGitDir, isWhole } from "../work/registration.ts";
import { finishRemoval } from "./finish.ts";

/** Puts a worktree back as it was before its removal began. */
export async function undoRemoval(place: Place): Promise<void> {
  const [aside, path] = [asideFolder(place), worktreePath(place)];
  if (exists(aside)) {
    // A program that writes by absolute path may have made the folder again. Neither side may replace the other.
    if (exists(path)) await rename(path, join(aside, `written-during-removal-${Date.now()}`));
    await rename(aside, path);
  }
  await updateRecord(place, { state: "ready", leftovers: undefined });
}

/** Finishes or undoes a step that a crash or a failure left halfway. Only for a worktree that nobody is using. */
export async function recoverWorktree(place: Place): Promise<"none" | "ready" | "removed"> {
  const record = await readRecord(place);
  switch (record?.state) {
    case undefined:
      return "none";
    case "reserved":
      await releaseReservation(place);
      return "none";
    case "ready":
      await recoverRefresh(place);
      return "ready";
    case "removing":
      await undoRemoval(place);
      return "ready";
    case "proven": {
      const checkout = await openRepo(place.checkout);
      const gitDir = await findGitDir(checkout, place, record.registration);
      if (gitDir && isWhole(gitDir)) {
        await undoRemoval(place);
        return "ready";
      }
      if (gitDir) await eraseRegistration(checkout, place);
      await finishRemoval(checkout, place, record);
      return "removed";
    }
    case "removed":
      if (exists(trashFolder(place))) deleteInBackground(trashFolder(place));
      return "removed";
  }
}
