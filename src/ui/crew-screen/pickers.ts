// The page behind each setting of an agent. What is valid is for Pi and the agent files to say.
import { getSupportedThinkingLevels } from "@earendil-works/pi-ai";
import type { Agent } from "../../agents/agent.ts";
import { valueProblem } from "../../agents/fields.ts";
import type { AgentChange } from "../../agents/saving.ts";
import { LIMITS } from "../../contract/limits.ts";
import { inheritedTools } from "../../pi/child-resources.ts";
import { displaySettings } from "../../pi/drawing.ts";
import { choosableModels, chooseModel } from "../../pi/models.ts";
import { toolRenderers } from "../chat/renderers.ts";
import { titleLine } from "../shared/frame.ts";
import { ListPage, type Row } from "./list-page.ts";
import type { Page, PageContext } from "./pages.ts";
import { editorPage, inputPage } from "./text-pages.ts";

type PickerContext = { context: PageContext; agent: Agent; title: string; save(change: AgentChange): unknown };

export type Setting = {
  label: string;
  about: string;
  /** The value to show. Undefined if the agent does not set it, and then `unset` is shown. */
  value(agent: Agent): string | undefined;
  unset: string;
  picker(picker: PickerContext): Page;
};

const INHERITED = "Same as main agent";
const SHARED = "Shared folder";
const OWN_WORKTREE = "Own Git worktree";

type TypedField = "description" | "budgetMinutes" | "worktreeIncludes" | "setup" | "check";

function typed(field: TypedField, label: string, unset: string, about: string): Setting {
  const value = (agent: Agent) => (agent[field] === undefined ? undefined : [agent[field]].flat().join(", ") || "[]");
  return {
    label,
    about,
    unset,
    value,
    picker({ context, agent, title, save }) {
      const submit = (text: string) =>
        save({ [field]: field === "worktreeIncludes" && text.trim() === "[]" ? [] : text });
      const entry = { title, value: value(agent) ?? "", submit };
      if (entry.value.includes("\n"))
        return editorPage(context.pages, entry, displaySettings(context.pi).externalEditor);
      return inputPage(context.pages, { ...entry, about, verb: "save", problem: (text) => valueProblem(field, text) });
    },
  };
}

/** A list from which one value is chosen. Each option is a label and the value that it saves. */
function choicePage(
  { context: { pages }, agent, title, save }: PickerContext,
  field: "model" | "thinkingLevel" | "isolation",
  options: [string, string | null][],
): Page {
  const current = options.find(([, value]) => value === (agent[field] ?? null))?.[0];
  const row = ([label, value]: [string, string | null]): Row => ({
    label,
    value: label === current ? pages.theme.fg("success", "✓") : undefined,
    action: { verb: "save", run: () => (label === current ? pages.back() : save({ [field]: value })) },
  });
  const header = () => [titleLine(pages.theme, title)];
  const sections = () => [{ rows: options.map(row) }];
  return new ListPage(pages, { header, sections, start: current, searchable: field === "model" });
}

const orInherited = (values: string[]): [string, string | null][] => [
  [INHERITED, null],
  ...values.map((value): [string, string] => [value, value]),
];

function toolsPage({ context: { pages, pi }, agent, title, save }: PickerContext): Page {
  const offered = pi.getAllTools().filter(({ name, exposure }) => exposure !== "hidden" && !(name in toolRenderers));
  const before = agent.tools ?? inheritedTools(pi);
  const names = [...new Set([...offered.map(({ name }) => name), ...before])];
  const chosen = new Set(before);
  const unchanged = () => chosen.size === before.length && before.every((name) => chosen.has(name));
  const saveChosen = () => (unchanged() ? pages.back() : save({ tools: [...chosen] }));
  const inherit = (): Row => ({
    label: INHERITED,
    value: !agent.tools && unchanged() ? pages.theme.fg("success", "✓") : undefined,
    action: { verb: "save", run: () => (agent.tools ? save({ tools: null }) : pages.back()) },
  });
  const toolRow = (name: string): Row => ({
    label: name,
    value: offered.some((tool) => tool.name === name)
      ? undefined
      : pages.theme.fg("muted", "not a tool of this session"),
    checked: chosen.has(name),
    toggle: () => chosen.delete(name) || chosen.add(name),
    action: { verb: "save", run: saveChosen },
  });
  return new ListPage(pages, {
    header: () => [titleLine(pages.theme, title)],
    sections: () => [{ rows: [inherit(), ...names.map(toolRow)] }],
    start: names[0],
    searchable: true,
  });
}

const BUDGET = `Minutes of work for each run, from 1 to ${LIMITS.maxBudgetMinutes}. Empty means ${LIMITS.defaultBudgetMinutes}.`;

export const SETTINGS: Setting[] = [
  typed("description", "Description", "None", "One line that tells the main agent when to use this agent."),
  {
    label: "Instructions",
    about: "Added to the system prompt of each child.",
    unset: "None",
    value: (agent) => agent.instructions || undefined,
    picker({ context, agent, title, save }) {
      const entry = { title, value: agent.instructions, submit: (instructions: string) => save({ instructions }) };
      return editorPage(context.pages, entry, displaySettings(context.pi).externalEditor);
    },
  },
  {
    label: "Model",
    about: "A chat model of a provider that you are logged in to.",
    unset: INHERITED,
    value: (agent) => agent.model,
    picker: (picker) => choicePage(picker, "model", orInherited(choosableModels(picker.context.ctx.modelRegistry))),
  },
  {
    label: "Thinking",
    about: "One of the levels that the agent's model supports.",
    unset: INHERITED,
    value: (agent) => agent.thinkingLevel,
    picker(picker) {
      const levels = getSupportedThinkingLevels(chooseModel(picker.agent.model, picker.context.ctx));
      return choicePage(picker, "thinkingLevel", orInherited(levels));
    },
  },
  {
    label: "Tools",
    about: "What a child may call. Every child can also ask and tell the main agent.",
    unset: INHERITED,
    value: (agent) => agent.tools && (agent.tools.join(", ") || "None"),
    picker: toolsPage,
  },
  {
    label: "Workspace",
    about: "In a worktree a child changes a copy of your files, and you apply the result.",
    unset: SHARED,
    value: (agent) => agent.isolation && OWN_WORKTREE,
    picker: (picker) =>
      choicePage(picker, "isolation", [
        [SHARED, null],
        [OWN_WORKTREE, "worktree"],
      ]),
  },
  {
    ...typed("budgetMinutes", "Time budget", `${LIMITS.defaultBudgetMinutes} min`, BUDGET),
    value: (agent) => (agent.budgetMinutes ? `${agent.budgetMinutes} min` : undefined),
  },
];

/** The settings that apply only to an agent with its own worktree. */
export const WORKTREE_SETTINGS: Setting[] = [
  typed(
    "worktreeIncludes",
    "Copy ignored",
    "Dependencies, unless Setup is set",
    "Ignored paths to copy in place of the dependency folders and .worktreeinclude, or [] for none.",
  ),
  typed("setup", "Setup", "None", "A shell command that runs once in a new worktree, before the child starts."),
  typed("check", "Check", "None", "A shell command that runs in the worktree after each completed run."),
];
