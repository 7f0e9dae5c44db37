// Registers the tools, the command and the events. Every start of Pi, and every child, pays for this file's static
// imports, so the rest is loaded on first use.
import { type ExtensionAPI, type ExtensionContext, getAgentDir, VERSION } from "@earendil-works/pi-coding-agent";
import { NEWS_MESSAGE } from "./contract/results.ts";
import type { Confirm } from "./contract/views.ts";
import {
  type Clock,
  deleteLeftSpares,
  hasWorktrees,
  interruptedApplies,
  projectFolder,
  projectName,
  systemClock,
} from "./engine/startup.ts";
import type { Runtime } from "./pi/commands/runtime.ts";
import { TOOLS, type ToolName } from "./pi/commands/schemas.ts";
import { defineCrewTool, mayWriteFiles } from "./pi/commands/tool-definitions.ts";
import type { WarmUp } from "./pi/commands/warm-up.ts";
import { versionProblem } from "./pi/internals.ts";
import { isOwnRecord, tell, watchSteering } from "./pi/parent-session.ts";
import { ProjectTrust } from "./pi/trust.ts";
import { failureOf } from "./text/failures.ts";
import { registerNotices } from "./ui/chat/notices.ts";
import { renderNews, toolRenderers } from "./ui/chat/renderers.ts";
import type { StepList } from "./ui/crew-screen/steps-page.ts";

let loading: Promise<unknown> = Promise.resolve();

/** One import at a time: Pi's loader hands out a module that another import has begun and not finished. */
function load<Module>(start: () => Promise<Module>): Promise<Module> {
  const loaded = loading.then(start);
  loading = loaded.catch(() => {});
  return loaded;
}

const commands = () => load(() => import("./pi/commands/index.ts"));

const confirmIn =
  ({ ui, mode }: ExtensionContext): Confirm =>
  async (asked) =>
    mode === "tui"
      ? (await load(() => import("./ui/crew-screen/confirm.ts"))).confirmOnScreen(ui, asked)
      : ui.confirm(asked.title, asked.text);

/** `clock` measures the children's budgets and the parent's waits. */
export default function piCrews(pi: ExtensionAPI, clock: Clock = systemClock): void {
  const problem = versionProblem(VERSION);
  if (problem) {
    // Throwing here would keep Pi from starting at all.
    pi.on("session_start", (_event, ctx) => tell(ctx, problem, "error"));
    return;
  }

  const isSteered = watchSteering(pi);
  const notices = registerNotices(pi);
  let parent: { ctx: ExtensionContext; trust: ProjectTrust } | undefined;
  let opening: Promise<Runtime> | undefined;
  let isClosed = false;
  let warmUp: Promise<WarmUp> | undefined;
  let stopPanel: (() => void) | undefined;

  function parentOf(ctx: ExtensionContext) {
    parent ??= { ctx, trust: new ProjectTrust(ctx) };
    return parent;
  }

  async function open(ctx: ExtensionContext): Promise<Runtime> {
    const runtime = await (await commands()).openRuntime({
      pi,
      clock,
      isSteered,
      announce: notices.announce,
      ...parentOf(ctx),
    });
    if (ctx.mode === "tui") stopPanel = (await load(() => import("./ui/panel/panel.ts"))).startPanel(runtime, ctx);
    return runtime;
  }

  function runtimeOf(ctx: ExtensionContext): Promise<Runtime> {
    opening ??= open(parentOf(ctx).ctx);
    return opening;
  }

  async function mentionOtherSessions(ctx: ExtensionContext, project: string): Promise<void> {
    if ((await hasWorktrees(project)) && !isClosed) await (await runtimeOf(ctx)).mentionOtherSessions();
  }

  /** Only a person in the terminal is asked. A program that drives Pi has decided already. */
  async function askBeforeLeaving(_event: unknown, ctx: ExtensionContext) {
    const runtime = await opening?.catch(() => undefined);
    return ctx.mode === "tui" && runtime && !(await runtime.mayLeave(confirmIn(ctx))) ? { cancel: true } : undefined;
  }

  pi.registerMessageRenderer(NEWS_MESSAGE, renderNews);
  for (const name of Object.keys(TOOLS) as ToolName[]) {
    const tool = defineCrewTool(name, pi.getActiveTools, async (_id, params, signal, onUpdate, ctx) => {
      const runtime = await runtimeOf(ctx);
      return (await commands()).runTool(name, params, { runtime, ctx, signal, onUpdate });
    });
    pi.registerTool({ ...tool, ...toolRenderers[name] });
  }

  pi.registerCommand("crew", {
    description: "Show the crew; message a child; cancel, diff, rewind, apply, undo or remove a child's work",
    async getArgumentCompletions(typed) {
      const runtime = parent && (await runtimeOf(parent.ctx));
      return runtime ? (await commands()).completeCrewCommand(runtime.crew, typed) : null;
    },
    async handler(line, ctx) {
      const inTui = ctx.mode === "tui";
      const showDiff = async (diff: { title: string; text: string }) =>
        (await load(() => import("./ui/diff/diff-screen.ts"))).showDiff(ctx, diff);
      const showSteps = async (list: StepList) =>
        (await load(() => import("./ui/crew-screen/steps-page.ts"))).showSteps(ctx, list, notices);
      try {
        const runtime = await runtimeOf(ctx);
        if (inTui && !line.trim()) {
          await (await load(() => import("./ui/crew-screen/home-page.ts"))).openCrewScreen(runtime, ctx, notices);
          return;
        }
        const { runCrewCommand } = await commands();
        const confirm = ctx.hasUI ? confirmIn(ctx) : undefined;
        const answer = await runCrewCommand(runtime.crew, line, ctx, {
          confirm,
          ...(inTui && { showDiff, showSteps }),
        });
        if (answer) notices.answer(ctx, answer);
      } catch (error) {
        const { code, message } = failureOf(error, "EXECUTION_FAILED", "user");
        tell(ctx, `${code}: ${message}`, "error");
      }
    },
  });

  pi.on("session_start", async ({ reason }, ctx) => {
    parentOf(ctx);
    const project = projectFolder(getAgentDir(), projectName(ctx.cwd));
    const isNew = reason !== "reload" && !ctx.sessionManager.getEntries().some(({ type }) => type === "message");
    // Start-up does not wait for this, and a failure only costs a hint: `/crew` reports what cannot be read.
    void deleteLeftSpares(getAgentDir());
    if (isNew && ctx.mode === "tui") mentionOtherSessions(ctx, project).catch(() => {});
    if (ctx.sessionManager.getEntries().some((entry) => isOwnRecord(entry, ctx))) await runtimeOf(ctx);
    const interrupted = await interruptedApplies(project);
    if (interrupted.length === 0) return;
    const { interruptedNotice } = await load(() => import("./text/applying.ts"));
    notices.announce(ctx, interruptedNotice(interrupted, ctx.sessionManager.getSessionId()), "warning");
  });

  pi.on("before_agent_start", async ({ systemPromptOptions }, ctx) => {
    const active = pi.getActiveTools();
    if (!active.includes("spawn_agent")) return;
    const { loadCatalog } = await load(() => import("./agents/catalog.ts"));
    const { parentGuidance } = await load(() => import("./text/guidance.ts"));
    const { agents } = loadCatalog(await parentOf(ctx).trust.agentFolders());
    const canApply = active.includes("apply_agent") && mayWriteFiles(active);
    systemPromptOptions.sections.crews_agents = parentGuidance(agents, canApply);
  });

  pi.on("message_update", ({ assistantMessageEvent: event }, ctx) => {
    if (event.type !== "toolcall_start" && event.type !== "toolcall_delta" && event.type !== "toolcall_end") return;
    const calls = event.partial.content.flatMap((part) =>
      part.type === "toolCall" && part.name === "spawn_agent" ? [part.arguments] : [],
    );
    if (calls.length === 0) return;
    warmUp ??= runtimeOf(ctx).then(async (runtime) => (await commands()).startWarmUp(runtime));
    const current = warmUp;
    // Once the message has ended, its calls make their worktrees themselves, and report whatever goes wrong.
    current.then((see) => current === warmUp && see(calls)).catch(() => {});
  });

  pi.on("message_end", () => {
    warmUp = undefined;
  });

  pi.on("session_before_switch", askBeforeLeaving);
  pi.on("session_before_fork", askBeforeLeaving);
  pi.on("session_shutdown", async ({ reason }) => {
    isClosed = true;
    const runtime = await opening?.catch(() => undefined);
    stopPanel?.();
    await runtime?.close(reason === "quit");
  });
}
