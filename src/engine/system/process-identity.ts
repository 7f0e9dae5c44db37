// Names a process so that another one can tell, later, whether it still runs.
import { readFile, readlink } from "node:fs/promises";
import { hostname } from "node:os";
import { procStat, ps } from "./process-list.ts";

export type ProcessIdentity = {
  host: string;
  pid: number;
  /** Tells this process from a later one with the same id. Empty where the system does not say. */
  started: string;
  /** Empty outside Linux. Containers can share a host name, and still not see each other's processes. */
  pidNamespace: string;
  /** Empty outside Linux. */
  boot: string;
};

export type Liveness = "running" | "ended" | "unreachable";

const orEmpty = (): string => "";
let own: Promise<ProcessIdentity> | undefined;

export function ownIdentity(): Promise<ProcessIdentity> {
  own ??= (async () => ({
    host: hostname(),
    pid: process.pid,
    started: await startTimeOf(process.pid),
    pidNamespace: await readlink("/proc/self/ns/pid").catch(orEmpty),
    boot: (await readFile("/proc/sys/kernel/random/boot_id", "utf8").catch(orEmpty)).trim(),
  }))();
  return own;
}

const ZOMBIE = "zombie";

async function startTimeOf(pid: number): Promise<string> {
  const [state = "", started = ""] = await stateAndStart(pid).catch(() => []);
  return state.startsWith("Z") ? ZOMBIE : started;
}

async function stateAndStart(pid: number): Promise<(string | undefined)[]> {
  if (process.platform === "linux") {
    const { state, started } = procStat(pid);
    return [state, started];
  }
  const [state, ...date] = (await ps(["state", "lstart"], "-p", String(pid))).trim().split(/\s+/);
  return [state, date.join(" ")];
}

function pidExists(pid: number): boolean {
  try {
    process.kill(pid, 0);
    return true;
  } catch (error) {
    return (error as NodeJS.ErrnoException).code !== "ESRCH";
  }
}

/** Says "ended" only on evidence. */
export async function livenessOf(other: ProcessIdentity): Promise<Liveness> {
  const self = await ownIdentity();
  if (other.host !== self.host) return "unreachable";
  if (differ(other.boot, self.boot)) return "ended";
  if (other.pidNamespace !== self.pidNamespace) return "unreachable";
  if (!pidExists(other.pid)) return "ended";
  const started = await startTimeOf(other.pid);
  return started === ZOMBIE || differ(started, other.started) ? "ended" : "running";
}

const differ = (one: string, other: string): boolean => one !== "" && other !== "" && one !== other;
