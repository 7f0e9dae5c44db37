// Names a process so that another one can tell, later, whether it still runs.
import { execFileSync } from "node:child_process";
import { readFileSync, readlinkSync } from "node:fs";
import { hostname } from "node:os";
import { procStat, psCommand } from "./process-list.ts";
import { processWide } from "./process-wide.ts";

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

function orEmpty(read: () => string): string {
  try {
    return read().trim();
  } catch {
    return "";
  }
}

export function ownIdentity(): ProcessIdentity {
  return processWide("identity", () => ({
    host: hostname(),
    pid: process.pid,
    started: startTimeOf(process.pid),
    pidNamespace: orEmpty(() => readlinkSync("/proc/self/ns/pid")),
    boot: orEmpty(() => readFileSync("/proc/sys/kernel/random/boot_id", "utf8")),
  }));
}

const ZOMBIE = "zombie";

function startTimeOf(pid: number): string {
  const [state, ...started] = orEmpty(() => stateAndStart(pid)).split(/\s+/);
  return state.startsWith("Z") ? ZOMBIE : started.join(" ");
}

function stateAndStart(pid: number): string {
  if (process.platform !== "linux") return execFileSync(...psCommand(["state", "lstart"], "-p", String(pid)));
  const { state, started } = procStat(pid);
  return `${state} ${started}`;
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
export function livenessOf(other: ProcessIdentity): Liveness {
  const self = ownIdentity();
  if (other.host !== self.host) return "unreachable";
  if (differ(other.boot, self.boot)) return "ended";
  if (other.pidNamespace !== self.pidNamespace) return "unreachable";
  if (!pidExists(other.pid)) return "ended";
  const started = startTimeOf(other.pid);
  return started === ZOMBIE || differ(started, other.started) ? "ended" : "running";
}

const differ = (one: string, other: string): boolean => one !== "" && other !== "" && one !== other;
