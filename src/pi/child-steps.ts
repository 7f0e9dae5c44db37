// A step is one reply of a child's model, with the tool calls that it made. It is named by the reply's entry.
import { type AssistantMessage, contentText } from "@earendil-works/pi-ai";
import type { ExtensionAPI, SessionEntry, TurnEndEvent } from "@earendil-works/pi-coding-agent";
import type { ConversationStep, StepCheckpoints } from "../crew/child-port.ts";
import { firstLine } from "../text/cut.ts";
import { summaryOf } from "./child-progress.ts";
import { CHILD_TOOLS } from "./child-tools.ts";
import { untilAborted } from "./waiting.ts";

const NEVER_WRITE = new Set(["read", "grep", "find", "ls", ...CHILD_TOOLS]);
const ANSWER_BYTES = 200;

export const callsOf = ({ content }: AssistantMessage) => content.filter((part) => part.type === "toolCall");
const mayWrite = (reply: AssistantMessage): boolean => callsOf(reply).some(({ name }) => !NEVER_WRITE.has(name));

/** Pi leaves a reply that failed or was stopped out of later requests, and runs none of its calls. */
const isStep = (message: TurnEndEvent["message"]): message is AssistantMessage =>
  message.role === "assistant" && message.stopReason !== "error" && message.stopReason !== "aborted";

/** Has each step saved while the model thinks. Only a call that may write waits for that. */
export function saveSteps(pi: ExtensionAPI, checkpoints: StepCheckpoints, signal: () => AbortSignal): void {
  pi.on("turn_end", ({ message, messageEntryId }) => {
    if (isStep(message)) checkpoints.stepEnded(messageEntryId, { mayHaveWritten: mayWrite(message) });
  });
  pi.on("tool_call", async ({ toolName }) => {
    if (!NEVER_WRITE.has(toolName)) await untilAborted(checkpoints.settle(), signal());
  });
}

/** `lastEntry` is the step's last tool result, or the reply itself. */
export type RecordedStep = ConversationStep & { lastEntry: string };

/** The steps in a child's own entries. `runOf` gives the number of the run that an entry begins, if it begins one. */
export function stepsIn(entries: SessionEntry[], runOf: (entry: SessionEntry) => number | undefined): RecordedStep[] {
  const steps: RecordedStep[] = [];
  const compaction = entries.findLastIndex(({ type }) => type === "compaction");
  let run = 1;
  for (const [index, entry] of entries.entries()) {
    run = runOf(entry) ?? run;
    if (entry.type !== "message") continue;
    const { id, message } = entry;
    if (isStep(message)) {
      const isAnswer = message.stopReason === "stop" && callsOf(message).length === 0;
      const facts = { run, isAnswer, mayWrite: mayWrite(message), compacted: index < compaction };
      steps.push({ id, lastEntry: id, summary: describe(message), ...facts });
    } else if (message.role === "toolResult" && steps.length > 0) steps[steps.length - 1].lastEntry = id;
  }
  return steps;
}

/** Names the first call that may write, since that is the one to go back to or before. */
function describe(reply: AssistantMessage): string {
  const calls = callsOf(reply);
  const call = calls.find(({ name }) => !NEVER_WRITE.has(name)) ?? calls.at(0);
  if (!call) return `said: ${firstLine(contentText(reply.content), ANSWER_BYTES)}`;
  return `${call.name} ${summaryOf(call.arguments)}${calls.length > 1 ? ` (and ${calls.length - 1} more)` : ""}`;
}
