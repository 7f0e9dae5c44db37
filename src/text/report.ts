// What the parent model reads from the crew's tools, and as news.
import { resolve, sep } from "node:path";
import type { Cancelled, Message, News, Pending, Question, Report, RosterEntry, Sent } from "../contract/results.ts";
import { formatDuration } from "./amounts.ts";
import { boundedList, fenced, quoted, shortened } from "./cut.ts";
import { endingLines, unfinishedWords } from "./evidence.ts";
import { resultText } from "./result.ts";
import { printableLine, printablePath } from "./terminal.ts";
import { droppedUserLines } from "./user-actions.ts";

const PENDING_BYTES = 2048;
const ROSTER_BYTES = 16_384;

const HEADLINES: Record<Report["ended"], string> = {
  done: "No news: each result is delivered once. wait_agent with timeoutSeconds 0 lists where they are kept.",
  background: "They run in the background. Results and questions will come to you as news; wait_agent waits for them.",
  question: "A child is waiting for your answer.",
  message: "The wait ended early for an important message.",
  timeout:
    "The wait ran out. Unfinished children keep running and report as news; cancel_agent stops one that is stuck.",
  steered: "The user interrupted the wait. The children keep running and report as news.",
};

export function reportText(report: Report): string {
  const pieces = newsPieces(report);
  const roster = report.children ? [rosterText(report.children)] : [];
  return [...headline(report, pieces.length > 0), ...pieces, ...pendingText(report.pending), ...roster].join("\n\n");
}

function headline({ ended, started, children }: Report, hasNews: boolean): string[] {
  if (children) return hasNews ? [] : ["No news."];
  if (ended === "done" && hasNews) return [];
  return [(started ? `Started ${started.join(", ")}. ` : "") + HEADLINES[ended]];
}

export function newsText(news: News): string {
  const opening = "News from your crew, not from the user. Fenced text is a child's own words.";
  return [opening, ...newsPieces(news), ...pendingText(news.pending)].join("\n\n");
}

function newsPieces({ results, questions, messages, pending }: News): string[] {
  const waits = (name: string) => pending.some((child) => child.name === name && child.state === "asking");
  return [
    ...messages.map(messageText),
    ...results.map((result) => [resultText(result), ...endingLines(result), ...droppedUserLines(result)].join("\n")),
    ...questions.map((question) => questionText(question, waits(question.name))),
  ];
}

function messageText({ name, run, text, important }: Message): string {
  return `## ${important ? "Important message" : "Message"} from ${name} (run ${run})\n${fenced(text)}`;
}

function questionText({ name, run, text }: Question, stillWaits: boolean): string {
  const next = stillWaits ? "It is paused until you answer with send_agent." : "It has been resumed since it asked.";
  return `## Question from ${name} (run ${run})\n${fenced(text)}\n${next}`;
}

export function pendingText(pending: Pending[]): string[] {
  const lines = pending.map(({ name, agent, state, tools }) => {
    const running = tools.map(
      (tool) => `${shortened(printableLine(tool.name), 64)} for ${formatDuration(tool.seconds * 1000)}`,
    );
    const doing = { queued: "waiting for a turn", asking: "waiting for your answer", running: "running" }[state];
    return `- ${name} (${agent}): ${doing} ${boundedList(running, 200, ", ")}`.trimEnd();
  });
  return lines.length > 0 ? [`## Unfinished\n${boundedList(lines, PENDING_BYTES, "\n")}`] : [];
}

function rosterText(children: RosterEntry[]): string {
  // Each result is `<folder>/<name>/runs/<run>/result.md`, and the long first part is the same for all.
  const [folder] = children.flatMap(({ outputPath }) => (outputPath ? resolve(outputPath, "../../../..") + sep : []));
  const shown = (path: string) => printablePath(path.startsWith(folder) ? path.slice(folder.length) : path);
  const lines = children.map(({ name, task, state, work, unfinished, outputPath }) => {
    const caveat = unfinished ? ` (may be ${unfinishedWords(unfinished)})` : "";
    const facts = [state, ...(work ? [`work ${work}${caveat}`] : []), `task ${quoted(task, 128)}`];
    return `- ${name}: ${facts.join(", ")}${outputPath ? `, result in ${shown(outputPath)}` : ""}`;
  });
  const where = folder ? `Their results are under ${printablePath(folder)}\n` : "";
  return `## Children\n${where}${boundedList(lines, ROSTER_BYTES, "\n") || "This session has none."}`;
}

export function sentText({ name, run, delivery }: Sent): string {
  const what = {
    queued: `${name} will get the message before its next step, in run ${run}.`,
    answered: `${name} has its answer, and goes on in run ${run}.`,
    started: `${name} continues with your message, in run ${run}.`,
  }[delivery];
  return `${what} Its result will come as news; wait_agent waits for it.`;
}

export function cancelledText({ name, run, status, checkStopped, removal }: Cancelled): string {
  const ended = checkStopped
    ? "had completed, and its check was stopped, so its result is unchecked"
    : `had already ended as ${status}`;
  const state =
    status === "stopping"
      ? `${name} was told to stop, and has not ended yet. Its result follows when it has.`
      : `Run ${run} of ${name} ${status === "cancelled" ? "is cancelled" : ended}.`;
  // Clearing a finished worker away is no failure to cancel it.
  if (removal && status === "completed" && !checkStopped) return removal;
  if (removal) return `${state}\n${removal}`;
  return status === "stopping" ? state : `${state} Its changes and its conversation are kept.`;
}
