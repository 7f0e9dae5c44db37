// A patch as the diff screen shows it: its files, and its lines in colour.
import type { Theme, ThemeColor } from "@earendil-works/pi-coding-agent";
import type { FileChange } from "../../engine/startup.ts";
import { printable } from "../../text/terminal.ts";
import { wrap } from "../shared/layout.ts";
import type { Blocks } from "../shared/viewport.ts";

/** One file of a patch. `start` is the index of its first line. */
export type PatchFile = FileChange & { start: number };

/** `inHunk` tells for each line whether a hunk has begun, since "--- a" is a file header or a removed "-- a". */
export type Patch = { lines: string[]; inHunk: boolean[]; files: PatchFile[] };

const FILE_HEADER = "diff --git ";
const HUNK_COLORS: Record<string, ThemeColor> = { "@": "accent", "+": "toolDiffAdded", "-": "toolDiffRemoved" };

export function parsePatch(text: string): Patch {
  const lines = text.replace(/\n$/, "").split(/\r?\n/);
  const files: PatchFile[] = [];
  let begun = false;
  const inHunk = lines.map((line, start) => {
    const file = files.at(-1);
    if (line.startsWith(FILE_HEADER)) {
      begun = false;
      // The header names the file twice, so its second half is the path, whatever spaces that holds.
      const path = unquoted(line.slice(Math.ceil((line.length + FILE_HEADER.length) / 2))).slice("b/".length);
      // Git writes a change of type, such as a file that became a link, as two entries.
      if (path !== file?.path) files.push({ path, added: 0, removed: 0, start });
    } else if (line.startsWith("@@")) begun = true;
    else if (file) noteLine(file, line, begun);
    return begun;
  });
  return { lines, inHunk, files };
}

function noteLine(file: PatchFile, line: string, inHunk: boolean): void {
  if (inHunk) {
    if (line[0] === "+" && file.added !== null) file.added++;
    if (line[0] === "-" && file.removed !== null) file.removed++;
  } else if (line.startsWith("Binary file")) Object.assign(file, { added: null, removed: null });
}

/** Takes git's quotes off a path, and decodes the octal bytes in which it writes letters outside ASCII. */
function unquoted(path: string): string {
  if (!path.startsWith('"')) return path;
  return path.slice(1, -1).replace(/\\(["\\abtnvfr])|(?:\\[0-7]{3})+/g, (octals, literal) => {
    if (literal) return "\x07\b\t\n\v\f\r"["abtnvfr".indexOf(literal)] ?? literal;
    const bytes = octals.split("\\").slice(1);
    return Buffer.from(bytes.map((octal) => Number.parseInt(octal, 8))).toString();
  });
}

/** One block for each line of the patch. */
export function patchBlocks(theme: Theme, { lines, inHunk }: Patch): Blocks {
  const colorOf = (line: string, index: number): ThemeColor => {
    if (line.startsWith(FILE_HEADER)) return "toolTitle";
    if (!inHunk[index]) return "muted";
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
      const style = { fg: colorOf(line, index), bold: line.startsWith(FILE_HEADER) };
      const painted = known.parts.map((part) => ` ${theme.style(part, style)}`);
      return lines[index + 1]?.startsWith(FILE_HEADER) ? [...painted, ""] : painted;
    },
  };
}
