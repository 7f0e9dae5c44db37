import { glob } from "node:fs/promises";
import { childFolder, worktreePath } from "../storage.ts";

/** Whether any session of a project has a worktree on disk. It reads no record and starts no process. */
export async function hasWorktrees(project: string): Promise<boolean> {
  const pattern = worktreePath(childFolder("", { sessionId: "*", name: "*" }));
  for await (const _ of glob(pattern, { cwd: project })) return true;
  return false;
}
