import test from "ava";
import { failingLines } from "../../src/text/failing-lines.ts";

const passing = (line) => Array.from({ length: 200 }, (_, n) => line(n)).join("\n");

const FAILURES = {
  mocha: "  1 failing\n  1) app\n       answers:\n     AssertionError: expected 404 to equal 200",
  tap: "not ok 7 - answers\n  error: expected 404",
  pytest: "E   assert 404 == 200",
  go: "--- FAIL: TestAnswers (0.00s)\n    app_test.go:9: got 404",
  cargo: "error[E0308]: mismatched types\n --> src/app.rs:9:5",
  tsc: "src/app.ts(9,5): error TS2322: Type 'string' is not assignable to type 'number'.",
};

for (const [tool, failure] of Object.entries(FAILURES)) {
  test(`the failure that ${tool} reports in the middle of a long output is shown, with the last line`, (t) => {
    const before = passing((n) => `  \u001B[32m✔\u001B[0m throws a TypeError: case ${n}`);
    const shown = failingLines(`${before}\n${failure}\n${passing((n) => `lib/file-${n}.js | 100 | 100`)}\nexit 1\n`);
    t.true(shown.startsWith(`…\n${failure}\n`), shown);
    t.true(shown.endsWith("\nexit 1") && Buffer.byteLength(shown) <= 1536);
  });
}

test("short output stays whole, and output that names no failure is cut to its end", (t) => {
  t.is(failingLines("one\n\ntwo\n"), "one\n\ntwo");
  t.regex(failingLines(passing((n) => `some step ${n}`)), /^[^…]{1536}(?<=some step 199)$/);
});
