import { NO_USAGE, type Reviewed } from "../contract/results.ts";
import { reviewNotice } from "../text/child-notices.ts";
import { worktreeChanges } from "../workspace/capture.ts";
import { watchCheckout } from "../workspace/source-changes.ts";
import { openWorktree } from "../workspace/worktree/worktree.ts";
import { type Child, mayWrite } from "./child.ts";
import { writeResult } from "./result.ts";
import type { Roster } from "./roster.ts";
import { capture, captureFailed, updateForecast } from "./work-state.ts";
import { NOT_WATCHED, type Saved, type Site, type Workplace } from "./workplace.ts";

/** One run of a child in the worktree of another. */
export class TargetWorktree implements Workplace {
  readonly #child: Child;
  readonly #owner: Child;
  readonly #roster: Roster;
  #watching?: ReturnType<typeof watchCheckout>;
  #examinedTree?: string;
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
    // What is on disk is what the child examines, and it can have moved on from the result.
    this.#examinedTree = (await worktreeChanges(place, this.#commit)).tree;
    await this.#watching;
    return { cwd: worktree.cwd, worktree, notes: saved ? [reviewNotice(name, saved)] : [] };
  }

  async save(): Promise<Saved> {
    const owner = this.#owner;
    const commit = this.#commit;
    if (!commit || owner.worktree !== "ready") return {};
    try {
      const [{ changed }, watched] = await Promise.all([
        worktreeChanges(owner.place, commit),
        this.#watching?.then((watch) => watch.finish()),
      ]);
      const reviewed: Reviewed = { name: owner.name, commit, changed };
      if (changed.paths.length > 0 && mayWrite(this.#child.charter)) {
        reviewed.saved = await this.#saveAsOwnersResult(watched?.sourceChanges);
      }
      return { reviewed, stash: watched?.stash, examinedTree: this.#examinedTree };
    } catch (error) {
      return captureFailed(owner, error);
    }
  }

  async #saveAsOwnersResult(sourceChanges = NOT_WATCHED): Promise<Reviewed["saved"]> {
    const owner = this.#owner;
    const run = owner.facts.run + 1;
    const captured = await capture(owner, run, { author: this.#child });
    const artifacts = { ...captured, sourceChanges, ...(await updateForecast(owner, this.#roster)) };
    const text = `${this.#child.name} changed this worktree, and its changes were saved as this result.`;
    const result = writeResult(owner, run, text, { status: "completed", usage: NO_USAGE, artifacts });
    this.#roster.record({ kind: "amended", name: owner.name, result });
    return { run, commit: captured.commit, patchPath: captured.patchPath };
  }
}
