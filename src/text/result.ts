// One result, as the parent model reads it. A child's words and a command's output appear only inside a fence.
import type { Failure } from "../contract/errors.ts";
import { LIMITS } from "../contract/limits.ts";
import type { Artifacts, Check, Result, Reviewed } from "../contract/results.ts";
import type { Forecast } from "../engine/startup.ts";
import { formatCost, formatDuration } from "./amounts.ts";
import { OBSTACLE_TEXTS } from "./applying.ts";
import { barrierText, changeLines, TAKES_BACK } from "./changes.ts";
import { boundedList, fenced, oneLine, quoted, shortCommit, shortened } from "./cut.ts";
import { listLine, pathList, SHORT_LIST_BYTES } from "./lists.ts";
import { sharedStateLines, snapshotLines, sourceChangeLines } from "./shared-state.ts";
import { printablePath } from "./terminal.ts";

const ONLY_BYTES = "Changed: only bytes that git does not store, so the patch is empty.";
const NO_BRANCH = "Never branch from that commit: it holds the user's uncommitted work. Use apply_agent with branch.";

export function resultText(result: Result): string {
  const { name, agent, run, status, text, usage, artifacts, reviewed } = result;
  return [
    `## Result of ${name} (${agent}, run ${run}): ${status}`,
    ...(result.error ? errorLines(result.error) : []),
    ...(result.cancelledBy === "user" ? ["The user stopped it. Do not restart it unless they ask."] : []),
    ...(result.droppedMessages
      ? [`It never received ${result.droppedMessages} of your messages. Send again what still matters.`]
      : []),
    ...(result.keptMessages
      ? [
          `Pi closed before it received ${result.keptMessages} of your messages. It gets them with your next send_agent.`,
        ]
      : []),
    text ? fenced(text) : "It wrote no text.",
    ...(result.truncated ? [`Its text is cut. All of it is in ${printablePath(result.outputPath)}`] : []),
    ...(artifacts ? artifactLines(result, artifacts) : []),
    ...(reviewed ? reviewLines(reviewed) : []),
    ...sourceChangeLines(result.sourceChanges),
    ...snapshotLines(result),
    ...(result.shared ? sharedStateLines(result.shared) : []),
    `Cost: ${formatCost(usage.cost)} for ${usage.tokens.total} tokens${result.workedMs ? `, in ${formatDuration(result.workedMs)}` : ""}`,
  ].join("\n");
}

function errorLines({ code, message }: Failure): string[] {
  const [first, ...rest] = message.trim().split("\n");
  const more = rest.length > 0 ? [fenced(shortened(rest.join("\n"), LIMITS.messageBytes))] : [];
  return [`${code}: ${oneLine(first)}`, ...more];
}

export const DID_NOT_FIT = "Not copied into the worktree, since the disk has no room for them";
export const NOT_COPIED =
  "Not in the worktree, since they are repositories of their own, lie outside the checkout or would build its code";

function artifactLines({ name, run }: Result, artifacts: Artifacts): string[] {
  const { changed, commits, sourceChanges, check, merge, mergeError, leftBase } = artifacts;
  const subjects = commits.map(({ id, subject }) => `${shortCommit(id)} ${quoted(subject)}`);
  return [
    // A later result repeats the path only if there is something to fetch from there.
    ...(run === 1 || artifacts.notInPatch.paths.length > 0
      ? [`Worktree: ${printablePath(artifacts.worktreePath)}`]
      : []),
    ...(changed.paths.length > 0
      ? patchLines(run, artifacts)
      : [artifacts.keptBytes ? ONLY_BYTES : "Changed: nothing, so the patch is empty."]),
    ...buildsOnLines(artifacts),
    ...keptLines(artifacts),
    ...(merge && (merge.state !== "empty" || changed.paths.length > 0) ? [mergeLine(name, merge)] : []),
    ...(mergeError ? [`Merge: no forecast. ${oneLine(mergeError)}`] : []),
    ...listLine(
      `It moved to another commit, so the result is its changes there, merged onto its base. Its files (commit ${shortCommit(leftBase?.filesCommit ?? "")}) differ from the result in`,
      leftBase?.differing,
    ),
    ...(commits.length > 0 ? [`Its own commits: ${boundedList(subjects, SHORT_LIST_BYTES, ", ")}`] : []),
    ...listLine("Left in the worktree but NOT in the patch, so applying does not bring them", artifacts.notInPatch),
    ...listLine(
      "Private or secret, so copied into the worktree and kept out of git and every patch",
      artifacts.secrets,
    ),
    ...listLine("Not in the worktree, since they could not be read or kept changing", artifacts.leftOut),
    ...listLine("Changed by the setup command, and part of the patch", artifacts.setupChanged),
    ...listLine(DID_NOT_FIT, artifacts.didNotFit),
    ...listLine(NOT_COPIED, artifacts.notCopied),
    ...listLine("Python environments not copied", { paths: artifacts.skippedEnvironments ?? [], omitted: 0 }),
    ...(check ? checkLines(check, artifacts.commit) : []),
    ...sourceChangeLines(sourceChanges),
  ];
}

function patchLines(run: number, artifacts: Artifacts): string[] {
  const { changed, commit, baseCommit, patchPath, summary, takesBack, holdsUncommitted } = artifacts;
  const cumulative = run > 1 ? " (all its changes so far: it replaces its earlier patches)" : "";
  return [
    ...changeLines(changed, summary),
    ...listLine(TAKES_BACK, takesBack),
    `Commit ${shortCommit(commit)} on base ${shortCommit(baseCommit)}. Patch${cumulative}: ${printablePath(patchPath)}`,
    ...(holdsUncommitted ? [NO_BRANCH] : []),
  ];
}

function buildsOnLines({ buildsOn = [] }: Artifacts): string[] {
  const below = buildsOn.map(({ name, run }) => `result ${run} of ${name}`);
  return below.length > 0
    ? [`Its changes include ${boundedList(below, SHORT_LIST_BYTES, " and ")}, so applying this one brings that too.`]
    : [];
}

function keptLines({ keptBytes }: Artifacts): string[] {
  if (!keptBytes) return [];
  const label = `Git filters or converts these, so applying takes their exact bytes from ${printablePath(keptBytes.folder)}`;
  return listLine(label, keptBytes.paths);
}

function mergeLine(
  address: string,
  { state, conflicts, conflictsWith, rivals: named, obstacles = [], barrier }: Forecast,
): string {
  if (barrier)
    return `Merge: an apply would be refused: ${barrierText(barrier, { address, reader: "model", canRefresh: true })}`;
  const blocked = new Set(obstacles.flatMap(({ paths }) => paths.paths));
  const waysOut = obstacles.map(({ kind, paths }) => OBSTACLE_TEXTS[kind](pathList(paths)));
  if (blocked.size === 0 || conflicts.paths.some((path) => !blocked.has(path)))
    waysOut.unshift("To have the child resolve that, use send_agent with refresh: true.");
  const outlook = {
    clean: "not applied yet; it would merge cleanly into the checkout now.",
    empty: "the checkout has all of this already.",
    conflict: `it conflicts with the checkout in ${pathList(conflicts)}. ${waysOut.join(" ")}`,
  }[state];
  const withFiles = named?.map((rival) => `${rival.address} (in ${pathList(rival.paths)})`);
  const rivals = boundedList(withFiles ?? conflictsWith, SHORT_LIST_BYTES, ", ");
  return `Merge: ${outlook}${rivals && ` It conflicts with the unapplied work of ${rivals}: apply one, then refresh the other.`}`;
}

function checkLines({ command, exitCode, commit, tail, outputPath, timedOut }: Check, resultCommit: string): string[] {
  const verdict = timedOut
    ? "TIMED OUT, so it gave no verdict"
    : exitCode === null
      ? "did not finish"
      : `FAILED with exit code ${exitCode}`;
  const stale = commit === resultCommit ? "" : " It ran on other files than the result holds.";
  const summary = `Check ${quoted(command)} on ${shortCommit(commit)}: ${exitCode === 0 ? "passed" : verdict}.${stale}`;
  const whole = outputPath ? [`Its whole output: ${printablePath(outputPath)}`] : [];
  return exitCode === 0 || !tail.trim() ? [summary] : [summary, fenced(tail.trimEnd()), ...whole];
}

function reviewLines({ name, commit, changed, saved }: Reviewed): string[] {
  const label = saved
    ? `Its changes are saved as result ${saved.run} of ${name} (commit ${shortCommit(saved.commit)}), which applying ${name} brings`
    : `These files differ from that commit, and no result holds them until ${name} runs again`;
  return [`Worked in the worktree of ${name}, on commit ${shortCommit(commit)}.`, ...listLine(label, changed)];
}
