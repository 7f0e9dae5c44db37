// One prompt of a child, from its text to its end: the messages it receives between steps, and how it came out.
import { type AssistantMessage, contentText } from "@earendil-works/pi-ai";
import type { AgentSession, BoundaryResult, BoundaryState } from "@earendil-works/pi-coding-agent";
import { messageOf } from "../contract/errors.ts";
import type { ChildHooks, PromptEnd } from "../crew/child-port.ts";
import { untilAborted } from "../system/waiting.ts";
import { PARENT_MESSAGE } from "./conversation.ts";

export class ChildPrompt {
  readonly #hooks: ChildHooks;
  readonly #signal: AbortSignal;
  #asked = false;
  #lastReply: AssistantMessage | undefined;
  /** Pi's own `getLastAssistantText` can give the answer of an earlier run. */
  #text = "";

  constructor(hooks: ChildHooks, signal: AbortSignal) {
    this.#hooks = hooks;
    this.#signal = signal;
  }

  get mayRequest(): boolean {
    return !this.#asked && !this.#signal.aborted;
  }

  get stopped(): PromptEnd {
    return { kind: "stopped", text: this.#text };
  }

  ask(question: string): void {
    this.#hooks.ask(question);
    this.#asked = true;
  }

  async run(session: AgentSession, text: string): Promise<PromptEnd> {
    // A step that ignored an earlier stop may still be running.
    await untilAborted(session.waitForIdle(), this.#signal);
    if (this.#signal.aborted) return this.stopped;
    const unsubscribe = session.subscribe((event) => {
      if (event.type !== "message_end" || event.message.role !== "assistant") return;
      this.#lastReply = event.message;
      const written = contentText(event.message.content);
      if (written.trim()) this.#text = written;
    });
    try {
      await session.prompt(text, { expandPromptTemplates: false, source: "extension" });
      return this.#end(this.#problem());
    } catch (error) {
      return this.#end(`Pi could not run the child: ${messageOf(error)}`);
    } finally {
      unsubscribe();
    }
  }

  async atBoundary(event: BoundaryState, goesOn: boolean): Promise<BoundaryResult | undefined> {
    // A step that is stopped during a tool call still ends as "completed".
    if (!this.mayRequest) return { continue: false };
    if (event.outcome !== "completed") return undefined;
    const messages = await untilAborted(this.#hooks.atBoundary(goesOn || event.continue), this.#signal);
    if (!messages?.length) return undefined;
    const entries = messages.map(
      (content) => ({ type: "custom_message", customType: PARENT_MESSAGE, content, display: true }) as const,
    );
    return { entries: [...event.entries, ...entries], continue: true };
  }

  #problem(): string | undefined {
    if (this.#asked) return undefined;
    if (!this.#lastReply) return "One of the user's extensions took the message, so the child's model never saw it.";
    const { stopReason, errorMessage = "no reason given" } = this.#lastReply;
    if (stopReason === "error") return `The model request failed: ${errorMessage}`;
    return stopReason === "aborted" ? "One of the user's extensions stopped the child." : undefined;
  }

  #end(problem: string | undefined): PromptEnd {
    if (this.#signal.aborted) return this.stopped;
    if (!problem) return { kind: "settled", text: this.#text };
    const message = `${problem}\nUse send_agent to try again from where it stopped.`;
    return { kind: "failed", text: this.#text, failure: { code: "EXECUTION_FAILED", message } };
  }
}
