// Builds one agent from its files. Loading and saving share this, so they agree on what is valid.
import { matchesGlob } from "node:path";
import { CrewError } from "../contract/errors.ts";
import { NAME_PATTERN } from "../engine/startup.ts";
import {
  type FileParts,
  invalid,
  LINE_BREAK,
  quote,
  readMapping,
  readText,
  splitMarkdown,
  splitYaml,
} from "./config-file.ts";
import { type Overrides, readFields } from "./field-rules.ts";
import { AGENT_RULES, type AgentSettings } from "./fields.ts";
import type { AgentFile } from "./folders.ts";

type AgentOrigin = "built-in" | "edited built-in" | "user" | "project";

/** What is known even of an agent that cannot be used. `files` are all that have its name, lowest layer first. */
type AgentIdentity = { name: string; origin: AgentOrigin; files: AgentFile[] };
export type Agent = AgentIdentity & AgentSettings & { description: string; instructions: string };
export type UnusableAgent = AgentIdentity & { error: CrewError };

export const NAME_RULE =
  'A name has up to 64 lowercase letters, digits, "-" and "_", and starts with a letter or digit.';

type Layer = { settings: Overrides<AgentSettings>; instructions: string };
type ReadText = (path: string) => string;

export function buildAgent(name: string, files: AgentFile[], read: ReadText = readText): Agent {
  const applied = appliedFiles(files);
  const [lowest] = applied;
  if (!NAME_PATTERN.test(name)) throw invalid("name", `${lowest.path} needs another file name. ${NAME_RULE}`);
  if (lowest.kind === "settings") {
    throw invalid(
      "no-definition",
      `${lowest.path} changes an agent that does not exist. Add ${name}.md, or remove it.`,
    );
  }
  for (const file of applied) refuseTwin(file, files);

  const layers = applied.map((file) => readLayer(file, read(file.path)));
  const merged = Object.entries(Object.assign({}, ...layers.map((layer) => layer.settings)));
  const settings: AgentSettings = Object.fromEntries(merged.filter(([, value]) => value !== null));
  refuseCommandsWithoutBash(settings, applied);
  return { name, origin: originOf(files), files, description: "", ...settings, instructions: layers[0].instructions };
}

export function buildOrExplain(name: string, files: AgentFile[]): Agent | UnusableAgent {
  try {
    return buildAgent(name, files);
  } catch (error) {
    if (!(error instanceof CrewError)) throw error;
    return { name, origin: originOf(files), files, error };
  }
}

/** The last definition, and the settings files on top of it. */
export function appliedFiles(files: AgentFile[]): AgentFile[] {
  const definition = files.findLastIndex((file) => file.kind === "definition");
  return files.slice(Math.max(definition, 0));
}

function originOf(files: AgentFile[]): AgentOrigin {
  const { scope } = files[files.length - 1];
  if (scope === "bundled") return "built-in";
  return scope === "user" && files[0].scope === "bundled" ? "edited built-in" : scope;
}

export function partsOf(file: AgentFile, text: string): FileParts {
  return file.kind === "definition" ? splitMarkdown(file.path, text) : splitYaml(text);
}

// Parsed files, by path. The catalog is loaded for every request of the parent, and parsing costs far more than reading.
const parsed = new Map<string, { text: string; layer: Layer }>();

export function readLayer(file: AgentFile, text: string): Layer {
  const known = parsed.get(file.path);
  if (known?.text === text) return known.layer;

  // As an agent, an empty worker.md would have every tool and no worktree.
  if (file.kind === "definition" && text.trim() === "") {
    throw invalid("empty", `${file.path} is empty. Write the agent's settings and instructions in it, or remove it.`);
  }
  const parts = partsOf(file, text);
  if (!parts.closing) refuseUnfencedSettings(file, parts.body);
  // A doubled "---" line closes the settings before they begin.
  else if (parts.yaml.trim() === "") refuseUnfencedSettings(file, parts.body.trim().split(LINE_BREAK)[0]);
  const { name, ...settings } = readFields(file.path, readMapping(file.path, parts), AGENT_RULES);
  if (name && name.toLowerCase() !== file.name) {
    throw invalid("value", `${file.path}: "name" is ${quote(name)}. Expected the file's name, "${file.name}".`);
  }
  const lines = parts.body.trim().split(LINE_BREAK);
  const layer = { settings, instructions: lines.map((line) => line.trimEnd()).join("\n") };
  parsed.set(file.path, { text, layer });
  return layer;
}

/** With a capital, these four begin a line of ordinary instructions, as in "Tools: use grep first". */
const PLAIN_SETTING_LINE = /^[ \t]*(name|description|tools|model)[ \t]*:/m;
const SETTING_LINE = /^[ \t]*(thinkingLevel|isolation|worktreeIncludes|budgetMinutes)[ \t]*:/im;

/** Refuses a setting outside the fences. Read as instructions, `isolation` would leave a child writing in the checkout. */
function refuseUnfencedSettings(file: AgentFile, body: string): void {
  const field = (SETTING_LINE.exec(body) ?? PLAIN_SETTING_LINE.exec(body))?.[1];
  if (!field) return;
  const advice = 'Put the settings at the very top of the file, between two "---" lines.';
  throw invalid("unfenced", `${file.path}: "${field}" is outside the settings. ${advice}`);
}

function refuseTwin(file: AgentFile, files: AgentFile[]): void {
  const twin = files.find((other) => other !== file && other.scope === file.scope && other.kind === file.kind);
  if (twin) throw invalid("twins", `${file.path} and ${twin.path} are two files for one purpose. Keep one.`);
}

function refuseCommandsWithoutBash(settings: AgentSettings, files: AgentFile[]): void {
  const field = (["setup", "check"] as const).find((name) => settings[name]);
  if (!field || !settings.tools || settings.tools.some((pattern) => matchesGlob("bash", pattern))) return;
  const where = files.map((file) => file.path).join(" with ");
  const advice = `Add bash to "tools", or remove "${field}".`;
  throw invalid(
    "no-bash",
    `${where}: "${field}" runs through bash, but "tools" is ${quote(settings.tools.join(", "))}. ${advice}`,
  );
}
