import { rename } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { WorktreeContext } from "../../results/context.ts";
import { readRecord, updateRecord, writeRecord } from "../../results/worktree-record.ts";
import { exists } from "../../system/file-stats.ts";
import { releaseReservation } from "../creation/reservation.ts";
import type { WithSpares } from "../creation/spares.ts";
import { placeOf } from "../place/locate.ts";
import { removeRootIfUnused } from "../place/root.ts";
import { recoverMove } from "../work/move.ts";
import { eraseRegistration, findGitDir, isWhole } from "../work/registration.ts";
import { recoverRewind } from "../work/rewind.ts";
import { deleteTrash, finishRemoval } from "./finish.ts";

/** Puts a worktree back as it was before its removal began. */
export async function undoRemoval(child: WorktreeContext): Promise<void> {
  const { aside, path } = placeOf(child);
  if (exists(aside)) {
    // A program that writes by absolute path may have made the folder again. Neither side may replace the other.
    if (exists(path)) await rename(path, join(aside, `written-during-removal-${Date.now()}`));
    await rename(aside, path);
  }
  await updateRecord(child, { state: "ready", leftovers: undefined });
}

/** Finishes or undoes a step that a crash or a failure left halfway. Only for a worktree that nobody is using. */
export async function recoverWorktree(child: WithSpares): Promise<"none" | "ready" | "removed"> {
  const record = await readRecord(child);
  const place = placeOf(child);
  // After a move, the record must name the new folder before a removal takes away what it was found by.
  if (record?.path && record.path !== place.path && [place.path, place.aside].some((folder) => exists(folder))) {
    removeRootIfUnused(dirname(record.path));
    record.path = place.path;
    await writeRecord(child, record);
  }
  switch (record?.state) {
    case undefined:
      return "none";
    case "reserved":
      await releaseReservation(child);
      return "none";
    case "ready":
      await recoverMove(child);
      await recoverRewind(child);
      return "ready";
    case "removing":
      await undoRemoval(child);
      return "ready";
    case "proven": {
      const checkout = await child.checkout.open();
      const gitDir = await findGitDir(checkout, child, record.registration);
      if (gitDir && isWhole(gitDir)) {
        await undoRemoval(child);
        return "ready";
      }
      if (gitDir) await eraseRegistration(checkout, child);
      await finishRemoval(checkout, child, record);
      return "removed";
    }
    case "removed":
      if (exists(place.trash)) deleteTrash(child, place);
      return "removed";
  }
}
