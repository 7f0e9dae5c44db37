import type { Paths } from "../engine/startup.ts";
import { boundedList, quoted } from "./cut.ts";
import { printablePath } from "./terminal.ts";

export const countOf = ({ paths, omitted }: Paths): number => paths.length + omitted;

export const plural = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? "" : "s"}`;

const LIST_BYTES = 4096;

export const joinSome = (shown: string[], omitted: number): string => boundedList(shown, LIST_BYTES, ", ", omitted);

export const joinPaths = ({ paths, omitted }: Paths): string => joinSome(paths.map(printablePath), omitted);

export const SHORT_LIST_BYTES = 600;

/** A child chooses its file names, so one that could pass for a sentence is quoted. */
export const shownPath = (path: string): string =>
  /[\s",]/.test(path) ? quoted(path, SHORT_LIST_BYTES) : printablePath(path);

export const pathList = ({ paths, omitted }: Paths): string =>
  boundedList(paths.map(shownPath), SHORT_LIST_BYTES, ", ", omitted);

/** A labelled line, or none for an empty list. */
export function listLine(label: string, list: Paths | undefined): string[] {
  return list && list.paths.length > 0 ? [`${label}: ${pathList(list)}`] : [];
}

/** A word as it must be typed into a shell. */
export function shellWord(word: string): string {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}
