// What making a branch of a result tells the parent and the user.
import type { BranchOutcome } from "../engine/startup.ts";
import { savedFirstLines } from "./applying.ts";
import { changeLines } from "./changes.ts";
import { boundedList, quoted, shortCommit } from "./cut.ts";
import { evidenceLines, verdictText } from "./evidence.ts";
import { countOf, pathList, plural, SHORT_LIST_BYTES, shellWord, shownPath } from "./lists.ts";
import { commandText, type Reader } from "./reader.ts";
import { printableLine } from "./terminal.ts";

type Context = { address: string; reader: Reader };

export function branchedText(outcome: BranchOutcome, context: Context): string {
  const saved = savedFirstLines(context.address, outcome.savedAs, context.reader);
  return [...saved, ...outcomeLines(outcome, context), ...evidenceLines(outcome.evidence)].join("\n");
}

function outcomeLines(outcome: BranchOutcome, context: Context): string[] {
  const { state, run, commits, changed, summary, folded, merged, evidence } = outcome;
  const [result, branch] = [`result ${run} of ${context.address}`, printableLine(shellWord(outcome.branch))];
  if (state === "already_applied") return [`No branch made: ${result} holds no change that HEAD lacks.`];
  if (state === "conflict") return conflictLines(result, outcome, context);
  const differs = merged ? " The branch's files differ from those that the child had, so test it." : "";
  const details = [...changeLines(changed, summary), verdictText(evidence) + differs];
  if (state === "would_apply")
    return [`Dry run, no branch made: ${branch} would change ${plural(countOf(changed), "file")} of HEAD.`, ...details];
  const subjects = commits.map(({ id, subject }) => `${shortCommit(id)} ${quoted(subject)}`);
  return [
    `Made branch ${branch} from ${result}, with ${plural(commits.length, "commit")} on HEAD: ${boundedList(subjects, SHORT_LIST_BYTES, ", ")}`,
    ...(folded > 0 ? [`${folded} of the child's commits could not stand alone on HEAD, and joined the next one.`] : []),
    ...details,
    `It holds none of ${whose(context)} uncommitted work. Files, index and HEAD are untouched.`,
  ];
}

const whose = ({ reader }: Context): string => (reader === "model" ? "the user's" : "your");

function conflictLines(result: string, outcome: BranchOutcome, context: Context): string[] {
  const { conflicts, copied = [], withUncommitted } = outcome;
  const { address, reader } = context;
  if (!withUncommitted) {
    const refresh = {
      model: "Call send_agent with refresh: true",
      user: `Ask the main agent to refresh ${address}`,
      shell: `Run pi-crews refresh ${address}`,
    }[reader];
    return [
      `No branch made: ${result} conflicts with HEAD in ${pathList(conflicts)}.`,
      `${refresh} to resolve that in its worktree, then branch again.`,
    ];
  }
  const copies = copied.map(({ path, line }) => `${shownPath(path)} (${line ? quoted(line) : "the whole file"})`);
  const next =
    reader === "model"
      ? `Ask the user to commit that work and then branch again, or have ${address} do without it, or apply without branch.`
      : `Commit that work and branch again, or bring the result into your files with ${commandText(reader, `apply ${address}`)}`;
  return [
    `No branch made: ${result} cannot be parted from ${whose(context)} uncommitted work in ${pathList(conflicts)}.`,
    ...(copies.length > 0
      ? [`It repeats what only that work has: ${boundedList(copies, SHORT_LIST_BYTES, ", ")}`]
      : []),
    next,
  ];
}
