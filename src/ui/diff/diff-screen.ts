import type { ExtensionContext, Theme, ThemeColor } from "@earendil-works/pi-coding-agent";
import { printable } from "../../text/terminal.ts";
import { wrap } from "../shared/layout.ts";
import { Pager } from "../shared/pager.ts";
import { showScreen } from "../shared/screen.ts";
import type { Blocks } from "../shared/viewport.ts";

const HUNK_COLORS: Record<string, ThemeColor> = { "@": "accent", "+": "toolDiffAdded", "-": "toolDiffRemoved" };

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
  const colorOf = (line: string, index: number): ThemeColor => {
    if (line.startsWith("diff ")) return "toolTitle";
    if (!inHunks[index]) return "muted";
    return HUNK_COLORS[line[0]] ?? "toolDiffContext";
  };
  // A minified file is one enormous line, which must not be wrapped again for every frame.
  const wrapped = new Map<number, { width: number; parts: string[] }>();
  return {
    count: lines.length,
    lines(index, width) {
      const line = lines[index];
      let known = wrapped.get(index);
      if (known?.width !== width) {
        const text = printable(line);
        // The first column says what happened to a line, so the rest of a long one stays out of it.
        const parts = wrap(text.slice(1), width - 3).map((part, row) => (row === 0 ? text.slice(0, 1) : " ") + part);
        known = { width, parts };
        wrapped.set(index, known);
      }
      const startsFile = line.startsWith("diff ");
      const painted = known.parts.map(
        (part) => ` ${theme.style(part, { fg: colorOf(line, index), bold: startsFile })}`,
      );
      return startsFile && index > 0 ? ["", ...painted] : painted;
    },
  };
}
