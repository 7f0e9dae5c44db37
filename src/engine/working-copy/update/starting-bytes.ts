// The bytes that a worktree's filtered files began with. No blob has them, and they tell what a filter hides of the
// user's from what it hides of the child's. They lie in the worktree's git directory, and go with it.
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { diffTexts } from "../../git/diff-texts.ts";
import { type FilterOptions, readConversions } from "../../git/filters.ts";
import { type GitPath, onDisk, parentOf } from "../../git/git-path.ts";
import type { PathReader } from "../../git/path-list.ts";
import type { Repo } from "../../git/repo.ts";
import { copyItem, readText, versionAt } from "./file-io.ts";
import { linesOf, toLf } from "./line-endings.ts";

/** The lines of a text from the first number up to the second, counted from 0. */
export type Span = [number, number];

/** LFS hides nothing, and many users have it set up for all their repositories. */
const CLEAN_FILTER = /^filter\.(?!lfs\.).+\.(clean|process)$/;

export const startingFolder = ({ gitDir }: Repo): string => join(gitDir, "starting-bytes");

export async function saveStartingBytes(worktree: Repo, paths: PathReader, options: FilterOptions): Promise<void> {
  if (!worktree.config.keys().some((key) => CLEAN_FILTER.test(key))) return;
  const all = Array.from({ length: paths.count }, (_, row) => paths.at(row));
  const folder = startingFolder(worktree);
  for (const [path, { lossy }] of await readConversions(worktree, all, options)) {
    if (!lossy || !versionAt(worktree.top, path)) continue;
    options.signal?.throwIfAborted();
    mkdirSync(onDisk(folder, parentOf(path)), { recursive: true, mode: 0o700 });
    await copyItem(onDisk(worktree.top, path), onDisk(folder, path));
  }
}

/** Where the text in `file` differs from the one that `path` began with. A deletion is an empty span. */
export async function writtenSpans(worktree: Repo, path: GitPath, file: string | Buffer): Promise<Span[] | undefined> {
  const start = await readText(onDisk(startingFolder(worktree), path));
  const now = start && (await readText(file));
  if (!start || !now || start.includes("\0") || now.includes("\0")) return undefined;
  return (await diffTexts(toLf(start), toLf(now))).map(({ newStart, added }) => [newStart, newStart + added]);
}

/**
 * The child's text without the hidden lines that it only began with, and that the user no longer has.
 * `stored` is what git gives back of `childs`, and `usersHidden` are the lines that the filter hides in the user's file.
 */
export async function withoutCleared(
  { stored, childs }: { stored: string; childs: string },
  written: Span[],
  usersHidden: string[],
): Promise<string> {
  const [storedLines, lines, users] = [linesOf(stored), linesOf(childs), new Set(usersHidden)];
  const isWritten = new Uint8Array(lines.length);
  for (const [start, end] of written) isWritten.fill(1, start, end);
  const deletions = new Set(written.flatMap(([start, end]) => (start === end ? start : [])));
  const parts: string[][] = [];
  let done = 0;
  for (const { start, removed, newStart, added } of await diffTexts(stored, childs)) {
    const hidden = lines.slice(newStart, newStart + added);
    const isUntouched = hidden.every((_, n) => !isWritten[newStart + n] && (n === 0 || !deletions.has(newStart + n)));
    parts.push(lines.slice(done, newStart));
    done = newStart + added;
    if (isUntouched && hidden.some((line) => !users.has(line))) parts.push(storedLines.slice(start, start + removed));
    // Lines that replace stored ones only make sense together, as a cell's output does in a notebook's JSON.
    else parts.push(hidden.filter((line, n) => removed > 0 || isWritten[newStart + n] || users.has(line)));
  }
  return [...parts, lines.slice(done)].flat().join("");
}
