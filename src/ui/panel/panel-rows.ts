// The lines of the panel.
import type { Theme } from "@earendil-works/pi-coding-agent";
import { visibleWidth } from "@earendil-works/pi-tui";
import type { Activity, ChildView } from "../../contract/views.ts";
import { formatCost, formatDuration } from "../../text/amounts.ts";
import { isUnapplied, wasInterrupted } from "../../text/crew-report.ts";
import { printableLine } from "../../text/terminal.ts";
import { column, flow, spread, widest } from "../shared/layout.ts";
import { dotted, hasEnded, statusText, styleOf, totalsLabel, workText } from "../shared/states.ts";

/** A row drops its changes, then its budget, then its cost, to leave this many columns for the child's status. */
const STATUS_COLUMNS = 18;
const BUDGET_WARNING = 0.8;

/** The panel's first line: "Crew: 1 asking, 2 working", then the hints where they fit, and the total cost on the right. */
export function summaryLine(theme: Theme, children: ChildView[], cost: number, hints: string[], width: number): string {
  const count = (...states: Activity["state"][]) =>
    children.filter(({ activity }) => states.includes(activity.state)).length;
  const groups = [
    { size: count("approval"), words: "waiting for you", color: "warning" },
    { size: count("asking"), words: "asking", color: "warning" },
    { size: count("preparing", "running", "retrying", "finishing"), words: "working", color: "muted" },
    { size: count("rate-limited"), words: "rate-limited", color: "warning" },
    { size: count("queued"), words: "queued", color: "muted" },
    { size: count("ended"), words: "finished", color: "muted" },
  ] as const;
  const counts = groups
    .filter(({ size }) => size > 0)
    .map(({ size, words, color }) => theme.fg(color, `${size} ${words}`));
  const total = theme.fg("muted", formatCost(cost));
  const room = width - visibleWidth(total) - 2;
  const summary = () => `${theme.fg("accent", "Crew:")} ${counts.join(theme.fg("muted", ", "))}`;
  while (counts.length > 1 && visibleWidth(summary()) > room) counts.pop();
  const [left] = flow([summary(), ...hints], room);
  const outcomes = children.every(hasEnded) ? dotted(theme, [...outcomeCounts(theme, children), total]) : total;
  return spread(left, visibleWidth(`${left}  ${outcomes}`) <= width ? outcomes : total, width);
}

function outcomeCounts(theme: Theme, children: ChildView[]): (string | false)[] {
  const failed = children.filter(({ activity }) => styleOf(activity).color === "error");
  const interrupted = failed.filter(wasInterrupted).length;
  const unapplied = children.filter(isUnapplied);
  const waiting =
    unapplied.length === 1
      ? `${theme.fg("muted", printableLine(unapplied[0].name))} ${workText(theme, unapplied[0])}`
      : unapplied.length > 1 && theme.fg("muted", `${unapplied.length} to apply`);
  return [
    failed.length > interrupted && theme.fg("error", `${failed.length - interrupted} failed`),
    interrupted > 0 && theme.fg("warning", `${interrupted} interrupted`),
    waiting,
  ];
}

export function childRows(theme: Theme, children: ChildView[], selected: string | undefined, width: number): string[] {
  const nameWidth = Math.min(widest(children.map(({ name }) => printableLine(name))), Math.floor(width / 4));
  const changes = children.map(({ changesSoFar }) => (changesSoFar?.files ? totalsLabel(theme, changesSoFar) : ""));
  const figures = [
    ...(changes.some(Boolean) ? [changes] : []),
    children.map((child) => budgetText(theme, child)),
    children.map(({ cost, run }) => theme.fg("muted", `${run > 1 ? "all runs " : ""}${formatCost(cost)}`)),
  ];
  const spare = () => figures.reduce((left, texts) => left - widest(texts) - 2, width - nameWidth - 6);
  while (figures.length > 0 && spare() < STATUS_COLUMNS) figures.shift();

  return children.map((child, row) => {
    const { mark, color } = styleOf(child.activity);
    const name = column(printableLine(child.name), nameWidth);
    const lead =
      child.name === selected
        ? `${theme.fg("accent", "→")} ${theme.fg(color, mark)} ${theme.fg("accent", theme.bold(name))}`
        : `  ${theme.fg(color, mark)} ${name}`;
    const right = figures.map((texts) => " ".repeat(widest(texts) - visibleWidth(texts[row])) + texts[row]);
    return spread(`${lead}  ${statusText(theme, child)}`, right.join("  "), width);
  });
}

function budgetText(theme: Theme, child: ChildView): string {
  const low = !hasEnded(child) && child.workedMs >= child.budgetMs * BUDGET_WARNING;
  const budget = formatDuration(child.budgetMs).replace(/ 00[sm]$/, "");
  const run = child.run > 1 ? `run ${child.run} ` : "";
  return theme.fg(low ? "warning" : "dim", `${run}${formatDuration(child.workedMs)}/${budget}`);
}
