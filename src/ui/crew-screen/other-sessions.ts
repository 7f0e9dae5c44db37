// The rows of the `/crew` screen for the worktrees of other sessions, and for salvaged work.
import { isWorktree, workOf } from "../../pi/commands/stored.ts";
import { formatAge } from "../../text/amounts.ts";
import { firstLine } from "../../text/cut.ts";
import { type Salvage, salvageText, workWords } from "../../text/other-sessions.ts";
import { keptBriefly } from "../../text/removal.ts";
import { printableLine } from "../../text/terminal.ts";
import { dotted, forecastText } from "../shared/states.ts";
import { type MeasuredItem, sizeText } from "./inventory.ts";
import type { Row } from "./list-page.ts";
import type { PageContext } from "./pages.ts";
import { decisionPage } from "./text-pages.ts";
import { workerPage } from "./work-pages.ts";

/** Whether it waits for the user. The work of an open session is that session's to apply. */
export function isLeftToApply({ crew }: PageContext, { stored, inUse }: MeasuredItem): boolean {
  return isWorktree(stored) && !inUse && workOf(crew, stored.worktree) === "unapplied";
}

function standingText({ crew, pages: { theme } }: PageContext, item: MeasuredItem): string {
  const { stored, inUse, unfinished } = item;
  const { work, forecast } = crew.repository.checkout.statusOf(stored.worktree);
  return dotted(theme, [
    // The warning comes first, so that a narrow terminal never shows "applies cleanly" without it.
    work === "unapplied" && unfinished && !inUse && theme.fg("warning", "may be unfinished"),
    work === "unapplied" && forecast
      ? forecastText(theme, forecast)
      : theme.fg("muted", workWords(work, stored.unrecorded)),
    inUse && theme.fg("muted", "in use"),
  ]);
}

export function otherWorktreeRow(context: PageContext, item: MeasuredItem): Row {
  const { pages, crew } = context;
  const { theme } = pages;
  const { stored, changedAt } = item;
  const { address, name, worktree, path } = stored;
  const task = item.task && firstLine(item.task, 200);
  const current = () => ({ status: standingText(context, item), work: workOf(crew, worktree), worktreePath: path });
  return {
    key: address,
    label: name,
    value: dotted(theme, [
      standingText(context, item),
      changedAt !== undefined && theme.fg("muted", formatAge(changedAt)),
      sizeText(theme, item),
      item.kept && theme.fg("warning", `kept: ${keptBriefly(item.kept)}`),
      task && theme.fg("muted", printableLine(task)),
    ]),
    about: task ? `${address}: ${task}` : address,
    action: { verb: "open", run: () => pages.push(workerPage(context, address, current)) },
  };
}

export function salvageRow({ pages }: PageContext, salvage: Salvage): Row {
  const { address, refs } = salvage;
  const label = address.replace(/.*\//, "");
  return {
    key: address,
    label,
    value: pages.theme.fg("muted", refs.length === 1 ? "1 ref" : `${refs.length} refs`),
    about: address,
    action: {
      verb: "show",
      run: () => pages.push(decisionPage(pages, `Salvaged from ${label}`, salvageText(salvage))),
    },
  };
}
