// What pi-crews reads from the parent's session, and shows in it, before the crew is loaded.
import type { CustomEntry, ExtensionAPI, ExtensionContext, SessionEntry } from "@earendil-works/pi-coding-agent";
import { printable } from "../text/terminal.ts";

/** Shows text to the user and not to the model. Without a UI `notify` shows nothing, and standard output is Pi's. */
export function tell(ctx: ExtensionContext, text: string, level: "info" | "warning" | "error" = "info"): void {
  if (ctx.hasUI) ctx.ui.notify(printable(text), level);
  else console.error(printable(text));
}

export const RECORD_ENTRY = "crews-record";

/** Whether an entry is a record of this session's crew. A fork or clone copies another's records, but not its children. */
export function isOwnRecord(entry: SessionEntry, ctx: ExtensionContext): entry is CustomEntry {
  if (entry.type !== "custom" || entry.customType !== RECORD_ENTRY) return false;
  const session = (entry.data as { session?: unknown } | null | undefined)?.session;
  // A record that does not say whose it is counts as ours, so that its damage is reported.
  return typeof session !== "string" || session === ctx.sessionManager.getSessionId();
}

/** Whether the user has steered the parent, which has not read the message yet. */
export type IsSteered = (ctx: ExtensionContext) => boolean;

/** Counts steering messages. Pi's `hasPendingMessages` also counts follow-ups, which wait until the parent is done. */
export function watchSteering(pi: ExtensionAPI): IsSteered {
  let unread = 0;
  pi.on("input", (event) => {
    if (event.streamingBehavior === "steer") unread++;
  });
  pi.on("message_start", ({ message }) => {
    if (message.role === "user") unread = Math.max(0, unread - 1);
  });
  pi.on("agent_settled", () => {
    unread = 0;
  });
  return (ctx) => unread > 0 && ctx.hasPendingMessages();
}
