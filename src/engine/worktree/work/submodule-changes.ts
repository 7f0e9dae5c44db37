// Tells which of a worktree's submodules hold work: in their files, their index or their commits.
import { join, relative } from "node:path";
import { failedFor } from "../../errors.ts";
import { entryAt } from "../../git/entry-table.ts";
import { type GitPath, isText, toGitPath, toText, within } from "../../git/git-path.ts";
import type { CommitId, ObjectId } from "../../git/objects.ts";
import { operationsUnderWay, readSpecialHeads } from "../../git/operations.ts";
import { PathReader } from "../../git/path-list.ts";
import { resolveNames } from "../../git/refs.ts";
import type { Repo } from "../../git/repo.ts";
import { asLines, gitLines, inGitDir } from "../../git/run.ts";
import type { OpenWorktree } from "../../results/context.ts";
import { type Included, NOTHING_INCLUDED } from "../../results/worktree-record.ts";
import { allOrThrow, type OperationOptions } from "../../system/async.ts";
import { exists, statOf } from "../../system/file-stats.ts";
import { readTextIfPresent } from "../../system/files.ts";
import { mapInLanes } from "../../system/pool.ts";
import { type Indexed, readIndexed, stagedChanges, unmergedPaths } from "../../working-copy/scan/indexed.ts";
import type { ScanResult } from "../../working-copy/scan/scan.ts";
import { findUnstored } from "../../working-copy/update/unstored-bytes.ts";
import { WorkingCopy } from "../../working-copy/working-copy.ts";
import { ignoredWork } from "./ignored.ts";
import { readWorktree, type WorktreeScan } from "./reading.ts";
import {
  gitDirOf,
  modulesFolder,
  readStart,
  type SubmoduleStart,
  stagedLine,
  submoduleGitDirs,
} from "./submodule-start.ts";

/** A submodule that holds no work. `path` is from the top of the worktree. */
export type UnchangedSubmodule = { path: GitPath; scanned: ScanResult; included: Included };

export type SubmoduleChanges = {
  /** The outermost submodules with work in them, and those of which that cannot be told. */
  changed: GitPath[];
  /** All others that have files, nested ones too. */
  unchanged: UnchangedSubmodule[];
};

type Options = OperationOptions & { exact?: boolean };

/** `found` is unset if the worktree's folder is gone. Nothing is written, so no secret is stored. */
export async function findSubmoduleChanges(
  opened: OpenWorktree,
  found: WorktreeScan | undefined,
  options: Options = {},
): Promise<SubmoduleChanges> {
  const { worktree } = opened;
  const all: SubmoduleChanges = { changed: [], unchanged: [] };
  const folderless = new Set(submoduleGitDirs(worktree));
  const judge = async (path: GitPath): Promise<void> => {
    folderless.delete((await gitDirOf(join(worktree.top, toText(path)))) ?? "");
    const unchanged = await scanIfUnchanged(opened, path, { ...options, gitlink: gitlinkAt(found, path) });
    if (unchanged) all.unchanged.push(...unchanged);
    else all.changed.push(path);
  };
  await mapInLanes(found?.submodules ?? [], judge, options.signal);
  // After `git submodule deinit` the folder is empty, and the submodule's commits are still here.
  for (const gitDir of folderless) {
    if (!(await unlessGitFails(isUnusedGitDir(worktree, gitDir), options)))
      all.changed.push(toGitPath(relative(modulesFolder(worktree), gitDir)));
  }
  return { ...all, changed: [...new Set(all.changed)].sort() };
}

/** The commit that the base has for a submodule. */
function gitlinkAt(found: WorktreeScan | undefined, path: GitPath): ObjectId | undefined {
  if (!found) return undefined;
  const { table, staged } = found.scanned.cache;
  return (staged.has(path) ? staged.get(path) : entryAt(table, new PathReader(table).find(path)))?.id;
}

/** A submodule that git cannot read counts as work. */
function unlessGitFails<T>(reading: Promise<T>, { signal }: OperationOptions): Promise<T | undefined> {
  return reading.catch((error) => {
    signal?.throwIfAborted();
    if (failedFor(error, "no-git")) throw error;
    return undefined;
  });
}

export type OpenSubmodule = OpenWorktree & { start: SubmoduleStart | undefined };

/** A submodule as a worktree of its own, whose base is what it began with. Unset if its repository is not the worktree's. */
export async function openSubmodule(around: OpenWorktree, path: GitPath): Promise<OpenSubmodule | undefined> {
  const folder = join(around.worktree.top, toText(path));
  if (!isText(path) || !(await gitDirOf(folder))?.startsWith(`${modulesFolder(around.worktree)}/`)) return undefined;
  const files = new WorkingCopy(() => folder, around.files.locks);
  const repo = await files.open();
  const start = await readStart(repo.gitDir);
  if (repo.top !== folder || !repo.head) return undefined;
  const { base = repo.head, registeredAt, filledAt } = start ?? {};
  const included = { ...(start?.included ?? NOTHING_INCLUDED), setUpAt: around.record.included.setUpAt };
  const record = { ...around.record, base, included, registeredAt, filledAt, secrets: [], results: [] };
  const checkout = { ...around.checkout, top: join(around.checkout.top, toText(path)) };
  return { checkout, worktree: { ...repo, sparse: true }, record, files, start };
}

/** The scans of a submodule and of those in it, or `undefined` if any of them holds work. */
export function scanIfUnchanged(
  around: OpenWorktree,
  path: GitPath,
  { gitlink, exact, signal }: Options & { gitlink?: ObjectId },
): Promise<UnchangedSubmodule[] | undefined> {
  const scan = async (): Promise<UnchangedSubmodule[] | undefined> => {
    const opened = await openSubmodule(around, path);
    if (!opened || (opened.start && opened.start.head !== opened.worktree.head)) return undefined;
    const [found, ownHistory] = await allOrThrow([
      readWorktree(opened, { exact, signal }),
      hasOwnHistory(opened.worktree, opened.start, gitlink),
    ]);
    const { scanned, changes, heldBack, foreign } = found;
    if (ownHistory || changes.length + heldBack.length + foreign.length > 0) return undefined;
    if (hasOwnStaged(scanned.cache, opened.start)) return undefined;
    const [unstored, nested] = await allOrThrow([
      findUnstored(opened, found, { signal }),
      findSubmoduleChanges(opened, found, { exact, signal }),
    ]);
    if (unstored.files.length + nested.changed.length > 0) return undefined;
    const inside = nested.unchanged.map((each) => ({ ...each, path: within(path, each.path) }));
    return [{ path, scanned, included: opened.record.included }, ...inside];
  };
  return unlessGitFails(scan(), { signal });
}

/** Whether the git directory of a submodule without files holds no work. */
async function isUnusedGitDir(around: Repo, gitDir: string): Promise<boolean> {
  const location = inGitDir(gitDir);
  const [start, [head]] = await allOrThrow([readStart(gitDir), resolveNames(location, ["HEAD"])]);
  const repo = { ...around, ...location, commonDir: gitDir, head: head as CommitId | undefined };
  if (hasOwnStaged(await readIndexed(repo, start?.base ?? repo.head), start) || (await hasOwnHistory(repo, start)))
    return false;
  return (await allOrThrow(submoduleGitDirs(repo).map((inner) => isUnusedGitDir(repo, inner)))).every(Boolean);
}

function hasOwnStaged(indexed: Indexed, start: SubmoduleStart | undefined): boolean {
  const users = new Set(start?.staged);
  const isOwn = stagedChanges(indexed).some((change) => change.after && !users.has(stagedLine(change)));
  return isOwn || unmergedPaths(indexed).length > 0;
}

/** Whether a ref or a reflog names anything that came neither from the user nor from a remote, or git has work under way. */
async function hasOwnHistory(repo: Repo, start: SubmoduleStart | undefined, gitlink?: ObjectId): Promise<boolean> {
  const heads = await readSpecialHeads(repo);
  if (exists(join(repo.gitDir, "worktrees")) || (await operationsUnderWay(repo, heads)).length > 0) return true;
  const given = [...(start?.tips ?? (await clonedTips(repo))), ...(gitlink ? [gitlink] : [])];
  const args = ["rev-list", "--objects", "--ignore-missing", "--all", "--reflog", "--stdin", "--not", "--remotes"];
  const input = asLines([...heads.values(), ...given.map((id) => `^${id}`)]);
  return (await gitLines(repo, args, { input })).length > 0;
}

/** What `git clone` fetched, tags on no branch included. It packs those refs, and then writes the remote's `HEAD`. */
async function clonedTips({ gitDir }: Repo): Promise<ObjectId[]> {
  const packed = join(gitDir, "packed-refs");
  if (statOf(packed).mtimeMs > statOf(join(gitDir, "refs/remotes/origin/HEAD")).mtimeMs) return [];
  return (await readTextIfPresent(packed))?.match(/^[0-9a-f]{40,}/gm) ?? [];
}

/** The ignored files that were written in these submodules, from the top of the worktree. */
export async function ignoredInSubmodules(submodules: UnchangedSubmodule[]): Promise<GitPath[]> {
  const found: GitPath[][] = [];
  for (const { path, scanned, included } of submodules)
    found.push((await ignoredWork(scanned, included)).map((inner) => within(path, inner)));
  return found.flat();
}
