// A child's conversation as blocks for a viewport. A block gets its component when it first comes into view.

import type { AgentMessage } from "@earendil-works/pi-agent-core";
import type { AssistantMessage, ToolCall } from "@earendil-works/pi-ai";
import {
  type AssistantMessageComponent,
  type CustomEntry,
  sessionEntryToContextMessages,
} from "@earendil-works/pi-coding-agent";
import { callsOf } from "../../pi/child-steps.ts";
import { withoutRewound } from "../../pi/conversation.ts";
import { withoutPromptMarks } from "../../pi/drawing.ts";
import { sanitized } from "../shared/sanitize.ts";
import type { Blocks } from "../shared/viewport.ts";
import {
  assistantView,
  entryView,
  type MessageOrigin,
  messageView,
  type RenderContext,
  type View,
} from "./message-views.ts";
import { brokenOff, NO_RESULT, type ToolResult, ToolRow } from "./tool-row.ts";

type RenderCache = { view?: View; expanded?: boolean; rendered?: readonly string[]; lines?: string[] };
type MessageBlock = RenderCache & { message: AgentMessage; origin?: MessageOrigin };
type EntryBlock = RenderCache & { entry: CustomEntry };
type CallBlock = RenderCache & { call: ToolCall; result?: ToolResult; row?: ToolRow };
type Block = MessageBlock | EntryBlock | CallBlock;

/** The message being written, which the session records only once it is whole. */
type StreamingMessage = { message: AssistantMessage; view: AssistantMessageComponent; blocks: Block[] };

export class Transcript implements Blocks {
  expanded = false;
  readonly #context: RenderContext;
  readonly #blocks: Block[] = [];
  readonly #unanswered = new Map<string, CallBlock>();
  #entriesRead = 0;
  #draft: StreamingMessage | undefined;

  constructor(context: RenderContext) {
    this.#context = context;
  }

  get count(): number {
    return this.#blocks.length + (this.#draft?.blocks.length ?? 0);
  }

  /** Reads what the child has added. Returns a text that changes whenever there is new output. */
  update(): string {
    const { watch } = this.#context;
    this.#readEntries();
    if (watch.session()) this.#readDraft();
    else this.endStep();
    for (const { row } of this.#unanswered.values()) row?.follow();
    const unrecorded = [
      this.#draft?.message.content,
      ...watch
        .stepCalls()
        .values()
        .map(({ result, partial }) => (result ?? partial)?.content),
    ];
    return `${this.count} ${this.#unanswered.size} ${JSON.stringify(unrecorded)}`;
  }

  lines(index: number, width: number): readonly string[] {
    const block = this.#blocks[index] ?? this.#draft?.blocks[index - this.#blocks.length];
    if (!block) return [];
    block.view ??= this.#viewOf(block);
    if ((block.expanded ?? false) !== this.expanded) {
      block.expanded = this.expanded;
      block.view.setExpanded?.(this.expanded);
    }
    const rendered = block.view.render(width);
    if (!block.lines || rendered !== block.rendered) {
      block.rendered = rendered;
      block.lines = withoutPromptMarks(rendered);
    }
    return block.lines;
  }

  /** Drops the draft and closes the tool calls that have no result, which stops their rows' timers. */
  endStep(): void {
    this.#draft = undefined;
    for (const block of this.#unanswered.values()) this.#answer(block.call.id, NO_RESULT);
  }

  #viewOf(block: Block): View {
    if ("entry" in block) return entryView(this.#context, block.entry);
    if ("message" in block) return messageView(this.#context, block.message, block.origin);
    block.row = new ToolRow(this.#context, block.call, this.#context.watch.sessionManager()?.getCwd() ?? "");
    if (block.result) block.row.finish(block.result);
    else block.row.follow();
    return block.row.view;
  }

  #readEntries(): void {
    const { watch, extensions } = this.#context;
    const sessionManager = watch.sessionManager();
    const read = Math.max(this.#entriesRead, watch.inherited());
    if (!sessionManager || sessionManager.getEntryCount() <= read) return;
    const entries = sessionManager.getEntries();
    this.#entriesRead = entries.length;
    for (const entry of withoutRewound(entries.slice(read), sessionManager)) {
      if (entry.type === "custom" && extensions()?.getEntryRenderer(entry.customType)) this.#blocks.push({ entry });
      for (const message of sessionEntryToContextMessages(entry)) this.#add(message, entry);
    }
  }

  #add(message: AgentMessage, origin: MessageOrigin): void {
    if (message.role === "system") return;
    if (message.role === "toolResult") {
      this.#answer(message.toolCallId, message);
      return;
    }
    this.#blocks.push({ message, origin });
    if (message.role !== "assistant") return;
    this.endStep();
    for (const call of callsOf(message)) {
      const block = { call, result: brokenOff(message) };
      this.#blocks.push(block);
      if (!block.result) this.#unanswered.set(call.id, block);
    }
  }

  #answer(id: string, result: ToolResult): void {
    const block = this.#unanswered.get(id);
    if (!block) return;
    this.#unanswered.delete(id);
    block.result = result;
    block.row?.finish(result);
  }

  #readDraft(): void {
    const message = this.#context.watch.session()?.state.streamingMessage;
    if (message?.role !== "assistant" || message === this.#draft?.message) return;
    const view = this.#draft?.view ?? assistantView(this.#context);
    view.updateContent(sanitized(message), true);
    const [, ...earlier] = (this.#draft?.blocks ?? []) as CallBlock[];
    const calls = callsOf(message).map((call, index) => {
      earlier[index]?.row?.view.updateArgs(sanitized(call.arguments));
      return { ...earlier[index], call };
    });
    this.#draft = { message, view, blocks: [{ message, view }, ...calls] };
  }
}
