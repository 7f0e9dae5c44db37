import type { ExtensionUIContext } from "@earendil-works/pi-coding-agent";
import type { Confirmation } from "../../contract/views.ts";
import { showScreen } from "../shared/screen.ts";
import { Pages } from "./pages.ts";
import { decisionPage } from "./text-pages.ts";

/** Asks on a screen of ours. Pi's own dialog starts on Yes, so the Enter after a sentence typed ahead would agree. */
export async function confirmOnScreen(ui: ExtensionUIContext, { title, text, verb }: Confirmation): Promise<boolean> {
  let agreed: boolean | undefined;
  await showScreen(ui, (screen) => {
    agreed = false;
    const run = () => {
      agreed = true;
      screen.close();
    };
    const pages = new Pages(screen, ui);
    pages.push(decisionPage(pages, title, text, { verb, run }));
    return pages;
  });
  // The screen does not open over another extension's window.
  return agreed ?? ui.confirm(title, text);
}
