// Names a process so that another one can tell, later, whether it still runs.

import { execFileSync } from "node:child_process";
import { readFileSync, readlinkSync } from "node:fs";
import { hostname } from "node:os";
import * as v from "valibot";
import { codeOf, unlessUnreadable } from "./file-stats.ts";
import { procStat, psCommand } from "./process-list.ts";
import { processWide } from "./process-wide.ts";

export const IDENTITY_SCHEMA = v.object({
  host: v.string(),
  /** The hardware's id on macOS, where the host name changes with the network. Empty elsewhere. */
  machine: v.optional(v.string(), ""),
  pid: v.pipe(v.number(), v.integer(), v.minValue(1), v.maxValue(2 ** 31 - 1)),
  /** Tells this process from a later one with the same id. Empty where the system does not say. */
  started: v.string(),
  /** Containers can share a host name, and still not see each other's processes. Empty outside Linux. */
  pidNamespace: v.string(),
  /** The kernel's id for this boot. Empty outside Linux. */
  boot: v.string(),
});

type ProcessIdentity = v.InferOutput<typeof IDENTITY_SCHEMA>;

export type Liveness = "running" | "ended" | "unreachable";

const orEmpty = (read: () => string): string => unlessUnreadable(read)?.trim() ?? "";

/** Worked out once, since it cannot change and outside Linux takes processes of its own. */
export function ownIdentity(): ProcessIdentity {
  return processWide("process-identity", () => ({
    host: hostname(),
    machine: process.platform === "darwin" ? orEmpty(hardwareId) : "",
    pid: process.pid,
    started: startTimeOf(process.pid),
    pidNamespace: orEmpty(() => readlinkSync("/proc/self/ns/pid")),
    boot: orEmpty(() => readFileSync("/proc/sys/kernel/random/boot_id", "utf8")),
  }));
}

function hardwareId(): string {
  const env = { PATH: `${process.env.PATH}:/usr/sbin` };
  const platform = execFileSync("ioreg", ["-rd1", "-c", "IOPlatformExpertDevice"], { env, stdio: "pipe" }).toString();
  return /"IOPlatformUUID" = "(.+)"/.exec(platform)?.[1] ?? "";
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
    return codeOf(error) !== "ESRCH";
  }
}

/** Whether another process still runs. Without proof that it has ended, it is "running" or "unreachable". */
export function livenessOf(other: ProcessIdentity): Liveness {
  const self = ownIdentity();
  const sameMachine = other.machine && self.machine ? other.machine === self.machine : other.host === self.host;
  if (!sameMachine) return "unreachable";
  if (differ(other.boot, self.boot)) return "ended";
  if (other.pidNamespace !== self.pidNamespace) return "unreachable";
  if (!pidExists(other.pid)) return "ended";
  const started = startTimeOf(other.pid);
  return started === ZOMBIE || differ(started, other.started) ? "ended" : "running";
}

const differ = (one: string, other: string): boolean => one !== "" && other !== "" && one !== other;
