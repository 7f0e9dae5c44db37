// One item of a child's conversation, on the component that Pi would use for it.
import type { AgentMessage } from "@earendil-works/pi-agent-core";
import { type AssistantMessage, contentText } from "@earendil-works/pi-ai";
import {
  AssistantMessageComponent,
  CompactionSummaryMessageComponent,
  CustomMessageComponent,
  type Theme,
  type ToolRenderers,
} from "@earendil-works/pi-coding-agent";
import { Box, type Component, Container, Markdown, Spacer, Text, type TUI } from "@earendil-works/pi-tui";
import { type ConversationWatch, PARENT_MESSAGE } from "../pi/conversation.ts";
import type { Display } from "../pi/drawing.ts";
import { defused } from "./defuse.ts";

export type Canvas = { tui: TUI; theme: Theme; display: Display; watch: ConversationWatch };
export type View = Component & { setExpanded?(expanded: boolean): void };

export function assistantView({ display }: Canvas, message?: AssistantMessage): AssistantMessageComponent {
  const { hideThinking, markdownTheme, outputPad } = display;
  return new AssistantMessageComponent(defused(message), hideThinking, markdownTheme, undefined, outputPad);
}

export function messageView(canvas: Canvas, raw: AgentMessage): View {
  if (raw.role === "assistant") return assistantView(canvas, raw);
  const { markdownTheme, outputPad } = canvas.display;
  const message = defused(raw);
  // Only the parent can speak to a child.
  if (message.role === "user" || (message.role === "custom" && message.customType === PARENT_MESSAGE)) {
    return parentView(canvas, contentText(message.content));
  }
  if (message.role === "custom" && message.display) {
    const renderer = canvas.watch.messageRenderer(message.customType);
    return new CustomMessageComponent(message, renderer, markdownTheme, outputPad);
  }
  if (message.role === "compactionSummary") {
    const summary = new CompactionSummaryMessageComponent(message, markdownTheme, outputPad);
    return Object.assign(afterGap(summary), { setExpanded: (expanded: boolean) => summary.setExpanded(expanded) });
  }
  return new Container();
}

function afterGap(component: Component): Container {
  const container = new Container();
  container.addChild(new Spacer(1));
  container.addChild(component);
  return container;
}

function parentView({ theme, display }: Canvas, text: string): View {
  const box = new Box(display.outputPad, 1, (line) => theme.bg("userMessageBg", line));
  const style = { color: (line: string) => theme.fg("userMessageText", line) };
  const literal = { preserveOrderedListMarkers: true, preserveBackslashEscapes: true };
  box.addChild(new Text(theme.fg("customMessageLabel", theme.bold("From the main agent")), 0, 0));
  box.addChild(new Markdown(text, 0, 0, display.markdownTheme, style, literal));
  return afterGap(box);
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

export const CHILD_TOOLS = new Map([
  ["ask_parent", wordsToParent("Asked the main agent", "question")],
  ["notify_parent", wordsToParent("Told the main agent", "message")],
]);
