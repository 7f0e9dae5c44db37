import type { AssistantMessage, ToolCall } from "@earendil-works/pi-ai";
import { ToolExecutionComponent } from "@earendil-works/pi-coding-agent";
import { renderersFor } from "../../pi/drawing.ts";
import { plainOutput, sanitized } from "../shared/sanitize.ts";
import { CHILD_TOOL_RENDERERS, type RenderContext } from "./message-views.ts";

export type ToolResult = Parameters<ToolExecutionComponent["updateResult"]>[0];

const failed = (text: string): ToolResult => ({ content: [{ type: "text", text }], isError: true });

export const NO_RESULT = failed("No result was recorded.");

/** The result of a call that never ran, because the message that made it broke off. */
export function brokenOff({ stopReason, errorMessage }: AssistantMessage): ToolResult | undefined {
  if (stopReason === "aborted") return failed("Operation aborted");
  return stopReason === "error" ? failed(errorMessage || "Error") : undefined;
}

function shown(result: ToolResult): ToolResult {
  const content = result.content.map((part) => (part.text ? { ...part, text: plainOutput(part.text) } : part));
  return sanitized({ ...result, content });
}

/** Pi's row for one tool call, kept up with the call as it runs. */
export class ToolRow {
  readonly view: ToolExecutionComponent;
  readonly #context: RenderContext;
  readonly #id: string;
  #started = false;
  #output: unknown;

  constructor(context: RenderContext, { id, name, arguments: args }: ToolCall, cwd: string) {
    const { watch, display, tui } = context;
    const startedAt = () => watch.stepCalls().get(id)?.startedAt;
    const renderers = CHILD_TOOL_RENDERERS.get(name) ?? renderersFor(name, cwd, watch.toolRenderers(name), startedAt);
    this.view = new ToolExecutionComponent(sanitized(name), id, sanitized(args), display, renderers, tui, cwd);
    this.#context = context;
    this.#id = id;
  }

  /** Shows that the call has started, and its output so far. Parallel calls are recorded only when the last ends. */
  follow(): void {
    const call = this.#context.watch.stepCalls().get(this.#id);
    if (!call) return;
    if (!this.#started) {
      this.#started = true;
      // Not `setArgsComplete`: an edit would then preview the file's own bytes, control sequences included.
      this.view.markExecutionStarted();
    }
    const output = call.result ?? call.partial;
    if (!output || output === this.#output) return;
    this.#output = output;
    this.view.updateResult(shown({ isError: false, ...output }), output !== call.result);
  }

  /** Shows the result. Call it for every row that was followed, since a row redraws on a timer until it has one. */
  finish(result: ToolResult): void {
    this.view.updateResult(shown(result));
  }
}
