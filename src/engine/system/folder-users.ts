// Whether any process has a file below some folder open, or works there.
import { execFile } from "node:child_process";
import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { promisify } from "node:util";
import { unlessUnreadable } from "./file-stats.ts";
import { runOnOneThread } from "./threads.ts";

/** `name` is a folder's name that nothing else has. Where the system does not tell, the folder counts as in use. */
export async function isFolderInUse(name: string): Promise<boolean> {
  try {
    if (process.platform === "linux") return await runOnOneThread(searchJob, name, 50_000);
    const { stdout } = await promisify(execFile)("lsof", ["-n", "-P", "-w", "-Fn"], { maxBuffer: Infinity });
    return stdout.includes(name);
  } catch {
    return true;
  }
}

/** `maps` has the files that a process has mapped or runs, and `mountinfo` the folders that a container has mounted. */
export function searchProcesses(name: string): boolean {
  const names = (read: () => string): boolean => unlessUnreadable(read)?.includes(name) ?? false;
  const pids = readdirSync("/proc").filter((entry) => /^\d+$/.test(entry));
  return pids.some((pid) => {
    const descriptors = unlessUnreadable(() => readdirSync(`/proc/${pid}/fd`)) ?? [];
    return (
      ["cwd", ...descriptors.map((fd) => `fd/${fd}`)].some((link) =>
        names(() => readlinkSync(`/proc/${pid}/${link}`)),
      ) || ["maps", "mountinfo"].some((file) => names(() => readFileSync(`/proc/${pid}/${file}`, "latin1")))
    );
  });
}

const searchJob = { module: import.meta.url, run: searchProcesses };
