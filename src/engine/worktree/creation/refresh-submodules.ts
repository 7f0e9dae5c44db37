// Brings a refreshed worktree's submodules to the checkout's. One that holds work is left as it is.
// If this is interrupted, a submodule can only seem changed, and is then kept.

import { readdirSync } from "node:fs";
import { join } from "node:path";
import { failedFor } from "../../errors.ts";
import { copyHead, copyHistory, linkObjects } from "../../git/copy-repository.ts";
import { diffTrees } from "../../git/diff.ts";
import { type GitPath, toText, within } from "../../git/git-path.ts";
import type { OpenWorktree } from "../../results/context.ts";
import type { OperationOptions } from "../../system/async.ts";
import { exists, isFolder, statOf } from "../../system/file-stats.ts";
import { deleteFolder } from "../../working-copy/copy/trash.ts";
import type { Snapshot } from "../../working-copy/snapshot.ts";
import { deleteJournal } from "../../working-copy/update/journal.ts";
import { resetIndex } from "../work/git-state.ts";
import { planMove } from "../work/move.ts";
import { ignoredInSubmodules, type OpenSubmodule, openSubmodule, scanIfUnchanged } from "../work/submodule-changes.ts";
import {
  modulesFolder,
  readStart,
  type SubmoduleStart,
  submoduleGitDirs,
  writeStart,
} from "../work/submodule-start.ts";
import { fillSubmodules, recordStart, type SubmoduleBase, snapshotSubmodules } from "./submodules.ts";

/** Takes the snapshots before a refresh writes anything, so that a refusal leaves the worktree as it was. */
export async function prepareSubmodules(snapshot: Snapshot, { signal }: OperationOptions) {
  const bases = await snapshotSubmodules(snapshot, { signal });
  return (opened: OpenWorktree) => followAll(opened, bases);
}

/** Gives the submodules that changed in the checkout and could not follow. */
async function followAll(around: OpenWorktree, bases: SubmoduleBase[]): Promise<GitPath[]> {
  const { worktree } = around;
  const behind: GitPath[] = [];
  for (const gitDir of submoduleGitDirs(worktree)) {
    const start = await readStart(gitDir);
    if (!start) continue;
    const { path } = start;
    const base = bases.find((each) => each.path === path);
    const opened = await openSubmodule(around, path);
    if (!opened) continue;
    const unchanged = await scanIfUnchanged(around, path, { exact: true });
    if (base && unchanged && (await follow(opened, start, base))) {
      behind.push(...(await followAll(opened, base.submodules)).map((inner) => within(path, inner)));
    } else if (base) {
      if (await offerCommits(opened, start, base)) behind.push(path);
    } else if (!exists(opened.checkout.top)) {
      // The user has removed it.
      if (!unchanged || (await ignoredInSubmodules(unchanged)).length > 0) behind.push(path);
      else for (const folder of [opened.worktree.top, gitDir]) await deleteFolder(folder);
    }
  }
  const isEmpty = (folder: string): boolean => isFolder(statOf(folder).mode) && readdirSync(folder).length === 0;
  const added = bases.filter(
    ({ path, name }) => isEmpty(join(worktree.top, toText(path))) && !exists(join(modulesFolder(worktree), name)),
  );
  await fillSubmodules(worktree, added, [], {});
  return behind;
}

/** Writes only the files that differ, so that build output stays. False if some of that is in the way. */
async function follow(opened: OpenSubmodule, start: SubmoduleStart, base: SubmoduleBase): Promise<boolean> {
  const { worktree: repo, files } = opened;
  const { commit, scanned } = base.snapshot;
  await linkObjects(scanned.repo, repo.gitDir);
  const move = await planMove(opened, async () => ({ tree: commit }), { withBytes: async (same) => same }).catch(
    (error) => (failedFor(error, "in-the-way") ? undefined : Promise.reject(error)),
  );
  if (!move) return false;
  const tips = [...start.tips, ...(await copyHistory(scanned.repo, repo.gitDir))];
  const journal = join(repo.gitDir, "pi-crews-refreshing");
  const { absentRules } = move.found.scanned.cache;
  const stopped = await files.checkOut(repo, move.diskCheck, { journal, submodules: move.submodules, absentRules });
  if (stopped) throw stopped.error;
  await deleteJournal(journal);
  await copyHead(scanned.repo, repo);
  await resetIndex(repo, commit);
  await recordStart(repo, base, { ...start, tips });
  return true;
}

/** Lets `git submodule update` reach the user's new commit without the network. Gives whether the user's side changed. */
async function offerCommits(
  { worktree: repo }: OpenSubmodule,
  start: SubmoduleStart,
  { snapshot: { commit, scanned } }: SubmoduleBase,
): Promise<boolean> {
  await linkObjects(scanned.repo, repo.gitDir);
  await writeStart(repo.gitDir, { ...start, tips: [...new Set([...start.tips, commit])] });
  return scanned.repo.head !== start.head || (await diffTrees(repo, start.base, commit)).length > 0;
}
