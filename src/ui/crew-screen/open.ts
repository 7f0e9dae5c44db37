// The first page of the `/crew` screen.
import type { ExtensionContext, Theme } from "@earendil-works/pi-coding-agent";
import type { Agent, UnusableAgent } from "../../agents/agent.ts";
import { loadCatalog } from "../../agents/catalog.ts";
import { messageOf } from "../../contract/errors.ts";
import { objectStore } from "../../pi/commands/object-store.ts";
import type { Runtime } from "../../pi/commands/runtime.ts";
import { formatCost } from "../../text/amounts.ts";
import { printableLine } from "../../text/terminal.ts";
import { titleLine } from "../frame.ts";
import { column, spread, widest } from "../layout.ts";
import { showScreen } from "../screen.ts";
import { dotted, hasEnded, statusText } from "../states.ts";
import { agentPage, newAgentPage, originText, unusableAgentPage } from "./agent-pages.ts";
import type { Desk } from "./desk.ts";
import { cleanupSections } from "./disk-sections.ts";
import { Inventory } from "./inventory.ts";
import { ListPage, problemRows, type Row, type Section } from "./list-page.ts";
import { type Page, Pages } from "./pages.ts";
import { workerPage } from "./work-pages.ts";

const LOGO = ["┏━╸┏━┓┏━╸╻ ╻", "┃  ┣┳┛┣╸ ┃╻┃", "┗━╸╹┗╸┗━╸┗┻┛"];
const MOTTO = "Your crew. Your rules. Their work.";
const LOGO_FROM = { columns: 40, rows: 24 };

export async function openCrewScreen({ pi, crew, agentFolders }: Runtime, ctx: ExtensionContext): Promise<void> {
  // This can ask about trust, and a prompt would close the screen.
  const folders = await agentFolders();
  crew.refreshForecasts();
  await showScreen(ctx.ui, (stage) => {
    const pages = new Pages(stage, ctx.ui);
    pages.push(homePage({ pages, pi, ctx, crew, folders }));
    return pages;
  });
}

function homePage(desk: Desk): Page {
  const { pages, crew } = desk;
  const { theme, tui } = pages.stage;
  const inventory = new Inventory(desk);
  let agents = listAgents(desk);
  let store: string | undefined;
  void inventory.read();
  void objectStore(crew).then((choice) => {
    store = choice && `${choice.kind} store`;
    pages.redraw();
  });
  return new ListPage(pages, {
    header(width, height) {
      const figures = dotted(
        theme,
        [formatCost(crew.totalCost), store].map((text) => text && theme.fg("muted", text)),
      );
      if (tui.terminal.columns < LOGO_FROM.columns || height < LOGO_FROM.rows) {
        return [`${titleLine(theme, "Crew")}${spread("", figures, width - "Crew".length)}`];
      }
      const [first, ...rest] = LOGO.map((line) => theme.fg("accent", line));
      return [spread(first, figures, width), ...rest, theme.fg("muted", MOTTO)];
    },
    sections: () => [
      { id: "agents", title: "Agents", rows: agentRows(desk, agents) },
      ...resultSection(desk),
      ...cleanupSections(desk, inventory),
    ],
    leave: "close",
    resume(after) {
      agents = listAgents(desk);
      if (after === "action") void inventory.read();
    },
  });
}

type Listing = { listed: (Agent | UnusableAgent)[]; problem?: string };

function listAgents({ folders }: Desk): Listing {
  try {
    const { agents, unusable } = loadCatalog(folders);
    return { listed: [...agents, ...unusable] };
  } catch (error) {
    return { listed: [], problem: messageOf(error) };
  }
}

function agentRows(desk: Desk, { listed, problem }: Listing): Row[] {
  const { pages } = desk;
  const add: Row = { label: "+ New agent", action: { verb: "create", run: () => pages.push(newAgentPage(desk)) } };
  const originWidth = widest(listed.map(originText));
  const rows = listed.map((agent) => {
    const open = () => pages.push("error" in agent ? unusableAgentPage(desk, agent) : agentPage(desk, agent));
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

function resultSection(desk: Desk): Section[] {
  const { pages, crew } = desk;
  const finished = crew.children().filter((child) => hasEnded(child) && child.work);
  const rows = finished.map((child) => ({
    label: child.name,
    value: statusText(pages.theme, child),
    about: child.task.slice(0, 200),
    action: { verb: "diff, apply or undo", run: () => pages.push(workerPage(desk, child.name)) },
  }));
  return rows.length > 0 ? [{ id: "results", title: "Results", rows }] : [];
}
