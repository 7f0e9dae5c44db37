// A worktree's entry under `.git/worktrees`: making it, telling that it is ours, and taking it out.
import { hash } from "node:crypto";
import { rmSync, writeFileSync } from "node:fs";
import { realpath, rm, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import PQueue from "p-queue";
import { EngineError } from "../../errors.ts";
import { type CommitId, isObjectId } from "../../git/objects.ts";
import { resolveNames } from "../../git/refs.ts";
import type { Repo } from "../../git/repo.ts";
import { inGitDir, runGit } from "../../git/run.ts";
import type { OpenWorktree, WorktreeContext } from "../../results/context.ts";
import { requireRecord, type WorktreeRecord } from "../../results/worktree-record.ts";
import { registeringFolder } from "../../storage.ts";
import { exists, isFolder, statOf } from "../../system/file-stats.ts";
import { readTextIfPresent } from "../../system/files.ts";
import { withQueuedLock } from "../../system/lock.ts";
import { processWide } from "../../system/process-wide.ts";
import {
  belongsTo,
  entriesOf,
  folderOfEntry,
  placeOf,
  pointerIn,
  withRealParent,
  worktreePath,
} from "../place/locate.ts";
import { lastKnownState, refillEntry } from "./pruned-entry.ts";
import { mendSubmodules } from "./submodule-start.ts";

const queues = processWide("worktree-queues", () => new Map<string, PQueue>());

/** Git does not lock its list of worktrees, so a command can read another's half-written entry. */
export async function withWorktreeList<T>(
  checkout: Repo,
  child: WorktreeContext,
  signal: AbortSignal | undefined,
  work: () => Promise<T>,
): Promise<T> {
  const gitDir = await realpath(checkout.commonDir);
  const queue = queues.get(gitDir) ?? new PQueue({ concurrency: 1 });
  queues.set(gitDir, queue);
  const lock = join(child.checkout.locks, `${hash("sha1", gitDir)}.lock`);
  return withQueuedLock(queue, lock, signal, work);
}

type NewEntry = { path: string; gitDir: string; head: CommitId; fill?: () => Promise<void> };

/**
 * Makes the entry `gitDir` for the folder at `path`, whose `.git` file names it already. Git names an entry after its
 * folder and takes only an empty one, so it is given one in the records. The entry is aimed at `path` last.
 */
async function addEntry(checkout: Repo, child: WorktreeContext, { path, gitDir, head, fill }: NewEntry): Promise<void> {
  const standIn = join(registeringFolder(child), basename(gitDir));
  // The proof reads the reflog, so there must be one. Relative paths would make the repository one libgit2 cannot open.
  const config = { "core.logAllRefUpdates": "true", "worktree.useRelativePaths": "false" };
  const clear = (): void => {
    for (const folder of [gitDir, dirname(standIn)]) rmSync(folder, { recursive: true, force: true });
  };
  const add = async (): Promise<void> => {
    clear();
    const args = ["worktree", "add", "--quiet", "--no-checkout", "--detach", standIn, head];
    await runGit({ top: checkout.top }, args, { config });
  };
  try {
    // `git gc` takes no turn, and can prune the new entry's folder while it is still empty. Git then takes all back.
    await add().catch(add);
    await fill?.();
    writeFileSync(join(gitDir, "gitdir"), `${join(path, ".git")}\n`);
  } catch (error) {
    clear();
    throw error;
  }
  rmSync(dirname(standIn), { recursive: true });
}

export function register(checkout: Repo, child: WorktreeContext, entry: NewEntry, signal?: AbortSignal): Promise<void> {
  return withWorktreeList(checkout, child, signal, () => addEntry(checkout, child, entry));
}

/** Like `findGitDir`, and registers a worktree again whose entry git has pruned. */
export async function findOrRestoreGitDir(
  checkout: Repo,
  child: WorktreeContext,
  record: WorktreeRecord | undefined,
): Promise<string | undefined> {
  const found = await findGitDir(checkout, child, record?.registration);
  if (found || !record?.registration) return found;
  const path = withRealParent(worktreePath(child));
  const gitDir = entryPath(checkout, record.registration);
  const named = pointerIn(join(path, ".git"));
  if (!named || !isFolder(statOf(path).mode) || !belongsTo(path, record.registration)) return undefined;
  const repository = dirname(dirname(named));
  // While the repository that it names exists, a copy of that one has no claim to it.
  if (repository !== checkout.commonDir && exists(repository)) return undefined;
  const state = await lastKnownState(checkout, record);
  if (!state) return undefined;
  const fill = () => refillEntry(checkout, { ...checkout, top: path, gitDir, head: state.head }, record, state.files);
  await withWorktreeList(checkout, child, undefined, async () => {
    const unfinished = folderOfEntry(gitDir) === withRealParent(join(registeringFolder(child), basename(gitDir)));
    if (!exists(gitDir) || unfinished) await addEntry(checkout, child, { path, gitDir, head: state.head, fill });
  });
  return findGitDir(checkout, child, record.registration);
}

export const entryPath = ({ commonDir }: Repo, registration: string): string =>
  join(commonDir, "worktrees", registration);

/** False once git has begun to delete the entry. */
export const isWhole = (gitDir: string): boolean =>
  ["gitdir", "HEAD", "commondir", "index"].every((name) => exists(join(gitDir, name)));

/** For a worktree whose folder is not in its place. Git then checks only that it is not locked. */
export async function unregister(checkout: Repo, { top, gitDir }: Repo): Promise<void> {
  try {
    await runGit({ top: checkout.top }, ["worktree", "remove", top]);
  } catch (error) {
    if (isWhole(gitDir) || exists(join(gitDir, "locked"))) throw error;
    // Git agreed, and then met a file that `git gc` had just put there. The entry cannot be had back.
    await rm(gitDir, { recursive: true, force: true, maxRetries: 3 });
  }
}

/** Deletes entries that git may have left half made or half deleted, which its own commands then stumble over. */
export async function eraseRegistration(checkout: Repo, child: WorktreeContext): Promise<void> {
  const { registration } = placeOf(child);
  const entries = registration ? [entryPath(checkout, registration)] : entriesFor(checkout, child);
  if (!entries.some((gitDir) => exists(gitDir))) return;
  await withWorktreeList(checkout, child, undefined, async () => {
    for (const gitDir of entries) await rm(gitDir, { recursive: true, force: true });
  });
}

function entriesFor({ commonDir }: Repo, child: WorktreeContext): string[] {
  const path = withRealParent(worktreePath(child));
  return entriesOf(commonDir).filter((gitDir) => folderOfEntry(gitDir) === path);
}

/** The worktree's git directory in this repository, if it has one. Mends the pointers after a move of either side. */
export async function findGitDir(
  checkout: Repo,
  child: WorktreeContext,
  recorded?: string,
): Promise<string | undefined> {
  const { path, root, registration = recorded } = placeOf(child);
  const gitDir = registration ? entryPath(checkout, registration) : entriesFor(checkout, child)[0];
  if (!gitDir) return undefined;
  const gitFile = join(withRealParent(path), ".git");
  const [back, forth] = [pointerIn(join(gitDir, "gitdir")), pointerIn(gitFile)];
  const named = belongsTo(path, basename(gitDir));
  if (root && forth && !named) return undefined;
  const sameWorktree = root ? named : back?.endsWith(`/${child.sessionId}/${child.name}/worktree/.git`);
  const moved = back && sameWorktree && !exists(back);
  if (back !== gitFile && !moved) return undefined;
  // A copy of the project has this entry too, but the worktree belongs to the original.
  if (forth && forth !== gitDir && exists(forth)) return undefined;
  if (back !== gitFile) await writeFile(join(gitDir, "gitdir"), `${gitFile}\n`);
  if (forth && forth !== gitDir) await writeFile(gitFile, `gitdir: ${gitDir}\n`);
  if (back !== gitFile || (forth && forth !== gitDir)) await mendSubmodules({ top: dirname(gitFile), gitDir });
  return gitDir;
}

export async function worktreeRepo(checkout: Repo, child: WorktreeContext, gitDir: string): Promise<Repo> {
  const detached = (await readTextIfPresent(join(gitDir, "HEAD")))?.trim() ?? "";
  const head = isObjectId(detached) ? detached : (await resolveNames(inGitDir(gitDir), ["HEAD"]))[0];
  return {
    ...checkout,
    top: withRealParent(worktreePath(child)),
    gitDir,
    head: head as CommitId | undefined,
    sparse: true,
  };
}

export function notOurs(child: WorktreeContext): EngineError {
  return new EngineError({ reason: "not-our-worktree", path: worktreePath(child) });
}

/** Opens a worktree that is ready for work. */
export async function openReadyWorktree(child: WorktreeContext): Promise<OpenWorktree> {
  const [checkout, record] = await Promise.all([child.checkout.open(), requireRecord(child)]);
  const { mode } = statOf(worktreePath(child));
  if (record.state !== "ready" || mode === 0) {
    throw new EngineError({
      reason: "worktree-removed",
      address: child.address,
      everMade: record.state !== "reserved",
    });
  }
  const gitDir = isFolder(mode) && (await findOrRestoreGitDir(checkout, child, record));
  if (!gitDir) throw notOurs(child);
  return { checkout, record, files: child.files, worktree: await worktreeRepo(checkout, child, gitDir) };
}
