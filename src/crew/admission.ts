// The checks that a request must pass before anything starts.
import { existsSync } from "node:fs";
import { CrewError } from "../contract/errors.ts";
import { LIMITS } from "../contract/limits.ts";
import type { Task } from "../contract/results.ts";
import { NAME_PATTERN } from "../engine/index.ts";
import { quoted } from "../text/cut.ts";
import type { Child } from "./child.ts";
import type { ChildProfile } from "./child-port.ts";
import { invalid, requireBudget, requireText } from "./input.ts";
import type { ChildDefinition, OwnWorktreeRules } from "./records.ts";

const MAX_NAME_LENGTH = 64;

/** A task's agent, resolved against the parent. */
export type ResolvedAgent = { role: string; profile: ChildProfile; budgetMinutes: number; worktree?: OwnWorktreeRules };

export function checkTasks(tasks: Task[]): void {
  if (tasks.length === 0) throw invalid("no-tasks", "tasks is empty. Give at least one { agent, task }.");
  if (tasks.length > LIMITS.tasksPerCall) {
    throw new CrewError({
      code: "LIMIT_EXCEEDED",
      reason: "too-many-tasks",
      message: `This call has ${tasks.length} tasks, and the limit is ${LIMITS.tasksPerCall}. Split them over several calls.`,
    });
  }
  for (const [index, { agent, task, name, budgetMinutes, context }] of tasks.entries()) {
    if (!agent) throw invalid("no-agent", `tasks[${index}] has no agent. Name one from the list of agents.`);
    requireText(`task in tasks[${index}]`, task, LIMITS.taskBytes);
    requireBudget(budgetMinutes);
    if (context !== undefined && context !== "fresh" && context !== "fork") {
      throw invalid("context", `context is ${quoted(context)}. Use "fresh" or "fork", or leave it out.`);
    }
    if (name !== undefined && !NAME_PATTERN.test(name)) {
      throw invalid(
        "name",
        `${quoted(name)} cannot be a child's name. Use up to ${MAX_NAME_LENGTH} lower-case letters, digits, - and _, starting with a letter or digit.`,
      );
    }
  }
}

/** Names that were asked for are settled first, so that a default name never takes one of them. */
export function chooseNames(tasks: Task[], inUse: (name: string) => boolean): string[] {
  const chosen = new Set<string>();
  const isFree = (name: string) => !chosen.has(name) && !inUse(name);
  for (const { name } of tasks) {
    if (name === undefined) continue;
    if (!isFree(name)) {
      const message = chosen.has(name)
        ? `Two tasks of this call are named ${name}. Give each its own name.`
        : `A child named ${name} exists already. Choose another name, or continue that child with send_agent.`;
      throw new CrewError({ code: "NAME_TAKEN", reason: "name-taken", message });
    }
    chosen.add(name);
  }
  return tasks.map(({ name, agent }) => {
    if (name !== undefined) return name;
    let candidate = agent;
    for (let n = 2; !isFree(candidate); n++) candidate = `${agent.slice(0, MAX_NAME_LENGTH - `-${n}`.length)}-${n}`;
    chosen.add(candidate);
    return candidate;
  });
}

export function definitionOf(
  { agent, task, target }: Task,
  { role, profile, worktree }: ResolvedAgent,
): ChildDefinition {
  const terms = { agent, task, role, profile };
  if (target !== undefined) return { ...terms, workplace: { kind: "target", owner: target } };
  return { ...terms, workplace: worktree ? { kind: "own", ...worktree } : { kind: "shared" } };
}

function unavailable(reason: string, message: string): CrewError {
  return new CrewError({ code: "WORKSPACE_UNAVAILABLE", reason, message });
}

export function requireOwner({ name, definition: { workplace } }: Child): void {
  if (workplace.kind === "own") return;
  const instead =
    workplace.kind === "target" ? `${workplace.owner}, whose worktree it works in` : "a child that has one";
  throw unavailable("no-worktree", `${name} has no worktree of its own. Name ${instead}.`);
}

/** A child that belongs in a worktree never falls back to the user's checkout. */
export function requireWorktree(owner: Child): void {
  requireOwner(owner);
  const { path, state } = owner.worktree;
  if (state === "none") {
    throw unavailable(
      "never-made",
      `${owner.name} ended before its worktree was made. Continue it with send_agent first.`,
    );
  }
  if (state === "removed") {
    throw unavailable("removed", `The worktree of ${owner.name} was removed. Spawn a new child for further work.`);
  }
  if (!existsSync(path)) {
    throw unavailable(
      "missing",
      `The worktree of ${owner.name} is missing from ${path}. Spawn a new child for further work.`,
    );
  }
}
