// What Pi's interactive mode knows about drawing a session and does not publish.
import {
  createBashToolDefinition,
  createEditToolDefinition,
  createFindToolDefinition,
  createGrepToolDefinition,
  createLsToolDefinition,
  createPowerShellToolDefinition,
  createReadToolDefinition,
  createWriteToolDefinition,
  type ExtensionAPI,
  getMarkdownTheme,
  SettingsManager,
  type ToolRenderers,
} from "@earendil-works/pi-coding-agent";
import type { Component, MarkdownTheme, TUI } from "@earendil-works/pi-tui";

/** Whether the main editor, Pi's or a user's own, has the focus. A dialog that holds an editor has no `getText`. */
export function editorHasFocus(tui: TUI): boolean {
  const focused = (tui as TUI & { getFocusedComponent(): Component | null }).getFocusedComponent();
  return focused !== null && "getText" in focused && "setText" in focused;
}

export type Display = {
  markdownTheme: MarkdownTheme;
  hideThinking: boolean;
  outputPad: number;
  showImages: boolean;
  imageWidthCells: number;
  autoCompact: boolean;
  externalEditor: string;
};

export function displaySettings(pi: Pick<ExtensionAPI, "getSettings">): Display {
  const settings = SettingsManager.inMemory(pi.getSettings());
  return {
    markdownTheme: { ...getMarkdownTheme(), codeBlockIndent: settings.getCodeBlockIndent() },
    hideThinking: settings.getHideThinkingBlock(),
    outputPad: settings.getOutputPad(),
    showImages: settings.getShowImages(),
    imageWidthCells: settings.getImageWidthCells(),
    autoCompact: settings.getCompactionEnabled(),
    externalEditor: settings.getExternalEditorCommand(),
  };
}

const BUILT_IN_TOOLS = new Map<string, (cwd: string) => unknown>([
  ["bash", createBashToolDefinition],
  ["edit", createEditToolDefinition],
  ["find", createFindToolDefinition],
  ["grep", createGrepToolDefinition],
  ["ls", createLsToolDefinition],
  ["powershell", createPowerShellToolDefinition],
  ["read", createReadToolDefinition],
  ["write", createWriteToolDefinition],
]);

/**
 * An extension's renderers, with Pi's own for whatever a replacement of a built-in tool leaves out. `startedAt` sets
 * the clock of a running command, which would otherwise count from the moment its row is first drawn.
 */
export function renderersFor(
  tool: string,
  cwd: string,
  own: ToolRenderers | undefined,
  startedAt: () => number | undefined,
): ToolRenderers {
  const builtIn = BUILT_IN_TOOLS.get(tool)?.(cwd) as ToolRenderers | undefined;
  if (!builtIn) return own ?? {};
  const renderCall = own?.renderCall ?? builtIn.renderCall;
  return {
    renderShell: (own ?? builtIn).renderShell,
    renderCall:
      renderCall &&
      ((args, theme, context) => {
        context.state.startedAt ??= startedAt();
        return renderCall(args, theme, context);
      }),
    renderResult: own?.renderResult ?? builtIn.renderResult,
  };
}

// biome-ignore lint/suspicious/noControlCharactersInRegex: it matches a terminal sequence
const PROMPT_MARKS = /\x1b\]133;[ABC]\x07/g;
const IMAGE_PREFIXES = ["\x1b_G", "\x1b]1337;File="];

/** Drops the marks that Pi puts on messages for the terminal's jump-to-prompt keys, which serve the main conversation. */
export function withoutPromptMarks(lines: readonly string[]): string[] {
  return lines.map((line) => line.replace(PROMPT_MARKS, ""));
}

/** Puts a label in place of each image. One line draws a whole image, which would cover others when partly in view. */
export function withoutImages(lines: readonly string[]): string[] {
  return lines.map((line) => (IMAGE_PREFIXES.some((prefix) => line.includes(prefix)) ? " [image]" : line));
}
