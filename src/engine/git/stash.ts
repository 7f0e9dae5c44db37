import { join } from "node:path";
import { exists } from "../system/file-stats.ts";
import { diffTrees } from "./diff.ts";
import type { GitPath } from "./git-path.ts";
import { type CommitId, EMPTY_TREE } from "./objects.ts";
import type { Repo } from "./repo.ts";
import { gitLines } from "./run.ts";

/** The parents are the `HEAD` that it was made on, its index and, if it took any, its untracked files. */
type StashEntry = { id: CommitId; parents: CommitId[]; message: string };

export async function listStash(repo: Repo): Promise<StashEntry[]> {
  if (!["logs/refs/stash", "reftable"].some((name) => exists(join(repo.commonDir, name)))) return [];
  const args = ["log", "--walk-reflogs", "--no-show-signature", "--format=%H %P%x00%gs", "refs/stash", "--"];
  // Git fails if there is no stash.
  return (await gitLines(repo, args, { expectedExits: [0, 128] })).map((line) => {
    const [commits, message] = line.split("\0");
    const [id, ...parents] = commits.split(" ") as CommitId[];
    return { id, parents, message };
  });
}

/** What a stash entry took out of the working tree: for each of its commits, the paths that it holds. */
export async function stashedFiles(
  repo: Repo,
  { id, parents: [head, , untracked] }: StashEntry,
): Promise<Map<CommitId, GitPath[]>> {
  const files = new Map([[id, await diffTrees(repo, head, id)]]);
  if (untracked) files.set(untracked, await diffTrees(repo, EMPTY_TREE[repo.format], untracked));
  return new Map([...files].map(([commit, changes]) => [commit, changes.map(({ path }) => path)]));
}
