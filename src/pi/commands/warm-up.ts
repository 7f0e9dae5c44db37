// A model takes seconds to write its tasks, which is time enough to read the checkout and get the worktrees ready.
import type { Agent } from "../../agents/agent.ts";
import { loadCatalog } from "../../agents/catalog.ts";
import { includesOf } from "./resolve-agent.ts";
import type { Runtime } from "./runtime.ts";

/** Takes the arguments, as far as they are written, of all `spawn_agent` calls in one message. */
export type WarmUp = (calls: { tasks?: unknown }[]) => void;

export async function startWarmUp({ crew: { repository }, agentFolders }: Runtime): Promise<WarmUp> {
  const since = performance.now();
  // The call itself reports whatever goes wrong here.
  repository.warmUp().catch(() => {});
  const { agents } = loadCatalog(await agentFolders());
  let prepared = 0;
  return (calls) => {
    const tasks = calls.flatMap(({ tasks }) => (Array.isArray(tasks) ? tasks : []));
    for (const agent of tasks.flatMap((task) => workerOf(task, agents) ?? []).slice(prepared)) {
      prepared++;
      void repository.prepareSpare({ includes: includesOf(agent), since });
    }
  };
}

/** The task's agent, if that will need a worktree. A name that is still being written may turn out to be a longer one. */
function workerOf(task: { agent?: unknown; target?: unknown } | null, agents: Agent[]): Agent | undefined {
  const name = task?.agent;
  if (!task || typeof name !== "string" || task.target) return undefined;
  const isWhole = Object.keys(task).at(-1) !== "agent";
  const [agent, other] = agents.filter((each) => (isWhole ? each.name === name : each.name.startsWith(name)));
  return agent?.name === name && agent.isolation && !other ? agent : undefined;
}
