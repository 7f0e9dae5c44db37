import { rawKeyHint, type Theme } from "@earendil-works/pi-coding-agent";
import { drawFrame, type Frame, titleLine } from "./frame.ts";
import { arrowsHint, hint, pressed } from "./keys.ts";
import type { Screen } from "./screen.ts";
import { type Blocks, Viewport } from "./viewport.ts";

export function scrollHints(theme: Theme, viewport: Viewport): { position: string[]; keys: string[] } {
  return {
    position: viewport.position ? [theme.fg("accent", viewport.position)] : [],
    keys: [arrowsHint("scroll"), rawKeyHint("space/b", "page"), rawKeyHint("g/G", "top/bottom")],
  };
}

/** A titled text to read and scroll. */
export class Pager implements Screen {
  readonly #theme: Theme;
  readonly #title: string;
  readonly #blocks: Blocks;
  readonly #back: () => void;
  readonly #viewport = new Viewport("top");

  constructor(theme: Theme, title: string, blocks: Blocks, back: () => void) {
    this.#theme = theme;
    this.#title = title;
    this.#blocks = blocks;
    this.#back = back;
  }

  frame(width: number): Frame {
    return {
      header: [titleLine(this.#theme, this.#title)],
      body: (height) => this.#viewport.render(this.#blocks, width, height),
      hints: () => {
        const { position, keys } = scrollHints(this.#theme, this.#viewport);
        return [...position, ...(this.#viewport.scrolls ? keys : []), hint("cancel", "back")];
      },
    };
  }

  render(width: number, height: number): string[] {
    return drawFrame(this.#theme, width, height, this.frame(width));
  }

  handleInput(data: string): void {
    if (pressed(data, "cancel")) this.#back();
    else this.#viewport.handleInput(this.#blocks, data);
  }

  scroll(lines: number): void {
    this.#viewport.scroll(this.#blocks, lines);
  }
}
