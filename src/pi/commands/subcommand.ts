import type { ExtensionCommandContext } from "@earendil-works/pi-coding-agent";
import type { Crew } from "../../crew/crew.ts";

export type Invocation = {
  crew: Crew;
  ctx: ExtensionCommandContext;
  /** A child of this session, or `<session id>/<name>`. */
  name?: string;
  /** As typed, dashes included. */
  flags: Set<string>;
  /** Opens the diff screen. Absent outside the TUI. */
  showDiff?: (diff: { title: string; text: string }) => Promise<void>;
};

/** Returns the answer for the user, if there is one. */
export type Subcommand = (invocation: Invocation) => Promise<string | undefined>;
