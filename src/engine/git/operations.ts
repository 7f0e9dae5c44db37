// The git commands that can stop halfway, and the traces by which they show in a git directory.
import { join } from "node:path";
import type { Operation } from "../outcomes.ts";
import { exists, statOf } from "../system/file-stats.ts";
import { resolveNames } from "./refs.ts";
import type { Repo } from "./repo.ts";
import { inGitDir } from "./run.ts";

/** Refs beside `HEAD` that name a commit. With reftable most are not files, so git is asked for them. */
const SPECIAL_HEADS: Record<string, Operation | undefined> = {
  // After the reflog expired, this can be the last name of a commit.
  ORIG_HEAD: undefined,
  MERGE_AUTOSTASH: "merge",
  MERGE_HEAD: "merge",
  CHERRY_PICK_HEAD: "cherry-pick",
  REVERT_HEAD: "revert",
};

/** Git writes each of these once, when the operation begins. */
const START_FILES: Record<string, Operation> = {
  MERGE_HEAD: "merge",
  "rebase-merge/head-name": "rebase",
  "rebase-apply/rebasing": "rebase",
  "rebase-apply/applying": "am",
  BISECT_START: "bisect",
};

const STATE_FOLDERS: Record<string, Operation> = { "rebase-merge": "rebase", sequencer: "cherry-pick" };

/** The commit of each special head that exists. */
export async function readSpecialHeads(
  { gitDir }: Repo,
  among = Object.keys(SPECIAL_HEADS),
): Promise<Map<string, string>> {
  const names = among.filter((name) => exists(join(gitDir, name)) || exists(join(gitDir, "reftable")));
  const ids = await resolveNames(inGitDir(gitDir), names);
  return new Map(ids.flatMap((id, n) => (id ? [[names[n], id]] : [])));
}

/** The operations that have stopped halfway. A caller that has read the special heads passes them in. */
export async function operationsUnderWay(repo: Repo, heads?: Map<string, string>): Promise<Operation[]> {
  const ofOperations = Object.keys(SPECIAL_HEADS).filter((name) => SPECIAL_HEADS[name]);
  const named = [...(heads ?? (await readSpecialHeads(repo, ofOperations))).keys()];
  const onDisk = Object.entries({ ...START_FILES, ...STATE_FOLDERS }).filter(([name]) =>
    exists(join(repo.gitDir, name)),
  );
  return [...new Set([...onDisk.map(([, operation]) => operation), ...named.flatMap((n) => SPECIAL_HEADS[n] ?? [])])];
}

export type StartedOperation = { operation: Operation; startedAt: number };

/** Each merge, rebase, `am` and bisect under way, with the time that tells it from a later one. */
export function startedOperations({ gitDir }: Repo): StartedOperation[] {
  return Object.entries(START_FILES).flatMap(([name, operation]) => {
    const { mode, mtimeMs } = statOf(join(gitDir, name));
    return mode === 0 ? [] : { operation, startedAt: mtimeMs };
  });
}
