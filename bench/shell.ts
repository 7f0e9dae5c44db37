import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync } from "node:fs";
import { devNull, freemem } from "node:os";
import { text } from "node:stream/consumers";

// Neither side runs under the settings of whoever runs the benchmark.
for (const name of Object.keys(process.env)) if (name.startsWith("GIT_")) delete process.env[name];
Object.assign(process.env, { GIT_CONFIG_GLOBAL: devNull, GIT_CONFIG_NOSYSTEM: "1" });
// A branch needs the identity of a user.
for (const role of ["AUTHOR", "COMMITTER"])
  Object.assign(process.env, { [`GIT_${role}_NAME`]: "Bench", [`GIT_${role}_EMAIL`]: "bench@example.invalid" });

export const running = new Set<ChildProcess>();

export async function run(cwd: string, command: string, args: string[], env: object = {}): Promise<string> {
  const child = spawn(command, args, { cwd, env: { ...process.env, ...env }, stdio: ["ignore", "pipe", "pipe"] });
  running.add(child);
  const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
  running.delete(child);
  if (code !== 0) throw new Error(`${command} ${args.join(" ")} failed in ${cwd}: ${stderr}`);
  return stdout.trimEnd();
}

const SETTINGS = ["user.name=Bench", "user.email=bench@example.invalid", "gc.auto=0", "maintenance.auto=false"];

export function git(cwd: string, args: string[], env?: object): Promise<string> {
  return run(cwd, "git", [...SETTINGS.flatMap((setting) => ["-c", setting]), ...args], env);
}

/**
 * ext4 without a journal steps over each inode freed in the last minute whenever it makes a file nearby, so whoever
 * writes after a mass delete is several times slower. This gives each new subfolder its own part of the disk.
 */
export async function spreadSubfolders(folder: string): Promise<void> {
  mkdirSync(folder, { recursive: true });
  await run(folder, "chattr", ["+T", "."]).catch(() => {});
}

/** Reads every file, since a virtual machine may have dropped them from the page cache since their last use. */
export async function warm(folders: string[]): Promise<void> {
  await run("/", "sh", ["-c", 'find "$@" -type f -print0 | xargs -0 -P 2 -n 5000 cat > /dev/null', "sh", ...folders]);
}

/**
 * Touches this much free memory. A virtual machine hands unused memory back to its host, and the first write to such a
 * page costs more than the file system's whole work on it, by an amount that varies from run to run.
 */
export async function touchMemory(bytes: number): Promise<void> {
  await run("/", process.execPath, ["-e", `Buffer.alloc(${Math.min(bytes * 1.25, freemem() / 2)}, 1)`]);
}
