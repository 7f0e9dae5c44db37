import type { Treeish } from "../git/diff.ts";
import { type Difference, differenceOf } from "../git/merge.ts";
import { EMPTY_TREE } from "../git/objects.ts";
import type { Repo } from "../git/repo.ts";
import { usersHead, type WorktreeRecord } from "./worktree-record.ts";

/** The two comparisons that one worktree's captures, forecasts and applies all ask for. The last of each is kept. */
export class Differences {
  readonly #known = new Map<"result" | "uncommitted", { trees: string; difference: Difference }>();

  /** What a result changes. */
  ofResult(repo: Repo, from: Treeish, to: Treeish): Promise<Difference> {
    return this.#compare("result", repo, from, to);
  }

  /** The user's uncommitted work in the base. */
  uncommitted(repo: Repo, record: WorktreeRecord): Promise<Difference> {
    return this.#compare("uncommitted", repo, usersHead(record) ?? EMPTY_TREE[repo.format], record.base);
  }

  async #compare(kind: "result" | "uncommitted", repo: Repo, from: Treeish, to: Treeish): Promise<Difference> {
    const [trees, known] = [`${from} ${to}`, this.#known.get(kind)];
    if (known?.trees === trees) return known.difference;
    const difference = await differenceOf(repo, from, to);
    this.#known.set(kind, { trees, difference });
    return difference;
  }
}
