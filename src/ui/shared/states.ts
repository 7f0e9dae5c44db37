// The mark, words and colour of each state, the same in the panel, the screens and the chat.
import type { Theme, ThemeColor } from "@earendil-works/pi-coding-agent";
import type { Check, Status } from "../../contract/results.ts";
import type { Activity, ChildView, RunningTool } from "../../contract/views.ts";
import type { Barrier, ChangeTotals, FileChange, Forecast, Progress } from "../../engine/startup.ts";
import { formatDuration } from "../../text/amounts.ts";
import { plural } from "../../text/lists.ts";
import { rateLimitText } from "../../text/refusals.ts";
import { printableLine, printablePath } from "../../text/terminal.ts";
import { column, widest } from "./layout.ts";

export type StateStyle = { mark: string; label: string; color: ThemeColor };

/** A tool that has run this long may be stuck. */
const SLOW_TOOL_MS = 120_000;

export const ENDINGS: Record<Status, StateStyle> = {
  completed: { mark: "✓", label: "Finished", color: "success" },
  failed: { mark: "✗", label: "Failed", color: "error" },
  timed_out: { mark: "✗", label: "Out of time", color: "error" },
  cancelled: { mark: "■", label: "Stopped", color: "muted" },
};

export const UNDER_WAY: Record<Exclude<Activity["state"], "ended">, StateStyle> = {
  approval: { mark: "!", label: "Waiting for your approval", color: "warning" },
  asking: { mark: "?", label: "Asked the main agent", color: "warning" },
  retrying: { mark: "↻", label: "Retrying", color: "warning" },
  "rate-limited": { mark: "↻", label: "Rate limit", color: "warning" },
  running: { mark: "●", label: "Working", color: "accent" },
  preparing: { mark: "●", label: "Preparing", color: "accent" },
  finishing: { mark: "●", label: "Finishing", color: "accent" },
  queued: { mark: "○", label: "Waiting its turn", color: "muted" },
};

export function styleOf(activity: Activity): StateStyle {
  return activity.state === "ended" ? ENDINGS[activity.status] : UNDER_WAY[activity.state];
}

export const hasEnded = (child: ChildView): boolean => child.activity.state === "ended";

export const dotted = (theme: Theme, parts: (string | false | undefined)[]): string =>
  parts.filter(Boolean).join(theme.fg("dim", " · "));

export function progressText({ step, done, total }: Progress): string {
  return `${step} ${done.toLocaleString("en-US")} of ${total.toLocaleString("en-US")} files`;
}

const lineCounts = (theme: Theme, added: number, removed: number): string =>
  `${theme.fg("toolDiffAdded", `+${added}`)} ${theme.fg("toolDiffRemoved", `-${removed}`)}`;

/** Such as "3 files +40 -2". */
export const totalsLabel = (theme: Theme, { files, added, removed }: ChangeTotals): string =>
  `${theme.fg("muted", plural(files, "file"))} ${lineCounts(theme, added, removed)}`;

/** One row for each file, at most `width` wide: its path, then its line counts in a column. */
export function fileRows(theme: Theme, files: FileChange[], width: number): string[] {
  const paths = files.map(({ path }) => printablePath(path));
  const counts = files.map(({ added, removed }) =>
    added === null ? theme.fg("muted", "binary") : lineCounts(theme, added, removed ?? 0),
  );
  const pathWidth = Math.min(width - widest(counts) - 2, widest(paths));
  return paths.map((path, row) => `${column(path, pathWidth)}  ${counts[row]}`);
}

/** Why an apply would be refused, in the few words that fit a row. */
function barrierBriefly(barrier: Barrier): string {
  switch (barrier.kind) {
    case "worktree-operation":
      return `it stopped in a ${barrier.operation}`;
    case "worktree-unmerged":
      return "it left unmerged paths";
    case "off-base":
      return "it left its base";
    case "markers-left":
      return "it holds conflict markers";
    case "unmerged-paths":
      return "you have unmerged paths";
    case "other-branch":
      return "you are on another branch";
    case "checkout-operation":
      return `you are in a ${barrier.operation}`;
  }
}

export function forecastText(theme: Theme, { state, conflictsWith, barrier }: Forecast): string {
  if (barrier) return theme.fg("warning", `cannot apply: ${barrierBriefly(barrier)}`);
  if (state === "empty") return theme.fg("muted", "nothing to apply");
  const rivals = [...(state === "conflict" ? ["your files"] : []), ...conflictsWith];
  if (rivals.length === 0) return theme.fg("success", "applies cleanly");
  return theme.fg("warning", `conflicts with ${printableLine(rivals.join(", "))}`);
}

/** Where a worker's latest result stands. Empty for a child that has none. */
export function workText(theme: Theme, { work, forecast, latest }: ChildView): string {
  if (work === "applied") return theme.fg("muted", "applied");
  if (work === "empty") return theme.fg("muted", "no changes");
  if (work !== "unapplied") return "";
  return dotted(theme, [
    // The warning comes first, so that a narrow terminal never shows "applies cleanly" without it.
    Boolean(latest?.artifacts?.takesBack?.paths.length) && theme.fg("warning", "takes back your work"),
    forecast ? forecastText(theme, forecast) : theme.fg("muted", "not applied"),
  ]);
}

/** Whether a check passed. Null if it has no exit code, because it was blocked or stopped. */
export const verdictOf = ({ exitCode }: Check): boolean | null => (exitCode === null ? null : exitCode === 0);

export function checkText(theme: Theme, passed: boolean | null, timedOut = false): string {
  if (passed === null) return theme.fg("warning", timedOut ? "check timed out" : "check did not finish");
  return passed ? theme.fg("success", "check passed") : theme.fg("error", "check failed");
}

/** A child's state in one line. What matters most comes first, since a narrow terminal cuts the end. */
export function statusText(theme: Theme, child: ChildView): string {
  const { activity, latest } = child;
  const { label, color } = styleOf(activity);
  const title = theme.fg(color, label);
  const aside = (text: string | undefined) => text && theme.fg("muted", printableLine(text));
  switch (activity.state) {
    case "running":
      return activity.tools.length > 0 ? toolsText(theme, activity.tools) : title;
    case "preparing":
      return dotted(theme, [title, aside(activity.progress && progressText(activity.progress))]);
    case "retrying": {
      const attempt = theme.fg(color, `${label} ${activity.attempt}/${activity.maxAttempts}`);
      return dotted(theme, [attempt, aside(activity.reason)]);
    }
    case "rate-limited":
      return dotted(theme, [title, aside(rateLimitText(activity))]);
    case "asking":
      return dotted(theme, [title, aside(activity.question)]);
    case "ended": {
      const check = latest?.artifacts?.check;
      const cause = activity.status === "failed" && aside(latest?.error?.message);
      const caveat = activity.status === "completed" && child.unfinished && theme.fg("warning", "may be unfinished");
      return dotted(theme, [
        title,
        caveat,
        workText(theme, child),
        check && checkText(theme, verdictOf(check), check.timedOut),
        cause,
      ]);
    }
    default:
      return title;
  }
}

function toolsText(theme: Theme, tools: RunningTool[]): string {
  const { name, ms, summary } = tools.reduce((longest, tool) => (tool.ms > longest.ms ? tool : longest));
  const running = theme.fg(ms >= SLOW_TOOL_MS ? "warning" : "accent", `${printableLine(name)} ${formatDuration(ms)}`);
  const others = tools.length > 1 ? theme.fg("muted", ` +${tools.length - 1}`) : "";
  return dotted(theme, [running + others, summary && theme.fg("muted", printableLine(summary))]);
}
