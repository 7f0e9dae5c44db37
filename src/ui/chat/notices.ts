// Text for the user alone that stays in the chat. Pi's `notify` replaces one plain message with the next, and at
// start-up it draws above the whole history, so these are entries of the session, which the model never sees.
import { randomUUID } from "node:crypto";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { Text } from "@earendil-works/pi-tui";
import { tell } from "../../pi/parent-session.ts";
import { printable } from "../../text/terminal.ts";

const NOTICE_ENTRY = "crews-notice";

type NoticeLevel = "info" | "warning";

/** `opening` is set on a notice that is true only of one opening of the session, and identifies that opening. */
type Notice = { text: string; level: NoticeLevel; opening?: string };

export type Notices = {
  /** Shows the answer to a command. It is part of the chat from then on. */
  answer(ctx: ExtensionContext, text: string, level?: NoticeLevel): void;
  /** Shows how things stand as the session opens. A later opening shows its own notice, and not this one. */
  announce(ctx: ExtensionContext, text: string, level: NoticeLevel): void;
};

export function registerNotices(pi: ExtensionAPI): Notices {
  const thisOpening = randomUUID();
  pi.registerEntryRenderer<Notice>(NOTICE_ENTRY, ({ data }, _options, theme) => {
    if (!data || (data.opening ?? thisOpening) !== thisOpening) return undefined;
    return new Text(theme.fg(data.level === "warning" ? "warning" : "muted", printable(data.text)), 1, 0);
  });
  function show(ctx: ExtensionContext, notice: Notice): void {
    if (ctx.mode === "tui") pi.appendEntry(NOTICE_ENTRY, notice);
    else tell(ctx, notice.text, notice.level);
  }
  return {
    answer: (ctx, text, level = "info") => show(ctx, { text, level }),
    announce: (ctx, text, level) => show(ctx, { text, level, opening: thisOpening }),
  };
}
