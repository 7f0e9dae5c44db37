// What apply, undo and refresh tell the parent and the user.

import type { ApplyOutcome, Obstacle, Paths, Refreshed, ResultDiff, Undone, WorktreeId } from "../engine/startup.ts";
import { changeLines, TAKES_BACK } from "./changes.ts";
import { boundedList, shortened } from "./cut.ts";
import { evidenceLines, unfinishedLines, verdictText } from "./evidence.ts";
import { countOf, joinPaths, joinSome, listLine, plural, shellWord, shownPath } from "./lists.ts";
import { commandText, type Reader } from "./reader.ts";
import { printable, printableLine, printablePath } from "./terminal.ts";

export type ApplyContext = {
  address: string;
  reader: Reader;
  /** Whether this reader can still have the worktree refreshed. */
  canRefresh: boolean;
};

const HUNKS_BYTES = 10 * 1024;
const NOTES_BYTES = 2 * 1024;

export const OBSTACLE_TEXTS: Record<Obstacle, (paths: string) => string> = {
  "in-the-way": (paths) =>
    `Files that are ignored, secret or unreadable are in the way: ${paths}. Move them, then apply again.`,
  unstored: (paths) =>
    `The result edits files that are secret or unreadable in the checkout, so they cannot be merged: ${paths}. If git may store them, git add them and apply again. Otherwise make the changes by hand.`,
  submodule: (paths) =>
    `The result changes a submodule's commit, which only the index can hold: ${paths}. Use git apply --index on the patch.`,
  "outside-sparse-checkout": (paths) =>
    `The result deletes files outside the sparse checkout: ${paths}. Add them with git sparse-checkout add, then apply again.`,
  "hidden-content": (paths) =>
    `A filter hides content of these files from git, such as a notebook's output, and the result would overwrite it: ${paths}. Copy it elsewhere if it matters, take it out of the files, then apply again.`,
  "base-gone": (paths) =>
    `Git no longer has the result's base, and these files have changed too much for its patch: ${paths}. At the top of the repository, git apply --reject on the patch brings in what fits.`,
};

export function appliedText(outcome: ApplyOutcome, context: ApplyContext): string {
  const saved = savedFirstLines(context.address, outcome.savedAs, context.reader);
  return [...saved, landingText(outcome, context), ...evidenceLines(outcome.evidence)].join("\n");
}

/** `text` is raw: escape it for a terminal. */
export function diffText(
  address: string,
  { run, text, truncated, patchPath, unfinished, savedAs, soFar }: ResultDiff,
  reader: Reader = "user",
): { title: string; text: string } {
  const body =
    (text || (soFar ? "Nothing has changed so far." : "This result changes nothing.")) +
    (truncated ? `\n[Cut here. The whole patch is ${patchPath}]` : "");
  return {
    title: soFar ? `${address}, so far` : `${address}, result ${run}`,
    text: [...savedFirstLines(address, savedAs, reader), ...unfinishedLines(unfinished), body].join("\n"),
  };
}

function landingText(landing: ApplyOutcome, context: ApplyContext): string {
  const result = `${countOf(landing.left) > 0 ? "the chosen part of " : ""}result ${landing.run} of ${context.address}`;
  const files = plural(countOf(landing.changed), "file");
  const lacking = lackingLines(landing, context);
  const details = [...changesOf(landing), ...lacking, evidenceText(landing)];
  switch (landing.state) {
    case "conflict":
      return conflictText(landing, context);
    case "already_applied":
      if (lacking.length > 0) return [`Nothing written: ${result} holds nothing new.`, ...lacking].join("\n");
      return `Nothing to apply: ${result} holds no change that the checkout lacks.`;
    case "would_apply":
      return [`Dry run, nothing written: ${result} would change ${files}.`, ...details].join("\n");
    case "applied":
      return [`Applied ${result} to ${files}.`, ...details, undoText([context.address], context.reader)].join("\n");
  }
}

export function changesOf({ state, changed, summary, takesBack, again }: ApplyOutcome): string[] {
  const written = state === "applied" ? "written" : "it would be written";
  return [
    ...changeLines(changed, summary),
    ...listLine(TAKES_BACK, takesBack),
    ...listLine(`Applied before and gone since, so ${written} again`, again),
  ];
}

export function undoText([first, ...others]: string[], reader: Reader): string {
  const what = others.length > 0 ? "each back on its own, for example" : "it back";
  const command = commandText(reader, `undo ${others.at(-1) ?? first}`);
  return `Nothing was staged or committed. ${reader === "model" ? "The user can take" : "Take"} ${what} with ${command}`;
}

function writeAgainText({ paths }: Paths, { address, reader }: ApplyContext): string {
  if (reader === "model") return "If the user wants a file that was taken back, apply again with it in paths.";
  const example = printableLine(commandText(reader, `apply ${address} -- ${shellWord(paths[0])}`));
  return `To get a file that was taken back, name it: ${example}`;
}

/** The result's changes that the checkout does not get. */
export function lackingLines(outcome: ApplyOutcome, context: ApplyContext): string[] {
  const { editedSince, rejected, dropped, left, bytesLeft, patchPath } = outcome;
  const lines = [
    ...listLine(
      "Not written again, since git no longer sees the file or the applied lines have been edited",
      editedSince,
    ),
    ...listLine("Not written again, since the applied change was taken back by hand", rejected),
    ...listLine("Not written in full, since a merge driver kept the checkout's side", dropped),
  ];
  if (countOf(editedSince) + countOf(dropped) > 0)
    lines.push(`The child's version of those is in ${printablePath(patchPath)}`);
  if (countOf(rejected) > 0) lines.push(writeAgainText(rejected, context));
  lines.push(...listLine("Not chosen, and still unapplied", left));
  if (!bytesLeft) return lines;
  const label = `Not written with the child's line endings or filtered content, which is in ${printablePath(bytesLeft.folder)}`;
  return [...lines, ...listLine(label, bytesLeft.paths)];
}

export function evidenceText(landing: ApplyOutcome): string {
  if (landing.unverified)
    return `Only ${landing.patchPath} is left of this result, so nothing shows that it is whole: test it.`;
  const combined = landing.merged
    ? " The checkout has changed since the child's base, so the combination is unchecked: test it."
    : "";
  const verdict =
    countOf(landing.left) > 0 ? "No check or review covers this part alone." : verdictText(landing.evidence);
  return `${verdict}${combined}`;
}

/** `group` are all that were to be applied, in order. Only those before this one are known to merge. */
export function conflictText(landing: ApplyOutcome, context: ApplyContext, group: string[] = []): string {
  const others = group.filter((name) => name !== context.address);
  const before = group.slice(0, group.indexOf(context.address));
  const sides = landing.rivals.map(({ address, paths }) => `${address} in ${joinPaths(paths)}`);
  const against = boundedList(sides, NOTES_BYTES, ", and with ") || `the checkout in ${joinPaths(landing.conflicts)}`;
  const lines = [`Nothing written: result ${landing.run} of ${context.address} conflicts with ${against}.`];
  if (others.length > 0 && sides.length === 0) lines.push(`So ${others.join(", ")} did not land either.`);
  const first = sides.length > 0 ? `apply ${before.join(", ")} without it, then ` : "";
  for (const { kind, paths } of landing.obstacles) lines.push(OBSTACLE_TEXTS[kind](joinPaths(paths)));
  if (landing.hunks.length + landing.notes.length > 0)
    lines.push(`Next: ${first}${wayOutOfConflict(landing, context)}`);
  else lines.push(`The patch is ${landing.patchPath}`);
  const share = Math.floor(HUNKS_BYTES / Math.max(1, landing.hunks.length));
  // The bar marks each line as file content, which therefore cannot pass for our own words.
  const hunks = landing.hunks.map(({ path, text }) =>
    shortened(`${printablePath(path)}:\n${printable(text).replace(/^/gm, "| ")}`, share),
  );
  return [
    ...lines,
    ...(landing.notes.length > 0 ? [boundedList(landing.notes.map(printableLine), NOTES_BYTES, "\n")] : []),
    ...hunks,
  ].join("\n");
}

function wayOutOfConflict({ patchPath }: ApplyOutcome, { address, reader, canRefresh }: ApplyContext): string {
  if (!canRefresh)
    return `make the change by hand from ${patchPath}, or take back the checkout's own edits and apply again.`;
  if (reader === "shell") return `run pi-crews refresh ${address}, resolve this in its worktree, and apply again.`;
  return reader === "model"
    ? `call send_agent for ${address} with refresh: true, so that it resolves this in its worktree, then apply again.`
    : `ask the main agent to refresh ${address}, which then resolves this in its worktree, and apply again.`;
}

function missingText(
  address: string,
  { run, paths, why, branch, earlierRun }: Extract<Undone, { state: "missing" }>,
  reader: Reader,
): string {
  const lacks = `Nothing undone: the checkout does not hold what result ${run} of ${address} wrote to ${joinPaths(paths)}.`;
  if (why === "stash") return `${lacks} It is in the stash. To undo it, run git stash pop first.`;
  if (why === "switch") {
    const back = branch ? `run git switch ${printableLine(shellWord(branch))}` : "check out that commit";
    return `${lacks} It is on ${branch ? "another branch" : "another commit"}. To undo it, ${back} first.`;
  }
  if (why !== "unknown") return `${lacks} A git ${why} is under way. Finish or abort it, then undo again.`;
  const earlier = earlierRun
    ? ` To undo result ${earlierRun} too, run ${commandText(reader, `apply ${address}`)}, and then undo twice.`
    : "";
  return `${lacks} It has been taken back already.${earlier}`;
}

export function undoneText(address: string, undone: Undone, ownSessionId?: string, reader: Reader = "user"): string {
  if (undone.state === "missing") return missingText(address, undone, reader);
  if (undone.state === "renamed") {
    const renames = undone.renames.map(({ from, to }) => `${shownPath(from)} is now ${shownPath(to)}`);
    return `Nothing undone: files that result ${undone.run} of ${address} wrote have been renamed (${joinSome(renames, 0)}). Rename them back, then undo again.`;
  }
  if (undone.state === "blocked") {
    const later = undone.by.map((child) => addressText(child, ownSessionId));
    const commands = later.map((name) => commandText(reader, `undo ${name}`)).join(", then ");
    return `Nothing undone: a later apply changed ${joinPaths(undone.paths)} too. Undo ${later.join(", then ")} first: ${commands}`;
  }
  if (undone.state === "nothing" && undone.cameWith) {
    const commands = undone.cameWith.map((name) => commandText(reader, `undo ${address.replace(/[^/]*$/, name)}`));
    return `Nothing undone: the work of ${address} came with ${undone.cameWith.join(" and ")}. Take back both with ${commands.join(", then ")}`;
  }
  if (undone.state === "nothing") return `Nothing to undo: no result of ${address} is applied.`;
  if (undone.state === "conflict") {
    return [
      `Nothing undone: later edits overlap what ${address} changed in ${joinPaths(undone.conflicts)}.`,
      `Put those back by hand, then undo again: their earlier contents are in ${undone.copies}, and one that is not there did not exist.`,
    ].join("\n");
  }
  const count = countOf(undone.restored);
  const restored =
    count > 0 ? `restored ${plural(count, "file")}: ${joinPaths(undone.restored)}` : "no file had to change";
  const lines = [`Undid result ${undone.run} of ${address}, and ${restored}.`];
  if (countOf(undone.keptEdits) > 0) lines.push(`Kept the later edits to ${joinPaths(undone.keptEdits)}.`);
  if (undone.onlyIn) {
    lines.push(
      `${address} was refreshed after that apply, so its later results do not bring these changes again. To get them back, use git apply on ${undone.onlyIn}`,
    );
  }
  if (undone.earlierRun) lines.push(`Result ${undone.earlierRun} was applied earlier. Undo again to take it back too.`);
  return lines.join("\n");
}

/** A refresh, for a user who works in the worktree themselves. */
export function refreshedText(address: string, path: string, { conflicts, unmarked, rejected }: Refreshed): string {
  const resolve = `Resolve them in ${printablePath(path)}, then run pi-crews apply ${address}. Between conflict markers, the side named "result" is the worktree's.`;
  return [
    `Refreshed ${address}: it now starts from the checkout as it is, with its own changes merged in and uncommitted.`,
    ...listLine("Applied and then taken back, so gone from the worktree too", rejected),
    ...listLine("Conflicts", conflicts),
    ...listLine("No markers show the conflict, so compare with git diff HEAD", unmarked),
    ...(countOf(conflicts) > 0 ? [resolve] : []),
  ].join("\n");
}

/** `/crew refresh`, which moves a worker only if nothing conflicts. `run` is the result that it then has. */
export function refreshedAloneText(name: string, { conflicts, rejected }: Refreshed, run: number | undefined): string {
  if (countOf(conflicts) > 0)
    return `Nothing changed: ${name} conflicts with the checkout in ${joinPaths(conflicts)}. Ask the main agent to refresh ${name}, which then resolves this in its worktree.`;
  return [
    `Refreshed ${name}: it now starts from the checkout as it is${run ? `, and its work is saved as result ${run}` : ""}.`,
    ...listLine("Applied and then taken back, so gone from the worktree too", rejected),
  ].join("\n");
}

const addressText = ({ sessionId, name }: WorktreeId, ownSessionId: string | undefined): string =>
  sessionId === ownSessionId ? name : `${sessionId}/${name}`;

export function savedFirstLines(address: string, run: number | undefined, reader: Reader): string[] {
  if (run === undefined) return [];
  // A worktree that the command made may have had no result before.
  return reader === "shell"
    ? [`Saved the files of ${address} as result ${run}.`]
    : [`The worktree of ${address} had changed since its last result, so it was first saved as result ${run}.`];
}

export function interruptedNotice(children: WorktreeId[], ownSessionId: string): string {
  return children
    .map((child) => addressText(child, ownSessionId))
    .map(
      (address) =>
        `Applying or undoing ${address} was interrupted, so the checkout may hold only part of its result. Restore the checkout with /crew undo ${address}`,
    )
    .join("\n");
}
