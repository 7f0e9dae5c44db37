// One prompt of a child, from its text to its end: the messages it receives between steps, and how it came out.

import { setImmediate } from "node:timers/promises";
import { type AssistantMessage, contentText } from "@earendil-works/pi-ai";
import type { AgentSession, AgentSessionEvent, BoundaryResult, BoundaryState } from "@earendil-works/pi-coding-agent";
import type { ChildHooks, PromptEnd } from "../crew/child-port.ts";
import { messageOf } from "../engine/startup.ts";
import { AFTER_COMPACTION } from "../text/child-notices.ts";
import { LATER_ANSWER } from "../text/evidence.ts";
import { callsOf } from "./child-steps.ts";
import { PARENT_MESSAGE } from "./conversation.ts";
import { untilAborted } from "./waiting.ts";

/** Bounds the prompts in a row that an extension may cut short with a compaction before the model has replied. */
const FRUITLESS_PROMPTS = 3;

const textOf = (reply: AssistantMessage): string => {
  const text = contentText(reply.content);
  return text.trim() ? text : "";
};

export class ChildPrompt {
  readonly #hooks: ChildHooks;
  readonly #signal: AbortSignal;
  #sent = false;
  #asked = false;
  #lastReply: AssistantMessage | undefined;
  /** This prompt's answers. Pi's own `getLastAssistantText` can give the answer of an earlier run. */
  readonly #answers: string[] = [];
  #remark = "";
  /** Whether the child has answered all that it was told. */
  #answered = false;
  /** Whether an extension has started a compaction since the last reply. Pi stops the run for that. */
  #compacted = false;
  #fruitlessPrompts = 0;

  constructor(hooks: ChildHooks, signal: AbortSignal) {
    this.#hooks = hooks;
    this.#signal = signal;
  }

  get mayRequest(): boolean {
    return !this.#asked && !this.#signal.aborted;
  }

  get stopped(): PromptEnd {
    return { kind: "stopped", ...(!this.#sent && { unsent: true }), ...this.#written };
  }

  ask(question: string): void {
    this.#hooks.ask(question);
    this.#asked = true;
  }

  async run(session: AgentSession, text: string): Promise<PromptEnd> {
    // A step that ignored an earlier stop may still be running.
    await this.#untilIdle(session);
    if (this.#signal.aborted) return this.stopped;
    this.#sent = true;
    const unsubscribe = session.subscribe((event) => this.#follow(event));
    try {
      await send(session, text);
      await this.#resumeAfterCompactions(session);
      return this.#end(this.#problem());
    } catch (error) {
      return this.#end(`Pi could not run the child: ${messageOf(error)}`);
    } finally {
      unsubscribe();
    }
  }

  /** Resumes a run that an extension stopped for a compaction. Some leave that to the user, and a child has none. */
  async #resumeAfterCompactions(session: AgentSession): Promise<void> {
    await this.#untilIdle(session);
    while (this.#compacted && !this.#answered && this.mayRequest && this.#fruitlessPrompts++ < FRUITLESS_PROMPTS) {
      await send(session, AFTER_COMPACTION).catch((error) => {
        // A busy session means that the extension's own prompt came first.
        if (session.isIdle) throw error;
      });
      await this.#untilIdle(session);
    }
  }

  /** Waits until Pi stays idle. It is idle for a moment between a run, its compaction and the run that resumes it. */
  async #untilIdle(session: AgentSession): Promise<void> {
    do {
      await untilAborted(session.waitForIdle(), this.#signal);
      await setImmediate();
    } while (!session.isIdle && !this.#signal.aborted);
  }

  #follow(event: AgentSessionEvent): void {
    if (event.type === "compaction_start" && event.reason === "manual") this.#compacted = true;
    if (event.type !== "message_end" || event.message.role !== "assistant") return;
    const reply = event.message;
    const text = textOf(reply);
    this.#lastReply = reply;
    this.#compacted = false;
    this.#answered = reply.stopReason === "stop" && text !== "" && !callsTools(reply);
    if (this.#answered) this.#answers.push(text);
    else this.#remark = text || this.#remark;
    if (reply.stopReason !== "aborted" && reply.stopReason !== "error") this.#fruitlessPrompts = 0;
  }

  /** The last reply, if the output limit cut it. An earlier one does not count, as Pi may have dropped it and asked again. */
  get #cutAnswer(): string {
    const reply = this.#lastReply;
    return reply?.stopReason === "length" && !callsTools(reply) ? textOf(reply) : "";
  }

  get #written(): Pick<PromptEnd, "text" | "isRemark"> {
    const text = [...this.#answers, this.#cutAnswer].filter(Boolean).join(LATER_ANSWER);
    return text || !this.#remark ? { text } : { text: this.#remark, isRemark: true };
  }

  async atBoundary(event: BoundaryState, goesOn: boolean): Promise<BoundaryResult | undefined> {
    // A step that is stopped during a tool call still ends as "completed".
    if (!this.mayRequest) return { continue: false };
    // Messages wait for the prompt that asks for the rest of a cut answer.
    if (event.outcome !== "completed" || this.#cutAnswer) return undefined;
    const messages = await untilAborted(this.#hooks.atBoundary(goesOn || event.continue), this.#signal);
    if (!messages?.length) return undefined;
    this.#answered = false;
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
    if (!problem && (this.#answered || this.#asked)) return { kind: "settled", ...this.#written };
    if (!problem) return { kind: this.#cutAnswer ? "cut" : "empty", ...this.#written };
    // The advice ends the first line, since the parent reads any further ones as someone else's words, in a fence.
    const message = problem.replace(/\.?$/m, ". Use send_agent to try again from where it stopped.");
    return { kind: "failed", ...this.#written, failure: { code: "EXECUTION_FAILED", message } };
  }
}

const callsTools = (reply: AssistantMessage): boolean => callsOf(reply).length > 0;

function send(session: AgentSession, text: string): Promise<void> {
  return session.prompt(text, { expandPromptTemplates: false, source: "extension" });
}
