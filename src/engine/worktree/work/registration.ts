// A worktree's entry under `.git/worktrees`: making it, telling that it is ours, and taking it out.
import { hash } from "node:crypto";
import { readdir, realpath, rm, writeFile } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import PQueue from "p-queue";
import { EngineError } from "../../errors.ts";
import { type CommitId, isObjectId } from "../../git/objects.ts";
import { resolveNames } from "../../git/refs.ts";
import type { Repo } from "../../git/repo.ts";
import { runGit } from "../../git/run.ts";
import type { OpenWorktree, WorktreeContext } from "../../results/context.ts";
import { requireRecord } from "../../results/worktree-record.ts";
import { worktreePath } from "../../storage.ts";
import { exists, isFile, isFolder, statOf } from "../../system/file-stats.ts";
import { readTextIfPresent, unlessGone } from "../../system/files.ts";
import { withQueuedLock } from "../../system/lock.ts";
import { processWide } from "../../system/process-wide.ts";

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

/** The worktree's path as git records it. A link in the worktree's own place is not followed. */
export async function realWorktreePath(child: WorktreeContext): Promise<string> {
  return worktreePath({ ...child, folder: (await unlessGone(realpath(child.folder))) ?? child.folder });
}

async function pointerIn(file: string): Promise<string | undefined> {
  if (!isFile(statOf(file).mode)) return undefined;
  const target = (await readTextIfPresent(file))?.replace(/^gitdir: /, "").trimEnd();
  if (!target) return undefined;
  const path = resolve(dirname(file), target);
  return join((await unlessGone(realpath(dirname(path)))) ?? dirname(path), basename(path));
}

/** Makes the entry and an empty folder. Gives the entry's git directory. */
export async function register(
  checkout: Repo,
  child: WorktreeContext,
  base: CommitId,
  signal?: AbortSignal,
): Promise<string> {
  const path = await realWorktreePath(child);
  // The proof reads the reflog, so there must be one. Relative paths would make the repository one libgit2 cannot open.
  const config = { "core.logAllRefUpdates": "true", "worktree.useRelativePaths": "false" };
  const add = (): Promise<unknown> =>
    runGit({ top: checkout.top }, ["worktree", "add", "--quiet", "--no-checkout", "--detach", path, base], { config });
  // `git gc` takes no turn, and can prune the new entry's folder while it is still empty. Git then takes all back.
  await withWorktreeList(checkout, child, signal, () => add().catch(add));
  return (await pointerIn(join(path, ".git"))) as string;
}

/** False once git has begun to delete the entry. */
export const isWhole = (gitDir: string): boolean =>
  ["gitdir", "HEAD", "commondir", "index"].every((name) => exists(join(gitDir, name)));

/** For a worktree whose folder is not in its place. Git then checks only that it is not locked. */
export async function unregister(checkout: Repo, child: WorktreeContext, gitDir: string): Promise<void> {
  try {
    await runGit({ top: checkout.top }, ["worktree", "remove", await realWorktreePath(child)]);
  } catch (error) {
    if (isWhole(gitDir) || exists(join(gitDir, "locked"))) throw error;
    // Git agreed, and then met a file that `git gc` had just put there. The entry cannot be had back.
    await rm(gitDir, { recursive: true, force: true, maxRetries: 3 });
  }
}

/** Deletes entries that git may have left half made or half deleted, which its own commands then stumble over. */
export async function eraseRegistration(checkout: Repo, child: WorktreeContext): Promise<void> {
  const find = async (): Promise<string[]> => [
    ...(await entriesFor(checkout, child)),
    ...(await halfCreatedEntries(checkout)),
  ];
  if ((await find()).length === 0) return;
  await withWorktreeList(checkout, child, undefined, async () => {
    for (const gitDir of await find()) await rm(gitDir, { recursive: true, force: true });
  });
}

async function allEntries({ commonDir }: Repo): Promise<string[]> {
  const list = join(commonDir, "worktrees");
  return ((await unlessGone(readdir(list))) ?? []).map((name) => join(list, name));
}

/** Git locks a new entry first, so it never prunes one that it was killed in before it wrote whose it is. */
async function halfCreatedEntries(checkout: Repo): Promise<string[]> {
  const found: string[] = [];
  for (const gitDir of await allEntries(checkout)) {
    if (!/^worktree\d*$/.test(basename(gitDir)) || statOf(join(gitDir, "gitdir")).size > 0) continue;
    const names = await unlessGone(readdir(gitDir));
    if (names?.every((name) => name === "locked" || name === "gitdir")) found.push(gitDir);
  }
  return found;
}

async function entriesFor(checkout: Repo, child: WorktreeContext): Promise<string[]> {
  const gitDirs = await allEntries(checkout);
  const targets = await Promise.all(gitDirs.map((gitDir) => pointerIn(join(gitDir, "gitdir"))));
  const ours = join(await realWorktreePath(child), ".git");
  return gitDirs.filter((_, n) => targets[n] === ours);
}

/** The worktree's git directory in this repository, if it has one. Mends the pointers after a move of either side. */
export async function findGitDir(
  checkout: Repo,
  child: WorktreeContext,
  registration?: string,
): Promise<string | undefined> {
  const gitDir = registration
    ? join(checkout.commonDir, "worktrees", registration)
    : (await entriesFor(checkout, child))[0];
  if (!gitDir) return undefined;
  const gitFile = join(await realWorktreePath(child), ".git");
  const [back, forth] = await Promise.all([pointerIn(join(gitDir, "gitdir")), pointerIn(gitFile)]);
  const recordsMoved = back?.endsWith(`/${child.sessionId}/${child.name}/worktree/.git`) && !exists(back);
  if (back !== gitFile && !recordsMoved) return undefined;
  // A copy of the project has this entry too, but the worktree belongs to the original.
  if (forth && forth !== gitDir && exists(forth)) return undefined;
  if (back !== gitFile) await writeFile(join(gitDir, "gitdir"), `${gitFile}\n`);
  if (forth && forth !== gitDir) await writeFile(gitFile, `gitdir: ${gitDir}\n`);
  return gitDir;
}

export async function worktreeRepo(checkout: Repo, child: WorktreeContext, gitDir: string): Promise<Repo> {
  const detached = (await readTextIfPresent(join(gitDir, "HEAD")))?.trim() ?? "";
  const head = isObjectId(detached) ? detached : (await resolveNames({ top: gitDir, gitDir }, ["HEAD"]))[0];
  return { ...checkout, top: await realWorktreePath(child), gitDir, head: head as CommitId | undefined, sparse: true };
}

export function notOurs(child: WorktreeContext): EngineError {
  return new EngineError({ reason: "not-our-worktree", path: worktreePath(child) });
}

/** Opens a worktree that is ready for work. */
export async function openReadyWorktree(child: WorktreeContext): Promise<OpenWorktree> {
  const [checkout, record] = await Promise.all([child.checkout.open(), requireRecord(child)]);
  if (record.state !== "ready" || !exists(worktreePath(child))) {
    throw new EngineError({
      reason: "worktree-removed",
      address: child.address,
      everMade: record.state !== "reserved",
    });
  }
  const gitDir = isFolder(statOf(worktreePath(child)).mode) && (await findGitDir(checkout, child, record.registration));
  if (!gitDir) throw notOurs(child);
  return { checkout, record, files: child.files, worktree: await worktreeRepo(checkout, child, gitDir) };
}
