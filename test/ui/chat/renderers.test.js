import test from "ava";
import { toolRenderers } from "../../../src/ui/chat/renderers.ts";
import { aResult, forecast, plain, theme } from "../../support/drawing.js";

function drawResult(tool, details, { expanded = false, isPartial = false } = {}) {
  return plain(
    toolRenderers[tool].renderResult({ content: [], details }, { expanded, isPartial }, theme, {}).render(70),
  );
}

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
