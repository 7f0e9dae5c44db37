// While an apply or an undo writes, a marker in the project's records names the child and the process, so that an open
// journal is found without a search. Every start of the agent reads the markers, so this module imports little.
import { readdir, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { WorktreeId } from "../outcomes.ts";
import { applyingFolder, type ChildFolder, childFolder, projectOf } from "../storage.ts";
import { makePrivateFolder } from "../system/files.ts";

const markerPath = (child: ChildFolder): string =>
  join(applyingFolder(projectOf(child)), `${child.sessionId}.${child.name}`);

export async function markApplyInProgress(child: ChildFolder): Promise<void> {
  await makePrivateFolder(dirname(markerPath(child)));
  await clearApplyMarker(child);
  const { writeProcessFile } = await import("../system/process-file.ts");
  writeProcessFile(markerPath(child), child.name);
}

/** Never fails: a marker that stays is harmless, since the journal decides. */
export const clearApplyMarker = (child: ChildFolder): Promise<void> =>
  rm(markerPath(child), { force: true }).catch(() => {});

/** The children, of any session, whose result the checkout may hold only in part. */
export async function interruptedApplies(project: string): Promise<WorktreeId[]> {
  const interrupted: WorktreeId[] = [];
  for (const marker of await readdir(applyingFolder(project)).catch(() => [])) {
    const [, sessionId, name] = /^(.+)\.([^.]+)$/.exec(marker) ?? [];
    if (!name) continue;
    const child = childFolder(project, { sessionId, name });
    // What cannot be read is reported: undo then says what is wrong with it.
    if (await wasInterrupted(child).catch(() => true)) interrupted.push({ sessionId, name });
  }
  return interrupted;
}

async function wasInterrupted(child: ChildFolder): Promise<boolean> {
  const { writerOf } = await import("../system/process-file.ts");
  const { state } = writerOf(markerPath(child));
  if (state === "running" || state === "absent") return false;
  const { readApplyRecord } = await import("./apply-record.ts");
  return (await readApplyRecord(child)).applications.at(-1)?.whole === false;
}
