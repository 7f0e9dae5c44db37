import { fauxAssistantMessage, fauxText, fauxThinking, fauxToolCall } from "@earendil-works/pi-ai";
import { CustomMessageComponent, ToolExecutionComponent } from "@earendil-works/pi-coding-agent";
import { CURSOR_MARKER, Text, visibleWidth } from "@earendil-works/pi-tui";
import test from "ava";
import { renderNews, toolRenderers } from "../../src/ui/chat/renderers.ts";
import { ListPage } from "../../src/ui/crew-screen/list-page.ts";
import { Pages } from "../../src/ui/crew-screen/pages.ts";
import { decisionPage, inputPage } from "../../src/ui/crew-screen/text-pages.ts";
import { DiffScreen } from "../../src/ui/diff/diff-screen.ts";
import { childRows, summaryLine } from "../../src/ui/panel/panel-rows.ts";
import { aChild, aConversationScreen, aResult, aScreenContext, plain, somePaths, theme } from "../support/drawing.js";

const WIDE = "漢字のテキスト👩‍👩‍👧‍👦🇯🇵✔️e\u0301";
// A title change, a cleared screen, an 8-bit sequence, a carriage return, a tab, and a mark that reverses text.
const CONTROLS = "\x1b]0;owned\x07\x1b[2J\x9b31m\r\t\u202e";
const TEXT = `${CONTROLS} ${WIDE} ${WIDE.repeat(6)}\nsecond &#27;[2J line ${"x".repeat(90)}`;
const PATHS = somePaths(TEXT, `src/${WIDE}.ts`);
const WIDTHS = [...Array.from({ length: 30 }, (_, index) => 20 + index), 63, 80, 121, 200];

// biome-ignore lint/suspicious/noControlCharactersInRegex: the sequences that Pi's own drawing uses
const OUR_SEQUENCES = /\x1b\[[\d;]*m|\x1b\]8;[^\x07\x1b]*(\x07|\x1b\\)|\x1b_pi:\/?fc\x07/g;

const holdsUp = test.macro({
  title: (subject) => `${subject}: no line is too wide from 20 columns up, and control sequences show as text`,
  exec(t, draw) {
    for (const width of WIDTHS) {
      for (const line of draw(width)) {
        const left = line.replaceAll(CURSOR_MARKER, "").replace(OUR_SEQUENCES, "");
        if (visibleWidth(line) > width || /[\p{Cc}\u202e]/u.test(left)) t.fail(`At ${width}: ${JSON.stringify(line)}`);
      }
    }
    t.regex(plain(draw(400)).join("\n"), /\\x1b\]0;owned\\x07/);
  },
});

const merge = { state: "conflict", conflicts: PATHS, conflictsWith: [TEXT] };
const result = aResult(
  { name: TEXT, agent: WIDE, text: TEXT, truncated: true, outputPath: TEXT, error: { code: "X", message: TEXT } },
  {
    files: PATHS.paths.map((path) => ({ path, added: 123_456, removed: 7 })),
    commits: [{ id: "abcdef123", subject: TEXT }],
    check: { command: TEXT, exitCode: 1, tail: TEXT },
    notInPatch: PATHS,
    sourceChanges: { error: TEXT },
    patchPath: TEXT,
    worktreePath: TEXT,
    takesBack: PATHS,
    keptBytes: { folder: TEXT, paths: PATHS },
    merge,
  },
);
const report = {
  ended: "timeout",
  results: [result, aResult({ reviewed: { name: TEXT, changed: PATHS } })],
  questions: [{ name: TEXT, text: TEXT }],
  messages: [{ name: TEXT, text: TEXT, important: true }],
  pending: [{ name: WIDE, state: "running", tools: [{ name: TEXT, seconds: 70 }] }],
  children: [{ name: TEXT, task: TEXT, state: "running" }],
};

const ACTIVITIES = [
  { state: "running", tools: [{ name: TEXT, summary: TEXT, ms: 1 }] },
  { state: "preparing", progress: { step: "copying", done: 1, total: 2 } },
  { state: "retrying", attempt: 2, maxAttempts: 3, reason: TEXT },
  { state: "asking", question: TEXT },
  { state: "approval" },
  { state: "ended", status: "failed" },
];
const children = ACTIVITIES.map((activity, index) =>
  aChild({ name: index % 2 ? TEXT : "api", activity, latest: result, work: "unapplied", forecast: merge }),
);

test("the panel", holdsUp, (width) => [
  summaryLine(theme, children, 1234.5, ["down watch"], width),
  summaryLine(theme, children.slice(-1), 0, ["down look back"], width),
  ...childRows(theme, children, TEXT, width),
]);

const applied = { name: TEXT, changed: PATHS, conflicts: PATHS, reviewedBy: [TEXT], merged: true, removal: TEXT };
const CALLS = [
  ["spawn_agent", { tasks: [{ agent: TEXT, task: TEXT }] }, { details: report }],
  ["wait_agent", { names: [TEXT] }, { isError: true, content: [fauxText(TEXT)] }],
  ["send_agent", { name: TEXT, message: TEXT }, { details: { name: TEXT, run: 2, delivery: "started" } }],
  ["cancel_agent", { name: TEXT }, { details: { name: TEXT, status: "stopping" } }],
  ["apply_agent", { name: TEXT }, { details: { ...applied, state: "applied" } }],
  ["apply_agent", { name: TEXT }, { details: { ...applied, state: "conflict" } }],
];
const chat = [false, true].flatMap((expanded) => {
  const rows = CALLS.map(([name, args, outcome]) => {
    const row = new ToolExecutionComponent(name, "id", args, {}, toolRenderers[name], aScreenContext().tui, "/");
    row.updateResult({ content: [], ...outcome });
    return row;
  });
  const items = [...rows, new CustomMessageComponent({ customType: "crews-news", details: report }, renderNews)];
  for (const item of items) item.setExpanded(expanded);
  return items;
});

test("tool calls, results and news", holdsUp, (width) => chat.flatMap((item) => item.render(width)));

const calls = [
  fauxToolCall("bash", { command: TEXT }),
  fauxToolCall("write", { path: TEXT, content: TEXT }),
  fauxToolCall("ask_parent", { question: TEXT }),
  fauxToolCall("drawn_by_an_extension", { text: TEXT }),
  fauxToolCall(TEXT, { [TEXT]: TEXT }),
];
const conversation = aConversationScreen(
  [
    { role: "user", content: TEXT },
    fauxAssistantMessage([fauxThinking(TEXT), fauxText(`${TEXT}\n\n\`\`\`\n${TEXT}\n\`\`\``), ...calls]),
    ...calls.map(({ id }) => ({ role: "toolResult", toolCallId: id, content: [fauxText(TEXT)], isError: false })),
    fauxAssistantMessage([], { stopReason: "error", errorMessage: TEXT }),
  ],
  {
    child: children[3],
    cwd: `/${TEXT}`,
    watch: {
      toolRenderers: (name) =>
        name === "drawn_by_an_extension" ? { renderCall: ({ text }) => new Text(text) } : undefined,
    },
  },
);

test("the conversation screen", holdsUp, (width) => conversation.render(width, 400));

test("the diff screen", holdsUp, (width) => {
  const patch = `diff --git a/${TEXT} b/x\n@@ -1 +1 @@ ${TEXT}\n-${TEXT}\n+${TEXT}\ndiff --git a/${CONTROLS} b/${CONTROLS}\n`;
  const screen = new DiffScreen(theme, { title: TEXT, text: patch });
  const before = screen.render(width, 200);
  screen.handleInput("\t");
  return [...before, ...screen.render(width, 200)];
});

test("the pages of /crew", holdsUp, (width) => {
  const pages = new Pages(aScreenContext(width));
  const action = { verb: "remove", question: TEXT };
  const rows = [{ label: TEXT, value: WIDE.repeat(9), about: TEXT, action }];
  return [
    new ListPage(pages, { header: () => [], sections: () => [{ title: WIDE.repeat(9), rows }], searchable: true }),
    inputPage(pages, { title: TEXT, value: TEXT, about: WIDE, verb: "save", problem: () => TEXT }),
    decisionPage(pages, TEXT, TEXT, action),
  ].flatMap((page) => {
    pages.push(page);
    const before = pages.render(width, 40);
    pages.handleInput("\r");
    return [...before, ...pages.render(width, 40)];
  });
});
