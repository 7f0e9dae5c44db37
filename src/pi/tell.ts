import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { printable } from "../text/terminal.ts";

/** Shows text to the user and not to the model. Without a UI `notify` shows nothing, and standard output is Pi's. */
export function tell(ctx: ExtensionContext, text: string, level: "info" | "warning" | "error" = "info"): void {
  if (ctx.hasUI) ctx.ui.notify(printable(text), level);
  else console.error(printable(text));
}
