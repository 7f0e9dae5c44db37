// `git worktree prune` deletes the entry of a worktree whose disk is not mounted. The files survive that, and their
// `HEAD` and index are made again from the latest result.
import { rm, symlink, utimes } from "node:fs/promises";
import { join } from "node:path";
import { type GitPath, nulFields, nulTerminated, onDisk, toGitPath, toText } from "../../git/git-path.ts";
import { PLAIN_INDEX } from "../../git/index-file.ts";
import { type CommitId, MODE } from "../../git/objects.ts";
import { resolveNames } from "../../git/refs.ts";
import type { Repo } from "../../git/repo.ts";
import { runGit } from "../../git/run.ts";
import type { WorktreeRecord } from "../../results/worktree-record.ts";
import { exists } from "../../system/file-stats.ts";
import { noteSecrets } from "./secret-copies.ts";
import { gitDirOf } from "./submodule-start.ts";

/** `HEAD` at the latest capture, and the commit of the files then. `undefined` if this repository lacks the base. */
export async function lastKnownState(
  checkout: Repo,
  { base, results }: WorktreeRecord,
): Promise<{ head: CommitId; files: CommitId } | undefined> {
  const latest = results.findLast((result) => result.base === base);
  // A result has the child's own `HEAD` as its second parent, and the commit of its files has it as the first.
  const names = latest?.filesCommit
    ? [`${latest.filesCommit}^`, latest.filesCommit]
    : latest && [`${latest.commit}^2`, latest.commit];
  const [held, head = base, files = base] = await resolveNames(checkout, [base, ...(names ?? [])]);
  return held ? { head: head as CommitId, files: files as CommitId } : undefined;
}

/** git-crypt looks for its key in the worktree's own git directory, so the child's git would fail without this. */
export async function linkFilterKeys(checkout: Repo, { gitDir }: Repo): Promise<void> {
  const keys = join(checkout.gitDir, "git-crypt");
  if (exists(keys)) await symlink(keys, join(gitDir, "git-crypt"));
}

/** Gives a new entry an index of `files`, and what else the worktree's first entry held. */
export async function refillEntry(
  checkout: Repo,
  worktree: Repo,
  record: WorktreeRecord,
  files: CommitId,
): Promise<void> {
  await runGit(worktree, ["read-tree", files], { config: PLAIN_INDEX });
  const listed = async (repo: Repo, option: string, prefix = ""): Promise<GitPath[]> =>
    nulFields((await runGit(repo, ["ls-files", "-z", option])).stdout)
      .filter((line) => line.startsWith(prefix))
      .map((line) => line.slice(line.indexOf(option === "-t" ? " " : "\t") + 1) as GitPath);
  // Without their mark, the paths outside a sparse checkout would count as deleted.
  const skipped = new Set(await listed(checkout, "-t", "S"));
  const absent = (await listed(worktree, "-t")).filter(
    (path) => skipped.has(path) && !exists(onDisk(worktree.top, path)),
  );
  const input = nulTerminated(absent);
  await runGit(worktree, ["update-index", "--skip-worktree", "-z", "--stdin"], { input, config: PLAIN_INDEX });
  // The submodules' repositories went with the entry, and a `.git` file that names none fails every `git status`.
  for (const path of await listed(worktree, "--stage", MODE.submodule.toString(8))) {
    const folder = join(worktree.top, toText(path));
    const named = await gitDirOf(folder);
    if (named && !exists(named)) await rm(join(folder, ".git"));
  }
  // Files older than this one count as untouched copies. That time is lost, so from now on none does.
  await utimes(join(worktree.gitDir, "commondir"), 0, 0);
  await linkFilterKeys(checkout, worktree);
  if (record.secrets?.length) await noteSecrets(worktree, record.secrets.map(toGitPath));
}
