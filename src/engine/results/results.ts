import { readdirSync } from "node:fs";
import type { ResultDiff, Unfinished } from "../outcomes.ts";
import { patchPath, runFolder } from "../storage.ts";
import type { WorktreeContext } from "./context.ts";
import { resultDiff } from "./diff.ts";
import { type EvidenceByRun, type RunEvidence, readEvidence, unfinishedIn, writeEvidence } from "./evidence.ts";
import { latestResult, runsOnDisk } from "./latest-result.ts";

/** A child's saved results, with their evidence. They outlive its worktree. */
export class Results {
  readonly #child: WorktreeContext;

  constructor(child: WorktreeContext) {
    this.#child = child;
  }

  /** The folder of one run. A caller may keep its own files of that run there. */
  folderOf(run: number): string {
    return runFolder(this.#child, run);
  }

  patchOf(run: number): string {
    return patchPath(this.#child, run);
  }

  /** The highest run that has left more than its evidence, or 0. Another process may add one at any time. */
  get lastRun(): number {
    const hasEnded = (run: number) => readdirSync(this.folderOf(run)).some((name) => !name.startsWith("evidence"));
    return Math.max(0, ...runsOnDisk(this.#child).filter(hasEnded));
  }

  /** Throws if there is none. */
  async latest(): Promise<{ run: number; commit: string; tree: string; baseCommit: string; patchPath: string }> {
    const { run, commit, tree, base } = await latestResult(this.#child);
    return { run, commit, tree, baseCommit: base, patchPath: patchPath(this.#child, run) };
  }

  /** The latest result's patch, for reading. */
  async diff(): Promise<ResultDiff> {
    const diff = await resultDiff(this.#child);
    return { ...diff, unfinished: unfinishedIn(await this.readEvidence(), this.#child.name, diff.run) };
  }

  /** The runs that left the latest result unfinished. Throws if there is none. */
  async unfinished(): Promise<Unfinished[]> {
    return unfinishedIn(await this.readEvidence(), this.#child.name, (await this.latest()).run);
  }

  readEvidence(): Promise<EvidenceByRun> {
    return readEvidence(this.#child);
  }

  /** Replaces what is on record of how a run ended, and of its check and reviews. */
  writeEvidence(run: number, evidence: RunEvidence): void {
    writeEvidence(this.#child, run, evidence);
  }
}
