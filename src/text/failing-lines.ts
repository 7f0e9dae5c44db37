// Picks from a failed command's output the lines that say what failed. Its end alone is often a stack trace, a table of
// coverage, or the tests that passed afterwards.
import { stripVTControlCharacters } from "node:util";
import { lastBytes, shortened } from "./cut.ts";

const OUTPUT_BYTES = 1536;
const END_BYTES = 400;
const LINE_BYTES = 200;
/** How many lines after a failure may explain it. */
const CONTEXT_LINES = 4;
const GAP = "…";

const FAILURE =
  /\b(FAIL(ED|URE)?|ERROR|not ok|Traceback|panic(ked)?)\b|(Error|Exception)\b(:| \[)|\b(error|fatal)(:|\[| [A-Z]+\d| {2})|\b[1-9]\d* (\w+ )?(fail|error)|^\s*([✘✖✗×●] |\d+\) |E {3})/;
const PASS = /^\s*([✓✔√]|ok\b|PASS|--- PASS|=== RUN|# Subtest)|\b(PASSED|\.\.\. ok)\b/;
const NOISE = /^\s*$|^\s+at .*(node_modules|node:)/;

const bytesOf = (line: string): number => Buffer.byteLength(line) + 1;

/** Short output stays whole. Of any other it gives the first failures and the last lines, and marks each gap. */
export function failingLines(output: string): string {
  const plain = stripVTControlCharacters(output).trimEnd();
  if (Buffer.byteLength(plain) <= OUTPUT_BYTES) return plain;
  const lines = plain
    .split(/\r?\n|\r/)
    .map((line) => shortened(line, LINE_BYTES))
    .filter((line) => !NOISE.test(line));
  const failures = lines.flatMap((line, at) => (FAILURE.test(line) && !PASS.test(line) ? at : []));
  if (failures.length === 0) return lastBytes(plain, OUTPUT_BYTES);

  let end = lines.length;
  let room = OUTPUT_BYTES - bytesOf(GAP);
  while (end > 0 && room - bytesOf(lines[end - 1]) >= OUTPUT_BYTES - END_BYTES) room -= bytesOf(lines[--end]);
  const shown: string[] = [];
  let next = 0;
  for (const failure of failures) {
    for (let at = Math.max(next, failure); at <= failure + CONTEXT_LINES && at < end && !PASS.test(lines[at]); at++) {
      const added = at > next ? [GAP, lines[at]] : [lines[at]];
      room -= bytesOf(added.join("\n"));
      if (room < 0) break;
      shown.push(...added);
      next = at + 1;
    }
  }
  return [...shown, ...(next < end ? [GAP] : []), ...lines.slice(end)].join("\n");
}
