// Limits on what the parent and its children send. Nothing is cut to fit: the sender is told, and can shorten it.
import { CrewError } from "../contract/errors.ts";
import { LIMITS } from "../contract/limits.ts";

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
