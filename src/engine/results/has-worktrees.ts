import { glob, readFile } from "node:fs/promises";
import { join } from "node:path";
import { childFolder, worktreeRecordPath } from "../storage.ts";

/** Whether any session of a project may have a worktree. It runs at each start, so it loads no schema and starts no process. */
export async function hasWorktrees(project: string): Promise<boolean> {
  const pattern = worktreeRecordPath(childFolder("", { sessionId: "*", name: "*" }));
  for await (const record of glob(pattern, { cwd: project })) {
    const text = await readFile(join(project, record), "utf8").catch(() => "");
    if (!/"state": ?"removed"/.test(text)) return true;
  }
  return false;
}
