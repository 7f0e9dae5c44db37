import { EngineError, failedFor, messageOf, type Worktree } from "../engine/index.ts";
import { errorText } from "../text/failures.ts";
import { openElsewhere } from "../text/refusals.ts";
import { Child } from "./child.ts";
import type { NewsQueue } from "./news-queue.ts";
import type { CrewRecord, History } from "./records.ts";
import { conversationFolder, type Parts } from "./recruiter.ts";

export async function restore({ records, undelivered }: History, parts: Parts, news: NewsQueue): Promise<string[]> {
  const { roster, runs } = parts;
  replay(records, parts);
  const unfinished = roster.all.filter((child) => child.latest?.run !== child.state.run);

  // There are several if the project has moved.
  const sessions = new Set(roster.all.map(({ worktree }) => worktree.session));
  const unclaimed: string[] = [];
  for (const session of sessions) {
    await session.claim().catch((error) => {
      const holder = error instanceof EngineError && error.problem.reason === "session-open" && error.problem.holder;
      if (holder && "pid" in holder) runs.otherProcess = holder.pid;
      else unclaimed.push(errorText(error));
    });
  }
  if (runs.otherProcess !== undefined) {
    // These runs are not lost: they go on in the other process, and so nothing on disk is touched.
    await Promise.all(sessions.values().map((session) => session.release()));
    for (const child of unfinished) roster.forget(child);
    return [openElsewhere(runs.otherProcess)];
  }

  const workers = roster.all.filter((child) => child.definition.workplace.kind === "own");
  const warnings = [
    ...unclaimed,
    ...(await Promise.all(workers.map(({ worktree }) => recover(worktree)))),
    ...(await Promise.all(workers.map(({ evidence }) => evidence.repair().then(() => undefined, messageOf)))),
  ];
  for (const message of undelivered.messages) news.postMessage(message, false);
  for (const result of undelivered.results) news.postResult(result, false);
  for (const child of unfinished) await runs.concludeLost(child);
  return warnings.filter((warning) => warning !== undefined);
}

/** Fills the roster. */
function replay(records: CrewRecord[], { repository, sessionId, host, roster }: Parts): void {
  for (const record of records) {
    if (record.kind !== "admitted") {
      roster.applyRecord(record);
      continue;
    }
    const { name, project, charter: definition, budgetMinutes } = record;
    // Such a child could write into a worktree that this session cannot claim.
    if (definition.workplace.kind === "target" && !roster.find(definition.workplace.owner)) continue;
    // A project that has moved keeps its earlier children under its earlier name.
    const worktree = repository.worktree({ sessionId, name }, project);
    roster.add(
      new Child(worktree, definition, host.conversation(conversationFolder(worktree), "recorded"), budgetMinutes),
    );
  }
}

/** Finishes or undoes what a crash left of a worktree, unless another process is using it. Returns what went wrong. */
async function recover(worktree: Worktree): Promise<string | undefined> {
  try {
    await worktree.withLease((lease) => lease.recover()).finally(() => worktree.state === "none" && worktree.reload());
    return undefined;
  } catch (error) {
    return failedFor(error, "leased")
      ? undefined
      : `Cannot read the state of ${worktree.name}'s worktree: ${errorText(error)}`;
  }
}
