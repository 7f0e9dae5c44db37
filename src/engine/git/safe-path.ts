import { gitRefuses } from "./git-path.ts";

/** Whether a path, of one character for each byte, stays inside the working tree and outside `.git`. */
export function isSafePath(path: string): boolean {
  // A wider character would be cut to a byte on its way to the disk, and could turn into a slash or a dot.
  if (path.includes("\0") || /[\u0100-\uffff]/.test(path)) return false;
  return path.split("/").every((name) => !["", ".", ".."].includes(name) && !gitRefuses(name, false));
}
