// Draws the interface's components in this process, for checks that would take too many runs of a real terminal.
import { CustomMessageComponent, initTheme, SessionManager } from "@earendil-works/pi-coding-agent";
import { stripTerminalSequences } from "@earendil-works/pi-tui";
import { NO_USAGE } from "../../src/contract/results.ts";
import { ConversationScreen } from "../../src/ui/conversation/conversation-screen.ts";
import { Selection } from "../../src/ui/shared/selection.ts";

initTheme("dark");

/** Pi hands its theme only to renderers. */
export const theme = await new Promise((resolve) => {
  new CustomMessageComponent({ customType: "", content: "" }, (_message, _options, given) => void resolve(given));
});

export const plain = (lines) => lines.map((line) => stripTerminalSequences(line).trimEnd());

export const aScreenContext = (columns = 80, rows = 24) => ({
  tui: { requestRender() {}, terminal: { columns, rows } },
  theme,
  close() {},
});

export const aChild = (fields) => ({
  name: "api",
  agent: "worker",
  task: "Build it",
  run: 1,
  activity: { state: "running", tools: [] },
  workedMs: 65_000,
  budgetMs: 1_800_000,
  cost: 0.25,
  folder: "/records/api",
  ...fields,
});

export const somePaths = (...paths) => ({ paths, omitted: 0 });

export const forecast = (state, ...conflictsWith) => ({ state, conflicts: somePaths(), conflictsWith });

export const aResult = (fields, artifacts) => ({
  name: "api",
  agent: "worker",
  run: 1,
  status: "completed",
  text: "Done.",
  truncated: false,
  outputPath: "/records/result.md",
  usage: NO_USAGE,
  ...fields,
  artifacts: artifacts && {
    patchPath: "/records/changes.patch",
    worktreePath: "/worktrees/api",
    files: [],
    changed: somePaths(...(artifacts.files ?? []).map(({ path }) => path)),
    commits: [],
    notInPatch: somePaths(),
    sourceChanges: somePaths(),
    ...artifacts,
  },
});

/** The conversation screen of a child that has ended with these messages. */
export function aConversationScreen(messages, { child = aChild(), settings = {}, cwd = "/project", watch } = {}) {
  const sessionManager = SessionManager.inMemory(cwd);
  for (const message of messages) sessionManager.appendMessage(message);
  return new ConversationScreen(aScreenContext(), {
    pi: { getSettings: () => settings, exec: async () => ({ code: 1 }) },
    registry: { getAvailable: () => [] },
    selection: new Selection({ children: () => [child] }),
    watch: () => ({
      sessionManager: () => sessionManager,
      inherited: () => 0,
      session: () => undefined,
      stepCalls: () => new Map(),
      toolRenderers: () => undefined,
      messageRenderer: () => undefined,
      subscribe: () => () => {},
      ...watch,
    }),
    keptExtensions: () => undefined,
    viewports: new Map(),
    expanded: false,
  });
}
