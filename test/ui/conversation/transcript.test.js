import { homedir } from "node:os";
import { join } from "node:path";
import {
  fauxAssistantMessage,
  fauxText,
  fauxThinking,
  fauxToolCall,
  InMemoryCredentialStore,
} from "@earendil-works/pi-ai";
import { ModelRegistry, ModelRuntime, SessionManager } from "@earendil-works/pi-coding-agent";
import { getCapabilities, setCapabilities } from "@earendil-works/pi-tui";
import test from "ava";
import { childFooter } from "../../../src/pi/drawing-footer.ts";
import { aConversationScreen, plain } from "../../support/drawing.js";

function aCall(name, args, result) {
  const call = fauxToolCall(name, args);
  return [fauxAssistantMessage([call]), { role: "toolResult", toolCallId: call.id, isError: false, ...result }];
}

test("the conversation follows the user's display settings", (t) => {
  const messages = [fauxAssistantMessage([fauxThinking("Private musing"), fauxText("Answer\n\n```\ncode\n```")])];
  const draw = (settings) => plain(aConversationScreen(messages, { settings }).render(60, 24)).join("\n");
  t.regex(draw({}), /^ Private musing.*^ Answer.*^ {3}code/ms);
  const settings = { hideThinkingBlock: true, outputPad: 0, markdown: { codeBlockIndent: ">>" } };
  t.regex(draw(settings), /^Thinking\.\.\..*^Answer.*^>>code/ms);
});

test("a call that a crash left without a result says so", (t) => {
  const screen = aConversationScreen([fauxAssistantMessage([fauxToolCall("bash", { command: "make" })])]);
  t.regex(plain(screen.render(60, 24)).join("\n"), /\$ make\s+No result was recorded/);
});

test("a conversation that cannot be read gives the cause, and keys still work", (t) => {
  const sessionManager = () => {
    throw new Error("line 3 is damaged");
  };
  const screen = aConversationScreen([], { watch: { sessionManager } });
  for (const key of ["g", "G", " "]) screen.handleInput(key);
  t.regex(plain(screen.render(80, 24)).join("\n"), /Cannot read this conversation: line 3 is damaged/);
});

test("a command's output loses its colour codes as in Pi, and shows the time that was recorded", (t) => {
  const content = [fauxText("\x1b[1;32mpassed\x1b[0m 41\x1b[K\r\r\nbell\x07")];
  const screen = aConversationScreen(aCall("bash", { command: "make" }, { content, durationMs: 42_000 }));
  t.regex(plain(screen.render(60, 24)).join("\n"), /^ passed 41\n bell\\x07\s+Took 42\.0s$/m);
});

test("an image is drawn only if the user's settings show images", (t) => {
  const capabilities = getCapabilities();
  setCapabilities({ ...capabilities, images: "iterm2" });
  const data = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
  const messages = aCall("read", { path: "dot.png" }, { content: [{ type: "image", mimeType: "image/png", data }] });
  const draws = (showImages) =>
    aConversationScreen(messages, { settings: { terminal: { showImages } } })
      .render(60, 60)
      .join()
      .includes(data);
  t.deepEqual([draws(true), draws(false)], [true, false]);
  setCapabilities(capabilities);
});

async function aFooter({ cwd = "/project", credential = { type: "api_key", key: "unused" } }) {
  const credentials = new InMemoryCredentialStore();
  await credentials.modify("anthropic", async () => credential);
  const registry = new ModelRegistry(await ModelRuntime.create({ credentials, modelsPath: null }));
  const sessionManager = SessionManager.inMemory(cwd);
  sessionManager.appendModelChange("anthropic", registry.getAll().find(({ provider }) => provider === "anthropic").id);
  const footer = childFooter({ sessionManager, inherited: 0, registry, autoCompact: true, branch: () => "detached" });
  return (width) => plain(footer.render(width));
}

test("the footer marks a model that the parent pays for by subscription", async (t) => {
  const credential = { type: "oauth", access: "unused", refresh: "unused", expires: Number.MAX_SAFE_INTEGER };
  t.regex((await aFooter({ credential }))(100)[1], /\(sub\)/);
  t.notRegex((await aFooter({}))(100)[1], /\(sub\)/);
});

test("the footer shortens a long folder in the middle, and keeps the child's name and the branch", async (t) => {
  const folder = ".pi/agent/crews/--a-project-with-a-rather-long-name--/01a2d5e4-43a6-73c6/api/worktree";
  const draw = await aFooter({ cwd: join(homedir(), folder) });
  t.deepEqual(
    [120, 70, 50].map((width) => draw(width)[0]),
    [
      `~/${folder} (detached)`,
      "~/.pi/agent/crews/…/01a2d5e4-43a6-73c6/api/worktree (detached)",
      "~/.pi/agent/crews/…/…/api/worktree (detached)",
    ],
  );
});
