// Results, questions and messages, as the parent's chat shows them.
import type { Artifacts, News, Result } from "../../contract/results.ts";
import { formatCost } from "../../text/amounts.ts";
import { barrierText } from "../../text/changes.ts";
import { sharedStateLines, sharedStateSummary, snapshotLines, sourceChangeLines } from "../../text/shared-state.ts";
import { printableLine } from "../../text/terminal.ts";
import { droppedUserLines } from "../../text/user-actions.ts";
import { homeRelative } from "../shared/layout.ts";
import { plainOutput } from "../shared/sanitize.ts";
import {
  checkText,
  dotted,
  ENDINGS,
  fileRows,
  forecastText,
  type StateStyle,
  UNDER_WAY,
  verdictOf,
} from "../shared/states.ts";
import type { Card } from "./card.ts";

const PROSE_LINES = 3;
const FILE_LINES = 5;

export function addNews(card: Card, { results, questions, messages }: News): void {
  for (const { name, text } of questions) {
    addHeading(card, name, UNDER_WAY.asking);
    card.markdown(text, PROSE_LINES);
  }
  for (const { name, text, important } of messages) {
    addHeading(card, name, { mark: "›", label: "Told the main agent", color: important ? "warning" : "muted" });
    card.markdown(text, PROSE_LINES);
  }
  for (const result of results) addResult(card, result);
}

export function addHeading(card: Card, name: string, { mark, label, color }: StateStyle, asides: string[] = []): void {
  const { theme } = card;
  const status = dotted(theme, [
    theme.fg(color, label),
    ...asides.map((text) => theme.fg("muted", printableLine(text))),
  ]);
  card.line(`${theme.fg(color, mark)} ${theme.bold(printableLine(name))}  ${status}`);
}

function addResult(card: Card, result: Result): void {
  const { name, agent, run, status, usage, error, artifacts, reviewed } = result;
  const asides = [agent !== name && agent, run > 1 && `run ${run}`, reviewed && `reviewed ${reviewed.name}`];
  addHeading(card, name, ENDINGS[status], [
    ...asides.filter((text) => typeof text === "string"),
    formatCost(usage.cost),
  ]);
  if (error) card.prose(`${error.code}: ${error.message}`, PROSE_LINES, "error");
  card.markdown(result.text, PROSE_LINES);
  if (result.wrappedUp) card.note(card.theme.fg("warning", "Was told to wrap up, as its time ran short"));
  for (const line of droppedUserLines(result)) card.prose(line, 2, "warning");
  if (artifacts) addArtifacts(card, name, artifacts);
  if (reviewed) card.paths(`Changed in the worktree of ${printableLine(reviewed.name)}`, reviewed.changed, "warning");
  if (reviewed?.left) card.paths("Left by the review, and in no result", reviewed.left.paths, "muted");
  if (reviewed?.left?.patchPath) card.prose(`Set aside in: ${reviewed.left.patchPath}`, 0, "dim");
  addSharedState(card, result);
  if (result.truncated) card.prose(`Full text: ${result.outputPath}`, 0, "dim");
}

/** The commands show only when expanded, since one that is cut short must not be copied. */
function addSharedState(card: Card, result: Result): void {
  const { shared, snapshot, sourceChanges } = result;
  for (const line of [...sourceChangeLines(sourceChanges), ...sharedStateSummary(result)])
    card.prose(line, PROSE_LINES, "warning");
  if (snapshot && "commit" in snapshot) card.prose(snapshotLines(result).join("\n"), 0, "dim");
  if (shared) card.prose(sharedStateLines(shared).join("\n"), 0, "dim");
}

function addArtifacts(card: Card, name: string, artifacts: Artifacts): void {
  const { theme } = card;
  const { files, changed, merge, check, sourceChanges, setupChanged, keptBytes, takesBack } = artifacts;
  const shown = card.some(files, FILE_LINES);
  for (const row of fileRows(theme, shown, card.width - 2)) card.note(row);
  const more = changed.paths.length + changed.omitted - shown.length;
  if (more > 0) card.note(theme.fg("muted", `and ${more} more`));
  if (keptBytes) card.paths("Changed in bytes that git does not store", keptBytes.paths, "toolOutput");

  const isEmpty = changed.paths.length === 0 && !keptBytes && !merge?.barrier;
  const forecast = isEmpty ? theme.fg("muted", "no changes") : merge && forecastText(theme, merge);
  card.note(dotted(theme, [forecast, check && checkText(theme, verdictOf(check), check.timedOut)]));
  if (merge?.barrier) card.prose(barrierText(merge.barrier, { address: name, reader: "user", canRefresh: true }), 0);
  if (takesBack) card.paths("Takes back your uncommitted work in", takesBack, "warning");
  if (merge) card.paths("Conflicts", merge.conflicts, "warning");
  for (const { address, paths } of merge?.rivals ?? []) card.paths(`With ${printableLine(address)}`, paths, "warning");
  card.paths("Not in the patch", artifacts.notInPatch, "warning");
  if (setupChanged) card.paths("Changed by setup", setupChanged, "muted");
  if ("error" in sourceChanges) card.prose(`Your files were not compared: ${sourceChanges.error}`, 1, "warning");
  else card.paths("Changed in your files meanwhile", sourceChanges, "muted");
  if (check && check.exitCode !== 0) card.prose(`$ ${check.command}\n${plainOutput(check.tail)}`, 0);
  for (const { id, subject } of artifacts.commits) card.prose(`${id.slice(0, 7)} ${subject}`, 0, "muted");
  card.note(theme.fg("dim", `Worktree: ${homeRelative(artifacts.worktreePath)}`));
  card.prose(`Patch: ${artifacts.patchPath}`, 0, "dim");
}
