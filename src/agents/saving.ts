// Changes, creates and deletes agents. Each call reads the files afresh, and no call leaves an invalid file.
import {
  accessSync,
  chmodSync,
  constants,
  existsSync,
  mkdirSync,
  realpathSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { CrewError } from "../contract/errors.ts";
import { messageOf, NAME_PATTERN } from "../engine/startup.ts";
import {
  type Agent,
  appliedFiles,
  buildAgent,
  buildOrExplain,
  NAME_RULE,
  readLayer,
  type UnusableAgent,
} from "./agent.ts";
import { allFiles, trustError } from "./catalog.ts";
import { invalid, readText, textOf } from "./config-file.ts";
import { type SettingValue, withInstructions, withSetting } from "./edit-text.ts";
import type { AgentSettings } from "./fields.ts";
import { type AgentFile, type AgentFolders, byLayer, SCOPES, type Scope } from "./folders.ts";

/** New values for some fields, which may be given as they were typed. Null, or empty text, clears the field. */
type SettingsChange = { [Field in keyof AgentSettings]?: SettingValue };
export type AgentChange = SettingsChange & { instructions?: string };
type AgentDeletion = { files: string[]; takesOver?: Agent | UnusableAgent };

/** Saves a change to `shown`, the agent as the user saw it, and returns the agent as it is now. */
export function saveAgent(folders: AgentFolders, shown: Agent, { instructions, ...settings }: AgentChange): Agent {
  const files = filesOf(folders, shown.name);
  const [definition] = appliedFiles(shown.files);
  if (!files.some((file) => file.path === definition.path)) {
    throw invalid("gone", `${definition.path} no longer exists, so nothing was saved. Open the agent again.`);
  }

  const applied = appliedFiles(files);
  const top = applied[applied.length - 1];
  const scope = top.scope === "bundled" ? "user" : top.scope;
  const drafts = new Map<AgentFile, string>();
  if (instructions !== undefined) {
    const file = applied[0].scope === scope ? applied[0] : newFile(folders, scope, shown.name, "definition");
    drafts.set(file, withInstructions(file, definitionFor(applied, scope), instructions));
  }
  if (Object.keys(settings).length > 0) {
    const file = top.scope === scope ? top : newFile(folders, scope, shown.name, "settings");
    drafts.set(file, withSettings(file, drafts.get(file) ?? (file === top ? readText(file.path) : ""), settings));
  }
  return writeIfValid(shown.name, files, drafts);
}

export function createAgent(
  folders: AgentFolders,
  name: string,
  description: string,
  scope: "user" | "project",
): Agent {
  const problem = nameProblem(folders, name);
  if (problem) throw new CrewError({ code: "INVALID_INPUT", reason: "name", message: problem });
  if (scope === "project" && !folders.projectTrusted) {
    throw invalid("untrusted", "This project's agents are not trusted. Create the agent for all projects instead.");
  }
  const file = newFile(folders, scope, name, "definition");
  // Pi's subagent example reads the same folder, and skips a file without these two fields.
  const text = withSetting(file, withSetting(file, "", "name", name), "description", description);
  return writeIfValid(name, [], new Map([[file, text]]));
}

/** Why a new agent cannot have this name, if it cannot. */
export function nameProblem(folders: AgentFolders, name: string): string | undefined {
  if (!NAME_PATTERN.test(name)) return NAME_RULE;
  if (name === "readme") return "A file named readme.md is not read as an agent. Choose another name.";
  return allFiles(folders).some((file) => file.name === name) ? `There is already an agent named ${name}.` : undefined;
}

export function planDeletion(folders: AgentFolders, name: string): AgentDeletion {
  const files = filesOf(folders, name);
  const applied = appliedFiles(files);
  const top = applied.at(-1);
  if (!top || top.scope === "bundled") {
    throw invalid(
      "not-deletable",
      `${name} has no file of the user's or the project's, so there is nothing to delete.`,
    );
  }
  // Settings that were written for an invalid definition must not pass to whatever takes over.
  const from = applied[0].kind === "definition" && !isReadable(applied[0]) ? applied[0].scope : top.scope;
  const kept = files.filter((file) => file.scope === "bundled" || SCOPES.indexOf(file.scope) < SCOPES.indexOf(from));
  return {
    files: files.filter((file) => !kept.includes(file)).map((file) => file.path),
    takesOver: kept.length > 0 ? buildOrExplain(name, kept) : undefined,
  };
}

/** Deletes the files that the user confirmed, top layer first, so that a failure leaves no `.yml` without its `.md`. */
export function deleteAgent({ files }: AgentDeletion): void {
  for (const path of files.toReversed()) changing(path, () => rmSync(path, { force: true }));
}

function filesOf(folders: AgentFolders, name: string): AgentFile[] {
  const files = allFiles(folders).filter((file) => file.name === name);
  const error = trustError(folders, files);
  if (error) throw error;
  return files;
}

function isReadable(file: AgentFile): boolean {
  try {
    return Boolean(readLayer(file, readText(file.path)));
  } catch {
    return false;
  }
}

function newFile(folders: AgentFolders, scope: Scope, name: string, kind: AgentFile["kind"]): AgentFile {
  return { name, scope, kind, path: join(folders[scope], `${name}.${kind === "definition" ? "md" : "yml"}`) };
}

/** The text of a definition for `scope`. It hides the settings files of lower layers, so it includes their values. */
function definitionFor([definition, ...settings]: AgentFile[], scope: Scope): string {
  return settings
    .filter((file) => file.scope !== scope)
    .reduce(
      (text, file) => withSettings(definition, text, readLayer(file, readText(file.path)).settings),
      readText(definition.path),
    );
}

function withSettings(file: AgentFile, text: string, change: SettingsChange): string {
  return Object.entries(change).reduce(
    (edited, [field, value]) => withSetting(file, edited, field, value === "" ? null : value),
    text,
  );
}

function writeIfValid(name: string, files: AgentFile[], drafts: Map<AgentFile, string>): Agent {
  const texts = new Map([...drafts].map(([file, text]) => [file.path, text]));
  const layers = [...new Set([...files, ...drafts.keys()])].sort(byLayer);
  const agent = buildAgent(name, layers, (path) => {
    const draft = texts.get(path);
    return draft === undefined ? readText(path) : textOf(path, Buffer.from(draft));
  });
  for (const [path, text] of texts) changing(path, () => replaceFile(path, text));
  return agent;
}

/** Writes a file by rename, so that a crash leaves the old text or the new. A symbolic link stays a link. */
function replaceFile(path: string, text: string): void {
  const exists = existsSync(path);
  const target = exists ? realpathSync(path) : path;
  if (exists) accessSync(target, constants.W_OK);
  mkdirSync(dirname(target), { recursive: true });
  const draft = `${target}.${process.pid}.draft`;
  try {
    writeFileSync(draft, text, { flush: true });
    if (exists) chmodSync(draft, statSync(target).mode);
    renameSync(draft, target);
  } finally {
    rmSync(draft, { force: true });
  }
}

function changing(path: string, change: () => void): void {
  try {
    change();
  } catch (cause) {
    throw invalid("unwritable", `Cannot change ${path} (${messageOf(cause)}). Fix that, and try again.`, cause);
  }
}
