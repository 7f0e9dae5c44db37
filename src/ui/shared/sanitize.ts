// Takes control sequences out of a child's data, since Pi's components and extensions' renderers print what they get.
import { stripVTControlCharacters } from "node:util";
import { printable } from "../../text/terminal.ts";

/** A copy in which every text is safe to print. */
export function sanitized<T>(value: T): T {
  if (typeof value === "string") return printable(value) as T;
  if (Array.isArray(value)) return value.map(sanitized) as T;
  if (value === null || typeof value !== "object" || Object.getPrototypeOf(value) !== Object.prototype) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [printable(key), sanitized(item)])) as T;
}

/** What a program printed, as Pi shows it: its colours and cursor movements are noise, and are left out. */
export const plainOutput = (output: string): string => stripVTControlCharacters(output).replaceAll("\r", "");
