import { join } from "node:path";
import { CrewError, messageOf } from "../../contract/errors.ts";
import { locksFolderOf, type SessionPlace } from "../storage.ts";
import { withFileLock } from "../system/lock.ts";
import { becomeOwner, type Ownership, whyOwned } from "../system/owner.ts";

/** Keeps a session from being reopened between the look at its owners and the end of a removal. */
function withSessionLock<T>(
  session: SessionPlace,
  signal: AbortSignal | undefined,
  work: () => Promise<T>,
): Promise<T> {
  const file = join(locksFolderOf(session), `session-${session.sessionId}.lock`);
  return withFileLock(file, signal, work, { activity: `removing a worktree of session ${session.sessionId}` });
}

/** Makes the session's folder, and marks it as open so that no other session removes its worktrees. */
export async function claimSession(session: SessionPlace): Promise<Ownership> {
  try {
    return await withSessionLock(session, undefined, () => becomeOwner(session.folder));
  } catch (cause) {
    if (cause instanceof CrewError) throw cause;
    throw new CrewError({
      code: "WORKSPACE_UNAVAILABLE",
      reason: "session-folder-unwritable",
      message: `Cannot write to ${session.folder} (${messageOf(cause)}). Make that folder writable, then try again.`,
      cause,
    });
  }
}

/** Why the session counts as open, or `undefined` if it is closed. */
export async function whyOpen(session: SessionPlace): Promise<string | undefined> {
  const why = await whyOwned(session.folder);
  return why && `Its session counts as open: ${why}`;
}

/** Runs `work` on another session's records, unless a Pi has that session open. */
export function whileClosed<T>(
  session: SessionPlace,
  signal: AbortSignal | undefined,
  work: () => Promise<T>,
): Promise<T> {
  return withSessionLock(session, signal, async () => {
    const message = await whyOpen(session);
    if (message) throw new CrewError({ code: "WORKSPACE_BUSY", reason: "session-open", message });
    return work();
  });
}
