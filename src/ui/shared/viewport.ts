// A scrolling window on a list of blocks. Only the blocks in view are drawn, so a frame costs the same at any length.
import { stripTerminalSequences } from "@earendil-works/pi-tui";
import { withoutImages } from "../../pi/drawing.ts";
import { pressed } from "./keys.ts";

export type Blocks = {
  readonly count: number;
  lines(index: number, width: number): readonly string[];
};

type LinePosition = { block: number; line: number };

/** The first line in view. `textAbove` counts the block's visible characters above it, to find it again at another width. */
type Anchor = LinePosition & { width: number; textAbove: number };

const TOP: LinePosition = { block: 0, line: 0 };
const isBefore = (a: LinePosition, b: LinePosition): boolean => (a.block - b.block || a.line - b.line) < 0;
const textLength = (line: string): number => stripTerminalSequences(line).replace(/\s/g, "").length;

export class Viewport {
  /** Where the user has scrolled to. Unset while the view follows the end. */
  #anchor: Anchor | undefined;
  /** How tall each block was when last drawn. */
  readonly #heights = new Map<number, number>();
  #size = { width: 80, height: 1 };
  #position = "";
  #scrolls = false;
  #output = "";
  #outputSeen = "";
  readonly #follows: boolean;

  constructor(start: "top" | "follow") {
    this.#follows = start === "follow";
    if (!this.#follows) this.#anchor = { ...TOP, width: 0, textAbove: 0 };
  }

  /** "Top" or a percentage, as of the last frame. Empty while the end is in view. */
  get position(): string {
    return this.#position;
  }

  /** Whether the last frame left anything out. */
  get scrolls(): boolean {
    return this.#scrolls;
  }

  /** Whether output has arrived since the end was last in view. */
  get hasNewOutput(): boolean {
    return this.#output !== this.#outputSeen;
  }

  /** Records the state of the output for `hasNewOutput`. `mark` is any text that changes when output arrives. */
  noteOutput(mark: string): void {
    this.#output = mark;
  }

  render(blocks: Blocks, width: number, height: number): string[] {
    this.#size = { width, height };
    const { top, end } = this.#window(blocks);
    this.#position = isBefore(top, end) ? this.#describe(top, end) : "";
    this.#scrolls = isBefore(TOP, end);
    if (this.#position === "") this.#outputSeen = this.#output;
    const shown: string[] = [];
    for (let { block, line } = top; block < blocks.count && shown.length < height; block++, line = 0) {
      const all = this.#lines(blocks, block);
      const part = all.slice(line, line + height - shown.length);
      shown.push(...(part.length < all.length ? withoutImages(part) : part));
    }
    return shown;
  }

  handleInput(blocks: Blocks, data: string): void {
    const { height } = this.#size;
    if (pressed(data, "up")) this.scroll(blocks, -1);
    else if (pressed(data, "down")) this.scroll(blocks, 1);
    else if (pressed(data, "pageUp")) this.scroll(blocks, -height);
    else if (pressed(data, "pageDown")) this.scroll(blocks, height);
    else if (pressed(data, "top")) this.#moveTo(blocks, TOP);
    else if (pressed(data, "bottom")) this.#moveTo(blocks, this.#window(blocks).end);
  }

  scroll(blocks: Blocks, lines: number): void {
    this.#moveTo(blocks, this.#walk(blocks, this.#window(blocks).top, lines));
  }

  /** Scrolls a block to the first line, or as near to it as the end allows. */
  jumpTo(blocks: Blocks, block: number): void {
    this.#moveTo(blocks, { block, line: 0 });
  }

  /** The index of the block on the first line. */
  firstBlock(blocks: Blocks): number {
    return this.#window(blocks).top.block;
  }

  #moveTo(blocks: Blocks, wanted: LinePosition): void {
    const { end } = this.#window(blocks);
    const position = isBefore(wanted, end) ? wanted : end;
    if (blocks.count === 0 || (this.#follows && position === end)) {
      this.#anchor = undefined;
      return;
    }
    const above = this.#lines(blocks, position.block).slice(0, position.line);
    const textAbove = above.reduce((sum, line) => sum + textLength(line), 0);
    this.#anchor = { ...position, width: this.#size.width, textAbove };
  }

  /** The first line in view, and the one that is first when the view is at the end. */
  #window(blocks: Blocks): { top: LinePosition; end: LinePosition } {
    const end = this.#walk(blocks, { block: blocks.count, line: 0 }, -this.#size.height);
    const anchor = this.#anchor;
    if (!anchor || anchor.block >= blocks.count) return { top: end, end };
    const lines = this.#lines(blocks, anchor.block);
    const line = anchor.width === this.#size.width ? anchor.line : lineAfter(lines, anchor.textAbove);
    // Collapsing a block can leave it shorter than the line that was read.
    const top = { block: anchor.block, line: line < lines.length ? line : 0 };
    return { top: isBefore(top, end) ? top : end, end };
  }

  #walk(blocks: Blocks, from: LinePosition, distance: number): LinePosition {
    let { block } = from;
    let line = from.line + distance;
    while (line < 0 && block > 0) line += this.#lines(blocks, --block).length;
    while (block < blocks.count - 1 && line >= this.#lines(blocks, block).length) {
      line -= this.#lines(blocks, block++).length;
    }
    return { block, line: Math.max(0, line) };
  }

  #lines(blocks: Blocks, index: number): readonly string[] {
    const lines = blocks.lines(index, this.#size.width);
    this.#heights.set(index, lines.length);
    return lines;
  }

  /** Words the scroll position. The percentage is an estimate: a block that was never drawn counts as an average one. */
  #describe(top: LinePosition, end: LinePosition): string {
    if (!isBefore(TOP, top)) return "Top";
    const average = this.#heights.values().reduce((sum, height) => sum + height, 0) / this.#heights.size;
    const linesAbove = ({ block, line }: LinePosition) => {
      let lines = block * average + line;
      for (const [index, height] of this.#heights) if (index < block) lines += height - average;
      return Math.round(lines);
    };
    return `${Math.floor((100 * linesAbove(top)) / Math.max(1, linesAbove(end)))}%`;
  }
}

/** The line that holds the first character after `textAbove` others. */
function lineAfter(lines: readonly string[], textAbove: number): number {
  if (textAbove === 0) return 0;
  let seen = 0;
  for (const [index, line] of lines.entries()) {
    seen += textLength(line);
    if (seen > textAbove) return index;
  }
  return lines.length - 1;
}
