import type { CustomEntry, ExtensionContext, SessionEntry } from "@earendil-works/pi-coding-agent";

export const RECORD_ENTRY = "crews-record";

/** A fork or clone copies the records of the session that it came from, but not its children. */
export function isOwnRecord(entry: SessionEntry, ctx: ExtensionContext): entry is CustomEntry {
  if (entry.type !== "custom" || entry.customType !== RECORD_ENTRY) return false;
  const session = (entry.data as { session?: unknown } | null | undefined)?.session;
  // A record that does not say whose it is counts as ours, so that its damage is reported.
  return typeof session !== "string" || session === ctx.sessionManager.getSessionId();
}
