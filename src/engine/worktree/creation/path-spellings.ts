// Replaces one folder by another in the absolute paths of a text, and quotes the new one as the text needs it.
// Texts and paths have one character for each byte.
import { pathToFileURL } from "node:url";
import { toText } from "../../git/git-path.ts";

export type Move = { from: string; to: string };

/** `literals` is for Python and JSON. A `script` is for a shell, unless its first line names another language. */
export type Syntax = "plain" | "literals" | "url" | "script";

/** The longest first line that every kernel reads whole. */
const LONGEST_SHEBANG = 127;
/** The second line of a Python script that a shell starts. */
const SHELL_START = "'''exec'";

const literally = (text: string): string => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
const asUrl = (path: string): string => pathToFileURL(toText(path)).href;

/** How a path is written between these quotes, or outside any. */
const IN_SHELL: Record<string, (path: string) => string> = {
  "": (path) => path.replace(/[^\w@%+=:,./\x80-\xff-]/g, "\\$&"),
  '"': (path) => path.replace(/["$`\\]/g, "\\$&"),
  "'": (path) => path.replaceAll("'", `'"'"'`),
};

/** The quote that is open at the end of this text. */
const openQuote = (text: string): string =>
  /["']/.exec(text.replace(/\\.|'[^']*'|"(\\.|[^"\\])*"|(["']).*/g, "$2"))?.[0] ?? "";

const inLiteral = (path: string, quote: string): string =>
  quote ? path.replaceAll("\\", "\\\\").replaceAll(quote, `\\${quote}`) : path;

/** A text that has been moved already stays as it is, also where the new folder lies in the old one. */
export function movePaths(text: string, syntax: Syntax, moves: Move[]): string {
  const destinations = new Map<string, string | undefined>();
  for (const { from, to } of moves) for (const spelling of spellingsOf(from, syntax)) destinations.set(spelling, to);
  for (const { to } of moves) for (const spelling of spellingsOf(to, syntax)) destinations.set(spelling, undefined);
  const longestFirst = [...destinations.keys()].sort((a, b) => b.length - a.length).map(literally);
  const paths = new RegExp(`(?<![\\w./})-])(?:${longestFirst.join("|")})(?=[/"':;)\\r]|$)`, "g");
  const isShell = syntax === "script" && !/^(#!.*(python|pypy|node|php)|.*\n'''exec'|"""|# ?-\*-)/.test(text);

  const moveLine = (line: string, row: number): string => {
    const isShebang = row === 0 && line.startsWith("#!");
    const moved = line.replace(paths, (found, at: number) => {
      const to = destinations.get(found);
      if (to === undefined) return found;
      if (syntax === "url") return asUrl(to);
      if (isShebang || (syntax === "plain" && !line.startsWith("import "))) return to;
      const quote = openQuote(line.slice(0, at));
      return isShell || line.startsWith(SHELL_START) ? IN_SHELL[quote](to) : inLiteral(to, quote);
    });
    return isShebang && moved !== line ? startable(moved) : moved;
  };
  return text.split("\n").map(moveLine).join("\n");
}

function spellingsOf(path: string, syntax: Syntax): string[] {
  // Python also encodes the few characters that Node leaves as they are.
  const encode = (sign: string): string => `%${sign.charCodeAt(0).toString(16).toUpperCase()}`;
  if (syntax === "url") return [asUrl(path), asUrl(path).replace(/[!$&'()*+,;=@]/g, encode)];
  return [path, inLiteral(path, "'"), ...Object.values(IN_SHELL).map((spell) => spell(path))];
}

/** A kernel splits the first line at a space and cuts a long one. Such a Python script is started by a shell, as pip does it. */
function startable(shebang: string): string {
  const [, python, flags] = /^#! *(\/.*\/(?:python|pypy)[\w.]*)( .*)?$/.exec(shebang) ?? [];
  if (!python || (shebang.length <= LONGEST_SHEBANG && !/\s/.test(python))) return shebang;
  return `#!/bin/sh\n${SHELL_START} "${IN_SHELL['"'](python)}"${flags ?? ""} "$0" "$@"\n' '''`;
}
