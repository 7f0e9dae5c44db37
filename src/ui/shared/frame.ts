// The frame around a screen's content: its title, its rules and its key hints.
import type { Theme } from "@earendil-works/pi-coding-agent";
import { Input } from "@earendil-works/pi-tui";
import { printableLine } from "../../text/terminal.ts";
import { clip, flow } from "./layout.ts";

export type Frame = {
  header: string[];
  body(height: number): readonly string[];
  /** The key hints. They are read again after the body is drawn, as they can depend on it. The last is never dropped. */
  hints(): string[];
  /** Lines between the body and the hints. */
  notice?: string[];
  /** Lines fixed to the terminal's last rows. Without them, the hints follow the body at once, as under Pi's own lists. */
  footer?: readonly string[];
  /** Leaves out the horizontal rules, for a body that draws its own. */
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
  const length = frame.footer ? room : Math.min(room, body.length);
  return [...top, ...Array.from({ length }, (_, row) => body[row] ?? ""), ...bottom];
}

function flowHints(hints: string[], width: number, maxLines: number): string[] {
  const lines = flow(hints, width);
  return lines.length > maxLines ? flowHints(hints.toSpliced(-2, 1), width, maxLines) : lines;
}

export const titleLine = (theme: Theme, title: string): string => theme.fg("accent", theme.bold(printableLine(title)));

/** The line above a list in which the user types to narrow it. */
export function searchInput(theme: Theme): Input {
  const input = new Input({ placeholder: "Type to search", placeholderStyle: (text) => theme.fg("dim", text) });
  return Object.assign(input, { focused: true });
}
