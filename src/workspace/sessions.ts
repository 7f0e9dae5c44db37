import { CrewError, messageOf } from "../contract/errors.ts";
import { becomeOwner, type Ownership } from "../system/owner.ts";
import type { SessionPlace } from "./places.ts";

/** Makes the session's folder, and marks it as open so that no other session removes its worktrees. */
export async function claimSession(session: SessionPlace): Promise<Ownership> {
  try {
    return await becomeOwner(session.folder);
  } catch (cause) {
    throw new CrewError({
      code: "WORKSPACE_UNAVAILABLE",
      reason: "session-folder-unwritable",
      message: `Cannot write to ${session.folder} (${messageOf(cause)}). Make that folder writable, then try again.`,
      cause,
    });
  }
}
