// The first page of the `/crew` screen.

import type { ExtensionContext, Theme } from "@earendil-works/pi-coding-agent";
import { visibleWidth } from "@earendil-works/pi-tui";
import type { Agent, UnusableAgent } from "../../agents/agent.ts";
import { loadCatalog } from "../../agents/catalog.ts";
import type { ChildView } from "../../contract/views.ts";
import type { StoreChoice } from "../../engine/startup.ts";
import type { Runtime } from "../../pi/commands/runtime.ts";
import { objectStore } from "../../pi/commands/stored.ts";
import { usageOf } from "../../pi/internals.ts";
import { formatCost } from "../../text/amounts.ts";
import { isUnapplied } from "../../text/crew-report.ts";
import { errorText } from "../../text/failures.ts";
import { printableLine } from "../../text/terminal.ts";
import type { Notices } from "../chat/notices.ts";
import { titleLine } from "../shared/frame.ts";
import { column, spread, widest } from "../shared/layout.ts";
import { showScreen } from "../shared/screen.ts";
import { dotted, hasEnded, statusText } from "../shared/states.ts";
import { agentPage, newAgentPage, originText, unusableAgentPage } from "./agent-pages.ts";
import { cleanupSections } from "./disk-sections.ts";
import { Inventory } from "./inventory.ts";
import { ListPage, problemRows, type Row, type Section } from "./list-page.ts";
import { isLeftToApply, otherWorktreeRow } from "./other-sessions.ts";
import { type Page, type PageContext, Pages } from "./pages.ts";
import { workerPage } from "./work-pages.ts";

const LOGO = ["┏━╸┏━┓┏━╸╻ ╻", "┃  ┣┳┛┣╸ ┃╻┃", "┗━╸╹┗╸┗━╸┗┻┛"];
const MOTTO = "Your crew. Your rules. Their work.";
const LOGO_FROM = { columns: 40, rows: 24 };

export async function openCrewScreen(
  { pi, crew, agentFolders }: Runtime,
  ctx: ExtensionContext,
  notices: Notices,
): Promise<void> {
  // This can ask about trust, and a prompt would close the screen.
  const folders = await agentFolders();
  crew.refreshForecasts();
  await showScreen(ctx.ui, (screen) => {
    const pages = new Pages(screen, { notify: (text, level) => notices.answer(ctx, text, level) });
    pages.push(homePage({ pages, pi, ctx, crew, folders }));
    return pages;
  });
}

function homePage(context: PageContext): Page {
  const { pages, crew } = context;
  const { theme, tui } = pages.screen;
  const inventory = new Inventory(context);
  let agents = listAgents(context);
  let store: StoreChoice | undefined;
  void inventory.read();
  void objectStore(crew).then((choice) => {
    store = choice;
    pages.redraw();
  });
  return new ListPage(pages, {
    header(width, height) {
      const ownCost = usageOf(context.ctx.sessionManager.getEntries()).cost;
      const storeName = store ? `${store.kind} store` : "";
      const figures = [`crew ${formatCost(crew.totalCost)}`, `session ${formatCost(ownCost)}`, storeName].map(
        (text) => text && theme.fg("muted", text),
      );
      if (tui.terminal.columns >= LOGO_FROM.columns && height >= LOGO_FROM.rows) {
        const logo = LOGO.map((line, row) => spread(theme.fg("accent", line), figures[row], width));
        return [...logo, theme.fg("muted", MOTTO)];
      }
      const room = width - "Crew".length;
      while (figures.length > 1 && visibleWidth(dotted(theme, figures)) > room - 2) figures.pop();
      return [titleLine(theme, "Crew") + spread("", dotted(theme, figures), room)];
    },
    sections: () => [
      ...resultSection(context, "To apply", isUnapplied),
      ...leftToApplySection(context, inventory),
      { id: "agents", title: "Agents", rows: agentRows(context, agents) },
      ...resultSection(context, "Results", (child) => !isUnapplied(child)),
      ...cleanupSections(context, inventory),
      ...storeSection(theme, store),
    ],
    leave: "close",
    resume(after) {
      agents = listAgents(context);
      void (after === "action" ? inventory.read() : inventory.forecast({ missingOnly: true }));
    },
  });
}

type AgentListing = { listed: (Agent | UnusableAgent)[]; problem?: string };

function listAgents({ folders }: PageContext): AgentListing {
  try {
    const { agents, unusable } = loadCatalog(folders);
    return { listed: [...agents, ...unusable] };
  } catch (error) {
    return { listed: [], problem: errorText(error, "user") };
  }
}

function agentRows(context: PageContext, { listed, problem }: AgentListing): Row[] {
  const { pages } = context;
  const add: Row = { label: "+ New agent", action: { verb: "create", run: () => pages.push(newAgentPage(context)) } };
  const originWidth = widest(listed.map(originText));
  const rows = listed.map((agent) => {
    const open = () => pages.push("error" in agent ? unusableAgentPage(context, agent) : agentPage(context, agent));
    const value = agentSummary(pages.theme, agent, originWidth);
    return { label: agent.name, value, action: { verb: "open", run: open } };
  });
  return problem === undefined ? [add, ...rows] : problemRows(pages.theme, problem);
}

function agentSummary(theme: Theme, agent: Agent | UnusableAgent, originWidth: number): string {
  const origin = theme.fg("dim", column(originText(agent), originWidth));
  if ("error" in agent) return `${origin}  ${theme.fg("error", "Cannot be used")}`;
  return `${origin}  ${theme.fg("muted", printableLine(agent.description))}`;
}

/** Both lists of results have one id, so that the cursor follows a result from one to the other. */
function resultSection(context: PageContext, title: string, belongs: (child: ChildView) => boolean): Section[] {
  const { pages, crew } = context;
  const finished = crew.children().filter((child) => hasEnded(child) && child.work && belongs(child));
  const rows = finished.map((child) => ({
    label: child.name,
    value: statusText(pages.theme, child),
    about: child.task.slice(0, 200),
    action: { verb: "diff, apply or undo", run: () => pages.push(workerPage(context, child.name)) },
  }));
  return rows.length > 0 ? [{ id: "results", title, rows }] : [];
}

/** The unapplied work of other sessions. It shares its id with their other worktrees, so that the cursor follows a row. */
function leftToApplySection(context: PageContext, { others }: Inventory): Section[] {
  const rows = others.items
    .filter((item) => isLeftToApply(context, item))
    .map((item) => otherWorktreeRow(context, item));
  return rows.length > 0 ? [{ id: "others", title: "To apply, from other sessions", rows }] : [];
}

/** Says why libgit2 is not in use. */
function storeSection(theme: Theme, store: StoreChoice | undefined): Section[] {
  if (store?.kind !== "git") return [];
  const row = { label: "git", value: theme.fg("muted", printableLine(store.why)), about: store.why };
  return [{ id: "store", title: "Object store", rows: [row] }];
}
