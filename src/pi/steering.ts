import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";

/** Whether the user has steered the parent, which has not read the message yet. */
export type IsSteered = (ctx: ExtensionContext) => boolean;

/** Pi's `hasPendingMessages` also counts follow-ups, which are meant to wait until the parent is done. */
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
