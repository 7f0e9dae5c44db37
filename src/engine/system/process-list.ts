// The processes that run on this machine now. Zombies are left out: they have ended.

import { execFile } from "node:child_process";
import { readFileSync, readlinkSync } from "node:fs";
import { readdir, readFile } from "node:fs/promises";
import { promisify } from "node:util";
import { forEachYielding } from "./async.ts";
import { unlessUnreadable } from "./file-stats.ts";

export type RunningProcess = {
  pid: number;
  parent: number;
  group: number;
  /** Tells this process from a later one with the same id. */
  started: string;
  /** Holds `NAME=value` for each variable that it started with, if we may read them and it could be ours. */
  environment: string;
  /** `name` and `cwd` are known only where there is a /proc. */
  name?: string;
  cwd?: string;
};

export const listProcesses = (): Promise<RunningProcess[]> =>
  process.platform === "linux" ? listFromProc() : listFromPs();

async function listFromProc(): Promise<RunningProcess[]> {
  const found: RunningProcess[] = [];
  // Reading `stat` and `cwd` never blocks, and a promise for each would make the listing ten times slower.
  await forEachYielding((await readdir("/proc")).map(Number).filter(Number.isInteger), (pid) => {
    const stat = unlessUnreadable(() => procStat(pid));
    if (!stat || stat.state === "Z") return;
    found.push({ ...stat, pid, environment: "", cwd: unlessUnreadable(() => readlinkSync(`/proc/${pid}/cwd`)) });
  });
  const ownStart = Number(procStat(process.pid).started);
  const younger = found.filter(({ started }) => Number(started) >= ownStart).values();
  const readRest = async (): Promise<void> => {
    for (const each of younger)
      each.environment = await readFile(`/proc/${each.pid}/environ`, "latin1").catch(() => "");
  };
  // A few at a time, so that thousands of processes cannot use up our file descriptors.
  await Promise.all(Array.from({ length: 8 }, readRest));
  return found;
}

export function procStat(pid: number) {
  const stat = readFileSync(`/proc/${pid}/stat`, "utf8");
  // The name, in parentheses, may hold spaces and parentheses itself.
  const nameEnd = stat.lastIndexOf(")");
  const [state, parent, group, ...rest] = stat.slice(nameEnd + 2).split(" ");
  const name = stat.slice(stat.indexOf("(") + 1, nameEnd);
  return { name, state, parent: Number(parent), group: Number(group), started: rest[16] };
}

/** The call of `ps` that prints one line for each selected process, with no heading, and with dates in one fixed form. */
export function psCommand(columns: string[], ...selection: string[]) {
  const args = [...selection, ...columns.flatMap((column) => ["-o", `${column}=`])];
  const env = { PATH: process.env.PATH, LC_ALL: "C", TZ: "UTC" };
  return ["ps", args, { env, encoding: "utf8", maxBuffer: Number.POSITIVE_INFINITY }] as const;
}

const PS_LINE = /^\s*(\d+)\s+(\d+)\s+(\d+)\s+[^Z\s]\S*\s+((?:\S+\s+){4}\d+)\s(.*)$/gm;

export async function listFromPs(): Promise<RunningProcess[]> {
  // `e` appends the environment to the command.
  const command = psCommand(["pid", "ppid", "pgid", "state", "lstart", "command"], "axeww");
  const { stdout: lines } = await promisify(execFile)(...command);
  return [...lines.matchAll(PS_LINE)].map(([, pid, parent, group, started = "", environment = ""]) => ({
    pid: Number(pid),
    parent: Number(parent),
    group: Number(group),
    started,
    environment,
  }));
}
