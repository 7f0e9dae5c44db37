// What every full screen shares: covering the terminal, and giving way to prompts.
import type { ExtensionUIContext, KeybindingsManager, Theme } from "@earendil-works/pi-coding-agent";
import type { TUI } from "@earendil-works/pi-tui";
import { editorHasFocus } from "../../pi/drawing.ts";

export type ScreenContext = { tui: TUI; theme: Theme; keybindings: KeybindingsManager; close(): void };

export type Screen = {
  render(width: number, height: number): readonly string[];
  handleInput(data: string): void;
  /** Called for the mouse wheel. Up is negative. */
  scroll(lines: number): void;
  /** Called when the theme has changed. */
  invalidate?(): void;
  dispose?(): void;
};

/** Why a screen ended. It is "displaced" when another window, such as a prompt, took the keyboard. */
type ScreenEnd = "closed" | "displaced";

export function showScreen(ui: ExtensionUIContext, open: (context: ScreenContext) => Screen): Promise<ScreenEnd> {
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
