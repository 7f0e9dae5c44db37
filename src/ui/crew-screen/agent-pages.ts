// One agent's settings, and making and deleting an agent.
import { homedir } from "node:os";
import { relative, sep } from "node:path";
import { visibleWidth } from "@earendil-works/pi-tui";
import type { Agent, UnusableAgent } from "../../agents/agent.ts";
import {
  type AgentChange,
  createAgent,
  deleteAgent,
  nameProblem,
  planDeletion,
  saveAgent,
} from "../../agents/saving.ts";
import { messageOf } from "../../engine/startup.ts";
import { resolveModel } from "../../pi/models.ts";
import { printable, printableLine, printablePath } from "../../text/terminal.ts";
import { titleLine } from "../shared/frame.ts";
import { homeRelative, wrap } from "../shared/layout.ts";
import { ListPage, type Row } from "./list-page.ts";
import type { Page, PageContext } from "./pages.ts";
import { SETTINGS, type Setting, WORKTREE_SETTINGS } from "./pickers.ts";
import { decisionPage, inputPage } from "./text-pages.ts";

export const originText = ({ origin }: Agent | UnusableAgent): string => origin[0].toUpperCase() + origin.slice(1);

export function agentPage(context: PageContext, opened: Agent): Page {
  const { pages, folders } = context;
  const { theme } = pages;
  let agent = opened;
  const save = (change: AgentChange) =>
    pages.act("Saving...", () => {
      agent = saveAgent(folders, agent, change);
      pages.back();
      return { text: "Saved. It applies to children that start from now on.", ok: true };
    });
  const settingRow = ({ label, about, value, unset, picker }: Setting): Row => ({
    label,
    about,
    value: value(agent) === undefined ? theme.fg("dim", unset) : theme.fg("muted", printableLine(value(agent) ?? "")),
    action: {
      verb: "change",
      run: () => pages.open(() => picker({ context, agent, title: `${agent.name} › ${label}`, save })),
    },
  });
  const deleteRow = {
    label: "Delete",
    action: { verb: "delete", run: () => pages.open(() => deletePage(context, agent)) },
  };
  return new ListPage(pages, {
    header(width, height) {
      const [title, ready] = [
        `${titleLine(theme, agent.name)} ${theme.fg("muted", originText(agent))}`,
        readiness(context, agent),
      ];
      if (visibleWidth(`${title}  ${ready}`) <= width) return [`${title}  ${ready}`];
      return [title, ...wrap(ready, width).slice(0, Math.floor(height / 4))];
    },
    sections: () => [
      { rows: [...SETTINGS, ...(agent.isolation ? WORKTREE_SETTINGS : [])].map(settingRow) },
      ...(agent.origin === "built-in" ? [] : [{ rows: [deleteRow] }]),
    ],
  });
}

function readiness({ pages: { theme }, pi, ctx }: PageContext, agent: Agent): string {
  try {
    const parent = { modelRegistry: ctx.modelRegistry, model: ctx.model, thinkingLevel: pi.getThinkingLevel() };
    const { model, thinkingLevel } = resolveModel(agent, parent);
    return theme.fg("success", printableLine(`Ready: ${model.provider}/${model.id}, thinking ${thinkingLevel}`));
  } catch (error) {
    return theme.fg("error", `Cannot start now: ${printable(messageOf(error))}`);
  }
}

export function unusableAgentPage(context: PageContext, agent: UnusableAgent): Page {
  const { pages } = context;
  const action = { verb: "delete", run: () => pages.open(() => deletePage(context, agent)) };
  return decisionPage(pages, `${agent.name} cannot be used`, agent.error.message, action);
}

function deletePage({ pages, folders, ctx }: PageContext, { name }: Agent | UnusableAgent): Page {
  const deletion = planDeletion(folders, name);
  const { files, takesOver } = deletion;
  const successor =
    takesOver && `The ${takesOver.origin} ${name} takes over${"error" in takesOver ? ", and it cannot be used" : ""}.`;
  const text = [
    successor ?? "No agent takes its place.",
    "These files are deleted:",
    ...files.map((path) => `  ${shortPath(path, ctx.cwd)}`),
  ];
  const run = () =>
    pages.act("Deleting...", () => {
      deleteAgent(deletion);
      pages.home();
      return { text: `Deleted ${name}.`, ok: true };
    });
  return decisionPage(pages, `Delete ${name}?`, text.join("\n"), { verb: "delete", run });
}

export function newAgentPage(context: PageContext): Page {
  const { pages, folders } = context;
  const create = (name: string, description: string, scope: "user" | "project") =>
    pages.act("Saving...", () => {
      const agent = createAgent(folders, name, description, scope);
      pages.home();
      pages.push(agentPage(context, agent));
      return { text: `Created ${shortPath(agent.files[0].path, context.ctx.cwd)}`, ok: true };
    });
  const scopePage = (name: string, description: string): Page => {
    const option = (label: string, scope: "user" | "project"): Row => ({
      label,
      value: pages.theme.fg("muted", shortPath(folders[scope], context.ctx.cwd)),
      action: { verb: "create", run: () => create(name, description, scope) },
    });
    return new ListPage(pages, {
      header: () => [titleLine(pages.theme, `${name} › Where to keep it`)],
      sections: () => [{ rows: [option("All projects", "user"), option("This project only", "project")] }],
    });
  };
  const descriptionPage = (name: string): Page =>
    inputPage(pages, {
      title: `${name} › Description`,
      about: SETTINGS[0].about,
      verb: folders.projectTrusted ? "next" : "create",
      submit: (text) => (folders.projectTrusted ? pages.push(scopePage(name, text)) : create(name, text, "user")),
    });
  return inputPage(pages, {
    title: "New agent › Name",
    about: "The main agent asks for it by this name.",
    verb: "next",
    problem: (name) => nameProblem(folders, name),
    submit: (name) => pages.push(descriptionPage(name)),
  });
}

function shortPath(path: string, cwd: string): string {
  if (path.startsWith(cwd + sep) && cwd !== homedir()) return printablePath(relative(cwd, path));
  return homeRelative(path);
}
