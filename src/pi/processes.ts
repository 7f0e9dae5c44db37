// Finds and ends what a series of shell commands left running, and nothing else.
import type { ChildProcess } from "node:child_process";
import { randomBytes } from "node:crypto";
import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { setTimeout } from "node:timers/promises";
import { listProcesses, type RunningProcess } from "../engine/system/process-list.ts";

/** Time to tidy up after SIGTERM, and then to die after SIGKILL. */
const GRACE_MS = 2000;
const POLL_MS = 20;

const identity = ({ pid, started }: RunningProcess): string => `${pid} ${started}`;

/**
 * A process is a descendant if it carries the marker variable, which survives `setsid`, or shares a group with a
 * command's shell, which survives `env -i`.
 */
export class Descendants {
  /** Each command must export this variable. Its text in a shell's arguments is also how we recognize that shell. */
  readonly marker = `PI_CREWS_RUN_${randomBytes(8).toString("hex")}=1`;
  readonly #list: typeof listProcesses;
  readonly #runningShells = new Set<number>();
  /** The number of a group that has emptied can be reused, so a group counts only while one of these is in it. */
  readonly #known = new Set<string>();
  #noting: Promise<unknown> = Promise.resolve();

  constructor(list = listProcesses) {
    this.#list = list;
    subscribe("child_process", this.#onChildProcess);
  }

  readonly #onChildProcess = (message: unknown): void => {
    const shell = (message as { process: ChildProcess }).process;
    shell.once("spawn", () => {
      const { pid, spawnargs } = shell;
      if (pid === undefined || !spawnargs.some((argument) => argument.includes(this.marker))) return;
      this.#runningShells.add(pid);
      shell.once("exit", () => {
        this.#runningShells.delete(pid);
        if (send(-pid, 0)) this.#noting = Promise.allSettled([this.#noting, this.#noteMembers(pid)]);
      });
    });
  };

  async #noteMembers(group: number): Promise<void> {
    for (const each of await this.#list()) if (each.group === group) this.#known.add(identity(each));
  }

  async #find(): Promise<RunningProcess[]> {
    await this.#noting;
    const all = await this.#list();
    const ownGroup = all.find(({ pid }) => pid === process.pid)?.group;
    const certain = new Set(
      all.filter(
        (each) =>
          this.#runningShells.has(each.pid) ||
          this.#known.has(identity(each)) ||
          each.environment.includes(this.marker),
      ),
    );
    // A replaced `bash` tool may run its shell in our own group.
    const groups = new Set([...certain].map(({ group }) => group).filter((group) => group !== ownGroup));
    return all.filter((each) => certain.has(each) || groups.has(each.group));
  }

  /** Resolves once they are gone. One that even SIGKILL does not end is not waited for. */
  async end(): Promise<void> {
    if (await this.#endWith("SIGTERM")) return;
    await this.#endWith("SIGKILL");
  }

  /** Whether all were gone in time. That time starts at the first signal: on a busy machine a listing takes seconds. */
  async #endWith(signal: NodeJS.Signals): Promise<boolean> {
    const signalled = new Set<string>();
    let deadline: number | undefined;
    for (let left = await this.#find(); left.length > 0; left = await this.#find()) {
      for (const each of left) {
        this.#known.add(identity(each));
        if (!signalled.has(identity(each))) send(each.pid, signal);
        signalled.add(identity(each));
      }
      deadline ??= performance.now() + GRACE_MS;
      if (performance.now() > deadline) return false;
      await setTimeout(POLL_MS);
    }
    return true;
  }

  stopWatching(): void {
    unsubscribe("child_process", this.#onChildProcess);
  }
}

/** False if there is no such process, or it is not ours to signal. */
function send(pid: number, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(pid, signal);
  } catch {
    return false;
  }
}

/** The processes whose working folder passes the test, apart from those that run under this one. */
export async function strangersIn(isThere: (cwd: string) => boolean): Promise<RunningProcess[]> {
  const all = new Map((await listProcesses()).map((each) => [each.pid, each]));
  const isOurs = (each: RunningProcess | undefined): boolean =>
    each !== undefined && (each.pid === process.pid || isOurs(all.get(each.parent)));
  return [...all.values()].filter((each) => each.cwd !== undefined && isThere(each.cwd) && !isOurs(each));
}
