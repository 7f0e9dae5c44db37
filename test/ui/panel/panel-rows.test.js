import test from "ava";
import { childRows, summaryLine } from "../../../src/ui/panel/panel-rows.ts";
import { byUrgency } from "../../../src/ui/shared/selection.ts";
import { aChild, aResult, forecast, plain, somePaths, theme } from "../../support/drawing.js";

const ended = (status) => ({ state: "ended", status });

test("each row of the panel has its state, its budget and its cost, the most urgent first", (t) => {
  const tools = [
    { name: "read", summary: "a.ts", ms: 10 },
    { name: "bash", summary: "npm test", ms: 62_000 },
  ];
  const children = [
    { name: "done", activity: ended("completed"), work: "unapplied", forecast: forecast("clean") },
    { name: "rival", activity: ended("completed"), work: "unapplied", forecast: forecast("clean", "api") },
    { name: "late", activity: ended("timed_out"), work: "unapplied", forecast: forecast("conflict") },
    { name: "next", activity: { state: "queued" }, workedMs: 0, cost: 0 },
    { name: "busy", activity: { state: "running", tools } },
    { name: "new", activity: { state: "preparing", progress: { step: "copying", done: 31_000, total: 78_000 } } },
    { name: "flaky", activity: { state: "retrying", attempt: 2, maxAttempts: 3, reason: "overloaded" } },
    { name: "unsure", activity: { state: "asking", question: "Which one?" } },
    { name: "risky", activity: { state: "approval" } },
  ].map(aChild);
  t.deepEqual(plain([summaryLine(theme, children, 2, [], 80), ...childRows(theme, byUrgency(children), "busy", 80)]), [
    "Crew: 1 waiting for you, 1 asking, 3 working, 1 queued, 3 finished         $2.00",
    "  ! risky   Waiting for your approval                          1m 05s/30m  $0.25",
    "  ? unsure  Asked the main agent · Which one?                  1m 05s/30m  $0.25",
    "→ ● busy    bash 1m 02s +1 · npm test                          1m 05s/30m  $0.25",
    "  ● new     Preparing · copying 31,000 of 78,000 files         1m 05s/30m  $0.25",
    "  ↻ flaky   Retrying 2/3 · overloaded                          1m 05s/30m  $0.25",
    "  ○ next    Waiting its turn                                       0s/30m  $0.00",
    "  ✓ done    Finished · applies cleanly                         1m 05s/30m  $0.25",
    "  ✓ rival   Finished · conflicts with api                      1m 05s/30m  $0.25",
    "  ✗ late    Out of time · conflicts with your files            1m 05s/30m  $0.25",
  ]);
});

test("a command that has run for minutes and a budget that is nearly used stand out", (t) => {
  const row = (ms, workedMs) => {
    const activity = { state: "running", tools: [{ name: "bash", summary: "", ms }] };
    return childRows(theme, [aChild({ activity, workedMs })], undefined, 80)[0];
  };
  t.false(row(119_000, 1_439_000).includes(theme.getFgAnsi("warning")));
  t.true(row(120_000, 0).includes(theme.fg("warning", "bash 2m 00s")));
  t.true(row(0, 1_440_000).includes(theme.fg("warning", "24m 00s/30m")));
});

test("a row says why an apply would be refused, and that it takes back the user's work", (t) => {
  const row = (fields) =>
    plain(childRows(theme, [aChild({ activity: ended("completed"), work: "unapplied", ...fields })], "", 90))[0];
  const barred = { ...forecast("clean"), barrier: { kind: "other-branch", began: {}, now: {} } };
  t.regex(row({ forecast: barred }), /Finished · cannot apply: you are on another branch {2}/);
  const latest = aResult({}, { takesBack: somePaths("mine.ts") });
  t.regex(row({ forecast: forecast("clean"), latest }), /Finished · takes back your work · applies cleanly/);
});

test("from its second run on, a row says that the time is this run's and the cost that of all", (t) => {
  t.regex(plain(childRows(theme, [aChild({ run: 2 })], "", 80))[0], /run 2 1m 05s\/30m {2}all runs \$0\.25$/);
});

test("a row counts a rate limit down, and a narrow one still has the time", (t) => {
  const row = (ms, width) =>
    plain(childRows(theme, [aChild({ activity: { state: "rate-limited", provider: "acme", ms } })], "", width))[0];
  t.regex(row(89_500, 80), /↻ .*Rate limit · 1m 30s left \(acme\)/);
  t.regex(row(89_500, 40), /1m 30s/);
  t.regex(row(0, 80), /Rate limit · in line \(acme\)/);
});
