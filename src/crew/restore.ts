import { EngineError, failedFor, messageOf } from "../engine/index.ts";
import { errorText } from "../text/failures.ts";
import { openElsewhere } from "../text/refusals.ts";
import { conversationFolder } from "./admission.ts";
import { Child } from "./child.ts";
import type { CrewRecord, History } from "./records.ts";
import { concludeRewind } from "./rewind.ts";
import type { CrewServices } from "./run.ts";
import type { Runs } from "./runs.ts";

/** Brings back the children of a reopened session, and ends the runs that were lost. Returns warnings for the user. */
export async function restore(
  { records, undelivered }: History,
  services: CrewServices,
  runs: Runs,
): Promise<string[]> {
  const { roster, news } = services;
  replay(records, services);
  const unfinished = roster.all.filter((child) => child.latest?.run !== child.state.run);

  // A session has several folders if the project has moved.
  const sessions = new Set(roster.all.map(({ worktree }) => worktree.session));
  const unclaimed: string[] = [];
  for (const session of sessions) {
    await session.claim().catch((error) => {
      const holder = error instanceof EngineError && error.problem.reason === "session-open" && error.problem.holder;
      if (holder && "pid" in holder) runs.otherProcess = holder.pid;
      else unclaimed.push(errorText(error));
    });
    // Going on could take a later folder from the process that won this one, and then neither would have the session.
    if (runs.otherProcess !== undefined) break;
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
    // Before any capture, since a command that is still writing would leave half a file in it.
    ...(await Promise.all(unfinished.map((child) => endLostProcesses(child, services)))),
    ...(await Promise.all(workers.map((child) => recover(child, services)))),
    ...(await Promise.all(workers.map(({ evidence }) => evidence.repair().then(() => undefined, messageOf)))),
  ];
  for (const message of undelivered.messages) news.postMessage(message, false);
  for (const result of undelivered.results) news.postResult(result, false);
  for (const child of unfinished) await runs.concludeLost(child);
  return warnings.filter((warning) => warning !== undefined);
}

/** Fills the roster from the records, and touches nothing on disk. */
function replay(records: CrewRecord[], { repository, sessionId, host, roster }: CrewServices): void {
  for (const record of records) {
    if (record.kind !== "admitted") {
      roster.applyRecord(record);
      continue;
    }
    const { name, project, charter: definition, budgetMinutes } = record;
    // Without its owner's record, a child would write in a worktree that this session does not hold.
    if (definition.workplace.kind === "target" && !roster.find(definition.workplace.owner)) continue;
    // A project that has moved keeps its earlier children under its earlier name.
    const worktree = repository.worktree({ sessionId, name }, project);
    roster.add(
      new Child(worktree, definition, host.conversation(conversationFolder(worktree), "recorded"), budgetMinutes),
    );
  }
}

/** Returns what went wrong. */
function endLostProcesses({ name, conversation }: Child, { host }: CrewServices): Promise<string | undefined> {
  return host.endLostProcesses(conversation).then(
    () => undefined,
    (error) => `Could not look for processes that ${name} left running: ${errorText(error)}`,
  );
}

/** Finishes or undoes what a crash left of a worktree, unless another process is using it. Returns what went wrong. */
async function recover(child: Child, services: CrewServices): Promise<string | undefined> {
  const { worktree } = child;
  try {
    await worktree
      .withLease((lease) => lease.recover().then(() => concludeRewind(child, lease, services)))
      .finally(() => worktree.state === "none" && worktree.reload());
    return undefined;
  } catch (error) {
    return failedFor(error, "leased")
      ? undefined
      : `Cannot read the state of ${worktree.name}'s worktree: ${errorText(error)}`;
  }
}
