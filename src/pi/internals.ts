// What we know of Pi that Pi does not publish. test/pi/internals.test.js pins each fact against the real one.
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import {
  type AgentSession,
  createCodemodeExtension,
  createMcpExtension,
  createToolSearchExtension,
  type DefaultResourceLoader,
  type ExtensionContext,
  ExtensionRunner,
  type InputEventResult,
  type SessionEntry,
} from "@earendil-works/pi-coding-agent";
import { NO_USAGE, type Usage } from "../contract/results.ts";
import { processWide } from "../engine/system/process-wide.ts";

const OLDEST_PI = "1.6.0";

/** The line to show when this version of Pi is too old. */
export function versionProblem(version: string): string | undefined {
  if (version.localeCompare(OLDEST_PI, "en", { numeric: true }) >= 0) return undefined;
  return `pi-crews needs Pi ${OLDEST_PI} or newer, and this is Pi ${version}. Run "pi update".`;
}

/** The name that Pi gives a project's folder of sessions. Two projects can share one. */
export function projectFolderName(cwd: string): string {
  const path = resolve(cwd).replace(/^[/\\]/, "");
  return `--${path.replace(/[/\\:]/g, "-")}--`;
}

/** What the command line loads and the SDK does not. `llama.cpp` has no exported factory, and only adds models. */
export function builtInExtensions() {
  return [
    { name: "codemode", factory: createCodemodeExtension() },
    { name: "tool-search", factory: createToolSearchExtension() },
    { name: "mcp", factory: createMcpExtension() },
  ].map((extension) => ({ ...extension, builtin: true as const, replaceable: true }));
}

/**
 * Pi reuses an extension's module for sessions in one folder, where a child's shutdown could then switch off the
 * parent's sandbox. A loader that believes it has loaded before evaluates the modules again.
 */
export function loadAfresh(loader: DefaultResourceLoader): Promise<void> {
  Object.assign(loader, { loaded: true });
  return loader.reload();
}

export const isMcpTool = (name: string): boolean => name.startsWith("mcp__");

/** A virtual model routes each request to a physical one. */
export const isVirtualModel = (model: { api: string }): boolean => model.api === "pi-virtual";

/** The place that a path given to `write` or `edit` names. */
export function resolveToolPath(path: string, cwd: string): string {
  if (path.startsWith("file://")) return fileURLToPath(path);
  return path === "~" || path.startsWith("~/") ? join(homedir(), path.slice(1)) : resolve(cwd, path);
}

/** A relative path, written so that no version of Pi takes its start for a home folder, a URL or a mention. */
export const literalToolPath = (path: string): string => (/^([~@]|file:)/.test(path) ? `./${path}` : path);

/** Every spelling that some version of `write` or `edit` may use instead of `path`, and `path` itself. */
export function toolPathSpellings(path: string): string[] {
  const plainSpaces = path.replace(/[\u00A0\u2000-\u200A\u202F\u205F\u3000]/g, " ");
  const spellings = [path, plainSpaces].flatMap((written) => [
    ...[written, written.normalize("NFD")].flatMap((form) => [form, form.replaceAll("'", "\u2019")]),
    written.replace(/ (AM|PM)\./gi, "\u202F$1."),
  ]);
  return [...new Set(spellings)];
}

/**
 * Disposes of a session whose extensions may still have timers running. Pi would make their every later call throw,
 * and a throw in a timer ends the process. Instead they keep a session that is empty and cut off from its file.
 */
export function disposeQuietly(session: AgentSession): void {
  session.extensionRunner.invalidate = () => {};
  session.dispose();
  session.sessionManager.newSession();
  session.refreshContext();
}

/** What `/session` would count if the session held only these entries. */
export function usageOf(entries: SessionEntry[]): Usage {
  const tokens = { ...NO_USAGE.tokens };
  let cost = 0;
  for (const entry of entries) {
    const spender = entry.type === "message" ? entry.message : entry;
    if (!("usage" in spender) || !spender.usage) continue;
    for (const kind of ["input", "output", "cacheRead", "cacheWrite"] as const) {
      tokens[kind] += spender.usage[kind];
      tokens.total += spender.usage[kind];
    }
    cost += spender.usage.cost.total;
  }
  return { tokens, cost };
}

type PromptWatcher = (ctx: ExtensionContext, handling: Promise<InputEventResult>) => void;

/**
 * Calls `watcher` when the `input` handlers of any session begin on a prompt that is to start a run. The `input` event
 * itself shows an extension neither the handlers before its own nor those after it.
 */
export function watchPrompts(watcher: PromptWatcher): () => void {
  const watchers = processWide("prompt-watchers", () => {
    const all = new Set<PromptWatcher>();
    const { emitInput } = ExtensionRunner.prototype;
    ExtensionRunner.prototype.emitInput = function (this: ExtensionRunner, ...input) {
      const handling = emitInput.apply(this, input);
      const [, , , streamingBehavior] = input;
      if (streamingBehavior === undefined) for (const each of all) each(this.createContext(), handling);
      return handling;
    };
    return all;
  });
  watchers.add(watcher);
  return () => watchers.delete(watcher);
}
