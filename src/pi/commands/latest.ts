import { CrewError } from "../../contract/errors.ts";
import type { Crew } from "../../crew/crew.ts";
import { sessionOf } from "../../engine/storage.ts";
import { whileClosed, whyOpen } from "../../engine/worktree/session.ts";
import { captureChanges, hasUnsavedChanges } from "../../engine/worktree/work/capture.ts";
import { savedFirstText } from "../../text/applying.ts";
import type { Addressee } from "./address.ts";

/** Saves what has changed in an idle worktree as the next result. Gives the line that says so, or nothing. */
export async function saveLatest(crew: Crew, { address, place, own }: Addressee): Promise<string[]> {
  const open = own ? undefined : await whyOpen(sessionOf(place));
  if (open && (await hasUnsavedChanges(place))) {
    const message = `The worktree of ${address} has changed since its last result, and only its own session can save that now. ${open}`;
    throw new CrewError({ code: "WORKSPACE_BUSY", reason: "session-open", message });
  }
  if (open) return [];
  const saved = own
    ? await crew.saveChanges(place.name)
    : await whileClosed(sessionOf(place), undefined, () => captureChanges(place, 0));
  return saved ? [savedFirstText(address, saved.run)] : [];
}
