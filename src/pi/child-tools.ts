// The two tools by which a child reaches its parent.
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { Type } from "typebox";
import { CrewError } from "../contract/errors.ts";
import type { ChildHooks } from "../crew/child-port.ts";
import { failureOf } from "../text/failures.ts";

export const CHILD_TOOLS = ["notify_parent", "ask_parent"];

export function registerChildTools(pi: ExtensionAPI, hooks: Pick<ChildHooks, "notify" | "ask">): void {
  pi.registerTool({
    name: "notify_parent",
    label: "Tell the main agent",
    description: "Send the main agent a short message and keep working. There is no reply.",
    exposure: "model-only",
    parameters: Type.Object({
      message: Type.String(),
      important: Type.Optional(Type.Boolean({ description: "Interrupt the main agent, as it must act on this now" })),
    }),
    prepareArguments: (given) => {
      const { message, important } = given as { message: string; important?: boolean | "" | null | [] };
      return { message, important: String(important) === "true" };
    },
    execute: async (_id, { message, important = false }) => answer("Sent.", () => hooks.notify(message, important)),
  });

  pi.registerTool({
    name: "ask_parent",
    label: "Ask the main agent",
    description: "Ask the main agent a question and pause until it answers. Must be the only tool call in its message.",
    // A call from a codemode script could not pause the run, so only the model may make one.
    exposure: "model-only",
    parameters: Type.Object({ question: Type.String() }),
    execute: async (_id, { question }, _signal, _onUpdate, ctx) => {
      const result = answer("Asked. The answer will be the next message.", () => {
        refuseSiblingCalls(ctx);
        hooks.ask(question);
      });
      return { ...result, terminate: true };
    },
  });
}

function answer(text: string, act: () => void) {
  try {
    act();
  } catch (error) {
    const { code, message } = failureOf(error);
    throw new Error(`${code}: ${message}`, { cause: error });
  }
  return { content: [{ type: "text" as const, text }], details: {} };
}

function refuseSiblingCalls(ctx: ExtensionContext): void {
  const messages = ctx.sessionManager.getBranch().flatMap((entry) => (entry.type === "message" ? [entry.message] : []));
  const calls = messages.findLast((each) => each.role === "assistant")?.content.filter((c) => c.type === "toolCall");
  if (calls?.length === 1) return;
  throw new CrewError({
    code: "INVALID_INPUT",
    reason: "sibling-calls",
    message: "ask_parent must be the only tool call in its message, so nothing was asked. Call it again on its own.",
  });
}
