// One item of a child's conversation, on the component that Pi would use for it.
import type { AgentMessage } from "@earendil-works/pi-agent-core";
import { type AssistantMessage, contentText } from "@earendil-works/pi-ai";
import {
  AssistantMessageComponent,
  CompactionSummaryMessageComponent,
  type CustomEntry,
  CustomMessageComponent,
  type ExtensionRunner,
  keyHint,
  keyText,
  type SessionEntry,
  type Theme,
  type ToolRenderers,
  UserMessageComponent,
} from "@earendil-works/pi-coding-agent";
import { Box, type Component, Container, Spacer, Text, type TUI } from "@earendil-works/pi-tui";
import { messageOf } from "../../engine/startup.ts";
import { type ConversationWatch, PARENT_MESSAGE } from "../../pi/conversation.ts";
import type { Display } from "../../pi/drawing.ts";
import { bySender } from "../../text/child-notices.ts";
import { sanitized } from "../shared/sanitize.ts";

export type Extensions = Pick<ExtensionRunner, "getEntryRenderer" | "getMarkdownTransformers">;
/** What the components of one child's conversation are made with. */
export type RenderContext = {
  tui: TUI;
  theme: Theme;
  display: Display;
  watch: ConversationWatch;
  /** The children's extensions, for their renderers. Undefined until a child has run in this Pi. */
  extensions(): Extensions | undefined;
};
export type View = Component & { setExpanded?(expanded: boolean): void };

/** The entry that holds a message. A message that is still being written has none. */
export type MessageOrigin = Pick<SessionEntry, "id" | "timestamp">;

/** The trailing constructor arguments that all of Pi's message components share. */
function styling({ display, extensions }: RenderContext, origin?: MessageOrigin) {
  return [display.outputPad, extensions()?.getMarkdownTransformers(), origin?.id, origin?.timestamp] as const;
}

export function assistantView(
  context: RenderContext,
  message?: AssistantMessage,
  origin?: MessageOrigin,
): AssistantMessageComponent {
  const { hideThinking, markdownTheme } = context.display;
  return new AssistantMessageComponent(
    sanitized(message),
    hideThinking,
    markdownTheme,
    undefined,
    ...styling(context, origin),
  );
}

export function messageView(context: RenderContext, raw: AgentMessage, origin?: MessageOrigin): View {
  if (raw.role === "assistant") return assistantView(context, raw, origin);
  const { markdownTheme } = context.display;
  const style = styling(context, origin);
  const message = sanitized(raw);
  if (message.role === "user" || (message.role === "custom" && message.customType === PARENT_MESSAGE)) {
    const views = bySender(contentText(message.content)).flatMap(({ text, from }) => [
      senderLabel(context, SENDERS[from ?? "parent"]),
      new UserMessageComponent(text, markdownTheme, ...style),
    ]);
    return afterGap(...views);
  }
  if (message.role === "custom" && message.display) {
    const renderer = context.watch.messageRenderer(message.customType);
    return new CustomMessageComponent(message, renderer, markdownTheme, ...style);
  }
  if (message.role === "compactionSummary") {
    const summary = new CompactionSummaryMessageComponent(message, markdownTheme, ...style);
    return Object.assign(afterGap(summary), { setExpanded: (expanded: boolean) => summary.setExpanded(expanded) });
  }
  return new Container();
}

function afterGap(...components: Component[]): Container {
  const container = new Container();
  for (const component of [new Spacer(1), ...components]) container.addChild(component);
  return container;
}

const SENDERS = { parent: "From the main agent", user: "From you", crew: "From pi-crews" };

function senderLabel({ theme, display }: RenderContext, label: string): Component {
  const box = new Box(display.outputPad, 0, (line) => theme.bg("userMessageBg", line));
  box.addChild(new Spacer(1));
  box.addChild(new Text(theme.fg("customMessageLabel", theme.bold(label)), 0, 0));
  return box;
}

/** What an extension draws for an entry of its own. Pi does not export its component for this. */
export function entryView({ theme, display, extensions }: RenderContext, raw: CustomEntry): View {
  const entry = sanitized(raw);
  const draw = (expanded: boolean): Component | undefined => {
    try {
      return extensions()?.getEntryRenderer(raw.customType)?.(entry, { expanded, keyText, keyHint }, theme);
    } catch (error) {
      const failure = `[${entry.customType}] renderer failed: ${sanitized(messageOf(error))}`;
      return new Text(theme.fg("error", failure), display.outputPad, 0);
    }
  };
  const view = new Container();
  const setExpanded = (expanded: boolean) => {
    const content = draw(expanded);
    view.clear();
    if (content) view.addChild(afterGap(content));
  };
  setExpanded(false);
  return Object.assign(view, { setExpanded });
}

function wordsToParent(title: string, field: string): ToolRenderers {
  return {
    renderCall(args, theme) {
      const words = (args as Record<string, unknown> | undefined)?.[field];
      return new Text(`${theme.fg("toolTitle", theme.bold(title))}\n${typeof words === "string" ? words : ""}`, 0, 0);
    },
    renderResult: ({ content }, _options, theme, { isError }) =>
      isError ? new Text(theme.fg("error", contentText(content)), 0, 0) : new Container(),
  };
}

export const CHILD_TOOL_RENDERERS = new Map([
  ["ask_parent", wordsToParent("Asked the main agent", "question")],
  ["notify_parent", wordsToParent("Told the main agent", "message")],
]);
