// What a worktree's submodule began with. The record lies in the submodule's own git directory, and goes with it.
import { readdirSync } from "node:fs";
import { join, resolve } from "node:path";
import * as v from "valibot";
import { connect } from "../../git/copy-repository.ts";
import { toText } from "../../git/git-path.ts";
import { type Change, isSubmodule } from "../../git/objects.ts";
import type { Repo } from "../../git/repo.ts";
import { commitId, objectId, safePath, time } from "../../git/schemas.ts";
import { included } from "../../results/worktree-record.ts";
import { exists, isFile, isFolder, statOf } from "../../system/file-stats.ts";
import { readTextIfPresent, writeWhole } from "../../system/files.ts";
import { readJsonRecord } from "../../system/json-record.ts";

const VERSION = 1;
const schema = v.object({
  /** From the top of the working tree around it. */
  path: safePath,
  head: commitId,
  /** The snapshot of its files, with the user's uncommitted work. */
  base: commitId,
  /** What the user's refs named. */
  tips: v.array(objectId),
  /** What the user had staged and `base` lacks, each as `stagedLine` gives it. */
  staged: v.array(v.string()),
  included,
  /** The times between which its files were put in place. */
  registeredAt: time,
  filledAt: time,
});

export type SubmoduleStart = v.InferOutput<typeof schema>;

const startFile = (gitDir: string): string => join(gitDir, "pi-crews-start.json");

/** `undefined` for a submodule that git set up in the worktree. */
export const readStart = (gitDir: string): Promise<SubmoduleStart | undefined> =>
  readJsonRecord(startFile(gitDir), { version: VERSION, schema });

export const writeStart = (gitDir: string, start: SubmoduleStart): Promise<void> =>
  writeWhole(startFile(gitDir), JSON.stringify({ ...start, version: VERSION }));

/** A line for `git update-index --index-info`. */
export const stagedLine = ({ path, after }: Pick<Change, "path" | "after">, nullId = ""): string =>
  `${after?.mode.toString(8) ?? 0} ${after?.id ?? nullId}\t${path}`;

export const modulesFolder = ({ gitDir }: Pick<Repo, "gitDir">): string => join(gitDir, "modules");

/** The git directories of a working tree's own submodules. A submodule's name may hold slashes. */
export function submoduleGitDirs(repo: Pick<Repo, "gitDir">, folder = modulesFolder(repo)): string[] {
  if (!isFolder(statOf(folder).mode)) return [];
  if (isFile(statOf(join(folder, "HEAD")).mode)) return [folder];
  return readdirSync(folder).flatMap((name) => submoduleGitDirs(repo, join(folder, name)));
}

/** The git directory that a submodule's folder names in its `.git` file. */
export async function gitDirOf(folder: string): Promise<string | undefined> {
  const file = join(folder, ".git");
  const target = isFile(statOf(file).mode) && (await readTextIfPresent(file))?.match(/^gitdir: (.+)/)?.[1];
  return target ? resolve(folder, target) : undefined;
}

/**
 * Leaves out the submodules that still stand on the commit they were given. One can differ from the base all the same,
 * as after a refresh that had to leave it alone, and a result must not seem to take the user's update back.
 */
export async function withoutUnmoved({ top }: Repo, changes: Change[]): Promise<Change[]> {
  const unmoved = new Set<Change>();
  for (const change of changes.filter(({ before, after }) => isSubmodule(before) && isSubmodule(after))) {
    const gitDir = await gitDirOf(join(top, toText(change.path)));
    if (gitDir && (await readStart(gitDir))?.head === change.after?.id) unmoved.add(change);
  }
  return unmoved.size === 0 ? changes : changes.filter((change) => !unmoved.has(change));
}

/** Mends the pointers between submodules and their git directories, after a move of the worktree or of the project. */
export async function mendSubmodules(around: { top: string; gitDir: string }): Promise<void> {
  for (const gitDir of submoduleGitDirs(around)) {
    const start = await readStart(gitDir);
    if (!start) continue;
    const top = join(around.top, toText(start.path));
    const named = await gitDirOf(top);
    if (named && (named === gitDir || !exists(named))) await connect({ top, gitDir });
    await mendSubmodules({ top, gitDir });
  }
}
