import { dirname, join } from "node:path";
import { messageOf } from "../contract/errors.ts";
import { workState } from "../engine/results/work-state.ts";
import { childPlace, projectOf, type SessionPlace, sessionPlace, sessionsFolder } from "../engine/storage.ts";
import { runningOwner } from "../engine/system/owner.ts";
import { recoverWorktree } from "../engine/worktree/removal/recovery.ts";
import { lastRunOf } from "../engine/worktree/work/capture.ts";
import { openElsewhere } from "../text/refusals.ts";
import { Child } from "./child.ts";
import type { NewsQueue } from "./news-queue.ts";
import type { CrewRecord, History } from "./records.ts";
import type { Parts } from "./recruiter.ts";

export async function restore({ records, undelivered }: History, parts: Parts, news: NewsQueue): Promise<string[]> {
  const { roster, runs, folders } = parts;
  const sessions = replay(records, parts);
  const unfinished = roster.all.filter((child) => child.latest?.run !== child.facts.run);

  const owners = await Promise.all(sessions.map(({ folder }) => runningOwner(folder)));
  runs.otherProcess = owners.find((pid) => pid !== undefined);
  if (runs.otherProcess !== undefined) {
    // These runs are not lost: they go on in the other process, and so nothing on disk is touched.
    for (const child of unfinished) roster.forget(child);
    return [openElsewhere(runs.otherProcess)];
  }

  const workers = roster.all.filter((child) => child.charter.workplace.kind === "own");
  const warnings = [
    ...(await Promise.all(sessions.map((session) => folders.own(session).then(() => undefined, messageOf)))),
    ...(await Promise.all(workers.map(readWorktreeState))),
    ...(await Promise.all(workers.map(({ evidence }) => evidence.repair().then(() => undefined, messageOf)))),
  ];
  for (const message of undelivered.messages) news.postMessage(message, false);
  for (const result of undelivered.results) news.postResult(result, false);
  for (const child of unfinished) await runs.concludeLost(child);
  return warnings.filter((warning) => warning !== undefined);
}

/** Fills the roster, and returns the session folders in which its children lie. */
function replay(records: CrewRecord[], { session: current, host, roster }: Parts): SessionPlace[] {
  const sessions = new Map<string, SessionPlace>();
  for (const record of records) {
    if (record.kind !== "admitted") {
      roster.absorb(record);
      continue;
    }
    const { name, project, charter, budgetMinutes } = record;
    // Such a child could write into a worktree that this session cannot claim.
    if (charter.workplace.kind === "target" && !roster.find(charter.workplace.owner)) continue;
    // A project that has moved keeps its earlier children under its earlier name.
    const session = sessionPlace(current.checkout, join(dirname(projectOf(current)), project), current.sessionId);
    sessions.set(project, session);
    const place = childPlace(session, name);
    roster.add(new Child(place, charter, host.conversation(sessionsFolder(place), "recorded"), budgetMinutes));
  }
  return [...sessions.values()];
}

/** Reads from disk what became of a worker's worktree and its work. Returns what went wrong, if anything did. */
export async function readWorktreeState(child: Child): Promise<string | undefined> {
  try {
    child.worktree = await recoverWorktree(child.place);
    child.work = await workState(child.place);
    child.lastRunOnDisk = await lastRunOf(child.place);
    return undefined;
  } catch (error) {
    // Assumed to be there, so that it is opened and reports its own error, and is never made a second time.
    if (child.worktree === "none") child.worktree = "ready";
    return `Cannot read the state of ${child.name}'s worktree: ${messageOf(error)}`;
  }
}
