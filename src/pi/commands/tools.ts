// What the parent's tools do. Their schemas are in schemas.ts.
import type { AgentToolResult, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Static } from "typebox";
import { loadCatalog } from "../../agents/catalog.ts";
import { LIMITS } from "../../contract/limits.ts";
import type { Cancelled, Report } from "../../contract/results.ts";
import type { Waiting } from "../../contract/views.ts";
import type { Crew } from "../../crew/crew.ts";
import { invalid } from "../../crew/input.ts";
import type { WaitRequest } from "../../crew/waits.ts";
import type { Progress, Worktree } from "../../engine/index.ts";
import { shortened } from "../../text/cut.ts";
import { removalText } from "../../text/removal.ts";
import { cancelledText, pendingText, reportText, sentText } from "../../text/report.ts";
import { removeEach } from "./remove.ts";
import { resolveAgent } from "./resolve-agent.ts";
import { applyLatest, branchLatest, findWorktrees, isRefused } from "./results.ts";
import type { Runtime } from "./runtime.ts";
import type { TOOLS, ToolName } from "./schemas.ts";

const UPDATE_MS = 250;
const NOT_REMOVED = "The worktree was not removed.";

type Call = {
  runtime: Runtime;
  ctx: ExtensionContext;
  signal?: AbortSignal;
  onUpdate?: (update: AgentToolResult<Waiting>) => void;
};

type ToolAnswer = { text: string; details: unknown };
type Actions = {
  [Name in ToolName]: (params: Static<(typeof TOOLS)[Name]["parameters"]>, call: Call) => Promise<ToolAnswer>;
};

const ACTIONS: Actions = {
  async spawn_agent({ tasks, background }, call) {
    const { runtime, ctx, signal } = call;
    let progress: Progress | undefined;
    const onProgress = (latest: Progress): void => {
      progress = latest;
    };
    const admission = runtime.calls.add(async () => {
      const catalog = loadCatalog(await runtime.agentFolders());
      return runtime.crew.spawn(tasks, (task) => resolveAgent(runtime.pi, ctx, catalog, task), { signal, onProgress });
    });
    const names = await withUpdates(admission, call, () => ({ pending: [], progress }));
    if (!background) return wait({ names }, call, names);
    const pending = runtime.crew.pending();
    return answerWith({ ended: "background", started: names, results: [], questions: [], messages: [], pending });
  },

  async wait_agent(request, call) {
    // The list of children says which work is applied, and the user may have stashed or committed since.
    if (request.timeoutSeconds === 0) void call.runtime.calls.add(() => call.runtime.crew.refreshForecasts());
    // The promise is wrapped, so that later calls wait only until this one has begun.
    const [answer] = await call.runtime.calls.add(() => [wait(request, call)]);
    return answer;
  },

  async send_agent(instruction, { runtime: { crew, calls } }) {
    const sent = calls.add(() => crew.send(instruction));
    // The answer comes at once, but later calls must not change the checkout before a refresh has read it.
    void calls.add(() => crew.untilBased(instruction.name));
    const details = await sent;
    return { text: sentText(details), details };
  },

  cancel_agent: ({ name, remove }, { runtime: { crew, calls }, signal }) =>
    calls.add(async () => {
      const details = await crew.cancel(name, "parent");
      if (remove) details.removal = await removeCancelled(crew, details, signal);
      return { text: cancelledText(details), details };
    }),

  apply_agent: (params, { runtime: { crew, calls }, signal }) => calls.add(() => applyAgent(crew, params, signal)),
};

export async function applyAgent(
  crew: Crew,
  { name, with: others = [], branch, remove, ...request }: Static<(typeof TOOLS)["apply_agent"]["parameters"]>,
  signal?: AbortSignal,
): Promise<ToolAnswer> {
  const { dryRun, verify, paths } = request;
  if (branch !== undefined && (others.length > 0 || verify || paths))
    throw invalid("branch-alone", "A branch takes one whole result. Leave out with, verify and paths, or else branch.");
  const worktrees = await findWorktrees(crew, [name, ...others]);
  const { text, details } = await (branch === undefined
    ? applyLatest(crew, worktrees, "model", { ...request, signal })
    : branchLatest(crew, worktrees[0], "model", branch, { dryRun, signal }));
  if (!remove) return { text, details };
  const kept = others.length > 0 ? "No worktree was removed." : NOT_REMOVED;
  if (dryRun || isRefused(details)) return { text: `${text}\n${kept}`, details };
  const removal = await removeForModel(crew, worktrees, signal);
  return { text: `${text}\n${removal}`, details: { ...details, removal } };
}

async function removeCancelled(crew: Crew, { name, status }: Cancelled, signal?: AbortSignal): Promise<string> {
  if (status === "stopping") return NOT_REMOVED;
  const worktree = crew.worktrees().find((each) => each.name === name);
  if (!worktree) return "It has no worktree to remove.";
  const removal = await removeForModel(crew, [worktree], signal);
  const isOutdated = worktree.state === "removed" && crew.hasUndeliveredResult(name);
  return isOutdated ? `${removal}\nIts result, which follows, is from before the removal.` : removal;
}

async function removeForModel(crew: Crew, worktrees: Worktree[], signal?: AbortSignal): Promise<string> {
  const outcomes = await removeEach(crew, worktrees, "model", { signal });
  return shortened(
    outcomes.map((outcome, n) => removalText(worktrees[n].address, outcome, "model")).join("\n"),
    LIMITS.resultBytes,
  );
}

export async function runTool(name: ToolName, params: unknown, call: Call): Promise<AgentToolResult<unknown>> {
  const { text, details } = await ACTIONS[name](params as never, call);
  return { content: [{ type: "text", text }], details };
}

/** `started` names the children of the call that waits, if it spawned them. */
async function wait(request: WaitRequest, call: Call, started?: string[]): Promise<ToolAnswer> {
  const { crew, isSteered } = call.runtime;
  const report = crew.wait(request, call.signal);
  // The user may have steered while the parent was still writing this call.
  if (isSteered(call.ctx)) crew.steer();
  const look = (): Waiting => {
    const activities = crew.children().map(({ activity }) => activity);
    const [progress] = activities.flatMap((activity) => (activity.state === "preparing" && activity.progress) || []);
    return { pending: crew.pending(), progress, started };
  };
  return answerWith({ ...(await withUpdates(report, call, look)), started });
}

function answerWith(report: Report): ToolAnswer {
  return { text: reportText(report), details: report };
}

/** While `work` runs, shows each change in what `look` gives. */
async function withUpdates<T>(work: Promise<T>, { onUpdate }: Call, look: () => Waiting): Promise<T> {
  let shown = JSON.stringify({ pending: [] });
  const update = () => {
    const details = look();
    const latest = JSON.stringify(details);
    if (latest !== shown)
      onUpdate?.({ content: pendingText(details.pending).map((text) => ({ type: "text", text })), details });
    shown = latest;
  };
  const timer = setInterval(update, UPDATE_MS);
  try {
    update();
    return await work;
  } finally {
    clearInterval(timer);
  }
}
