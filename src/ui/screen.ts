// What every full screen shares: covering the terminal, giving way to prompts, and the frame around its content.
import type { ExtensionUIContext, KeybindingsManager, Theme } from "@earendil-works/pi-coding-agent";
import type { TUI } from "@earendil-works/pi-tui";
import { editorHasFocus } from "../pi/drawing.ts";
import { clip, flow } from "./layout.ts";

export type Stage = { tui: TUI; theme: Theme; keybindings: KeybindingsManager; close(): void };

export type Screen = {
  render(width: number, height: number): readonly string[];
  handleInput(data: string): void;
  /** By the mouse wheel. Up is negative. */
  scroll(lines: number): void;
  /** The theme has changed. */
  invalidate?(): void;
  dispose?(): void;
};

/** `displaced`: another window has the keyboard. */
type ScreenEnd = "closed" | "displaced";

export function showScreen(ui: ExtensionUIContext, open: (stage: Stage) => Screen): Promise<ScreenEnd> {
  return ui.custom<ScreenEnd>(
    (tui, theme, keybindings, done) => {
      if (!editorHasFocus(tui)) {
        done("displaced");
        return { render: () => [], invalidate() {} };
      }
      let closed = false;
      let focused = false;
      const end = (how: ScreenEnd) => {
        if (closed) return;
        closed = true;
        done(how);
        // Pi spaces its frames out, and until the next one a key would answer a prompt that nobody can see.
        if (how === "displaced") tui.renderNow();
      };
      const screen = open({ tui, theme, keybindings, close: () => end("closed") });
      return {
        get focused() {
          return focused;
        },
        // Pi opens a prompt beneath the overlay and says nothing. Losing the focus is the only sign.
        set focused(value: boolean) {
          focused = value;
          if (!value) queueMicrotask(() => focused || end("displaced"));
        },
        render(width) {
          const { rows } = tui.terminal;
          const lines = screen.render(width, rows);
          return Array.from({ length: rows }, (_, row) => lines[row] ?? "");
        },
        handleInput: (data) => screen.handleInput(data),
        handleMouse({ type, wheelDelta = 0 }) {
          if (type !== "wheel") return undefined;
          screen.scroll(wheelDelta);
          return { handled: true };
        },
        invalidate: () => screen.invalidate?.(),
        dispose: () => screen.dispose?.(),
      };
    },
    { overlay: true, overlayOptions: { width: "100%", maxHeight: "100%" } },
  );
}

export type Frame = {
  header: string[];
  body(height: number): readonly string[];
  /** Asked for after the body is drawn as well, since they can depend on it. The last one is always shown. */
  hints(): string[];
  /** Between the body and the hints. */
  notice?: string[];
  footer?: readonly string[];
  /** For a body that draws rules of its own. */
  unruled?: boolean;
};

/** A shorter terminal has no rows to spare for rules. */
const RULES_FROM_ROWS = 16;

export function drawFrame(theme: Theme, width: number, height: number, frame: Frame): string[] {
  const rule = height >= RULES_FROM_ROWS && !frame.unruled ? [theme.fg("border", "─".repeat(width))] : [];
  const inset = (lines: string[]) => lines.map((line) => clip(` ${line}`, width));
  const top = [...inset(frame.header), ...rule];
  const drawBottom = () => [
    ...rule,
    ...inset(frame.notice?.slice(0, Math.ceil(height / 3)) ?? []),
    ...inset(flowHints(frame.hints(), width - 2, Math.max(1, Math.floor(height / 5)))),
    ...(frame.footer ?? []),
  ];
  const roomAbove = (bottom: string[]) => Math.max(1, height - top.length - bottom.length);

  const expected = roomAbove(drawBottom());
  let body = frame.body(expected);
  const bottom = drawBottom();
  const room = roomAbove(bottom);
  if (room !== expected) body = frame.body(room);
  return [...top, ...Array.from({ length: room }, (_, row) => body[row] ?? ""), ...bottom];
}

function flowHints(hints: string[], width: number, maxLines: number): string[] {
  const lines = flow(hints, width);
  return lines.length > maxLines ? flowHints(hints.toSpliced(-2, 1), width, maxLines) : lines;
}
