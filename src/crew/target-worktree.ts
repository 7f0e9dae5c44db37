import { listPaths, type Paths } from "../contract/paths.ts";
import { type Artifacts, NO_USAGE, type Reviewed, type RunEnding } from "../contract/results.ts";
import { allEnded } from "../engine/system/effort.ts";
import { watchCheckout } from "../engine/working-copy/watch.ts";
import { openWorktree } from "../engine/worktree/creation/create.ts";
import { worktreeChanges } from "../engine/worktree/work/capture.ts";
import { takeBackChanges } from "../engine/worktree/work/take-back.ts";
import { reviewNotice } from "../text/child-notices.ts";
import { type Child, mayWrite } from "./child.ts";
import { runEnding } from "./evidence-log.ts";
import { writeResult } from "./result.ts";
import type { Roster } from "./roster.ts";
import { capture, captureFailed, noteBegun, updateForecast } from "./work-state.ts";
import { NOT_WATCHED, type Saved, type Site, type Workplace } from "./workplace.ts";

type Watched = Pick<Artifacts, "sourceChanges">;

/** One run of a child in the worktree of another. */
export class TargetWorktree implements Workplace {
  readonly #child: Child;
  readonly #owner: Child;
  readonly #roster: Roster;
  #watching?: ReturnType<typeof watchCheckout>;
  #examinedTree?: string;
  #changedBefore?: Paths;
  /** The owner's latest result. A run that was lost has no `prepare`, so this is known without it. */
  #commit?: string;

  constructor(child: Child, owner: Child, roster: Roster) {
    this.#child = child;
    this.#owner = owner;
    this.#roster = roster;
    this.#commit = owner.saved?.commit;
  }

  async prepare(): Promise<Site> {
    const { place, name, saved } = this.#owner;
    const worktree = await openWorktree(place);
    this.#commit ??= worktree.baseCommit;
    this.#watching = watchCheckout(place);
    const commit = this.#commit;
    if (mayWrite(this.#child.charter)) noteBegun(this.#owner, this.#owner.nextRun, this.#child);
    else await this.#owner.reviewers.line.add(() => this.#beginReview(commit));
    await this.#watching;
    return { cwd: worktree.cwd, worktree, notes: saved ? [reviewNotice(name, saved)] : [] };
  }

  /** What is on disk is what the child examines, and it can have moved on from the result. */
  async #beginReview(commit: string): Promise<void> {
    const owner = this.#owner;
    const { atWork } = owner.reviewers;
    const { tree, changed } = await worktreeChanges(owner.place, commit);
    if (atWork.size === 0) this.#roster.change(owner, { treeBeforeReview: tree });
    atWork.add(this.#child.name);
    this.#examinedTree = owner.facts.treeBeforeReview ?? tree;
    this.#changedBefore = changed;
  }

  async save(ended: Parameters<Workplace["save"]>[0]): Promise<Saved> {
    const owner = this.#owner;
    const commit = this.#commit;
    if (!commit || owner.worktree !== "ready") return {};
    try {
      const watching = this.#watching?.then((watch) => watch.finish());
      const [found, watched] = await allEnded([
        mayWrite(this.#child.charter)
          ? this.#endWriting(commit, runEnding(this.#child.name, ended), watching)
          : owner.reviewers.line.add(() => this.#endReview(commit)),
        watching,
      ]);
      return {
        reviewed: { name: owner.name, commit, ...found },
        stash: watched?.stash,
        examinedTree: this.#examinedTree,
      };
    } catch (error) {
      return captureFailed(owner, error);
    }
  }

  /** The last reviewer to end takes back what all of them left, since until then another may be using it. */
  async #endReview(commit: string): Promise<Pick<Reviewed, "changed" | "left">> {
    const { place, facts, reviewers } = this.#owner;
    const before = facts.treeBeforeReview;
    reviewers.atWork.delete(this.#child.name);
    const isLast = reviewers.atWork.size === 0;
    try {
      const { tree, changed } = await worktreeChanges(place, commit);
      if (!before || tree === before) return { changed };
      const { changed: paths } = await worktreeChanges(place, before);
      if (!isLast) return { changed: this.#changedBefore ?? listPaths([]), left: { paths } };
      const patchPath = await takeBackChanges(place, facts.run, before);
      return { changed: (await worktreeChanges(place, commit)).changed, left: { paths, patchPath } };
    } finally {
      if (before && isLast) this.#roster.change(this.#owner, { treeBeforeReview: null });
    }
  }

  async #endWriting(
    commit: string,
    ending: RunEnding,
    watching?: Promise<Watched>,
  ): Promise<Pick<Reviewed, "changed" | "saved">> {
    const { place, nextRun, evidence } = this.#owner;
    const { changed } = await worktreeChanges(place, commit);
    if (changed.paths.length > 0) {
      return { changed, saved: await this.#saveAsOwnersResult(ending, (await watching)?.sourceChanges) };
    }
    evidence.setEnding(nextRun, undefined);
    return { changed };
  }

  async #saveAsOwnersResult(ending: RunEnding, sourceChanges = NOT_WATCHED): Promise<Reviewed["saved"]> {
    const owner = this.#owner;
    const run = owner.nextRun;
    const captured = await capture(owner, run, { author: this.#child });
    const artifacts = { ...captured, sourceChanges, ...(await updateForecast(owner, this.#roster)) };
    const text = `${this.#child.name} changed this worktree, and its changes were saved as this result.`;
    const result = writeResult(owner, run, text, { status: "completed", usage: NO_USAGE, artifacts });
    this.#roster.record({ kind: "amended", name: owner.name, result, ending });
    return { run, commit: captured.commit, patchPath: captured.patchPath };
  }
}
