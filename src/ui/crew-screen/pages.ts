// The `/crew` screen is a stack of pages. This shows the top one, and what came of the last action.

import { type ExtensionAPI, type ExtensionContext, rawKeyHint, type Theme } from "@earendil-works/pi-coding-agent";
import type { AgentFolders } from "../../agents/folders.ts";
import type { Crew } from "../../crew/crew.ts";
import type { Progress } from "../../engine/startup.ts";
import type { Answer } from "../../pi/commands/results.ts";
import { errorText } from "../../text/failures.ts";
import { printable } from "../../text/terminal.ts";
import { drawFrame, type Frame } from "../shared/frame.ts";
import { hint, isHeldEnter, isNavigation, isText, keyName, pressed } from "../shared/keys.ts";
import { wrap } from "../shared/layout.ts";
import { Pager } from "../shared/pager.ts";
import type { Screen, ScreenContext } from "../shared/screen.ts";
import { progressText } from "../shared/states.ts";
import type { Blocks } from "../shared/viewport.ts";

export type Page = {
  frame(width: number, height: number): Frame;
  handleInput(data: string): void;
  /** Set on a page where typing is expected. On any other, Enter does nothing after typed text. */
  takesText?: boolean;
  scroll?(lines: number): void;
  /** Called when the page is on top again, because the user went back or an action is complete. */
  resume?(after: "back" | "action"): void;
};

/** What every page of the `/crew` screen works with. */
export type PageContext = { pages: Pages; pi: ExtensionAPI; ctx: ExtensionContext; crew: Crew; folders: AgentFolders };

/** What Enter does. With a `question`, the first Enter asks it and the second acts. */
export type Action = { verb: string; question?: string; run(): unknown };

export const askingHints = ({ verb }: Action): string[] => [
  rawKeyHint(`${keyName("confirm")} again`, verb),
  hint("cancel", "cancel"),
];

export type ActionWork = (options: {
  onProgress(progress: Progress): void;
}) => Promise<Answer | undefined> | Answer | undefined;

/** Raw text for a pager. A wrapped line keeps its indent. */
export function textBlocks(text: string): Blocks {
  const lines = printable(text).split("\n");
  return {
    count: lines.length,
    lines: (index, width) => wrap(lines[index].trimStart(), width - 1, ` ${/^ */.exec(lines[index])?.[0].slice(0, 4)}`),
  };
}

/** Where an action answers once the screen has closed. */
type Chat = { notify(text: string, level: "info" | "warning"): void };

export class Pages implements Screen {
  readonly screen: ScreenContext;
  readonly theme: Theme;
  readonly #chat: Chat;
  readonly #stack: Page[] = [];
  readonly #closed = new AbortController();
  #doing: string | undefined;
  /** Whether text has come that was probably meant for Pi's input. The Enter that ends it must not start an action. */
  #strayText = false;
  #outcome: Answer | undefined;

  constructor(screen: ScreenContext, chat: Chat) {
    this.screen = screen;
    this.theme = screen.theme;
    this.#chat = chat;
  }

  /** Aborts when the screen closes. */
  get signal(): AbortSignal {
    return this.#closed.signal;
  }

  push(page: Page): void {
    this.#stack.push(page);
  }

  /** Pushes the page that `make` returns, or shows the error that it throws. */
  open(make: () => Page): void {
    try {
      this.push(make());
    } catch (error) {
      this.#tell({ text: errorText(error, "user"), ok: false });
    }
  }

  back(): void {
    if (this.#stack.length === 1) this.screen.close();
    else this.#keep(this.#stack.length - 1, "back");
  }

  home(): void {
    this.#keep(1, "action");
  }

  #keep(count: number, after: "back" | "action"): void {
    this.#stack.length = count;
    this.#top.resume?.(after);
  }

  redraw(): void {
    this.screen.tui.requestRender();
  }

  /** Runs an action, and ignores keys until it ends. If the screen closes, the action goes on and answers in the chat. */
  async act(doing: string, work: ActionWork): Promise<void> {
    const say = (text: string) => {
      this.#doing = text;
      this.redraw();
    };
    say(doing);
    let outcome: Answer | undefined;
    try {
      outcome = await work({ onProgress: (progress) => say(`${doing} ${progressText(progress)}`) });
    } catch (error) {
      outcome = { text: errorText(error, "user"), ok: false };
    }
    this.#doing = undefined;
    if (outcome) this.#tell(outcome);
    this.redraw();
  }

  #tell(outcome: Answer): void {
    const { columns, rows } = this.screen.tui.terminal;
    if (this.signal.aborted) this.#chat.notify(printable(outcome.text), outcome.ok ? "info" : "warning");
    else if (this.#lines(outcome, columns).length <= rows / 4) this.#outcome = outcome;
    else
      this.push(new Pager(this.theme, outcome.ok ? "Done" : "Not done", textBlocks(outcome.text), () => this.back()));
  }

  #lines({ text, ok }: Answer, width: number): string[] {
    return wrap(this.theme.fg(ok ? "success" : "error", printable(text)), width - 2);
  }

  get #top(): Page {
    return this.#stack[this.#stack.length - 1];
  }

  render(width: number, height: number): string[] {
    const frame = { ...this.#top.frame(width, height) };
    if (this.#doing) {
      frame.notice = [];
      frame.hints = () => [this.theme.fg("accent", this.#doing ?? "")];
    } else if (this.#outcome) {
      frame.notice = this.#lines(this.#outcome, width);
    }
    return drawFrame(this.theme, width, height, frame);
  }

  handleInput(data: string): void {
    const confirms = pressed(data, "confirm");
    if (isNavigation(data)) this.#strayText = false;
    else if (!confirms && isText(data) && !this.#top.takesText) this.#strayText = true;
    if (this.#doing || isHeldEnter(data)) return;
    this.#outcome = undefined;
    if (confirms && this.#strayText && !this.#top.takesText) {
      this.#outcome = { text: "Enter is ignored after typed text. Press an arrow key first.", ok: false };
    } else this.#top.handleInput(data);
  }

  scroll(lines: number): void {
    if (!this.#doing) this.#top.scroll?.(lines);
  }

  dispose(): void {
    this.#closed.abort();
  }
}
