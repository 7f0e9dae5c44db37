// Lays out a child's requests so that a provider can serve most of them from its prompt cache. Providers cache a
// request's start, and Anthropic only a whole system prompt, so children of one role get the same system prompt.
// What is a child's own, such as its name, folder and budget, follows its task in a message: the briefing.
import type { AgentMessage } from "@earendil-works/pi-agent-core";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { FOLDER_IN_BRIEFING } from "../text/child-rules.ts";

const BRIEFING_MESSAGE = "crews-briefing";
/** OpenAI refuses a longer `prompt_cache_key`, so Pi cuts a session's id to this length. */
const CACHE_KEY_LENGTH = 64;

/** A later run or step adds a briefing only if it differs from the last, and never changes an earlier one. */
export function sendBriefing(pi: ExtensionAPI, briefing: () => string, inWorktree: boolean): void {
  const news = (ctx: ExtensionContext) => {
    const content = briefing();
    const isNew = content && recordedBriefings(ctx).at(-1)?.content !== content;
    return isNew ? { customType: BRIEFING_MESSAGE, content, display: false } : undefined;
  };
  let isFirstStep = false;
  pi.on("before_agent_start", ({ systemPromptOptions }, ctx) => {
    if (inWorktree) systemPromptOptions.sections.cwd = FOLDER_IN_BRIEFING;
    isFirstStep = true;
    return { message: news(ctx) };
  });

  // What a new worktree lacks is known only once it is ready, which may be after the first request.
  pi.on("turn_end", ({ entries, toolResults }, ctx) => {
    if (!isFirstStep || toolResults.length === 0) return undefined;
    isFirstStep = false;
    const message = news(ctx);
    return message && { entries: [...entries, { type: "custom_message", ...message }] };
  });

  // A compaction replaces old messages with a summary, which may leave out the worktree's path.
  pi.on("context_with_system", ({ messages }, ctx) => {
    const summary = messages.findIndex(({ role }) => role === "compactionSummary");
    if (summary < 0) return undefined;
    const kept = messages.filter((message) => message.role === "custom" && message.customType === BRIEFING_MESSAGE);
    const lost = recordedBriefings(ctx).at(-1 - kept.length);
    if (!lost) return undefined;
    const { customType, content, display, timestamp } = lost;
    const restored: AgentMessage = { role: "custom", customType, content, display, timestamp: Date.parse(timestamp) };
    return { messages: messages.toSpliced(summary + 1, 0, restored) };
  });
}

function recordedBriefings({ sessionManager }: ExtensionContext) {
  const messages = sessionManager.getBranch().filter((entry) => entry.type === "custom_message");
  return messages.filter(({ customType }) => customType === BRIEFING_MESSAGE);
}

/**
 * Sends a fork's requests under the parent's cache key, by which OpenAI finds the conversation that they share.
 * The fork keeps its own session id, since Pi also keeps a connection and a server-side thread under that.
 */
export function useCacheKeyOf(pi: ExtensionAPI, parentSessionId: string): void {
  const keyOf = (sessionId: string) => sessionId.slice(0, CACHE_KEY_LENGTH);
  pi.on("before_provider_request", ({ payload }, { sessionManager }) => {
    const request = payload as { prompt_cache_key?: unknown } | undefined;
    if (request?.prompt_cache_key !== keyOf(sessionManager.getSessionId())) return undefined;
    return { ...request, prompt_cache_key: keyOf(parentSessionId) };
  });
}
