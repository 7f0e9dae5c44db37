// Where agent files lie. Nothing here parses one, so it is cheap enough for Pi's start-up.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { CrewError } from "../contract/errors.ts";
import { messageOf } from "../engine/startup.ts";

export type Scope = "bundled" | "user" | "project";
export type AgentFolders = Record<Scope, string> & { projectTrusted: boolean };

/** A "definition" is a `.md`, which replaces what lies beneath. "settings" is a `.yml`, which changes it. */
export type AgentFile = { name: string; scope: Scope; kind: "definition" | "settings"; path: string };

export const SCOPES: readonly Scope[] = ["bundled", "user", "project"];

/** The three folders that hold agent files. `projectConfigDir` is the project's `.pi` folder. */
export function agentFolders(agentDir: string, projectConfigDir: string, projectTrusted: boolean): AgentFolders {
  return {
    bundled: fileURLToPath(new URL("../../agents", import.meta.url)),
    user: join(agentDir, "agents"),
    project: join(projectConfigDir, "agents"),
    projectTrusted,
  };
}

/** The agent files of one folder, in the order in which they apply: definitions before settings. */
export function filesIn(folders: AgentFolders, scope: Scope): AgentFile[] {
  const files = entriesOf(folders[scope]).flatMap((entry): AgentFile[] => {
    // Hidden files are editors' locks and the like.
    const [, name, suffix] = /^([^.].*)\.(md|ya?ml)$/s.exec(entry.toLowerCase()) ?? [];
    if (!name || name === "readme") return [];
    return [{ name, scope, kind: suffix === "md" ? "definition" : "settings", path: join(folders[scope], entry) }];
  });
  return files.sort(byLayer);
}

export function byLayer(a: AgentFile, b: AgentFile): number {
  const rank = (file: AgentFile) => SCOPES.indexOf(file.scope) * 2 + Number(file.kind === "settings");
  return rank(a) - rank(b);
}

export function entriesOf(folder: string): string[] {
  try {
    return readdirSync(folder).sort();
  } catch (cause) {
    const { code } = cause as NodeJS.ErrnoException;
    if (code === "ENOENT" || code === "ENOTDIR") return [];
    const message = `Cannot list ${folder} (${messageOf(cause)}). Make it readable, or move it away.`;
    throw new CrewError({ code: "CONFIG_INVALID", reason: "unreadable-folder", message, cause });
  }
}
