// Every path and ref name of the records is built here.
import { dirname, join } from "node:path";

/** `checkout` is the folder that Pi runs in, which may lie below the top of the repository. */
export type SessionPlace = { checkout: string; sessionId: string; folder: string };
export type Place = SessionPlace & { name: string };

export function projectFolder(agentDir: string, projectName: string): string {
  return join(agentDir, "crews", projectName);
}

export function sessionPlace(checkout: string, project: string, sessionId: string): SessionPlace {
  return { checkout, sessionId, folder: join(project, sessionId) };
}

export function childPlace(session: SessionPlace, name: string): Place {
  return { ...session, name, folder: join(session.folder, name) };
}

export function sessionOf({ checkout, sessionId, folder }: Place): SessionPlace {
  return { checkout, sessionId, folder: dirname(folder) };
}

export const runFolder = (place: Place, run: number): string => join(place.folder, "runs", String(run));
export const resultPath = (place: Place, run: number): string => join(runFolder(place, run), "result.md");
export const patchPath = (place: Place, run: number): string => join(runFolder(place, run), "changes.patch");
export const bundlePath = (place: Place, run: number): string => join(runFolder(place, run), "commits.bundle");
/** The files of a result that its commit does not give back byte for byte, and the list of them. */
export const keptFolder = (place: Place, run: number): string => join(runFolder(place, run), "files");
export const keptListPath = (place: Place, run: number): string => join(runFolder(place, run), "files.json");
export const undonePatchPath = (place: Place, run: number, tree: string): string =>
  join(runFolder(place, run), `undone-${tree.slice(0, 12)}.patch`);
export const sessionsFolder = (place: Place): string => join(place.folder, "sessions");
export const worktreePath = (place: Place): string => join(place.folder, "worktree");
export const worktreeRecordPath = (place: Place): string => join(place.folder, "worktree.json");
export const leftoversFolder = (place: Place): string => join(place.folder, "leftovers");
/** Where a worktree lies while its removal can still be undone. */
export const asideFolder = (place: Place): string => join(place.folder, "worktree.removing");
/** Where it lies once nothing in it is needed. */
export const trashFolder = (place: Place): string => join(place.folder, "worktree.trash");
/** The folder around the records of all projects. */
export const recordsFolder = (session: SessionPlace): string => join(session.folder, "..", "..");
export const applyRecordPath = (place: Place): string => join(place.folder, "applied.json");
export const appliedFolder = (place: Place, n: number): string => join(place.folder, "applied", String(n));
export const absorbedPatchPath = (place: Place, base: string): string =>
  join(place.folder, "applied", `in-base-${base.slice(0, 12)}.patch`);
/** Where a refresh keeps what it takes to undo it, while it runs. */
export const refreshingFolder = (place: Place): string => join(place.folder, "refreshing");
export const projectOf = (session: SessionPlace): string => dirname(session.folder);
export const applyingFolder = (project: string): string => join(project, ".applying");
export const locksFolderOf = (session: SessionPlace): string => join(recordsFolder(session), ".locks");
export const locksFolder = (place: Place): string => locksFolderOf(sessionOf(place));

export const RESULT_REFS = "refs/pi-crews";
export const BASE_REFS = "refs/pi-crews-base";
export const SALVAGE_REFS = "refs/pi-crews-salvage";

export const resultRefs = (place: Place): string => `${RESULT_REFS}/${place.sessionId}/${place.name}`;
export const resultRef = (place: Place, run: number): string => `${resultRefs(place)}/${run}`;
export const baseRef = (place: Place): string => `${BASE_REFS}/${place.sessionId}/${place.name}`;
export const salvageRefs = (place: Place): string => `${SALVAGE_REFS}/${place.sessionId}/${place.name}`;
