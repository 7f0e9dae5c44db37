// What pi-crews knows of Pi that Pi does not publish, and then every patch that it makes to Pi.
// test/pi/internals.test.js holds each against the installed Pi, and docs/development.md lists the patches.
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import type { Api, Model } from "@earendil-works/pi-ai";
import {
  type AgentSession,
  type ContextUsage,
  createCodemodeExtension,
  createMcpExtension,
  createToolSearchExtension,
  type DefaultResourceLoader,
  type ExtensionContext,
  type ExtensionEditorComponent,
  ExtensionRunner,
  FooterComponent,
  type InputEventResult,
  type ModelRegistry,
  type ReadonlyFooterDataProvider,
  type SessionEntry,
  type SessionManager,
  VERSION,
} from "@earendil-works/pi-coding-agent";
import { type Component, Editor, type TUI, truncateToWidth } from "@earendil-works/pi-tui";
import { CrewError } from "../contract/errors.ts";
import { NO_USAGE, type Usage } from "../contract/results.ts";
import { processWide } from "../engine/startup.ts";

const OLDEST_PI = "1.6.0";

/** The line to show when this version of Pi is too old. */
export function versionProblem(version: string): string | undefined {
  if (version.localeCompare(OLDEST_PI, "en", { numeric: true }) >= 0) return undefined;
  return `pi-crews needs Pi ${OLDEST_PI} or newer, and this is Pi ${version}. Run "pi update".`;
}

/** The extensions that Pi's command line loads and its SDK does not, except `llama.cpp`, which Pi does not export. */
export function builtInExtensions() {
  return [
    { name: "codemode", factory: createCodemodeExtension() },
    { name: "tool-search", factory: createToolSearchExtension() },
    { name: "mcp", factory: createMcpExtension() },
  ].map((extension) => ({ ...extension, builtin: true as const, replaceable: true }));
}

export const isMcpTool = (name: string): boolean => name.startsWith("mcp__");

/** Whether this is a virtual model: one that routes each request to another. */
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

// The patches follow. Each first checks that Pi still has the member, and says what happens if it has not.

/** Sets a member that exists and can be written, and returns whether it did. */
function replace(target: object, member: string, value: unknown): boolean {
  return member in target && Reflect.set(target, member, value);
}

/**
 * Loads a child's resources with its extensions' modules evaluated anew, which a loader does only if it has loaded
 * before. Otherwise sessions in one folder share those modules, and a child's shutdown could switch off the parent's
 * sandbox. That is not safe, so without the member no child starts.
 */
export async function loadAfresh(loader: DefaultResourceLoader): Promise<void> {
  if (replace(loader, "loaded", true)) return loader.reload();
  throw new CrewError({
    code: "EXECUTION_FAILED",
    reason: "pi-changed",
    message: `pi-crews cannot keep a child's extensions apart from the main agent's on Pi ${VERSION}, whose DefaultResourceLoader has no "loaded". Update pi-crews, or go back to an earlier Pi.`,
  });
}

/**
 * Disposes of a session whose extensions may still have timers running. Pi would make their every later call throw,
 * and a throw in a timer ends the process. Instead they keep a session that is empty and cut off from its file.
 * Without `invalidate`, the session is disposed of in the same way.
 */
export function disposeQuietly(session: AgentSession): void {
  replace(session.extensionRunner, "invalidate", () => {});
  session.dispose();
  session.sessionManager.newSession();
  session.refreshContext();
}

type AuthMethods = Pick<ModelRegistry, "getApiKeyAndHeaders" | "getApiKeyForProvider" | "getProviderAuth">;

/** Changes where a child's extensions get credentials. A method that Pi lacks is not added, as nothing calls it. */
export function replaceAuth(registry: ModelRegistry, methods: AuthMethods): void {
  for (const [name, method] of Object.entries(methods)) replace(registry, name, method);
}

type PromptWatcher = (ctx: ExtensionContext, handling: Promise<InputEventResult>) => void;

/**
 * Calls `watcher` when the `input` handlers of any session begin on a prompt that is to start a run. The `input` event
 * itself shows an extension neither the handlers before its own nor those after it. Returns the function that ends
 * the watch, or undefined if this Pi cannot be watched. The wrapper stays for the life of the process.
 */
export function watchPrompts(watcher: PromptWatcher): (() => void) | undefined {
  const runner = ExtensionRunner.prototype;
  const { emitInput, createContext } = runner;
  if (typeof emitInput !== "function" || typeof createContext !== "function") return undefined;
  const watchers = processWide("prompt-watchers", () => {
    const all = new Set<PromptWatcher>();
    runner.emitInput = function (this: ExtensionRunner, ...input) {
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

/**
 * Draws a line above an extension's component. It is changed and not wrapped, since Pi and the extension know it by
 * its identity. One whose `render` cannot be replaced is shown without the line.
 */
export function addHeading(component: Component, heading: (width: number) => string): void {
  const { render } = component;
  replace(component, "render", (width: number) => [heading(width), ...render.call(component, width)]);
}

/** Pi's editor takes this share of the terminal's rows. */
const EDITOR_SHARE = 0.3;

/**
 * The parts of Pi's editor dialog that hold the text, `lines` tall, and an external editor's failure. The editor gets
 * that height from a terminal of our own. If it cannot be given one, this is the whole dialog, as Pi draws it.
 */
export function editingArea(dialog: ExtensionEditorComponent, tui: TUI, lines: number): Component[] {
  const index = dialog.children.findIndex((child) => child instanceof Editor);
  const standIn = { terminal: { rows: Math.ceil(lines / EDITOR_SHARE) }, requestRender: () => tui.requestRender() };
  if (index < 0 || !replace(dialog.children[index], "tui", standIn)) return [dialog];
  return dialog.children.slice(index, index + 2);
}

/** The members of an `AgentSession` that Pi's footer reads. */
export type FooterSession = {
  state: { model: Model<Api> | undefined; thinkingLevel: string | undefined };
  model: Model<Api> | undefined;
  sessionManager: Pick<
    SessionManager,
    "getEntries" | "getEntryCount" | "getSessionId" | "getLeafId" | "getCwd" | "getSessionName"
  >;
  getContextUsage(): ContextUsage | undefined;
  modelRuntime: { isUsingSubscription(provider: string): boolean };
};

/**
 * Pi's footer on a stand-in for a session, since a closed child has none. A footer that reads a member which the
 * stand-in lacks would end Pi in the middle of a frame, so the folder alone is then drawn.
 */
export function footerOn(session: FooterSession, data: ReadonlyFooterDataProvider, autoCompact: boolean): Component {
  const footer = new FooterComponent(session as unknown as AgentSession, data);
  footer.setAutoCompactEnabled(autoCompact);
  return {
    render(width) {
      try {
        return footer.render(width);
      } catch {
        return [truncateToWidth(session.sessionManager.getCwd(), width)];
      }
    },
    invalidate: () => footer.invalidate(),
  };
}
