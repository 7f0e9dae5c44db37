// Where git converts line endings, a file on disk may have other endings than git would write. An edit to it must
// not change every line. Texts here have one character per byte.

export const toLf = (text: string): string => text.replaceAll("\r\n", "\n");
export const linesOf = (text: string): string[] => text.match(/[^\n]*\n|[^\n]+/g) ?? [];

/**
 * `before` and `after` are two versions of a file as git writes them, and `onDisk` is `before` as the user has it.
 * Returns `after` with the user's endings: a line that stays keeps its own, and a new one takes the most common.
 */
export function keepLineEndings(onDisk: string, before: string, after: string): string {
  if (onDisk === before || toLf(onDisk) !== toLf(before)) return after;
  const old = linesOf(onDisk);
  const oldPlain = old.map(toLf);
  const plain = linesOf(toLf(after));
  const crlfLines = old.filter((line) => line.endsWith("\r\n")).length;
  const ending = crlfLines * 2 > old.filter((line) => line.endsWith("\n")).length ? "\r\n" : "\n";

  let tail = 0;
  while (tail < Math.min(old.length, plain.length) && oldPlain.at(-1 - tail) === plain.at(-1 - tail)) tail++;
  // Each line's spellings, last first, so that equal lines get theirs back in order.
  const spellings = Map.groupBy(old.slice(0, old.length - tail).reverse(), toLf);
  const head = plain
    .slice(0, plain.length - tail)
    .map((line) => spellings.get(line)?.pop() ?? line.replace("\n", ending));
  return head.join("") + old.slice(old.length - tail).join("");
}
