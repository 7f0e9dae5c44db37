// Cuts to a number of UTF-8 bytes, always between two characters.
import { printableLine, printablePath } from "./terminal.ts";

const isContinuation = (byte: number): boolean => (byte & 0xc0) === 0x80;

export function firstBytes(text: string, maxBytes: number): string {
  if (Buffer.byteLength(text) <= maxBytes) return text;
  return text.slice(0, new TextEncoder().encodeInto(text, new Uint8Array(maxBytes)).read);
}

export function lastBytes(text: string, maxBytes: number): string {
  const bytes = Buffer.from(text.slice(-maxBytes - 1));
  let start = Math.max(0, bytes.length - maxBytes);
  while (start < bytes.length && isContinuation(bytes[start])) start++;
  return bytes.toString("utf8", start);
}

/** Marks the cut with an ellipsis, which comes on top of `maxBytes`. */
export function shortened(text: string, maxBytes: number): string {
  const start = firstBytes(text, maxBytes);
  return start.length < text.length ? `${start}…` : text;
}

export function firstLine(text: string, maxBytes: number): string {
  return shortened(text.trim().split(/\r?\n/, 1)[0], maxBytes);
}

/** A message from git or the system as one short line. */
export const oneLine = (text: string): string => shortened(printableLine(text), 1024);

export const shortCommit = (commit: string): string => commit.slice(0, 12);

/** Someone else's text inside one of our lines. */
export function quoted(value: string, maxBytes = 80): string {
  return printablePath(JSON.stringify(shortened(value, maxBytes)));
}

/** The items that fit, then how many are left out. `omitted` counts those that were left out before. */
export function boundedList(items: string[], maxBytes: number, separator: string, omitted = 0): string {
  const shown: string[] = [];
  let bytes = 0;
  for (const item of items) {
    bytes += Buffer.byteLength(item + separator);
    if (bytes > maxBytes && shown.length > 0) break;
    shown.push(shortened(item, maxBytes));
  }
  const more = omitted + items.length - shown.length;
  return [...shown, ...(more > 0 ? [`and ${more} more`] : [])].join(separator);
}

/** A fence longer than any run of backticks in the text, so that nothing inside can close it. */
export function fenced(text: string): string {
  const longest = (text.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 0);
  const fence = "`".repeat(Math.max(3, longest + 1));
  return `${fence}\n${text}\n${fence}`;
}
