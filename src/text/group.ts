// What an apply of several results, or one that was verified first, tells the parent and the user.
import type { VerifyRun } from "../contract/results.ts";
import type { GroupOutcome } from "../engine/startup.ts";
import {
  type ApplyContext,
  appliedText,
  changesOf,
  conflictText,
  evidenceText,
  lackingLines,
  savedFirstLines,
  undoText,
} from "./applying.ts";
import { boundedList, fenced, quoted } from "./cut.ts";
import { evidenceLines, unfinishedLines } from "./evidence.ts";
import { countOf, plural } from "./lists.ts";
import type { Reader } from "./reader.ts";
import { printable, printablePath } from "./terminal.ts";

const RESULTS_BYTES = 16 * 1024;

/** `children` are in the order of the call. `checks` is set if it asked for `verify`. */
type GroupContext = { reader: Reader; children: Omit<ApplyContext, "reader">[]; checks?: VerifyRun[] };

export function groupText(group: GroupOutcome, { reader, children, checks }: GroupContext): string {
  const { state, results, changed } = group;
  const contexts = children.map((child) => ({ ...child, reader }));
  if (children.length === 1 && (!checks || state === "conflict")) return appliedText(results[0], contexts[0]);
  const names = children.map(({ address }) => address);
  const saved = results.flatMap(({ savedAs }, n) => savedFirstLines(names[n], savedAs, reader));
  if (state === "check_failed") return [...saved, ...failedLines(group, names, checks ?? [], reader)].join("\n");
  if (state === "conflict") {
    const last = results.length - 1;
    const rest = names.filter((_, n) => n !== last);
    const nameOf = (address: string) => names[results.findIndex((result) => result.address === address)];
    const rivals = results[last].rivals.map((rival) => ({ ...rival, address: nameOf(rival.address) }));
    const text = conflictText({ ...results[last], rivals }, contexts[last], rest);
    return [...saved, text, ...unfinishedLines(results[last].evidence.unfinished)].join("\n");
  }

  const [all, files] = [names.join(", "), plural(countOf(changed), "file")];
  const headline = {
    applied: `Applied ${all} to ${files}.`,
    would_apply: `Dry run, nothing written: ${all} would change ${files}.`,
    already_applied: `Nothing written: the work of ${all} holds nothing new.`,
  }[state];
  const parts = results.map((result, n) => {
    const nothing = result.state === "already_applied";
    const lines = [
      ...changesOf(result),
      ...lackingLines(result, contexts[n]),
      ...(nothing ? [] : [evidenceText({ ...result, merged: false })]),
      ...evidenceLines(result.evidence),
    ];
    return [`Result ${result.run} of ${names[n]}${nothing ? " brings nothing new." : ":"}`, ...lines].join("\n  ");
  });
  const written = names.filter((_, n) => results[n].state === "applied");
  const closing = [...verifiedLines(group, checks), ...(written.length > 0 ? [undoText(written, reader)] : [])];
  return [...saved, headline, boundedList(parts, RESULTS_BYTES, "\n"), ...closing].join("\n");
}

function verifiedLines({ verified, results }: GroupOutcome, checks: VerifyRun[] | undefined): string[] {
  if (!checks) return results.some(({ merged }) => merged) ? ["The combination is unchecked: test it."] : [];
  const commands = checks.map(({ command }) => quoted(command)).join(", ");
  if (verified) return [`Verified: ${commands} passed on the checkout's files with all of this merged in.`];
  return [`${commands} passed, but the checkout changed meanwhile, so the combination is unchecked: test it.`];
}

function failedLines({ results, failedWith }: GroupOutcome, names: string[], [run]: VerifyRun[], reader: Reader) {
  const at = results.findIndex(({ address }) => address === failedWith);
  const [culprit, before] = [names[at], names.slice(0, at)];
  const command = `the ${run.kind} command ${quoted(run.command)}`;
  const whole = run.outputPath ? [`Its whole output: ${printablePath(run.outputPath)}`] : [];
  const output = run.tail.trim() ? [fenced(printable(run.tail.trimEnd())), ...whole] : [];
  if (run.blocked)
    return [`Nothing written: ${command} was blocked, so nothing is verified. Ask the user how to go on.`, ...output];
  if (run.exitCode === null)
    return [
      `Nothing written: ${command} ${run.timedOut ? "timed out" : "did not finish"} on the merged files, so nothing is verified.`,
      ...output,
    ];
  const after = before.length > 0 ? ` after ${before.join(", ")}` : "";
  const fix =
    reader === "model"
      ? `call send_agent for ${culprit} with refresh: true and this output`
      : `ask the main agent to refresh ${culprit} and have it fix this`;
  return [
    `Nothing written: ${command} FAILED with exit code ${run.exitCode}. It first fails when ${culprit} is merged into the checkout's files${after}.`,
    `Next: ${before.length > 0 ? `apply ${before.join(", ")}, then ` : ""}${fix}.`,
    ...output,
  ];
}
