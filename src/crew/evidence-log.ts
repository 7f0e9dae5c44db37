import type { Result } from "../contract/results.ts";
import type { EvidenceByRun, Results, RunEnding, RunEvidence } from "../engine/index.ts";
import { firstLinesOf } from "../text/evidence.ts";
import type { Ending } from "./records.ts";

export function runEnding(by: string, { status, wrappedUp }: Pick<Result, "status" | "wrappedUp">): RunEnding {
  return { by, how: status === "completed" && wrappedUp ? "wrapped_up" : status };
}

/** The evidence on one worker's results. It follows from the session's records, and is copied to disk for other sessions. */
export class EvidenceLog {
  readonly #results: Results;
  readonly #runs = new Map<number, RunEvidence>();
  readonly #unwritten = new Set<number>();

  constructor(results: Results) {
    this.#results = results;
  }

  get byRun(): EvidenceByRun {
    return this.#runs;
  }

  setEnding(run: number, ending: RunEnding | undefined): void {
    this.#of(run).ending = ending;
  }

  /** Marks result `run` as unfinished before a child writes for it, so that it still reads so after a crash. */
  noteBegun(run: number, by: string): void {
    this.setEnding(run, { by, how: "unknown" });
    this.write();
  }

  /** Notes whether the run's check passed. One with no exit code was blocked or stopped, and proves nothing. */
  addCheck({ result: { run, artifacts }, checkedTree: tree }: Ending): void {
    const exitCode = artifacts?.check?.exitCode ?? null;
    if (tree && exitCode !== null) this.#of(run).check = { tree, passed: exitCode === 0 };
  }

  /** Notes the report of a `target` child that may not write as a review of the worker's result `run`. */
  addReview(run: number, { result: { name, status, text, wrappedUp }, examinedTree: tree, firstLines }: Ending): void {
    if (!tree || status !== "completed" || !text.trim()) return;
    this.#of(run).reviews.push({ tree, name, firstLines: firstLines ?? firstLinesOf(text), wrappedUp });
  }

  #of(run: number): RunEvidence {
    const evidence = this.#runs.get(run) ?? { ending: undefined, check: undefined, reviews: [] };
    this.#runs.set(run, evidence);
    this.#unwritten.add(run);
    return evidence;
  }

  write(): void {
    try {
      for (const run of this.#unwritten) {
        this.#results.writeEvidence(run, this.#runs.get(run) as RunEvidence);
        this.#unwritten.delete(run);
      }
    } catch {
      // The session's records hold all of it, and the next write tries again.
    }
  }

  /** For a reopened session: writes what a crash, damage or an earlier version left out. */
  async repair(): Promise<void> {
    for (const [run, stored] of await this.#results.readEvidence()) {
      if (JSON.stringify(stored) === JSON.stringify(this.#runs.get(run))) this.#unwritten.delete(run);
    }
    this.write();
  }
}
