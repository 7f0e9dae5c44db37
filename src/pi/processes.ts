// Finds and ends what a series of shell commands left running, and nothing else.
import type { ChildProcess } from "node:child_process";
import { randomBytes } from "node:crypto";
import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { readFile } from "node:fs/promises";
import { type Clock, listProcesses, procStat, type RunningProcess, systemClock } from "../engine/index.ts";
import { identity, type ProcessRecord, processRecord } from "./process-record.ts";

/** Time to tidy up after SIGTERM, and then to die after SIGKILL. */
const GRACE_MS = 2000;
const POLL_MS = 20;
const NEVER = new AbortController().signal;

type Options = { list?: typeof listProcesses; clock?: Clock; record?: ProcessRecord };

/**
 * A process is a descendant if it carries the marker variable, which survives `setsid`, or shares a group with a
 * command's shell, which survives `env -i`.
 */
export class Descendants {
  /** Each command must export this variable. Its text in a shell's arguments is also how we recognize that shell. */
  readonly marker: string;
  readonly #list: typeof listProcesses;
  readonly #clock: Clock;
  readonly #record: ProcessRecord | undefined;
  readonly #runningShells = new Set<number>();
  /** The numbers of the groups that the shells may have led. */
  readonly #shellGroups = new Set<number>();
  /** Processes seen in a shell's group. A group counts only while one is in it, as an empty group's number is reused. */
  readonly #known = new Set<string>();
  #noting: Promise<unknown> = Promise.resolve();

  constructor({ list = listProcesses, clock = systemClock, record }: Options = {}) {
    const name = `PI_CREWS_RUN_${record?.key}`;
    // If this Pi has inherited the variable, as from a tmux that the child started, so have the user's own processes.
    this.marker = `${record && !(name in process.env) ? name : `PI_CREWS_RUN_${randomBytes(8).toString("hex")}`}=1`;
    this.#clock = clock;
    this.#list = list;
    this.#record = record;
    subscribe("child_process", this.#onChildProcess);
  }

  /** Ends what the commands of the child with this folder left running when its Pi died. */
  static async endAfterCrash(folder: string): Promise<void> {
    const record = processRecord(folder);
    const descendants = new Descendants({ list: listWithOlderEnvironments, record });
    try {
      for (const each of await record.read()) {
        descendants.#known.add(each.identity);
        descendants.#shellGroups.add(each.pid);
      }
      await descendants.end();
    } finally {
      descendants.stopWatching();
    }
  }

  readonly #onChildProcess = (message: unknown): void => {
    const shell = (message as { process: ChildProcess }).process;
    shell.once("spawn", () => {
      const { pid, spawnargs } = shell;
      if (pid === undefined || !spawnargs.some((argument) => argument.includes(this.marker))) return;
      this.#runningShells.add(pid);
      this.#shellGroups.add(pid);
      // Linux shows only the variables that a process started with, so the marker does not lead to the shell itself.
      if (process.platform === "linux") this.#record?.add(() => ({ pid, started: procStat(pid).started }));
      shell.once("exit", () => {
        this.#runningShells.delete(pid);
        if (send(-pid, 0)) this.#noting = Promise.allSettled([this.#noting, this.#noteMembers(pid)]);
      });
    });
  };

  async #noteMembers(group: number): Promise<void> {
    for (const each of await this.#list()) {
      if (each.group !== group) continue;
      this.#known.add(identity(each));
      this.#record?.add(() => each);
    }
  }

  async #find(): Promise<RunningProcess[]> {
    await this.#noting;
    const all = await this.#list();
    const certain = new Set(
      all.filter(
        (each) =>
          this.#runningShells.has(each.pid) ||
          this.#known.has(identity(each)) ||
          each.environment.includes(this.marker),
      ),
    );
    // A replaced `bash` tool may run its shell in the group of a Pi, which can hold processes of the user's.
    const inOwnGroups = [...certain].filter(({ pid, group }) => group === pid || this.#shellGroups.has(group));
    const groups = new Set(inOwnGroups.map(({ group }) => group));
    return all.filter((each) => certain.has(each) || groups.has(each.group));
  }

  /** Ends the descendants, and resolves once they are gone. One that even SIGKILL does not end is not waited for. */
  async end(): Promise<void> {
    if (await this.#endWith("SIGTERM")) return;
    await this.#endWith("SIGKILL");
  }

  /** Signals each descendant, and returns whether all went in time. That counts from the first signal, as a listing can be slow. */
  async #endWith(signal: NodeJS.Signals): Promise<boolean> {
    const signalled = new Set<string>();
    let deadline: number | undefined;
    for (let left = await this.#find(); left.length > 0; left = await this.#find()) {
      for (const each of left) {
        this.#known.add(identity(each));
        if (!signalled.has(identity(each))) send(each.pid, signal);
        signalled.add(identity(each));
      }
      deadline ??= this.#clock.now() + GRACE_MS;
      if (this.#clock.now() > deadline) return false;
      await this.#clock.sleep(POLL_MS, NEVER);
    }
    return true;
  }

  stopWatching(): void {
    unsubscribe("child_process", this.#onChildProcess);
    this.#record?.remove();
  }
}

/** `listProcesses` leaves out the variables of processes that are older than this one. */
async function listWithOlderEnvironments(): Promise<RunningProcess[]> {
  const all = await listProcesses();
  for (const each of all) each.environment ||= await readFile(`/proc/${each.pid}/environ`, "latin1").catch(() => "");
  return all;
}

/** Sends a signal. Returns false if there is no such process, or it is not ours to signal. */
function send(pid: number, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(pid, signal);
  } catch {
    return false;
  }
}

/** The processes whose working folder passes the test, apart from those that run under this one. */
export async function otherProcessesIn(isThere: (cwd: string) => boolean): Promise<RunningProcess[]> {
  const all = new Map((await listProcesses()).map((each) => [each.pid, each]));
  const isOurs = (each: RunningProcess | undefined): boolean =>
    each !== undefined && (each.pid === process.pid || isOurs(all.get(each.parent)));
  return [...all.values()].filter((each) => each.cwd !== undefined && isThere(each.cwd) && !isOurs(each));
}
