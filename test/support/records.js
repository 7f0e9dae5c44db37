// The paths and ref names that docs/storage.md promises, for a child `{ folder, sessionId, name }`.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";

export const runFolder = ({ folder }, run) => join(folder, "runs", String(run));
export const patchPath = (child, run) => join(runFolder(child, run), "changes.patch");
export const bundlePath = (child, run) => join(runFolder(child, run), "commits.bundle");
export const worktreeRecordPath = ({ folder }) => join(folder, "worktree.json");
export const leftoversFolder = ({ folder }) => join(folder, "leftovers");
export const applyRecordPath = ({ folder }) => join(folder, "applied.json");
export const appliedFolder = ({ folder }, n) => join(folder, "applied", String(n));
export const refreshingFolder = ({ folder }) => join(folder, "refreshing");

/** The folder that a child's record names, and the one that it is renamed to during a removal. */
export function placeOf(child) {
  const file = worktreeRecordPath(child);
  const { path, registration } = existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : {};
  return path && { path, aside: join(path, `../.${registration}.removing`) };
}

export const RESULT_REFS = "refs/pi-crews";
export const BASE_REFS = "refs/pi-crews-base";
export const STEPS_REFS = "refs/pi-crews-steps";
export const SALVAGE_REFS = "refs/pi-crews-salvage";

export const resultRef = ({ sessionId, name }, run) => `${RESULT_REFS}/${sessionId}/${name}/${run}`;
export const baseRef = ({ sessionId, name }) => `${BASE_REFS}/${sessionId}/${name}`;
export const stepsRef = ({ sessionId, name }) => `${STEPS_REFS}/${sessionId}/${name}`;
export const salvageRefs = ({ sessionId, name }) => `${SALVAGE_REFS}/${sessionId}/${name}`;
