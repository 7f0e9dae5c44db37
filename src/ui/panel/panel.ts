// The panel under the input: which keys it takes, and when it draws. The input keeps the focus throughout.
import type { ExtensionAPI, ExtensionContext, Theme } from "@earendil-works/pi-coding-agent";
import { type Component, isKeyRelease, parseKey, type TUI } from "@earendil-works/pi-tui";
import type { Activity, ChildView } from "../../contract/views.ts";
import type { Crew } from "../../crew/crew.ts";
import { readDiff } from "../../pi/commands/results.ts";
import { watchConversation } from "../../pi/conversation.ts";
import { editorHasFocus } from "../../pi/drawing.ts";
import { formatCost } from "../../text/amounts.ts";
import { errorText } from "../../text/failures.ts";
import { printable } from "../../text/terminal.ts";
import { ConversationScreen } from "../conversation/conversation-screen.ts";
import type { Extensions } from "../conversation/message-views.ts";
import { arrowsHint, hint, pressed } from "../shared/keys.ts";
import { clip, flow, windowStart } from "../shared/layout.ts";
import { showScreen } from "../shared/screen.ts";
import { byUrgency, Selection } from "../shared/selection.ts";
import { hasEnded } from "../shared/states.ts";
import type { Viewport } from "../shared/viewport.ts";
import { childRows, summaryLine } from "./panel-rows.ts";

type PanelSources = {
  pi: Pick<ExtensionAPI, "exec" | "getSettings">;
  crew: Crew;
};

const WIDGET = "crews";
const TICK_MS = 1000;
/** In a shorter terminal, the panel's rows would push part of a prompt out of view. */
const ROWS_FOR_BOTH = 24;
/** The states in which a child's times advance. */
const TIMED: Activity["state"][] = ["preparing", "running", "retrying", "rate-limited", "finishing"];

/** Shows the panel, and returns a function that removes it. */
export function startPanel(sources: PanelSources, ctx: ExtensionContext): () => void {
  ctx.ui.setWidget(WIDGET, (tui, theme) => new Panel(sources, ctx, tui, theme), { placement: "belowEditor" });
  return () => {
    ctx.ui.setWidget(WIDGET, undefined);
    ctx.ui.setStatus(WIDGET, undefined);
  };
}

function liveExtensions(crew: PanelSources["crew"]): Extensions | undefined {
  const working = crew.children().filter(({ activity }) => activity.state === "running");
  return working.map(({ name }) => watchConversation(crew.conversationOf(name)).session()).find(Boolean)
    ?.extensionRunner;
}

class Panel implements Component {
  readonly #sources: PanelSources;
  readonly #ctx: ExtensionContext;
  readonly #tui: TUI;
  readonly #theme: Theme;
  readonly #unsubscribe: (() => void)[];
  readonly #viewports = new Map<string, Viewport>();
  #selection: Selection | undefined;
  /** All children load the same extensions, so those of the first can draw any conversation. */
  #extensions: Extensions | undefined;
  #firstRow = 0;
  #opened: { screen: ConversationScreen; close(): void } | undefined;
  #ticker: NodeJS.Timeout | undefined;
  #draft = "";
  /** The runs that had ended when the user last typed. The summary of a finished crew is hidden until another run ends. */
  #dismissed = "";

  constructor(sources: PanelSources, ctx: ExtensionContext, tui: TUI, theme: Theme) {
    this.#sources = sources;
    this.#ctx = ctx;
    this.#tui = tui;
    this.#theme = theme;
    this.#draft = ctx.ui.getEditorText();
    this.#unsubscribe = [
      sources.crew.subscribe(() => {
        this.#extensions ??= liveExtensions(sources.crew);
        this.#showCost();
        tui.requestRender();
      }),
      ctx.ui.onTerminalInput((data) => (this.#takeKey(data) ? { consume: true } : undefined)),
    ];
    this.#showCost();
  }

  render(width: number): string[] {
    const { crew } = this.#sources;
    const theme = this.#theme;
    const children = crew.children();
    this.#tickWhile(children.some(({ activity }) => TIMED.includes(activity.state)));
    const dismissed = this.#noticeTyping(children);
    if (!this.#opened && !this.#canEnter()) this.#selection = undefined;
    const maxRows = Math.max(2, Math.floor(this.#tui.terminal.rows / 3));
    const summary = (...hints: string[]) => summaryLine(theme, children, crew.totalCost, hints, width);
    if (this.#selection) return [summary(), ...this.#drawList(this.#selection, maxRows, width)];

    const unfinished = byUrgency(children.filter((child) => !hasEnded(child)));
    const promptIsOpen = !editorHasFocus(this.#tui);
    const head = promptIsOpen ? summary() : summary(hint("down", unfinished.length > 0 ? "select" : "look back"));
    if (unfinished.length === 0) return dismissed ? [] : [head];
    if (promptIsOpen && this.#tui.terminal.rows < ROWS_FOR_BOTH) return [head];
    const rows = childRows(theme, unfinished.slice(0, maxRows), undefined, width);
    if (unfinished.length > maxRows)
      rows[maxRows - 1] = clip(theme.fg("muted", `  and ${unfinished.length - maxRows + 1} more`), width);
    return [head, ...rows];
  }

  /** Colours the cost again after a change of theme. */
  invalidate(): void {
    this.#showCost();
  }

  dispose(): void {
    this.#opened?.close();
    this.#tickWhile(false);
    for (const unsubscribe of this.#unsubscribe) unsubscribe();
  }

  /** Puts the crew's cost into Pi's status line, since Pi's own total leaves it out. */
  #showCost(): void {
    const { crew } = this.#sources;
    if (crew.children().length === 0) return;
    this.#ctx.ui.setStatus(WIDGET, this.#theme.fg("dim", `crew ${formatCost(crew.totalCost)}`));
  }

  #drawList(selection: Selection, maxRows: number, width: number): string[] {
    const children = selection.children();
    this.#firstRow = windowStart(this.#firstRow, selection.index, maxRows, children.length);
    const shown = children.slice(this.#firstRow, this.#firstRow + maxRows);
    const position =
      shown.length < children.length ? [this.#theme.fg("muted", `(${selection.index + 1}/${children.length})`)] : [];
    const hints = [...position, hint("confirm", "open"), hint("cancel", "back"), arrowsHint("pick")];
    return [...childRows(this.#theme, shown, selection.name, width), `  ${flow(hints, width - 2)[0]}`];
  }

  /** Returns whether the user has typed since the last run ended. */
  #noticeTyping(children: ChildView[]): boolean {
    const ended = children
      .filter(hasEnded)
      .map(({ name, run }) => `${name}/${run}`)
      .join();
    const draft = this.#ctx.ui.getEditorText();
    if (draft !== "" && draft !== this.#draft) this.#dismissed = ended;
    this.#draft = draft;
    return ended === this.#dismissed;
  }

  #tickWhile(needed: boolean): void {
    if (needed) {
      this.#ticker ??= setInterval(() => this.#tui.requestRender(), TICK_MS).unref();
    } else {
      clearInterval(this.#ticker);
      this.#ticker = undefined;
    }
  }

  #canEnter(): boolean {
    return editorHasFocus(this.#tui) && this.#ctx.ui.getEditorText() === "";
  }

  /** Returns whether the panel uses up this key. It sees every key, also those meant for a prompt or a screen. */
  #takeKey(data: string): boolean {
    if (isKeyRelease(data)) return false;
    if (this.#opened) {
      // Keys that arrive together with the Enter come before Pi has given the screen the focus.
      const early = editorHasFocus(this.#tui);
      if (early) this.#opened.screen.handleInput(data);
      return early;
    }
    // The user can type and erase between two frames, so `render` alone would miss it.
    this.#noticeTyping(this.#sources.crew.children());
    const selection = this.#selection;
    if (!this.#canEnter()) return this.#leave(false);
    if (!selection) {
      if (!pressed(data, "down") || this.#sources.crew.children().length === 0) return false;
      this.#selection = new Selection(this.#sources.crew);
      // Finished workers come into view, and the user's files may have changed since their forecasts.
      this.#sources.crew.refreshForecasts();
    } else if (pressed(data, "cancel") || (pressed(data, "up") && selection.index === 0)) return this.#leave(true);
    else if (pressed(data, "up")) selection.move(-1);
    else if (pressed(data, "down")) selection.move(1);
    else if (pressed(data, "confirm")) this.#open(selection).catch((error) => this.#report(error));
    // Any other key returns to the input. A report from the terminal, such as its size, is not a key.
    else return parseKey(data) === undefined ? false : this.#leave(false);
    this.#tui.requestRender();
    return true;
  }

  #leave(keyIsTaken: boolean): boolean {
    if (this.#selection) this.#tui.requestRender();
    this.#selection = undefined;
    return keyIsTaken;
  }

  async #open(selection: Selection): Promise<void> {
    const { pi, crew } = this.#sources;
    const { ui, modelRegistry: registry } = this.#ctx;
    const end = await showScreen(ui, (context) => {
      const close = () => {
        this.#opened = undefined;
        context.close();
      };
      const screen = new ConversationScreen(
        { ...context, close },
        {
          pi,
          registry,
          selection,
          watch: (name) => watchConversation(crew.conversationOf(name)),
          keptExtensions: () => this.#extensions,
          stop: (name) => void crew.cancel(name, "user").catch((error) => this.#report(error)),
          tell: (name) => {
            this.#leave(false);
            ui.setEditorText(`/crew tell ${name} `);
          },
          readDiff: (name) => readDiff(crew, name),
          viewports: this.#viewports,
          expanded: ui.getToolsExpanded(),
        },
      );
      this.#opened = { screen, close };
      return screen;
    });
    if (end === "displaced") {
      this.#opened = undefined;
      this.#leave(false);
    }
  }

  #report(error: unknown): void {
    this.#ctx.ui.notify(printable(errorText(error, "user")), "error");
  }
}
