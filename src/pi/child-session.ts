// One open Pi session of a child, from loading its extensions to shutting them down.
import { realpath } from "node:fs/promises";
import type { ThinkingLevel } from "@earendil-works/pi-agent-core";
import type { Api, Model } from "@earendil-works/pi-ai";
import {
  type AgentSession,
  createAgentSession,
  type ExtensionAPI,
  type ExtensionContext,
  type SessionManager,
} from "@earendil-works/pi-coding-agent";
import type PQueue from "p-queue";
import { CrewError } from "../contract/errors.ts";
import { LIMITS } from "../contract/limits.ts";
import { NO_USAGE, type Usage } from "../contract/results.ts";
import {
  type ChildHooks,
  type ChildSession,
  type ChildSpec,
  type CommandEnd,
  hasTool,
  type PromptEnd,
} from "../crew/child-port.ts";
import { type Clock, messageOf } from "../engine/startup.ts";
import { briefingText, splitInstructions } from "../text/child-rules.ts";
import { sendBriefing, useCacheKeyOf } from "./child-briefing.ts";
import { childDialogs } from "./child-dialogs.ts";
import { reportProgress, usageMeter } from "./child-progress.ts";
import { ChildPrompt } from "./child-prompt.ts";
import {
  instructionsChanged,
  loadResources,
  type Parent,
  skillCopies,
  undeclareIndirectTools,
  usesFolderEarly,
} from "./child-resources.ts";
import { prepareCommands, runUnattended, surroundCommands, unlockAfterKill } from "./child-shell.ts";
import { saveSteps } from "./child-steps.ts";
import { CHILD_TOOLS, registerChildTools } from "./child-tools.ts";
import { inheritedCount, type PiConversation } from "./conversation.ts";
import { disposeQuietly, isMcpTool } from "./internals.ts";
import { tell } from "./parent-session.ts";
import { processRecord } from "./process-record.ts";
import { Descendants, otherProcessesIn } from "./processes.ts";
import { ProviderLink } from "./provider-link.ts";
import { type Ports, reservePorts } from "./tcp-ports.ts";
import { requireToolsInWorktree } from "./tool-probe.ts";
import { atMost, untilAborted } from "./waiting.ts";
import { guardWrites, isInside } from "./write-guard.ts";

const MCP_WAIT_MS = 30_000;
const MCP_POLL_MS = 50;
const SHUTDOWN_WAIT_MS = 20_000;

/** What all children of one parent session use. */
type HostServices = {
  parent: Parent;
  getContext: () => ExtensionContext;
  clock: Clock;
  dialogQueue: PQueue;
  /** Loads one child's extensions at a time, since children that loaded together would share those modules. */
  loadingQueue: PQueue;
};
type Open = { session: AgentSession; link: ProviderLink };

export class PiChildSession implements ChildSession {
  readonly #host: HostServices;
  /** It changes once, when a pending worktree is ready. */
  #spec: ChildSpec;
  /** Resolves to whether the worktree was made, or at once if none is pending. */
  readonly #ready: Promise<boolean>;
  readonly #hooks: ChildHooks;
  readonly #conversation: PiConversation;
  readonly #descendants: Descendants;
  readonly #closing = new AbortController();
  #open: Open | undefined;
  #closed: Promise<void> | undefined;
  #prompt: ChildPrompt | undefined;
  #endCommands: (() => Promise<void>) | undefined;
  #ports: Ports | undefined;
  #reservingPorts: Promise<unknown> | undefined;
  #ranCommands = false;
  #stepSignal = this.#closing.signal;
  usage = (): Usage => NO_USAGE;

  constructor(host: HostServices, spec: ChildSpec, hooks: ChildHooks) {
    this.#host = host;
    this.#spec = spec;
    this.#ready = Promise.resolve(spec.pending?.ready ?? {}).then((made) => {
      if (made) this.#spec = { ...spec, ...made, pending: undefined };
      return made !== undefined;
    });
    this.#hooks = hooks;
    this.#conversation = spec.conversation as PiConversation;
    this.#descendants = new Descendants({ record: processRecord(spec.conversation.folder) });
  }

  /** Opens the session and starts its extensions. If this rejects, the caller must still call `close`. */
  async start(model: Model<Api>, signal: AbortSignal): Promise<void> {
    const { parent, getContext, loadingQueue } = this.#host;
    const { cwd, tools, thinkingLevel, worktree } = this.#spec;
    if (worktree && hasTool(tools, "bash"))
      this.#reservingPorts = reservePorts(this.#conversation.folder).then((ports) => (this.#ports = ports));
    if (instructionsChanged(parent, this.#spec)) await this.#untilReady(signal);
    const conversation = this.#conversation.load(cwd);
    const resourcesFor = (sessionManager: SessionManager) => {
      const isFork = inheritedCount(sessionManager) > 0;
      const last = (pi: ExtensionAPI) => this.#extend(pi, isFork);
      return loadingQueue.add(() => loadResources(parent, this.#spec, { isFork, last }), { signal });
    };
    const loading = Promise.all([
      conversation.then(resourcesFor),
      ProviderLink.open(getContext().modelRegistry, this.#hooks.paceRequest),
      conversation,
    ]);
    await untilAborted(loading, signal);
    signal.throwIfAborted();
    const [resources, link, sessionManager] = await loading;
    if (usesFolderEarly(resources, this.#spec)) await this.#untilReady(signal);
    const { session } = await createAgentSession({
      ...resources,
      cwd,
      sessionManager,
      modelRuntime: link.runtime,
      model,
      thinkingLevel: thinkingLevel as ThinkingLevel,
      tools: [...tools, ...CHILD_TOOLS],
    });
    this.#open = { session, link };
    this.usage = usageMeter(session);
    reportProgress(session, (event) => this.#hooks.onEvent(event));
    this.#conversation.opened(session, this.#spec.run);
    if (!this.#spec.toolsRequired) undeclareIndirectTools(session);
    link.restore();
    link.shareAuth(session.extensionRunner.getModelRegistry());
    await this.#step(signal, (stop) => untilAborted(this.#startExtensions(session), stop));
    signal.throwIfAborted();
    if (this.#spec.toolsRequired) await this.#requireTools(session, signal);
    if (!worktree) return;
    await this.#step(signal, (stop) => requireToolsInWorktree(session, { ...worktree, cwd }, stop));
    await this.#reservingPorts;
    signal.throwIfAborted();
  }

  async #untilReady(signal: AbortSignal): Promise<void> {
    await untilAborted(this.#ready, signal);
    signal.throwIfAborted();
  }

  /** Registers our extension in the child. It loads last, so its handlers see what the user's have changed. */
  #extend(pi: ExtensionAPI, isFork: boolean): void {
    sendBriefing(pi, () => this.#briefing(), this.#spec.worktree !== undefined);
    if (isFork) useCacheKeyOf(pi, this.#host.getContext().sessionManager.getSessionId());
    registerChildTools(pi, {
      notify: (message, important) => this.#hooks.notify(message, important),
      ask: (question) => this.#prompt?.ask(question),
    });
    if (this.#spec.worktree) guardWrites(pi, this.#spec.worktree);
    const marker = (): string => {
      this.#ranCommands = true;
      return this.#descendants.marker;
    };
    prepareCommands(pi, {
      ...this.#spec,
      marker,
      firstPort: () => this.#ports?.first,
      gitSettings: () => this.#spec.worktree?.gitSettings ?? [],
    });
    if (this.#spec.worktree) unlockAfterKill(pi, this.#spec.worktree.path, () => this.#stepSignal);
    const around = this.#spec.aroundCommand;
    this.#endCommands = around && surroundCommands(pi, around);
    // A reply ends only once the worktree is ready, which holds back its tool calls and all that extensions do after it.
    pi.on("message_end", async ({ message }, ctx) => {
      if (message.role !== "assistant" || !this.#spec.pending) return;
      if (!(await untilAborted(this.#ready, this.#stepSignal))) ctx.abort();
    });
    if (this.#spec.checkpoints) saveSteps(pi, this.#spec.checkpoints, () => this.#stepSignal);
    pi.on("turn_start", (_event, ctx) => {
      this.#open?.link.restore();
      // Pi loses a stop that comes just after a prompt, and an extension can start a run that nobody asked for.
      if (!this.#prompt?.mayRequest) ctx.abort();
    });
    pi.on("turn_end", (event) => this.#prompt?.atBoundary(event, event.toolResults.length > 0));
    pi.on("agent_before_settle", (event) => this.#prompt?.atBoundary(event, false));
    pi.on("cache_warming_decision", (_event, ctx) => (ctx.isIdle() ? { action: "stop" } : undefined));
  }

  #briefing(): string {
    const { instructions, worktree, cwd } = this.#spec;
    const skills = this.#open ? skillCopies(this.#open.session, this.#spec) : [];
    return briefingText(splitInstructions(instructions).own, {
      folder: worktree && cwd,
      skillCopies: skills,
      firstPort: this.#ports?.first,
    });
  }

  #startExtensions(session: AgentSession): Promise<void> {
    const { getContext, dialogQueue } = this.#host;
    const { hasUI, mode } = getContext();
    const dialogs = childDialogs(session.extensionRunner.getUIContext(), {
      name: this.#spec.name,
      parent: () => getContext().ui,
      notify: (message, type) => this.#inParent(({ ui }) => ui.notify(this.#named(message), type)),
      queue: dialogQueue,
      inTerminal: mode === "tui",
      externalEditor: () => session.settingsManager.getExternalEditorCommand(),
      signal: () => this.#stepSignal,
      onEvent: (event) => this.#hooks.onEvent(event),
    });
    return session.bindExtensions({
      // "rpc" tells extensions that dialogs work, and that widgets would not be drawn.
      ...(hasUI ? { mode: "rpc", uiContext: dialogs } : { mode }),
      onError: ({ extensionPath, event, error }) => {
        // A tool that outlives the session makes Pi report an error that nobody can act on.
        if (this.#open) this.#tellUser(`The extension ${extensionPath} failed in ${event}: ${error}`, "error");
      },
    });
  }

  /** Throws if a listed tool is missing, which Pi would pass over. It waits for MCP servers, which connect late. */
  async #requireTools(session: AgentSession, signal: AbortSignal): Promise<void> {
    const { clock } = this.#host;
    const deadline = clock.now() + MCP_WAIT_MS;
    for (;;) {
      const present = session.getAllTools().filter(({ exposure }) => exposure !== "hidden");
      const missing = this.#spec.tools.filter((wanted) => !present.some(({ name }) => hasTool([wanted], name)));
      if (missing.length === 0) return;
      if (!missing.every(isMcpTool) || clock.now() >= deadline) throw toolsUnavailable(missing);
      await clock.sleep(MCP_POLL_MS, signal);
    }
  }

  isBriefed(): boolean {
    return this.#conversation.hasBegun();
  }

  async prompt(text: string, signal: AbortSignal): Promise<PromptEnd> {
    let prompt: ChildPrompt | undefined;
    const end = await this.#step(signal, (stop, session) => {
      prompt = this.#prompt = new ChildPrompt(this.#hooks, stop);
      return prompt.run(session, text);
    });
    this.#prompt = undefined;
    return end ?? prompt?.stopped ?? { kind: "stopped", text: "" };
  }

  async runCommand(command: string, timeout: number, signal: AbortSignal): Promise<CommandEnd> {
    const end = await this.#step(signal, (stop, session) => runUnattended(session, { command, timeout }, stop));
    return end ?? { exitCode: null, output: "", blocked: false };
  }

  /** Runs work that `signal` stops. Gives undefined if the session is closed, or stopped work did not end in time. */
  async #step<T>(signal: AbortSignal, work: (stop: AbortSignal, session: AgentSession) => Promise<T>) {
    const session = this.#open?.session;
    if (!session) return undefined;
    const stop = AbortSignal.any([signal, this.#closing.signal]);
    this.#stepSignal = stop;
    try {
      const working = work(stop, session);
      await untilAborted(working, stop);
      if (!stop.aborted) return await working;
      void session.abort();
      return await atMost(working, LIMITS.cancelWaitMs, this.#host.clock);
    } finally {
      this.#stepSignal = this.#closing.signal;
    }
  }

  async endProcesses(): Promise<void> {
    try {
      if (this.#ranCommands) await this.#descendants.end();
    } catch (error) {
      this.#tellUser(`Could not look for processes that it left running: ${messageOf(error)}`, "warning");
    }
    await this.#endCommands?.();
  }

  close(): Promise<void> {
    this.#closed ??= this.#close();
    return this.#closed;
  }

  async #close(): Promise<void> {
    this.#closing.abort();
    if (this.#open) await this.#shutDown(this.#open);
    await this.endProcesses();
    this.#descendants.stopWatching();
    await this.#reservingPorts;
    this.#ports?.release();
    // The notice is only a courtesy, so a worktree that has vanished must not make the close fail.
    await this.#reportOtherProcesses().catch(() => {});
    this.#open = undefined;
  }

  async #shutDown({ session, link }: Open): Promise<void> {
    void session.abort();
    // MCP servers stop only on `session_shutdown`, which disposing of a session does not emit.
    const shutdown = session.extensionRunner.emit({ type: "session_shutdown", reason: "quit" }).then(() => true);
    if (!(await atMost(shutdown, SHUTDOWN_WAIT_MS, this.#host.clock))) {
      this.#tellUser(`An extension did not shut down within ${SHUTDOWN_WAIT_MS / 1000} seconds.`, "warning");
    }
    const usage = this.usage();
    this.usage = () => usage;
    link.close();
    this.#conversation.closed(session);
    disposeQuietly(session);
  }

  async #reportOtherProcesses(): Promise<void> {
    if (!this.#spec.worktree) return;
    const root = await realpath(this.#spec.worktree.path);
    const others = await otherProcessesIn((cwd) => isInside(root, cwd));
    if (others.length === 0) return;
    const names = others.map(({ name, pid }) => `${name} (${pid})`).join(", ");
    this.#tellUser(`Left running in the worktree, as the child is not known to have started them: ${names}`, "warning");
  }

  #tellUser(message: string, level: "warning" | "error"): void {
    this.#inParent((ctx) => tell(ctx, this.#named(message), level));
  }

  #named(message: string): string {
    return `[${this.#spec.name}] ${message}`;
  }

  #inParent(show: (ctx: ExtensionContext) => void): void {
    try {
      show(this.#host.getContext());
    } catch {
      // A child's extension can outlive the parent's session, whose context then throws. Nobody is left to tell.
    }
  }
}

function toolsUnavailable(missing: string[]): CrewError {
  return new CrewError({
    code: "TOOL_UNAVAILABLE",
    reason: "tool-missing",
    message:
      `The child has no tool that matches ${missing.join(", ")}. Correct "tools" in the agent's file, or set up what ` +
      "provides it. An extension given only with `pi -e` does not reach children, and children cannot delegate.",
  });
}
