import type { Paths } from "../contract/paths.ts";
import { boundedList } from "./cut.ts";
import { printablePath } from "./terminal.ts";

export const countOf = ({ paths, omitted }: Paths): number => paths.length + omitted;

export const plural = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? "" : "s"}`;

const LIST_BYTES = 4096;

export const joinSome = (shown: string[], omitted: number): string => boundedList(shown, LIST_BYTES, ", ", omitted);

export const joinPaths = ({ paths, omitted }: Paths): string => joinSome(paths.map(printablePath), omitted);

/** A word as it must be typed into a shell. */
export function shellWord(word: string): string {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}
