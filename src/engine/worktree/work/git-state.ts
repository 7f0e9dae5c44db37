// Sets a worktree's `HEAD` and index without touching its files, and saves them around a review that must leave no trace.

import { cp, readFile, rename, rm, stat } from "node:fs/promises";
import { join } from "node:path";
import * as v from "valibot";
import { type GitPath, nulTerminated } from "../../git/git-path.ts";
import { indexPath } from "../../git/index-file.ts";
import type { CommitId } from "../../git/objects.ts";
import { operationsUnderWay } from "../../git/operations.ts";
import { positionOf } from "../../git/position.ts";
import type { Repo } from "../../git/repo.ts";
import { gitLines, runGit } from "../../git/run.ts";
import { commitId } from "../../git/schemas.ts";
import { OPERATIONS } from "../../outcomes.ts";
import type { WorktreeContext } from "../../results/context.ts";
import { allOrThrow } from "../../system/async.ts";
import { unlessGone, writeDurably, writeWhole } from "../../system/files.ts";
import { readJsonRecord } from "../../system/json-record.ts";
import { openReadyWorktree } from "./registration.ts";

/** The message of the reflog entry with which `HEAD` is put back. */
export const RETURN_ENTRY = "pi-crews: back after a review";

const VERSION = 1;
const schema = v.object({
  head: v.optional(commitId),
  branch: v.optional(v.string()),
  operations: v.array(v.picklist(OPERATIONS)),
});
/** Git trusts the entries that are older than the index file, so that must not get a later time. */
const SAME_TIMES = { preserveTimestamps: true };

const savedFolder = ({ gitDir }: Repo): string => join(gitDir, "pi-crews-saved");

export async function saveGitState(child: WorktreeContext): Promise<void> {
  const { worktree } = await openReadyWorktree(child);
  const [{ head, branch }, operations] = await allOrThrow([positionOf(worktree), operationsUnderWay(worktree)]);
  await unlessGone(cp(indexPath(worktree), join(savedFolder(worktree), "index"), SAME_TIMES));
  await writeWhole(
    join(savedFolder(worktree), "state.json"),
    JSON.stringify({ version: VERSION, head, branch, operations }),
  );
}

/** Ends the operations that began since, and touches no file. Commits that were made meanwhile stay in the reflog. */
export async function restoreGitState(child: WorktreeContext): Promise<void> {
  const { worktree } = await openReadyWorktree(child);
  const folder = savedFolder(worktree);
  const saved = await readJsonRecord(join(folder, "state.json"), { version: VERSION, schema });
  if (!saved) return;
  await moveHead(worktree, saved, RETURN_ENTRY);
  await unlessGone(rename(join(folder, "index"), indexPath(worktree)));
  await rm(folder, { recursive: true });
}

/**
 * Ends the operations that `to` lacks, and moves `HEAD` without touching a file. Branches belong to the user too, so
 * none is moved: `HEAD` returns to one only if that is still at its commit, and free. Says whether it has.
 */
export async function moveHead(worktree: Repo, to: v.InferOutput<typeof schema>, message: string): Promise<boolean> {
  for (const operation of await operationsUnderWay(worktree)) {
    if (!to.operations.includes(operation))
      await runGit(worktree, operation === "bisect" ? ["bisect", "reset", "HEAD"] : [operation, "--quit"]);
  }
  const now = await positionOf(worktree);
  if (now.head === to.head && now.branch === to.branch) return true;
  if (to.head) await detachHead(worktree, to.head, message);
  if (!to.branch || to.operations.length > 0) return false;
  const ref = `refs/heads/${to.branch}`;
  const [tip] = await gitLines(worktree, ["for-each-ref", "--format=%(refname) %(objectname) %(worktreepath)", ref]);
  const isFree = tip === (to.head && `${ref} ${to.head} `);
  if (isFree) await runGit(worktree, ["symbolic-ref", "HEAD", ref]);
  return isFree;
}

export async function detachHead(worktree: Repo, commit: CommitId, message: string): Promise<void> {
  await runGit(worktree, ["update-ref", "--no-deref", "-m", message, "HEAD", commit]);
}

export async function resetIndex(worktree: Repo, commit: CommitId): Promise<void> {
  await runGit(worktree, ["read-tree", "--reset", "--no-recurse-submodules", commit]);
}

/** Copies the index between two folders, if there is one. It keeps its time, since git trusts the entries older than that. */
export async function copyIndex(from: string, to: string): Promise<void> {
  const times = await unlessGone(stat(join(from, "index")));
  if (!times) return;
  await writeDurably(join(to, "index"), async (draft) => {
    await draft.writeFile(await readFile(join(from, "index")));
    await draft.utimes(times.atime, times.mtime);
  });
}

/** Has the index name these files without their content, even those that a rule ignores. */
export async function addWithIntent(worktree: Repo, paths: GitPath[]): Promise<void> {
  if (paths.length === 0) return;
  const options = ["--intent-to-add", "--force", "--sparse", "--pathspec-from-file=-", "--pathspec-file-nul"];
  await runGit(worktree, ["--literal-pathspecs", "add", ...options], { input: nulTerminated(paths) });
}
