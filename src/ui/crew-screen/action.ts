import { rawKeyHint } from "@earendil-works/pi-coding-agent";
import { hint, keyName } from "../keys.ts";

/** What Enter does. With a `question`, the first Enter asks it and the second acts. */
export type Action = { verb: string; question?: string; run(): unknown };

export const askingHints = ({ verb }: Action): string[] => [
  rawKeyHint(`${keyName("confirm")} again`, verb),
  hint("cancel", "cancel"),
];
