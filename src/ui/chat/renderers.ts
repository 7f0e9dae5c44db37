// The parent's tool calls, their results and the crew's news in the chat. Loaded at start-up, so it imports little.
import { contentText } from "@earendil-works/pi-ai";
import type { MessageRenderer, ToolRenderers } from "@earendil-works/pi-coding-agent";
import { Box } from "@earendil-works/pi-tui";
import type { Applied, Cancelled, News, Pending, Report, Sent } from "../../contract/results.ts";
import type { Waiting } from "../../contract/views.ts";
import { formatDuration } from "../../text/amounts.ts";
import { reviewText, unfinishedLines } from "../../text/evidence.ts";
import { printableLine } from "../../text/terminal.ts";
import { column, widest } from "../shared/layout.ts";
import { checkText, dotted, ENDINGS, progressText, type StateStyle, UNDER_WAY } from "../shared/states.ts";
import { Card } from "./card.ts";
import { addHeading, addNews } from "./news-card.ts";

/** Arguments are drawn while they stream in and before they are checked, so any of them can hold anything. */
type Arguments = Record<string, unknown>;
const textOf = (value: unknown): string => (typeof value === "string" ? value : "");
const listOf = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);

/** The words before the names of the children that had not ended, by why the wait ended. */
const LEFT_PENDING: Record<Report["ended"], string> = {
  background: "In the background",
  timeout: "Stopped waiting for",
  steered: "Interrupted by you while waiting for",
  done: "Not finished",
  question: "Not finished",
  message: "Not finished",
};

const DELIVERIES: Record<Sent["delivery"], string> = {
  queued: "Gets the message at its next step",
  answered: "Has its answer",
  started: "Started again",
};

const APPLY_ENDINGS: Record<Applied["state"], StateStyle> = {
  applied: { ...ENDINGS.completed, label: "Applied" },
  already_applied: { ...ENDINGS.completed, label: "Already applied" },
  would_apply: { ...ENDINGS.completed, label: "Would apply" },
  branched: { ...ENDINGS.completed, label: "Branch made" },
  conflict: { ...ENDINGS.failed, label: "Conflict, nothing written" },
  check_failed: { ...ENDINGS.failed, label: "Not verified, nothing written" },
};

/** What a call's row learns from its result: the names that the children got, in the order of the tasks. */
type RowState = Pick<Report, "started">;

function renderers<Details>(
  tool: string,
  addCall: (
    card: Card,
    args: Arguments,
    addTitle: (subject: string, ...flags: unknown[]) => void,
    state: RowState,
  ) => void,
  addDetails: (card: Card, details: Details) => void,
): ToolRenderers {
  return {
    renderCall(args, theme, { expanded, state = {} }) {
      const fill = (card: Card) =>
        addCall(
          card,
          (args ?? {}) as Arguments,
          (subject, ...flags) => {
            const asides = flags.map(textOf).map((flag) => flag && theme.fg("muted", flag));
            const rest = dotted(theme, [subject && theme.fg("accent", printableLine(subject)), ...asides]);
            card.line(`${theme.fg("toolTitle", theme.bold(tool))} ${rest}`);
          },
          state,
        );
      return Card.of(theme, expanded, fill, { hint: false });
    },
    renderResult({ content, details }, { expanded, isPartial }, theme, { isError, state = {} }) {
      // Pi calls both renderers before it draws either, so the call's row sees this.
      state.started ??= (details as RowState | undefined)?.started;
      return Card.of(theme, expanded, (card) => {
        if (isError) card.prose(contentText(content), 8, "error");
        else if (isPartial) addWaiting(card, (details ?? {}) as Partial<Waiting>);
        else if (details) addDetails(card, details as Details);
      });
    },
  };
}

function addWaiting(card: Card, { pending, progress }: Partial<Waiting>): void {
  if (progress) card.line(card.theme.fg("muted", progressText(progress)));
  // This is drawn again only when something happens, so a tool's time would stand still.
  if (pending)
    addPending(
      card,
      "Waiting for",
      pending.map((child) => ({ ...child, tools: [] })),
    );
}

/** Names the unfinished children in one line. The panel has their states, which would go out of date in the chat. */
function addPending(card: Card, lead: string, pending: Pending[]): void {
  const names = pending.map(({ name, tools }) => {
    const running = tools.map((tool) => `${tool.name} ${formatDuration(tool.seconds * 1000)}`);
    return running.length > 0 ? `${name} (${running.join(", ")})` : name;
  });
  if (names.length > 0) card.line(card.theme.fg("muted", printableLine(`${lead}: ${names.join(", ")}`)));
}

function addReport(card: Card, report: Report): void {
  addNews(card, report);
  for (const { name, state, work, unfinished, task } of report.children ?? []) {
    addHeading(
      card,
      name,
      { mark: "·", label: state, color: "muted" },
      work ? [unfinished ? `${work}, may be unfinished` : work, task] : [task],
    );
  }
  addPending(card, LEFT_PENDING[report.ended], report.pending);
  const { results, questions, messages, pending, children = [] } = report;
  if ([results, questions, messages, pending, children].flat().length === 0)
    card.line(card.theme.fg("muted", "Nothing new"));
}

function addApplied(card: Card, applied: Applied): void {
  const { theme } = card;
  const { name, state, changed, conflicts, reviewedBy, checkPassed, merged, removal } = applied;
  addHeading(card, [name, ...(applied.with ?? [])].join(", "), APPLY_ENDINGS[state]);
  // A session of an earlier version has neither list.
  const { unfinished = [], reviews = [], failedWith, conflictsWith, verify, left } = applied;
  for (const line of unfinishedLines(unfinished)) card.prose(line, 2, "warning");
  if (state === "conflict") {
    if (failedWith)
      card.prose(`${failedWith} conflicts with ${conflictsWith?.join(", ") ?? "your files"}`, 2, "warning");
    card.paths("Conflicts", conflicts, "warning");
    return;
  }
  if (state === "check_failed") {
    for (const { command, blocked, exitCode } of verify?.runs ?? []) {
      const fails = failedWith ? `fails with ${failedWith}` : "fails, and so do your files alone";
      const how = blocked ? "was blocked" : exitCode === null ? "did not finish" : fails;
      card.prose(`${command} ${how}`, 2, "warning");
    }
    return;
  }
  card.paths("Changed", changed, "toolOutput");
  if (left) card.paths("Still unapplied", left, "muted");
  const review = reviewedBy.length > 0 ? `reviewed by ${printableLine(reviewedBy.join(", "))}` : "not reviewed";
  // The evidence is that of the first result, and must not pass for the others'.
  if (!applied.with) {
    card.note(dotted(theme, [theme.fg("muted", review), checkPassed !== null && checkText(theme, checkPassed)]));
    for (const each of reviews) card.prose(reviewText(each), 2, "toolOutput");
  } else if (verify?.passed) card.note(checkText(theme, true));
  if (merged) card.note(theme.fg("warning", "Merged with later changes: the combination is unchecked"));
  if (removal) card.prose(removal, 2, "muted");
}

export const toolRenderers = {
  spawn_agent: renderers<Report>(
    "spawn_agent",
    (card, args, addTitle, { started }) => {
      const tasks = listOf(args.tasks).map((task) => (task ?? {}) as Arguments);
      addTitle("", tasks.length === 1 ? "1 task" : `${tasks.length} tasks`, args.background === true && "background");
      const names = tasks.map(({ name, agent }, index) =>
        printableLine(started?.[index] ?? (textOf(name) || (textOf(agent) && `new ${textOf(agent)}`))),
      );
      for (const [index, { task }] of tasks.entries()) {
        const who = card.theme.fg("accent", column(names[index], widest(names)));
        card.line(`  ${who}  ${card.theme.fg("muted", printableLine(textOf(task)))}`);
      }
    },
    addReport,
  ),
  wait_agent: renderers<Report>(
    "wait_agent",
    (_card, { names, until }, addTitle) =>
      addTitle(listOf(names).map(textOf).join(", "), until === "any" && "the first to finish"),
    addReport,
  ),
  send_agent: renderers<Sent>(
    "send_agent",
    (card, { name, message, refresh, interrupt }, addTitle) => {
      addTitle(textOf(name), refresh === true && "refresh", interrupt === true && "interrupt");
      card.prose(textOf(message), 2, "muted");
    },
    (card, { name, run, delivery }) =>
      addHeading(card, name, { ...UNDER_WAY.running, label: DELIVERIES[delivery] }, run > 1 ? [`run ${run}`] : []),
  ),
  cancel_agent: renderers<Cancelled>(
    "cancel_agent",
    (_card, { name, remove }, addTitle) => addTitle(textOf(name), remove === true && "then remove"),
    (card, { name, status, checkStopped, removal }) => {
      const style = status === "stopping" ? { ...UNDER_WAY.finishing, label: "Stopping" } : ENDINGS[status];
      addHeading(card, name, style, checkStopped ? ["check stopped"] : []);
      if (removal) card.prose(removal, 2, "muted");
    },
  ),
  apply_agent: renderers<Applied>(
    "apply_agent",
    (_card, { name, with: others, verify, dryRun, remove }, addTitle) =>
      addTitle(
        [name, ...listOf(others)].map(textOf).join(", "),
        verify === true && "verify",
        dryRun === true && "dry run",
        remove === true && "then remove",
      ),
    addApplied,
  ),
};

export const renderNews: MessageRenderer<News> = ({ details }, { expanded, outputPad }, theme) => {
  if (!details) return undefined;
  const box = new Box(outputPad, 1, (text) => theme.bg("customMessageBg", text));
  box.addChild(
    Card.of(theme, expanded, (card) => {
      card.line(theme.fg("customMessageLabel", theme.bold("Crew")));
      addNews(card, details);
    }),
  );
  return box;
};
