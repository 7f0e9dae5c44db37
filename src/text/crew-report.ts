// What the user reads about the crew as a whole: the /crew report, and the lines at reopening and at exit.
import type { Told } from "../contract/results.ts";
import type { Activity, ChildView, Confirmation } from "../contract/views.ts";
import type { StoreChoice } from "../engine/startup.ts";
import { formatBytes, formatCost, formatDuration } from "./amounts.ts";
import { barrierText } from "./changes.ts";
import { boundedList, firstLine } from "./cut.ts";
import { unfinishedWords } from "./evidence.ts";
import { rateLimitText } from "./refusals.ts";
import { printableLine, printablePath } from "./terminal.ts";

const NAMES_BYTES = 400;

export function crewReport(
  children: ChildView[],
  totalCost: number,
  store: StoreChoice | undefined,
  others: string[],
): string {
  const storeText =
    store?.kind === "git" ? `git (${store.why})` : (store?.kind ?? "none works; spawning a worker says why");
  return [
    ...(children.length > 0 ? children.flatMap(childLines) : ["No children in this session."]),
    `Total cost: ${formatCost(totalCost)}`,
    `Object store: ${storeText}`,
    ...others,
  ].join("\n");
}

export const sparesLines = ({ count, bytes }: { count: number; bytes: number }): string[] =>
  count > 0 ? [`Spare folders: ${count}, ${formatBytes(bytes)}`] : [];

function childLines(child: ChildView): string[] {
  const { name, agent, run, activity, cost, work, worktreePath, latest } = child;
  const facts = [stateText(activity), `run ${run}`, `worked ${formatDuration(child.workedMs)}`, formatCost(cost)];
  const error = activity.state === "ended" ? latest?.error : undefined;
  const details = {
    task: printableLine(firstLine(child.task, 120)),
    question: activity.state === "asking" && printableLine(activity.question),
    error: error && `${error.code}: ${printableLine(firstLine(error.message, 400))}`,
    work: work && [work, ...forecastWords(child), ...caveatWords(child)].join(", "),
    records: printablePath(child.folder),
    worktree: worktreePath && printablePath(worktreePath),
  };
  const lines = Object.entries(details).flatMap(([label, value]) => (value ? [`  ${label}: ${value}`] : []));
  return [`${name} (${agent}): ${facts.join(", ")}`, ...lines];
}

function stateText(activity: Activity): string {
  if (activity.state === "ended") return activity.status;
  if (activity.state === "approval") return "waiting for your approval";
  if (activity.state === "retrying") return `retrying ${activity.attempt}/${activity.maxAttempts}`;
  if (activity.state === "rate-limited") return `rate limit, ${printableLine(rateLimitText(activity))}`;
  if (activity.state !== "running") return activity.state;
  return ["running", ...activity.tools.map(({ name, ms }) => `${printableLine(name)} for ${formatDuration(ms)}`)].join(
    " ",
  );
}

function forecastWords({ name, work, forecast, worktreePath }: ChildView): string[] {
  if (work !== "unapplied" || !forecast) return [];
  const context = { address: name, reader: "user", canRefresh: worktreePath !== undefined } as const;
  if (forecast.barrier) return [`cannot apply: ${barrierText(forecast.barrier, context)}`];
  const rivals = [...(forecast.state === "conflict" ? ["the checkout"] : []), ...forecast.conflictsWith];
  return [rivals.length > 0 ? `conflicts with ${boundedList(rivals, NAMES_BYTES, ", ")}` : "applies cleanly"];
}

const caveatWords = ({ unfinished }: ChildView): string[] =>
  unfinished ? [`may be ${unfinishedWords(unfinished)}`] : [];

/** Whether its result waits for the user. Work whose worktree the user removed has been dealt with, applied or not. */
export const isUnapplied = (child: ChildView): boolean =>
  child.work === "unapplied" && child.worktreePath !== undefined;

/** Whether its latest run was cut off by the end of Pi. */
export const wasInterrupted = (child: ChildView): boolean => child.latest?.error?.code === "RUNTIME_LOST";

const wasRemoved = ({ work, worktreePath }: ChildView): boolean => work !== undefined && worktreePath === undefined;

export function reopenedNotice(children: ChildView[]): string | undefined {
  const sentence = (label: string, matches: (child: ChildView) => boolean, next: string) => {
    const matching = children.filter(matches);
    return matching.length > 0 ? [`${label}: ${namesText(matching)}. ${next}`] : [];
  };
  const canGoOn = (child: ChildView) => wasInterrupted(child) && !wasRemoved(child);
  const lines = [
    ...sentence("Interrupted children", canGoOn, "The main agent can continue them."),
    ...sentence("Unapplied work", isUnapplied, "See /crew diff <name> and /crew apply <name>."),
  ];
  return lines.length > 0 ? lines.join("\n") : undefined;
}

/** The answer to `/crew tell`. It repeats the text, since Pi shows no command in the chat. */
export function toldText({ name, run, delivery, awaitsAnswer, interrupted }: Told, text: string): string {
  if (awaitsAnswer) return `${name} gets this once the main agent has answered its question: ${text}`;
  if (interrupted) return `${name} was interrupted, and goes on with this: ${text}`;
  return `${name} ${delivery === "started" ? "continues with this" : "gets this before its next step"}, in run ${run}: ${text}`;
}

const namesText = (children: { name: string }[]): string =>
  boundedList(
    children.map(({ name }) => name),
    NAMES_BYTES,
    ", ",
  );

/** `canResume` is false for a session that Pi does not store. */
function wayBack(canResume: boolean): string {
  return canResume
    ? "To go on, resume this session, then ask the main agent or use /crew tell."
    : "This session is not stored, so it cannot be resumed. /crew in this folder lists the worktrees that are left.";
}

/** What the user is asked before leaving a session whose children have not ended. */
export function leavingQuestion(unfinished: ChildView[], canResume: boolean): Confirmation {
  const text = `Leaving this session stops ${namesText(unfinished)}. Changes so far are kept.\n${wayBack(canResume)}`;
  return { title: "Stop the crew?", text, verb: "stop and leave" };
}

/** What the terminal shows after a quit that stopped these children. */
export function quitLines(stopped: ChildView[], canResume: boolean): string {
  return `pi-crews stopped ${namesText(stopped)}.\n${wayBack(canResume)}`;
}

export function exitLines(children: ChildView[], totalCost: number): string {
  const lines = children.flatMap((child) => {
    const { name, latest } = child;
    if (!latest || (latest.status === "completed" && !isUnapplied(child))) return [];
    const facts = [
      latest.status + (latest.error ? ` (${latest.error.code})` : ""),
      ...(isUnapplied(child) ? ["unapplied"] : []),
      // Any other status says so itself.
      ...(latest.status === "completed" ? caveatWords(child) : []),
      latest.artifacts
        ? `patch ${printablePath(latest.artifacts.patchPath)}`
        : `result ${printablePath(latest.outputPath)}`,
    ];
    return [`pi-crews: ${name}: ${facts.join(", ")}`];
  });
  return [...lines, `pi-crews: total cost ${formatCost(totalCost)}`].join("\n");
}
