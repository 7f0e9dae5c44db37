// Why a request was refused or a run did not complete, and what to do next.
import { formatCost, formatDuration } from "./amounts.ts";
import { boundedList, quoted } from "./cut.ts";

export function noSuchChild(name: string, known: string[]): string {
  const next = known.length > 0 ? `Its children are ${boundedList(known, 400, ", ")}.` : "It has no children yet.";
  return `A child named ${quoted(name)} is not in this session. ${next} A forked or cloned session starts with none.`;
}

export function outOfTime(budgetMinutes: number): string {
  return `The run used up its ${budgetMinutes}-minute budget. Continue the child with send_agent and budgetMinutes, or spawn a new one.`;
}

export function costReached(spent: number, maxCost: number): string {
  return `The children of this session have cost ${formatCost(spent)}, and maxCost is ${formatCost(maxCost)}. Only the user can allow more: raise maxCost in crews.yml, then /reload.`;
}

export function rateLimitText({ provider, ms }: { provider: string; ms: number }): string {
  return ms > 0 ? `${formatDuration(Math.ceil(ms / 1000) * 1000)} left (${provider})` : `in line (${provider})`;
}

export function runLost(openQuestion: string | null): string {
  const cause = "Pi closed or reloaded before this run ended.";
  if (openQuestion === null) return `${cause} Continue the child with send_agent.`;
  return `${cause} Answer its open question with send_agent to continue it:\n${openQuestion}`;
}

export function openElsewhere(pid: number): string {
  return `This session is also open in Pi process ${pid}, which keeps its children. Use that Pi, or quit it and /reload here.`;
}

export function notSaved(worktreePath: string, cause: string): string {
  return `The work could not be saved as a result. It is still in ${worktreePath}: fix the cause, then continue the child with send_agent to save it. Cause: ${cause}`;
}

export function setupFailed(
  command: string,
  end: { exitCode: number | null; blocked: boolean; tail: string; outputPath?: string; timedOut?: boolean },
): string {
  const how = end.timedOut
    ? "timed out"
    : end.exitCode === null
      ? "did not finish"
      : `exited with code ${end.exitCode}`;
  return `The agent's setup command ${quoted(command)} ${end.blocked ? "was blocked" : how}, so the child did not start. send_agent runs it again.${end.outputPath ? ` Its whole output is in ${end.outputPath}` : ""}\n${end.tail}`;
}

export function checkLost(undonePatch: string | undefined): string {
  const undone = undonePatch ? ` What changed after it began was undone, and is kept in ${undonePatch}` : "";
  return `Pi ended during the check.${undone}`;
}

export function noWholeReport(why: "cut" | "empty", requests: number): string {
  const cause =
    why === "cut"
      ? "The child's report is not whole: the model's output limit cut it"
      : "The child gave no report: its last answer was empty";
  return `${cause}, even after ${requests} requests to go on. Ask it for a short report with send_agent, or spawn a new child on another model.`;
}
