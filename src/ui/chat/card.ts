import { getMarkdownTheme, keyHint, type Theme, type ThemeColor } from "@earendil-works/pi-coding-agent";
import { type Component, Markdown, stripTerminalSequences } from "@earendil-works/pi-tui";
import type { Paths } from "../../engine/startup.ts";
import { printable, printablePath } from "../../text/terminal.ts";
import { drawn, wrap } from "../shared/layout.ts";

const INDENT = "  ";

/** Collects the lines of one item in the chat. Collapsed, it leaves things out, and then says how to see them. */
export class Card {
  readonly theme: Theme;
  readonly width: number;
  readonly #expanded: boolean;
  readonly #lines: string[] = [];
  #leftOut = false;

  static of(theme: Theme, expanded: boolean, fill: (card: Card) => void, { hint = true } = {}): Component {
    return drawn((width) => {
      const card = new Card(theme, expanded, width);
      fill(card);
      if (hint && card.#leftOut) card.line(keyHint("app.tools.expand", "to expand"));
      return card.#lines;
    });
  }

  private constructor(theme: Theme, expanded: boolean, width: number) {
    this.theme = theme;
    this.#expanded = expanded;
    this.width = width;
  }

  /** Styled text, cut to one line while collapsed. */
  line(styled: string): void {
    this.#lines.push(...(this.#expanded ? wrap(styled, this.width) : [styled]));
  }

  /** Styled text under a line, never cut. */
  note(styled: string): void {
    if (styled) this.#lines.push(...wrap(styled, this.width, INDENT));
  }

  /** Raw text under a line, of which a collapsed card shows the first `collapsedLines`. */
  prose(text: string, collapsedLines: number, color: ThemeColor = "toolOutput"): void {
    const clean = printable(text).trim();
    if (clean === "") return;
    const lines = wrap(clean, this.width, INDENT);
    for (const line of this.some(lines, collapsedLines)) this.#lines.push(this.theme.fg(color, line));
  }

  /** As `prose`, for what a model wrote. */
  markdown(text: string, collapsedLines: number): void {
    const style = { color: (part: string) => this.theme.fg("toolOutput", part) };
    const lines = new Markdown(printable(text), 0, 0, getMarkdownTheme(), style).render(this.width - INDENT.length);
    const kept = lines.filter((line) => this.#expanded || stripTerminalSequences(line).trim() !== "");
    for (const line of this.some(kept, collapsedLines)) this.#lines.push(INDENT + line);
  }

  paths(label: string, { paths, omitted }: Paths, color: ThemeColor): void {
    if (paths.length === 0) return;
    const shown = this.some(paths, 3);
    const more = paths.length - shown.length + omitted;
    const list = shown.map(printablePath).join(", ") + (more > 0 ? ` and ${more} more` : "");
    this.note(this.theme.fg(color, `${label}: ${list}`));
  }

  /** All of `items` when expanded, else the first `collapsed`. */
  some<T>(items: T[], collapsed: number): T[] {
    if (this.#expanded || items.length <= collapsed) return items;
    this.#leftOut = true;
    return items.slice(0, collapsed);
  }
}
