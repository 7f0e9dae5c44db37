// A worker's steps, from which the user picks one to go back to.

import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { StepView } from "../../contract/views.ts";
import type { Crew } from "../../crew/crew.ts";
import type { Answer } from "../../pi/commands/results.ts";
import { noSteps, rewoundText, whyNot } from "../../text/steps.ts";
import { printableLine } from "../../text/terminal.ts";
import type { Notices } from "../chat/notices.ts";
import { titleLine } from "../shared/frame.ts";
import { clip, column, widest } from "../shared/layout.ts";
import { showScreen } from "../shared/screen.ts";
import { hasEnded, totalsLabel } from "../shared/states.ts";
import { ListPage, type Row } from "./list-page.ts";
import { type Page, Pages } from "./pages.ts";

/** What a row takes beside its number, summary and counts: the cursor, the gaps and the margin. */
const ROW_COLUMNS = 8;

export type StepList = { crew: Crew; name: string; steps: StepView[] };

/** The list on a screen of its own. It closes after a rewind, which answers in the chat. */
export async function showSteps(
  ctx: ExtensionContext,
  { crew, name, steps }: StepList,
  notices: Notices,
): Promise<void> {
  await showScreen(ctx.ui, (screen) => {
    const pages = new Pages(screen, { notify: (text, level) => notices.answer(ctx, text, level) });
    const closeAndTell = ({ text }: Answer) => {
      if (!pages.signal.aborted) screen.close();
      notices.answer(ctx, text);
      return undefined;
    };
    pages.push(stepsPage(pages, crew, name, steps, closeAndTell));
    return pages;
  });
}

/** The row by which a worker's actions lead to the list. */
export function rewindRow(pages: Pages, crew: Crew, name: string): Row {
  const goBack = (outcome: Answer) => {
    pages.back();
    return outcome;
  };
  const open = async () => {
    const steps = await crew.steps(name);
    if (steps.length === 0) return { text: noSteps(name), ok: false };
    pages.push(stepsPage(pages, crew, name, steps, goBack));
    return undefined;
  };
  return {
    label: "Rewind to a step",
    about: "Puts its files and its conversation back. Where it is now stays as a result.",
    action: { verb: "list the steps", run: () => pages.act("Reading...", open) },
  };
}

type AfterRewind = (outcome: Answer) => Answer | undefined;

function stepsPage(pages: Pages, crew: Crew, name: string, steps: StepView[], after: AfterRewind): Page {
  const { theme, tui } = pages.screen;
  const notes = steps.map((step) => {
    const why = whyNot(step);
    return why ? theme.fg("warning", why) : step.changes?.files ? totalsLabel(theme, step.changes) : "";
  });
  const summaries = steps.map(({ summary }) => printableLine(summary));
  const [numberWidth, noteWidth, summaryWidth] = [String(steps.length).length, widest(notes), widest(summaries)];
  const labelOf = ({ number }: StepView): string => String(number).padStart(numberWidth);

  const rowOf = (step: StepView, index: number, isRunning: boolean): Row => {
    const room = tui.terminal.columns - ROW_COLUMNS - numberWidth;
    const width = Math.min(summaryWidth, Math.max(room - noteWidth, Math.floor(room / 3)));
    const why = whyNot(step);
    const rewind = async () => after({ text: rewoundText(await crew.rewind(name, `${step.number}`)), ok: true });
    const action = {
      verb: "rewind",
      question: `${isRunning ? `Stop ${name} and rewind it` : `Rewind ${name}`} to just after step ${step.number}? Where it is now stays as a result.`,
      run: () => pages.act("Rewinding...", rewind),
    };
    return {
      label: labelOf(step),
      value: `${theme.fg(why ? "dim" : "text", column(summaries[index], width))}  ${notes[index]}`,
      about: why ? `There is no going back to this step: ${why}.` : step.summary,
      action: why ? undefined : action,
    };
  };
  // A long list is too slow to make for each frame, so it is kept until the width changes or the child starts or ends.
  let made: { key: string; rows: Row[] } | undefined;
  return new ListPage(pages, {
    header: (width) => [clip(titleLine(theme, `Steps of ${name}`), width)],
    start: labelOf(steps[steps.length - 1]),
    sections() {
      const isRunning = crew.children().some((child) => child.name === name && !hasEnded(child));
      const key = `${isRunning} ${tui.terminal.columns}`;
      if (made?.key !== key) made = { key, rows: steps.map((step, index) => rowOf(step, index, isRunning)) };
      return [{ rows: made.rows }];
    },
  });
}
