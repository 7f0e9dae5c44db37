// A child's `bash`. The tool is never replaced, since that would displace a user's sandbox: commands get a prelude.
import { randomUUID } from "node:crypto";
import { runToolCall } from "@earendil-works/pi-agent-core";
import { contentText, fauxAssistantMessage, fauxToolCall } from "@earendil-works/pi-ai";
import { type AgentSession, type ExtensionAPI, isToolCallEventType } from "@earendil-works/pi-coding-agent";
import type { AroundCommand, ChildSpec, CommandEnd, GitSetting } from "../crew/child-port.ts";
import { shellWord } from "../text/lists.ts";
import { type CheckoutPaths, findCheckoutPaths, leaveTheCheckout } from "./child-variables.ts";
import { clearStaleLock } from "./stale-lock.ts";

const UNATTENDED = ["export CI=1", "exec </dev/null"];
const UNATTENDED_CALL = "crews-command-";
// After a time-out, Pi says these only in the last lines of its text.
const TIMED_OUT = /(^|\n)Command timed out after .*$/;
const WHOLE_OUTPUT = /\n\[Showing .* Full output: (.+)\]\n\nCommand .*$/;

/** A shell line that gives git one more setting, after any that the user has put in the `GIT_CONFIG_*` variables. */
function addGitSetting({ key, value }: GitSetting): string {
  const next = `\${GIT_CONFIG_COUNT:-0}`;
  const assign = (name: string, text: string): string => `"GIT_CONFIG_${name}_${next}"=${shellWord(text)}`;
  return `export ${assign("KEY", key)} ${assign("VALUE", value)} GIT_CONFIG_COUNT=$((${next} + 1))`;
}

/** `marker` gives the variable by which the child's processes are found. */
type Shell = Pick<ChildSpec, "name" | "worktree"> & {
  marker(): string;
  firstPort(): number | undefined;
  gitSettings(): GitSetting[];
};

/** Puts the prelude before each `bash` command. Our handler runs last, so policies judge the command as it was written. */
export function prepareCommands(pi: ExtensionAPI, { name, worktree, marker, firstPort, gitSettings }: Shell): void {
  let found: Promise<CheckoutPaths> | undefined;
  const checkoutPaths = () => (found ??= worktree && findCheckoutPaths(worktree));
  // They are looked up while the model writes its reply.
  pi.on("after_provider_response", () => void checkoutPaths());
  const inWorktree = async (command: string): Promise<string[]> => {
    const paths = await checkoutPaths();
    if (!worktree || !paths) return [];
    const port = firstPort();
    return [
      ...leaveTheCheckout(worktree, paths),
      `export PI_CREWS_NAME=${shellWord(name)}`,
      port ? `export PI_CREWS_PORT=${port}` : "unset PI_CREWS_PORT",
      ...gitSettings()
        .filter(({ onlyFor }) => onlyFor?.test(command) ?? true)
        .map(addGitSetting),
    ];
  };
  pi.on("tool_call", async (event) => {
    if (!isToolCallEventType("bash", event)) return;
    const prelude = [
      `export ${marker()}`,
      ...(await inWorktree(event.input.command)),
      ...(event.toolCallId.startsWith(UNATTENDED_CALL) ? UNATTENDED : []),
    ];
    // The prelude has its own line, since the shell prints the whole line on which it finds a syntax error.
    event.input.command = `${prelude.join("; ")}\n${event.input.command}`;
  });
}

/** Keeps a command that was stopped or timed out from leaving the worktree locked. */
export function unlockAfterKill(pi: ExtensionAPI, worktree: string, signal: () => AbortSignal): void {
  pi.on("tool_result", async ({ toolName, isError, content }) => {
    if (toolName !== "bash" || !isError) return;
    if (signal().aborted || TIMED_OUT.test(contentText(content))) await clearStaleLock(worktree);
  });
}

/** Calls `around` for each `bash` call. Gives the function that ends the calls for which Pi reported no result. */
export function surroundCommands(pi: ExtensionAPI, around: AroundCommand): () => Promise<void> {
  const begun = new Map<string, ReturnType<AroundCommand>>();
  const end = async (id: string): Promise<void> => {
    const beginning = begun.get(id);
    begun.delete(id);
    await (await beginning)?.();
  };
  pi.on("tool_call", async ({ toolName, toolCallId }) => {
    if (toolName !== "bash") return;
    begun.set(toolCallId, around());
    await begun.get(toolCallId);
  });
  pi.on("tool_result", ({ toolCallId }) => end(toolCallId));
  // A call that is stopped before it runs has no result.
  pi.on("tool_execution_end", ({ toolCallId }) => end(toolCallId));
  return async () => void (await Promise.all([...begun.keys()].map(end)));
}

/** Runs a command as if the model had called `bash`, and adds nothing to the conversation. */
export async function runUnattended(
  { agent }: AgentSession,
  input: { command: string; timeout: number },
  signal: AbortSignal,
): Promise<CommandEnd> {
  const call = fauxToolCall("bash", input, { id: UNATTENDED_CALL + randomUUID() });
  const { tools, messages } = agent.state;
  let ran: { exitCode: number | null; output: string } | undefined;
  const { result } = await runToolCall(call, {
    tools,
    assistantMessage: fauxAssistantMessage(call),
    context: { messages, tools },
    signal,
    beforeToolCall: agent.beforeToolCall,
    afterToolCall: async (context) => {
      // The exit code is read before the extensions run, since one that rewrites the output drops it.
      const reported = context.result.structuredContent as { exit_code?: number } | undefined;
      ran = {
        exitCode: reported?.exit_code ?? (context.isError ? null : 0),
        output: contentText(context.result.content),
      };
      return agent.afterToolCall?.(context, signal);
    },
  });
  const [exitCode, output] = [ran?.exitCode ?? null, contentText(result.content)];
  return {
    exitCode,
    output,
    blocked: !ran && !signal.aborted,
    timedOut: exitCode === null && TIMED_OUT.test(ran?.output ?? ""),
    // Pi's file has the output as it was before an extension rewrote it, perhaps to hide a secret.
    wholeOutputPath: ran?.output === output ? WHOLE_OUTPUT.exec(output)?.[1] : undefined,
  };
}
