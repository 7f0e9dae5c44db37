import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { AgentFolders } from "../../agents/folders.ts";
import type { Crew } from "../../crew/crew.ts";
import type { Pages } from "./pages.ts";

/** What every page of the `/crew` screen works with. */
export type Desk = { pages: Pages; pi: ExtensionAPI; ctx: ExtensionContext; crew: Crew; folders: AgentFolders };
