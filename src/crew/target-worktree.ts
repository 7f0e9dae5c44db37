import { NO_USAGE, type Reviewed } from "../contract/results.ts";
import {
  type Checkout,
  type CheckoutChanges,
  type LeasedWorktree,
  listPaths,
  type Paths,
  type RunEnding,
  type SharedStateWatch,
  type Watch,
} from "../engine/index.ts";
import { reviewNotice } from "../text/child-notices.ts";
import { type Child, mayWrite } from "./child.ts";
import { runEnding } from "./evidence-log.ts";
import { writeResult } from "./result.ts";
import type { Roster } from "./roster.ts";
import {
  artifactsOf,
  captureFailed,
  type PreparedEnvironment,
  type RunEnvironment,
  type Saved,
  type WorktreeServices,
} from "./run-environment.ts";
import { finishSharedState } from "./shared-state.ts";

/** One run of a child in the worktree of another. */
export class TargetWorktree implements RunEnvironment {
  readonly #child: Child;
  readonly #owner: Child;
  readonly #roster: Roster;
  readonly #checkout: Checkout;
  readonly #lease: LeasedWorktree;
  #watch?: Watch;
  #sharedState?: SharedStateWatch;
  #examinedTree?: string;
  #changedBefore?: Paths;
  /** The owner's latest result. A run that was lost has no `prepare`, so this is known without it. */
  #commit?: string;

  constructor(child: Child, owner: Child, { roster, checkout, lease }: WorktreeServices) {
    this.#child = child;
    this.#owner = owner;
    this.#roster = roster;
    this.#checkout = checkout;
    this.#lease = lease;
    this.#commit = owner.saved?.commit;
  }

  async prepare(): Promise<PreparedEnvironment> {
    const owner = this.#owner;
    const worktree = await this.#lease.open();
    const latest = await owner.worktree.results.latest().catch(() => undefined);
    const commit = latest?.commit ?? worktree.baseCommit;
    this.#commit = commit;
    this.#watch = this.#checkout.watch();
    const { aroundCommand } = this.#watchSharedState();
    if (mayWrite(this.#child.definition)) owner.evidence.noteBegun(owner.nextRun, this.#child.name);
    else await owner.reviewers.line.add(() => this.#beginReview(commit));
    await this.#watch.started;
    return { cwd: worktree.cwd, worktree, notes: latest ? [reviewNotice(owner.name, latest)] : [], aroundCommand };
  }

  #watchSharedState(): SharedStateWatch {
    const { worktree, state } = this.#child;
    this.#sharedState ??= this.#checkout.watchSharedState(worktree, state.run, this.#owner.worktree);
    return this.#sharedState;
  }

  /** What is on disk is what the child examines, and it can have moved on from the result. */
  async #beginReview(commit: string): Promise<void> {
    const owner = this.#owner;
    const { atWork } = owner.reviewers;
    const { tree, changed } = await this.#lease.changes(commit);
    if (atWork.size === 0) {
      await this.#lease.saveGitState();
      this.#roster.change(owner, { treeBeforeReview: tree });
    }
    atWork.add(this.#child.name);
    this.#examinedTree = owner.state.treeBeforeReview ?? tree;
    this.#changedBefore = changed;
  }

  async save(ended: Parameters<RunEnvironment["save"]>[0]): Promise<Saved> {
    const shared = await finishSharedState(this.#child, this.#watchSharedState());
    return { ...(await this.#saveFiles(ended).finally(() => this.#watch?.close())), ...shared };
  }

  async #saveFiles(ended: Parameters<RunEnvironment["save"]>[0]): Promise<Saved> {
    const owner = this.#owner;
    const commit = this.#commit;
    if (!commit || owner.worktree.state !== "ready") return {};
    try {
      const { changes, ...found } = mayWrite(this.#child.definition)
        ? await this.#endWriting(commit, runEnding(this.#child.name, ended))
        : { ...(await owner.reviewers.line.add(() => this.#endReview(commit))), changes: await this.#watch?.finish() };
      return {
        reviewed: { name: owner.name, commit, ...found },
        stash: changes?.stash,
        examinedTree: this.#examinedTree,
      };
    } catch (error) {
      return captureFailed(owner.worktree, error);
    }
  }

  /** The last reviewer to end takes back what all of them left, since until then another may be using it. */
  async #endReview(commit: string): Promise<Pick<Reviewed, "changed" | "left">> {
    const { state, reviewers } = this.#owner;
    const before = state.treeBeforeReview;
    reviewers.atWork.delete(this.#child.name);
    const isLast = reviewers.atWork.size === 0;
    try {
      const { tree, changed } = await this.#lease.changes(commit);
      if (!before || tree === before) return { changed };
      const { changed: paths } = await this.#lease.changes(before);
      if (!isLast) return { changed: this.#changedBefore ?? listPaths([]), left: { paths } };
      const patchPath = await this.#lease.takeBack(state.run, before);
      return { changed: (await this.#lease.changes(commit)).changed, left: { paths, patchPath } };
    } finally {
      if (before && isLast) {
        await this.#lease.restoreGitState();
        this.#roster.change(this.#owner, { treeBeforeReview: null });
      }
    }
  }

  /** What the child changed becomes the owner's next result. */
  async #endWriting(
    commit: string,
    ending: RunEnding,
  ): Promise<Pick<Reviewed, "changed" | "saved"> & { changes?: CheckoutChanges }> {
    const owner = this.#owner;
    const run = owner.nextRun;
    const { changed } = await this.#lease.changes(commit);
    if (changed.paths.length === 0) {
      owner.evidence.setEnding(run, undefined);
      return { changed, changes: await this.#watch?.finish() };
    }
    const { agent, task } = this.#child.definition;
    const among = { watch: this.#watch, others: this.#roster.worktrees };
    const finished = await this.#checkout.finishRun(this.#lease, { run, agent, task }, among);
    const artifacts = artifactsOf(finished);
    const text = `${this.#child.name} changed this worktree, and its changes were saved as this result.`;
    const result = writeResult(owner, run, text, { status: "completed", usage: NO_USAGE, artifacts });
    this.#roster.record({ kind: "amended", name: owner.name, result, ending });
    return {
      changed,
      changes: finished.changes,
      saved: { run, commit: artifacts.commit, patchPath: artifacts.patchPath },
    };
  }
}
