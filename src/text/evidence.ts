// What is known of a result beside its changes: how its run ended, its check and its reviews.
import type { Result, Reviewed } from "../contract/results.ts";
import type { Evidence, Review, Unfinished } from "../engine/startup.ts";
import { boundedList, firstLine, quoted } from "./cut.ts";
import { printableLine, printablePath } from "./terminal.ts";

const FIRST_LINE_BYTES = 300;
const LIST_BYTES = 600;
const REVIEWS_BYTES = 4096;

/** Stands between a child's answer and the one that it gave to a later message of the same run. */
export const LATER_ANSWER = "\n\n[After a later message, it added:]\n\n";

export function firstLinesOf(report: string): string[] {
  return report.split(LATER_ANSWER).map((answer) => firstLine(answer, FIRST_LINE_BYTES));
}

/** The lines that a result's text gets for the way in which its run ended. */
export function endingLines({ status, text, wrappedUp, artifacts, reviewed }: Result): string[] {
  const stopped = status !== "completed";
  const leftWork = reviewed?.saved || artifacts?.changed.paths.length;
  return [
    ...(stopped && text ? ["The run did not complete, so do not take its text for a full report."] : []),
    ...(stopped && leftWork ? ["Its changes are saved as they were when it stopped, and may be unfinished."] : []),
    ...(wrappedUp ? ["Its time ran short and it was told to wrap up, so the task may be unfinished."] : []),
    ...(reviewed?.left ? [leftLine(reviewed.left)] : []),
  ];
}

function leftLine({ paths: { paths, omitted }, patchPath }: NonNullable<Reviewed["left"]>): string {
  const list = boundedList(
    paths.map((path) => quoted(path, LIST_BYTES)),
    LIST_BYTES,
    ", ",
    omitted,
  );
  const fate = patchPath
    ? `That was taken back, and git apply in the worktree brings it again from ${printablePath(patchPath)}`
    : "That will be set aside when the last child that shares the worktree ends.";
  return `Changed during the review, and no part of any result: ${list}. ${fate}`;
}

const HOW: Record<Unfinished["how"], string> = {
  failed: "failed or was interrupted",
  cancelled: "was cancelled",
  timed_out: "ran out of time",
  wrapped_up: "ran short of time and was told to wrap up",
  rewound: "was rewound to one of its steps",
  unknown: "has no end on record, as after a crash",
};

export function unfinishedWords(unfinished: Unfinished[]): string {
  const runs = unfinished.map(({ by, how }) => `the run of ${printableLine(by)} ${HOW[how]}`);
  return `unfinished: ${boundedList(runs, LIST_BYTES, ", and ")}`;
}

export function unfinishedLines(unfinished: Unfinished[]): string[] {
  return unfinished.length > 0 ? [`This work may be ${unfinishedWords(unfinished)}.`] : [];
}

export function verdictText({ reviews, checkPassed }: Pick<Evidence, "reviews" | "checkPassed">): string {
  const reviewedBy = reviews.map(({ name }) => name);
  const review = reviewedBy.length > 0 && `was reviewed by ${reviewedBy.join(", ")}`;
  const check = checkPassed !== null && (checkPassed ? "passed its check" : "FAILED its check");
  if (check && review) return `This exact result ${check} and ${review}.`;
  if (check) return `This exact result ${check}. No review of it is on record.`;
  if (review) return `This exact result ${review}. No check of it is on record.`;
  return "No check or review of this exact result is on record.";
}

export function reviewText({ name, firstLines, wrappedUp }: Review): string {
  const [first, ...later] = firstLines.map((line) => quoted(line, 2 * FIRST_LINE_BYTES));
  const hurried = wrappedUp ? ", who was told to wrap up," : "";
  const afterwards = later.length > 0 ? `, and after a later message: ${later.at(-1)}` : "";
  return `The report of ${printableLine(name)}${hurried} begins: ${first}${afterwards}`;
}

/** What every answer of apply adds, whatever came of it. */
export function evidenceLines({ unfinished, reviews }: Evidence): string[] {
  const quotes = reviews.length > 0 ? [boundedList(reviews.map(reviewText), REVIEWS_BYTES, "\n")] : [];
  return [...unfinishedLines(unfinished), ...quotes];
}
