// The processes that run on this machine now. Zombies are left out: they have ended.
import { execFile } from "node:child_process";
import { readdir, readFile, readlink } from "node:fs/promises";
import { promisify } from "node:util";

export type RunningProcess = {
  pid: number;
  parent: number;
  group: number;
  /** Tells this process from a later one with the same id. */
  started: string;
  /** Holds `NAME=value` for each variable that it started with, if we may read them. */
  environment: string;
  /** These two are known only where there is a /proc. */
  name?: string;
  cwd?: string;
};

export const listProcesses = (): Promise<RunningProcess[]> =>
  process.platform === "linux" ? listFromProc() : listFromPs();

async function listFromProc(): Promise<RunningProcess[]> {
  const found: RunningProcess[] = [];
  const pids = (await readdir("/proc")).filter((name) => /^\d+$/.test(name)).values();
  const readRest = async () => {
    for (const pid of pids) found.push(...(await readFromProc(pid)));
  };
  // A few at a time, so that thousands of processes cannot use up our file descriptors.
  await Promise.all(Array.from({ length: 8 }, readRest));
  return found;
}

async function readFromProc(pid: string): Promise<RunningProcess[]> {
  const unreadable = () => "";
  const stat = await readFile(`/proc/${pid}/stat`, "utf8").catch(unreadable);
  // The name may hold spaces and parentheses itself.
  const [, name, rest = ""] = /^\d+ \((.*)\) (.*)/s.exec(stat) ?? [];
  const fields = rest.split(" ");
  if (name === undefined || fields[0] === "Z") return [];
  const [environment, cwd] = await Promise.all([
    readFile(`/proc/${pid}/environ`, "latin1").catch(unreadable),
    readlink(`/proc/${pid}/cwd`).catch(() => undefined),
  ]);
  const started = fields[19] ?? "";
  return [{ pid: Number(pid), parent: Number(fields[1]), group: Number(fields[2]), started, environment, name, cwd }];
}

const PS_LINE = /^\s*(\d+)\s+(\d+)\s+(\d+)\s+[^Z\s]\S*\s+((?:\S+\s+){4}\d+)\s(.*)$/gm;

export async function listFromPs(): Promise<RunningProcess[]> {
  const columns = ["pid", "ppid", "pgid", "state", "lstart", "command"].flatMap((column) => ["-o", `${column}=`]);
  const options = { env: { PATH: process.env.PATH, LC_ALL: "C", TZ: "UTC" }, maxBuffer: Number.POSITIVE_INFINITY };
  // `e` appends the environment to the command.
  const { stdout } = await promisify(execFile)("ps", ["axeww", ...columns], options);
  return [...stdout.matchAll(PS_LINE)].map(([, pid, parent, group, started = "", environment = ""]) => ({
    pid: Number(pid),
    parent: Number(parent),
    group: Number(group),
    started,
    environment,
  }));
}
