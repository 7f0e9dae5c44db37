import test from "ava";
import { toolRenderers } from "../../src/ui/chat/renderers.ts";
import { diffBlocks } from "../../src/ui/diff-screen.ts";
import { byUrgency, childRows, summaryLine } from "../../src/ui/panel/panel-rows.ts";
import { aChild, aResult, plain, somePaths, theme } from "../support/drawing.js";

const ended = (status) => ({ state: "ended", status });
const forecast = (state, ...conflictsWith) => ({ state, conflicts: somePaths(), conflictsWith });

function drawResult(tool, details, { expanded = false, isPartial = false } = {}) {
  return plain(
    toolRenderers[tool].renderResult({ content: [], details }, { expanded, isPartial }, theme, {}).render(70),
  );
}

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

test("a worker's result lists its files with their line counts, and expands to everything", (t) => {
  const files = Array.from({ length: 6 }, (_, index) => ({ path: `src/${index}.ts`, added: index, removed: 1 }));
  files[1] = { path: "logo.png", added: null, removed: null };
  const check = { command: "npm test", exitCode: 1, tail: "\x1b[31m1\x1b[39m failing" };
  const result = aResult({ text: "One\n\nTwo\nThree\nFour" }, { files, merge: forecast("clean"), check });
  const report = { ended: "done", results: [result], questions: [], messages: [], pending: [] };
  t.deepEqual(drawResult("wait_agent", report).slice(0, -1), [
    "✓ api  Finished · worker · $0.00",
    "  One",
    "  Two",
    "  Three",
    "  src/0.ts  +0 -1",
    "  logo.png  binary",
    "  src/2.ts  +2 -1",
    "  src/3.ts  +3 -1",
    "  src/4.ts  +4 -1",
    "  and 1 more",
    "  applies cleanly · check failed",
  ]);
  t.regex(drawResult("wait_agent", report).at(-1), /to expand$/);
  t.regex(
    drawResult("wait_agent", report, { expanded: true }).join("\n"),
    /Four.*src\/5\.ts.*1 failing.*changes\.patch$/s,
  );
});

test("a call shows the engine's progress while it waits", (t) => {
  const waiting = { pending: [], progress: { step: "copying", done: 31_000, total: 78_000 } };
  t.deepEqual(drawResult("spawn_agent", waiting, { isPartial: true }), ["copying 31,000 of 78,000 files"]);
});

test("a call is drawn whatever its arguments hold so far", (t) => {
  const odd = [undefined, {}, { tasks: "[", names: 3, name: null }, { tasks: [null, { agent: {} }], message: [] }];
  for (const [tool, { renderCall }] of Object.entries(toolRenderers)) {
    for (const args of odd) t.true(plain(renderCall(args, theme, {}).render(80))[0].startsWith(tool));
  }
});

test("a removed line that looks like a file header is coloured as removed", (t) => {
  const blocks = diffBlocks(theme, "diff --git a/q.sql b/q.sql\n--- a/q.sql\n+++ b/q.sql\n@@ -1 +1 @@\n--- a\n+++ b\n");
  t.deepEqual(
    [1, 4, 5].flatMap((index) => blocks.lines(index, 80)),
    [theme.fg("muted", "--- a/q.sql"), theme.fg("toolDiffRemoved", "--- a"), theme.fg("toolDiffAdded", "+++ b")].map(
      (line) => ` ${line}`,
    ),
  );
});
