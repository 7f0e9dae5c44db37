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
  if (state === "check_failed") return [...saved, ...failedLines(group, contexts, checks ?? [])].join("\n");
  if (state === "conflict") {
    const last = results.length - 1;
    const nameOf = (address: string) => names[results.findIndex((result) => result.address === address)];
    const rivals = results[last].rivals.map((rival) => ({ ...rival, address: nameOf(rival.address) }));
    const text = conflictText({ ...results[last], rivals }, contexts[last], names);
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
      ...(nothing || (group.verified && countOf(result.left) > 0) ? [] : [evidenceText({ ...result, merged: false })]),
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

function failedLines({ results, failedWith }: GroupOutcome, children: ApplyContext[], [run]: VerifyRun[]) {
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
  const failed = `Nothing written: ${command} FAILED with exit code ${run.exitCode}.`;
  const at = results.findIndex(({ address }) => address === failedWith);
  if (at < 0)
    return [
      `${failed} The checkout's files fail without this work too, so it may not be the cause.`,
      "Next: have what this output shows fixed and verify again, or apply without verify if that failure is expected.",
      ...output,
    ];
  const before = children
    .slice(0, at)
    .map(({ address }) => address)
    .join(", ");
  return [
    `${failed} It first fails when ${children[at].address} is merged into the checkout's files${before && ` after ${before}`}.`,
    `Next: ${before && `apply ${before}, then `}${wayToFix(children[at])}.`,
    ...output,
  ];
}

function wayToFix({ address, reader, canRefresh }: ApplyContext): string {
  if (!canRefresh) return `leave ${address} out, or apply it without verify and fix this in the checkout`;
  return reader === "model"
    ? `call send_agent for ${address} with refresh: true and this output`
    : `ask the main agent to refresh ${address} and have it fix this`;
}
