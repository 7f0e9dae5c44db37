// A worker's steps, and what the user and the parent are told of a rewind.
import type { Rewind, StepView } from "../contract/views.ts";
import type { ChangeTotals } from "../engine/startup.ts";
import { quoted, shortened } from "./cut.ts";
import { joinSome, listLine, plural } from "./lists.ts";
import { printableLine } from "./terminal.ts";

const SUMMARY_BYTES = 60;

const totalsText = ({ files, added, removed }: ChangeTotals): string =>
  `${plural(files, "file")} +${added} -${removed}`;

/** Why there is no going back to a step, or `undefined` if there is. */
export function whyNot(step: StepView): string | undefined {
  switch (step.state) {
    case "saved":
      return undefined;
    case "not-saved":
      return "no checkpoint";
    case "compacted":
      return "before a compaction";
    case "before-refresh":
      return "before a refresh";
    case "halfway":
      if (step.halfway === "orphan") return "on a branch with no commit";
      return step.halfway === "conflict" ? "during a conflict" : `during a git ${step.halfway}`;
  }
}

export const noSteps = (name: string): string => `${name} has not taken a step yet.`;

export function stepsText(name: string, steps: StepView[]): string {
  if (steps.length === 0) return noSteps(name);
  const rows = steps.map((step) => {
    const notes = [step.changes?.files ? totalsText(step.changes) : [], whyNot(step) ?? []].flat();
    const number = String(step.number).padStart(String(steps.length).length);
    const summary = shortened(printableLine(step.summary), SUMMARY_BYTES);
    return `${number}  ${summary}${notes.length > 0 ? `  [${notes.join(", ")}]` : ""}`;
  });
  return [`Steps of ${name}:`, ...rows, `To go back to just after one, run /crew rewind ${name} <step>`].join("\n");
}

/** Such as "1-3, 5". */
function spansText(numbers: number[]): string {
  const firsts = numbers.filter((number, n) => numbers[n - 1] !== number - 1);
  const lasts = numbers.filter((number, n) => numbers[n + 1] !== number + 1);
  return joinSome(
    firsts.map((first, n) => (first === lasts[n] ? `${first}` : `${first}-${lasts[n]}`)),
    0,
  );
}

export function noSuchStep(name: string, wanted: string, step: StepView | undefined, steps: StepView[]): string {
  const cause = step
    ? `${name} cannot go back to step ${step.number} (${whyNot(step)})`
    : `${name} has no step ${quoted(wanted)}`;
  const open = steps.filter(({ state }) => state === "saved").map(({ number }) => number);
  if (open.length === 0) return `${cause}, and there is no step to go back to. Nothing was changed.`;
  return `${cause}. Nothing was changed. The steps to choose from are ${spansText(open)}, and /crew rewind ${name} lists them.`;
}

export const rewoundResultText = (number: number): string =>
  `The user rewound this child to just after step ${number}, and that state was saved as this result.`;

const stepText = ({ number, summary }: Rewind): string => `step ${number} (${quoted(summary, SUMMARY_BYTES)})`;

/** Where the child is not simply as it was at the step. */
function exceptions({ leftAlone, droppedMessages }: Rewind): string[] {
  return [
    ...listLine("Not rewound, since checkpoints leave out large new files, secrets and nested repositories", leftAlone),
    ...(droppedMessages > 0 ? [`Dropped ${plural(droppedMessages, "message")} that it had not read yet.`] : []),
  ];
}

export function rewoundText(rewind: Rewind): string {
  const { name, run, leftRun, leftPatch, otherPatches, detachedFrom } = rewind;
  return [
    `Rewound ${name} to just after ${stepText(rewind)}. That is its result ${run}.`,
    `Where it had got to is kept as result ${leftRun}: ${leftPatch}`,
    ...otherPatches.map((patch) => `Files which that result lacks are in ${patch}`),
    ...(detachedFrom ? [`HEAD is detached there, since the branch ${detachedFrom} has moved or is in use.`] : []),
    ...exceptions(rewind),
    `Ignored files were left as they are. To go on from here, run /crew tell ${name} <text>`,
  ].join("\n");
}

export function userRewound(rewind: Rewind): string {
  const { name, run, leftRun } = rewind;
  const deed =
    `rewound ${name} to just after its ${stepText(rewind)}. Its later steps are gone from its files and its conversation, so ` +
    `its reports up to result ${leftRun} may no longer be true. That state is result ${run}, and the next message to ${name} continues from it.`;
  return [deed, ...exceptions(rewind)].join("\n");
}
