// The part of `index.ts` that an agent needs at every start. It loads in a few milliseconds, and the rest in a hundred.
import { readdir } from "node:fs/promises";
import { sparesFolder } from "./storage.ts";

export * from "./errors.ts";
export * from "./outcomes.ts";
export { hasWorktrees } from "./results/has-worktrees.ts";
export { interruptedApplies } from "./results/interrupted.ts";
export { defaultAgentDir, NAME_PATTERN, projectFolder, projectName } from "./storage.ts";
export { type Clock, systemClock } from "./system/clock.ts";
export { makePrivateFolder, writeWhole } from "./system/files.ts";
export { processWide } from "./system/process-wide.ts";

/** Starts to delete the spares of processes that have died. It never fails: the next start tries again. */
export async function deleteLeftSpares(agentDir: string): Promise<void> {
  const records = sparesFolder(agentDir);
  try {
    if ((await readdir(records)).length === 0) return;
    (await import("./worktree/place/spare-folder.ts")).SpareFolder.sweep(records);
  } catch {}
}
