// The part of `index.ts` that an agent needs at every start. It loads in a few milliseconds, and the rest in a hundred.
export * from "./errors.ts";
export * from "./outcomes.ts";
export { hasWorktrees } from "./results/has-worktrees.ts";
export { interruptedApplies } from "./results/interrupted.ts";
export { defaultAgentDir, NAME_PATTERN, projectFolder, projectName } from "./storage.ts";
export { type Clock, systemClock } from "./system/clock.ts";
export { makePrivateFolder, writeWhole } from "./system/files.ts";
export { processWide } from "./system/process-wide.ts";
export { deleteLeftSpares } from "./worktree/place/left-spares.ts";
