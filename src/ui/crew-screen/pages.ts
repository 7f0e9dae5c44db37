// The `/crew` screen is a stack of pages. This shows the top one, and what came of the last action.
import type { ExtensionUIContext, Theme } from "@earendil-works/pi-coding-agent";
import { messageOf } from "../../contract/errors.ts";
import type { Progress } from "../../engine/outcomes.ts";
import { printable } from "../../text/terminal.ts";
import type { Blocks } from "../conversation/viewport.ts";
import { drawFrame, type Frame } from "../frame.ts";
import { isHeldEnter } from "../keys.ts";
import { wrap } from "../layout.ts";
import { Pager } from "../pager.ts";
import type { Screen, Stage } from "../screen.ts";
import { progressText } from "../states.ts";

export type Page = {
  frame(width: number, height: number): Frame;
  handleInput(data: string): void;
  scroll?(lines: number): void;
  /** The pages above it have closed: by going back, or because an action is complete. */
  resume?(after: "back" | "action"): void;
};

export type Outcome = { text: string; ok: boolean };
type Work = (effort: { onProgress(progress: Progress): void }) => Promise<Outcome | undefined> | Outcome | undefined;

export function textBlocks(text: string): Blocks {
  const lines = printable(text).split("\n");
  return {
    count: lines.length,
    lines: (index, width) => wrap(lines[index].trimStart(), width - 1, ` ${/^ */.exec(lines[index])?.[0].slice(0, 4)}`),
  };
}

export class Pages implements Screen {
  readonly stage: Stage;
  readonly theme: Theme;
  readonly #ui: Pick<ExtensionUIContext, "notify">;
  readonly #stack: Page[] = [];
  readonly #closed = new AbortController();
  #doing: string | undefined;
  #outcome: Outcome | undefined;

  constructor(stage: Stage, ui: Pick<ExtensionUIContext, "notify">) {
    this.stage = stage;
    this.theme = stage.theme;
    this.#ui = ui;
  }

  /** Aborts when the screen closes. */
  get signal(): AbortSignal {
    return this.#closed.signal;
  }

  push(page: Page): void {
    this.#stack.push(page);
  }

  /** For a page that can fail to open. */
  open(make: () => Page): void {
    try {
      this.push(make());
    } catch (error) {
      this.#tell({ text: messageOf(error), ok: false });
    }
  }

  back(): void {
    if (this.#stack.length === 1) this.stage.close();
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
    this.stage.tui.requestRender();
  }

  /** Keys are ignored until the work is done. It goes on if the screen closes, and then answers in the chat. */
  async act(doing: string, work: Work): Promise<void> {
    const say = (text: string) => {
      this.#doing = text;
      this.redraw();
    };
    say(doing);
    let outcome: Outcome | undefined;
    try {
      outcome = await work({ onProgress: (progress) => say(`${doing} ${progressText(progress)}`) });
    } catch (error) {
      outcome = { text: messageOf(error), ok: false };
    }
    this.#doing = undefined;
    if (outcome) this.#tell(outcome);
    this.redraw();
  }

  #tell(outcome: Outcome): void {
    const { columns, rows } = this.stage.tui.terminal;
    if (this.signal.aborted) this.#ui.notify(printable(outcome.text), outcome.ok ? "info" : "warning");
    else if (this.#lines(outcome, columns).length <= rows / 4) this.#outcome = outcome;
    else
      this.push(new Pager(this.theme, outcome.ok ? "Done" : "Not done", textBlocks(outcome.text), () => this.back()));
  }

  #lines({ text, ok }: Outcome, width: number): string[] {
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
    if (this.#doing || isHeldEnter(data)) return;
    this.#outcome = undefined;
    this.#top.handleInput(data);
  }

  scroll(lines: number): void {
    if (!this.#doing) this.#top.scroll?.(lines);
  }

  dispose(): void {
    this.#closed.abort();
  }
}
