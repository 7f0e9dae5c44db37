// Saves a worktree's `HEAD` and index, and puts them back, around a visit by someone who must leave no trace.
import { cp, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import * as v from "valibot";
import { indexPath } from "../../git/index-file.ts";
import { operationsUnderWay } from "../../git/operations.ts";
import { positionOf } from "../../git/position.ts";
import { resolveNames } from "../../git/refs.ts";
import type { Repo } from "../../git/repo.ts";
import { runGit } from "../../git/run.ts";
import { commitId } from "../../git/schemas.ts";
import { OPERATIONS } from "../../outcomes.ts";
import type { WorktreeContext } from "../../results/context.ts";
import { allOrThrow } from "../../system/async.ts";
import { unlessGone, writeWhole } from "../../system/files.ts";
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
  for (const operation of await operationsUnderWay(worktree)) {
    if (!saved.operations.includes(operation))
      await runGit(worktree, operation === "bisect" ? ["bisect", "reset", "HEAD"] : [operation, "--quit"]);
  }
  const now = await positionOf(worktree);
  if (saved.head && now.head !== saved.head)
    await runGit(worktree, ["update-ref", "--no-deref", "-m", RETURN_ENTRY, "HEAD", saved.head]);
  if (saved.branch && saved.operations.length === 0 && (now.head !== saved.head || now.branch !== saved.branch)) {
    const [tip] = await resolveNames(worktree, [`refs/heads/${saved.branch}`]);
    if (tip === saved.head) await runGit(worktree, ["symbolic-ref", "HEAD", `refs/heads/${saved.branch}`]);
  }
  await unlessGone(rename(join(folder, "index"), indexPath(worktree)));
  await rm(folder, { recursive: true });
}
