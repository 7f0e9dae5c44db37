// Pi stops a command with SIGKILL, so a git in it leaves its `index.lock`, on which every later git and a rewind fail.
import { realpath, rm, stat } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { listProcesses, pointerIn, type RunningProcess } from "../engine/index.ts";
import { isInside } from "./write-guard.ts";

/** Without /proc, `environment` begins with the command. */
const isGit = ({ name, environment }: RunningProcess): boolean => /^(\S*\/)?git\b/.test(name ?? environment);

/** Deletes the lock on a worktree's own index, unless a git that may hold it is running. Never rejects. */
export async function clearStaleLock(worktree: string): Promise<void> {
  try {
    const top = await realpath(worktree);
    const gitDir = pointerIn(join(top, ".git"));
    if (!gitDir || basename(dirname(gitDir)) !== "worktrees") return;
    const lock = join(gitDir, "index.lock");
    const before = await stat(lock);
    const mayHold = (each: RunningProcess) => isGit(each) && (each.cwd === undefined || isInside(top, each.cwd));
    if ((await listProcesses()).some(mayHold)) return;
    if ((await stat(lock)).ctimeMs === before.ctimeMs) await rm(lock);
  } catch {
    // Most often there is no lock. If one stays, git's own error names it.
  }
}
