import test from "ava";
import { toolRenderers } from "../../../src/ui/chat/renderers.ts";
import { aResult, forecast, plain, somePaths, theme } from "../../support/drawing.js";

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
    "  Worktree: /worktrees/api",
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

test("a spawn shows the names that its children were given", (t) => {
  const { renderCall, renderResult } = toolRenderers.spawn_agent;
  const context = { state: {} };
  const call = renderCall({ tasks: ["One", "Two"].map((task) => ({ agent: "scout", task })) }, theme, context);
  const details = { pending: [], started: ["scout", "scout-2"] };
  renderResult({ content: [], details }, { isPartial: true }, theme, context);
  t.deepEqual(plain(call.render(80)).slice(1), ["  scout    One", "  scout-2  Two"]);
});

test("a call is drawn whatever its arguments hold so far", (t) => {
  const odd = [undefined, {}, { tasks: "[", names: 3, name: null }, { tasks: [null, { agent: {} }], message: [] }];
  for (const [tool, { renderCall }] of Object.entries(toolRenderers)) {
    for (const args of odd) t.true(plain(renderCall(args, theme, {}).render(80))[0].startsWith(tool));
  }
});

function drawArtifacts(artifacts, options) {
  const report = { ended: "done", results: [aResult({}, artifacts)], questions: [], messages: [], pending: [] };
  return drawResult("wait_agent", report, options).join("\n");
}

test("a result whose only work is in bytes that git does not store is not called empty", (t) => {
  t.regex(drawArtifacts({}), /no changes/);
  const card = drawArtifacts({ keptBytes: { folder: "/kept", paths: somePaths("a.ipynb") }, merge: forecast("clean") });
  t.regex(card, /does not store: a\.ipynb\n +applies cleanly/);
  t.notRegex(card, /no changes/);
});

test("a result says why an apply would be refused, and that it takes back the user's work", (t) => {
  const merge = { ...forecast("clean"), barrier: { kind: "worktree-operation", operation: "rebase" } };
  const artifacts = { merge, takesBack: somePaths("mine.ts") };
  t.regex(
    drawArtifacts(artifacts),
    /cannot apply: it stopped in a rebase\n.*Takes back your uncommitted work in: mine/,
  );
  t.notRegex(drawArtifacts(artifacts), /applies cleanly|no changes/);
  t.regex(drawArtifacts(artifacts, { expanded: true }), /abort\s+that\s+rebase/);
});

test("a result names each change to shared state, and expands to the commands", (t) => {
  const branch = { kind: "branch", byChild: true, state: "stands", checkedOut: false, holdsUncommitted: false };
  const changes = [
    { ...branch, name: "refs/heads/work", how: "added", after: "a".repeat(40), holdsUncommitted: true },
    { ...branch, name: "refs/heads/topic", how: "deleted", before: "b".repeat(40) },
  ];
  const result = { ...aResult(), shared: { gitDir: "/app/.git", changes, problems: [] } };
  const report = { ended: "done", results: [result], questions: [], messages: [], pending: [] };
  const draw = (options) => drawResult("wait_agent", report, options).join(" ").replace(/ +/g, " ");
  t.regex(draw(), /branch "work" added \(it holds your uncommitted work\), branch "topic" deleted/);
  t.notRegex(draw(), /update-ref/);
  t.regex(draw({ expanded: true }), /update-ref refs\/heads\/topic b{40}/);
});
