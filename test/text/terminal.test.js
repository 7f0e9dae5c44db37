import test from "ava";
import { formatBytes } from "../../src/text/amounts.ts";
import { printable, printableLine, printablePath } from "../../src/text/terminal.ts";

test("control sequences are shown as text, and ordinary text is left alone", (t) => {
  t.is(printable("\x1b[2Jgone\x07\x9b1m\rover \u202egpj.exe"), "\\x1b[2Jgone\\x07\\x9b1m\\x0dover \\u202egpj.exe");
  t.is(printable("naïve 日本語 👩‍💻\r\n\tnext"), "naïve 日本語 👩‍💻\n    next");
});

test("prose folds into one row, while a path shows its line break", (t) => {
  t.is(printableLine("one\r\n\ntwo"), "one two");
  t.is(printablePath("one\ntwo\t"), "one\\x0atwo\\x09");
});

test("sizes take the unit that keeps them short", (t) => {
  const sizes = [0, 1023, 1024, 10_235, 1024 ** 2 - 1, 1.5 * 1024 ** 3];
  t.deepEqual(sizes.map(formatBytes), ["0 B", "1023 B", "1.0 KiB", "10 KiB", "1.0 MiB", "1.5 GiB"]);
});
