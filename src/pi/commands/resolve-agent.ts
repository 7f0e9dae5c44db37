import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Agent } from "../../agents/agent.ts";
import { type Catalog, findAgent } from "../../agents/catalog.ts";
import { CrewError } from "../../contract/errors.ts";
import { LIMITS } from "../../contract/limits.ts";
import type { Task } from "../../contract/results.ts";
import type { ResolvedAgent } from "../../crew/admission.ts";
import { hasTool } from "../../crew/child-port.ts";
import { inheritedTools } from "../child-resources.ts";
import { resolveModel } from "../models.ts";

/** The ignored paths to copy, or undefined for the default. An agent with `setup` installs its own dependencies. */
export const includesOf = ({ worktreeIncludes, setup }: Agent): string[] | undefined =>
  worktreeIncludes ?? (setup ? [] : undefined);

/** Fills in what a task's agent leaves open from the parent as it is now. Throws if the agent could not start. */
export function resolveAgent(pi: ExtensionAPI, ctx: ExtensionContext, catalog: Catalog, task: Task): ResolvedAgent {
  const agent = findAgent(catalog, task.agent);
  const { setup, check } = agent;
  const model = resolveModel(
    { model: task.model ?? agent.model, thinkingLevel: agent.thinkingLevel },
    { modelRegistry: ctx.modelRegistry, model: ctx.model, thinkingLevel: pi.getThinkingLevel() },
  );
  const tools = agent.tools ?? inheritedTools(pi);
  const worktree =
    (agent.isolation || task.from) && task.target === undefined
      ? { includes: includesOf(agent), setup, check }
      : undefined;
  if (worktree && (setup || check) && !hasTool(tools, "bash")) {
    throw new CrewError({
      code: "CONFIG_INVALID",
      reason: "command-without-bash",
      message: `The agent ${agent.name} has a ${setup ? "setup" : "check"} command, which needs bash, and it takes its tools from the main agent, which has no bash. List its tools in its file, or remove the command.`,
    });
  }
  return {
    role: agent.instructions,
    profile: { ...model, tools, toolsRequired: agent.tools !== undefined },
    budgetMinutes: agent.budgetMinutes ?? LIMITS.defaultBudgetMinutes,
    worktree,
  };
}
