import { readFileSync } from "node:fs";
import { cpus } from "node:os";
import { run, running, touchMemory, warm } from "./shell.ts";

/** CPU time is the whole machine's, so that it covers threads, git processes and the kernel. */
export type Sample = { ms: number; cpuMs: number; peakMb: number; stallMs: number };
export type Row = { operation: string; ours: Sample[]; baseline: Sample[] };

const MB = 2 ** 20;
const BEAT_MS = 10;
const busyMs = (): number =>
  cpus().reduce((sum, { times }) => sum + times.user + times.sys + times.nice + times.irq, 0);

/** The most memory that a process has held. Linux only: elsewhere it gives 0. */
export function peakMbOf(pid: number | undefined): number {
  try {
    return Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1] ?? 0) / 1024;
  } catch {
    return 0;
  }
}

/** The CPU time of a process, its threads and the children that it has waited for. Linux only: elsewhere it gives 0. */
export function cpuMsOf(pid: number | undefined): number {
  if (process.platform !== "linux") return 0;
  const ticks = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1].split(" ").slice(11, 15);
  return ticks.reduce((sum, each) => sum + Number(each) * 10, 0);
}

/** Neither side pays for writing out what the other left in the page cache. */
export async function timed<T>(work: () => Promise<T>, idleRss?: number): Promise<[Sample, T]> {
  await run("/", "sync", []);
  return timedAtOnce(work, idleRss);
}

/** Memory is this process's growth since `idleRss`, or for a baseline that of the git processes. */
export async function timedAtOnce<T>(work: () => Promise<T>, idleRss?: number): Promise<[Sample, T]> {
  let [peakMb, stallMs] = [0, 0];
  const cpuBefore = busyMs();
  const start = performance.now();
  let beat = start;
  const observe = (): void => {
    stallMs = Math.max(stallMs, performance.now() - beat - BEAT_MS);
    const mb =
      idleRss === undefined
        ? [...running].reduce((sum, { pid }) => sum + peakMbOf(pid), 0)
        : (process.memoryUsage.rss() - idleRss) / MB;
    peakMb = Math.max(peakMb, mb);
    beat = performance.now();
  };
  const timer = setInterval(observe, BEAT_MS);
  const value = await work().finally(() => clearInterval(timer));
  const ms = performance.now() - start;
  observe();
  return [{ ms, cpuMs: busyMs() - cpuBefore, peakMb, stallMs }, value];
}

export const median = (values: number[]): number => {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
};

/** `reads` are the folders whose content the work needs in the page cache. */
type Side<T> = {
  reads?: string[];
  writesBytes?: number;
  before?: () => void;
  work: () => Promise<T>;
  after?: (value: T) => Promise<void>;
};

async function take<T>(
  { reads, writesBytes, before, work, after }: Side<T>,
  samples: Sample[],
  idleRss?: number,
): Promise<T> {
  before?.();
  if (reads) await warm(reads);
  if (writesBytes) await run("/", "sync", []).then(() => touchMemory(writesBytes));
  const [sample, value] = await timed(work, idleRss);
  samples.push(sample);
  await after?.(value);
  return value;
}

export class Rows {
  readonly #rows = new Map<string, Row>();
  readonly idleRss = process.memoryUsage.rss();

  get all(): Row[] {
    return [...this.#rows.values()];
  }

  of(operation: string): Row {
    const row = this.#rows.get(operation) ?? { operation, ours: [], baseline: [] };
    this.#rows.set(operation, row);
    return row;
  }

  ours<T>(operation: string, side: Side<T>): Promise<T> {
    return take(side, this.of(operation).ours, this.idleRss);
  }

  baseline<T>(operation: string, side: Side<T>): Promise<T> {
    return take(side, this.of(operation).baseline);
  }

  /** Times both sides, which take turns at going first. */
  async race<A, B>(operation: string, ours: Side<A>, baseline: Side<B>): Promise<[A, B]> {
    if (this.of(operation).ours.length % 2 === 0) {
      return [await this.ours(operation, ours), await this.baseline(operation, baseline)];
    }
    const theirs = await this.baseline(operation, baseline);
    return [await this.ours(operation, ours), theirs];
  }
}
