import type { ExtensionContext, Theme } from "@earendil-works/pi-coding-agent";
import { printable } from "../text/terminal.ts";
import { wrap } from "./layout.ts";
import { Pager } from "./pager.ts";
import { showScreen } from "./screen.ts";
import type { Blocks } from "./viewport.ts";

/** `text` is a raw patch. */
export async function showDiff(ctx: ExtensionContext, { title, text }: { title: string; text: string }): Promise<void> {
  await showScreen(ctx.ui, ({ theme, close }) => new Pager(theme, title, diffBlocks(theme, text), close));
}

export function diffBlocks(theme: Theme, patch: string): Blocks {
  const lines = patch.replace(/\n$/, "").split(/\r?\n/);
  // "--- a" is a file header or a removed "-- a", depending on whether a hunk has begun.
  let inHunk = false;
  const inHunks = lines.map((line) => {
    if (line.startsWith("diff ")) inHunk = false;
    else if (line.startsWith("@@")) inHunk = true;
    return inHunk;
  });
  const paint = (line: string, index: number): string => {
    if (line.startsWith("diff ")) return theme.fg("toolTitle", theme.bold(line));
    if (!inHunks[index]) return theme.fg("muted", line);
    if (line.startsWith("@@")) return theme.fg("accent", line);
    if (line.startsWith("+")) return theme.fg("toolDiffAdded", line);
    return theme.fg(line.startsWith("-") ? "toolDiffRemoved" : "toolDiffContext", line);
  };
  return {
    count: lines.length,
    lines(index, width) {
      const line = printable(lines[index]);
      const gap = index > 0 && line.startsWith("diff ") ? [""] : [];
      return [...gap, ...wrap(paint(line, index), width - 1, " ")];
    },
  };
}
