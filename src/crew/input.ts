// Checks what the parent, the user and the children send. Nothing is cut to fit: the sender is told, and can shorten it.
import { CrewError } from "../contract/errors.ts";
import { LIMITS } from "../contract/limits.ts";
import type { Task } from "../contract/results.ts";
import { NAME_PATTERN } from "../engine/startup.ts";
import { quoted } from "../text/cut.ts";

export const MAX_NAME_LENGTH = 64;

export function invalid(reason: string, message: string): CrewError {
  return new CrewError({ code: "INVALID_INPUT", reason, message });
}

export function requireText(what: string, text: string | undefined, maxBytes: number): void {
  if (!text?.trim()) throw invalid("empty-text", `The ${what} is empty. Write one and call again.`);
  const bytes = Buffer.byteLength(text);
  if (bytes <= maxBytes) return;
  throw new CrewError({
    code: "LIMIT_EXCEEDED",
    reason: "text-too-long",
    message: `The ${what} has ${bytes} bytes, and the limit is ${maxBytes}. Shorten it, or put the details in a file and give its path.`,
  });
}

export function requireCount(what: "messages" | "questions", count: number, max: number): void {
  if (count <= max) return;
  throw new CrewError({
    code: "LIMIT_EXCEEDED",
    reason: `too-many-${what}`,
    message: `This run has used all ${max} of its ${what}. Carry on, and put the rest in your final report.`,
  });
}

export function requireBudget(minutes: number | undefined): void {
  if (minutes === undefined || (Number.isInteger(minutes) && minutes >= 1 && minutes <= LIMITS.maxBudgetMinutes))
    return;
  throw invalid(
    "budget",
    `budgetMinutes is ${minutes}. Give a whole number from 1 to ${LIMITS.maxBudgetMinutes}, or leave it out.`,
  );
}

export function checkTasks(tasks: Task[]): void {
  if (tasks.length === 0) throw invalid("no-tasks", "tasks is empty. Give at least one { agent, task }.");
  if (tasks.length > LIMITS.tasksPerCall) {
    throw new CrewError({
      code: "LIMIT_EXCEEDED",
      reason: "too-many-tasks",
      message: `This call has ${tasks.length} tasks, and the limit is ${LIMITS.tasksPerCall}. Split them over several calls.`,
    });
  }
  for (const [index, { agent, task, name, budgetMinutes, context, from, target }] of tasks.entries()) {
    if (!agent) throw invalid("no-agent", `tasks[${index}] has no agent. Name one from the list of agents.`);
    requireText(`task in tasks[${index}]`, task, LIMITS.taskBytes);
    requireBudget(budgetMinutes);
    if (from !== undefined && target !== undefined) {
      throw invalid(
        "from-and-target",
        `tasks[${index}] has both from and target. Give from for a new worktree that starts on a result, or target to work in that child's own.`,
      );
    }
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
