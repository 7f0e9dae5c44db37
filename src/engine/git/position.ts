// Where the user stands in a repository: on which commit and branch, and in which operation.
import { join } from "node:path";
import { exists } from "../system/file-stats.ts";
import { readTextIfPresent } from "../system/files.ts";
import type { CommitId } from "./objects.ts";
import { type StartedOperation, startedOperations } from "./operations.ts";
import type { Repo } from "./repo.ts";
import { gitLines } from "./run.ts";

/** `head` is unset before the first commit, and `branch` while `HEAD` is detached. */
export type Position = { head?: CommitId; branch?: string; operations: StartedOperation[] };

export async function positionOf(repo: Repo): Promise<Position> {
  return { head: repo.head, branch: await branchOf(repo), operations: startedOperations(repo) };
}

/** A rebase detaches `HEAD`, but the user is still at work on the branch that it will return to. */
async function branchOf(repo: Repo): Promise<string | undefined> {
  const read = (name: string) => readTextIfPresent(join(repo.gitDir, name));
  const head = exists(join(repo.gitDir, "reftable"))
    ? (await gitLines(repo, ["symbolic-ref", "--quiet", "HEAD"], { expectedExits: [0, 1] }))[0]
    : await read("HEAD");
  const nameIn = (text = "") => /refs\/heads\/(.+)/.exec(text)?.[1];
  return nameIn(head) ?? nameIn(await read("rebase-merge/head-name")) ?? nameIn(await read("rebase-apply/head-name"));
}
