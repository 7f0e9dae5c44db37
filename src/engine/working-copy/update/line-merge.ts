// Merges two sets of edits to a text. Git's own merge refuses edits to neighbouring lines, and what a filter hides,
// such as the output of a notebook's cell, lies right beside the lines that get edited. Texts have one character per byte.
import { diffTexts, type Hunk } from "../../git/diff-texts.ts";
import { linesOf } from "./line-endings.ts";

/** The lines of the base from `start` up to `end` give way to `lines`. */
type Edit = { start: number; end: number; lines: string[] };

async function editsBetween(base: string, text: string): Promise<Edit[]> {
  const lines = linesOf(text);
  return (await diffTexts(base, text)).flatMap(({ start, removed, newStart, added }: Hunk) => {
    const fresh = lines.slice(newStart, newStart + added);
    if (removed !== added) return { start, end: start + removed, lines: fresh };
    // Line by line, so that the other side may insert between two of them.
    return fresh.map((line, n) => ({ start: start + n, end: start + n + 1, lines: [line] }));
  });
}

/**
 * `undefined` if both change the same line. Where both insert at one place, that is a conflict too, unless `inOrder`
 * puts the lines of `first` before those of `second`.
 */
export async function mergeLines(
  base: string,
  first: string,
  second: string,
  { inOrder }: { inOrder: boolean },
): Promise<string | undefined> {
  if (first === base || first === second) return second;
  if (second === base) return first;
  if ([base, first, second].some((text) => text.includes("\0"))) return undefined;
  const edits = [...(await editsBetween(base, first)), ...(await editsBetween(base, second))];
  const lines = linesOf(base);
  const parts: string[] = [];
  let last: Edit | undefined;
  for (const edit of edits.sort((a, b) => a.start - b.start || a.end - b.end)) {
    const samePlace = edit.start === last?.start && edit.end === last.end;
    if (samePlace && edit.lines.join("") === last?.lines.join("")) continue;
    if (edit.start < (last?.end ?? 0) || (samePlace && !inOrder)) return undefined;
    parts.push(lines.slice(last?.end ?? 0, edit.start).join(""), edit.lines.join(""));
    last = edit;
  }
  const all = [...parts, lines.slice(last?.end ?? 0).join("")].filter(Boolean);
  // A last line without a line break would run into what the other side appends.
  return all.slice(0, -1).every((part) => part.endsWith("\n")) ? all.join("") : undefined;
}

/** The lines that `text` has more often than `base`, each as many times. */
export function linesBeyond(base: string[], text: string[]): string[] {
  const unmatched = Map.groupBy(base, (line) => line);
  return text.filter((line) => unmatched.get(line)?.pop() === undefined);
}
