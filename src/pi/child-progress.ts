// What the crew learns of a session while it works: its tools, its retries and its usage.
import type { AgentSession } from "@earendil-works/pi-coding-agent";
import type { Usage } from "../contract/results.ts";
import type { ChildEvent } from "../crew/child-port.ts";
import { usageOf } from "./internals.ts";

const SUMMARY_LENGTH = 200;

export function reportProgress(session: AgentSession, report: (event: ChildEvent) => void): void {
  session.subscribe((event) => {
    switch (event.type) {
      case "tool_execution_start":
        report({ kind: "tool-started", id: event.toolCallId, name: event.toolName, summary: summaryOf(event.args) });
        break;
      case "tool_execution_end":
        report({ kind: "tool-ended", id: event.toolCallId });
        break;
      case "auto_retry_start":
        report({
          kind: "retrying",
          attempt: event.attempt,
          maxAttempts: event.maxAttempts,
          reason: event.errorMessage,
        });
        break;
      case "auto_retry_end":
        report({ kind: "retry-ended" });
        break;
      case "message_end":
      case "entry_appended":
      case "compaction_end":
        // Pi records a message, and so counts it, only after its listeners have run.
        queueMicrotask(() => report({ kind: "usage-changed" }));
        break;
    }
  });
}

/** The argument that says most about a call: what it runs, looks for or works on, or else its first text. */
export function summaryOf(args: Record<string, unknown> | undefined): string {
  const { command, pattern, path, ...others } = args ?? {};
  const text = [command, pattern, path, ...Object.values(others)].find((value) => typeof value === "string") ?? "";
  return text.trim().slice(0, SUMMARY_LENGTH).toWellFormed();
}

/** Counts usage from now on. Pi's own totals include earlier runs and what a fork inherited. */
export function usageMeter({ sessionManager }: AgentSession): () => Usage {
  const start = sessionManager.getEntries().length;
  return () => usageOf(sessionManager.getEntries().slice(start));
}
