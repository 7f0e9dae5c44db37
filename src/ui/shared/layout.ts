// Fitting text to a width. A line wider than the terminal crashes Pi.
import { homedir } from "node:os";
import { sep } from "node:path";
import { type Component, truncateToWidth, visibleWidth, wrapTextWithAnsi } from "@earendil-works/pi-tui";
import { printablePath } from "../../text/terminal.ts";

const GAP = "  ";

export function clip(text: string, width: number): string {
  // Pi ends a cut line with a full reset, which would also end the background of the box around it.
  return truncateToWidth(text, width, "…").replaceAll("\x1b[0m", "\x1b[22;23;39m");
}

/** Cuts or pads the text to exactly `width` columns. */
export function column(text: string, width: number): string {
  const fitted = clip(text, width);
  return fitted + " ".repeat(Math.max(0, width - visibleWidth(fitted)));
}

export function widest(texts: string[]): number {
  return texts.reduce((most, text) => Math.max(most, visibleWidth(text)), 0);
}

/** Puts two texts at the two ends of a line, and cuts `left` if both do not fit. */
export function spread(left: string, right: string, width: number): string {
  if (right === "") return clip(left, width);
  return clip(column(left, width - visibleWidth(right) - GAP.length) + GAP + right, width);
}

export function wrap(text: string, width: number, indent = ""): string[] {
  return wrapTextWithAnsi(text, Math.max(2, width - indent.length)).map((line) => clip(indent + line, width));
}

/** A path to show, with "~" for the home folder. */
export function homeRelative(path: string): string {
  return printablePath(path.startsWith(homedir() + sep) ? `~${path.slice(homedir().length)}` : path);
}

/** Fills lines with whole items. */
export function flow(items: string[], width: number): string[] {
  const lines: string[] = [];
  for (const item of items) {
    const last = lines.at(-1);
    if (last !== undefined && visibleWidth(last + GAP + item) <= width) lines[lines.length - 1] = last + GAP + item;
    else lines.push(clip(item, width));
  }
  return lines;
}

/** The first of `height` rows out of `count`, moved as little as shows the row at `cursor`. */
export function windowStart(start: number, cursor: number, height: number, count: number): number {
  return Math.max(0, Math.min(Math.max(start, cursor - height + 1), cursor, count - height));
}

/** A component whose lines depend on the width alone. */
export function drawn(draw: (width: number) => string[]): Component {
  let last: { width: number; lines: string[] } | undefined;
  return {
    render(width) {
      if (last?.width !== width) last = { width, lines: draw(width).map((line) => clip(line, width)) };
      return last.lines;
    },
    invalidate() {
      last = undefined;
    },
  };
}
