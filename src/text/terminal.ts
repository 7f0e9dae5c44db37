// A child's words and a path can hold anything. These make them safe to print.

/** Control characters, line separators, and the marks that reorder text on the screen. */
const UNPRINTABLE = /[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu;
const TAB = "    ";

function escaped(character: string): string {
  const code = character.charCodeAt(0);
  return code > 0xff ? `\\u${code.toString(16)}` : `\\x${code.toString(16).padStart(2, "0")}`;
}

/** Shows control sequences as text. Keeps line breaks, and turns tabs into spaces, so that widths can be measured. */
export function printable(text: string): string {
  return text.replaceAll("\r\n", "\n").replace(UNPRINTABLE, (character) => {
    if (character === "\n") return character;
    return character === "\t" ? TAB : escaped(character);
  });
}

/** For prose in one row: line breaks become spaces. */
export function printableLine(text: string): string {
  return printable(text).replace(/\n+/g, " ");
}

/** For a path, where a line break or a tab is part of the name and must not pass for a space. */
export function printablePath(path: string): string {
  return path.replace(UNPRINTABLE, escaped);
}
