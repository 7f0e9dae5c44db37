// Compares the changes that are to be made with what lies on disk, and finds what is in their way.
import { readdirSync } from "node:fs";
import { EngineError } from "../../errors.ts";
import { type GitPath, isSafePath, onDisk, toGitPath, toText, within } from "../../git/git-path.ts";
import { type Change, isSubmodule } from "../../git/objects.ts";
import type { Repo } from "../../git/repo.ts";
import type { Obstacle } from "../../outcomes.ts";
import { forEachYielding } from "../../system/async.ts";
import { ABSENT, isFolder, isLink } from "../../system/file-stats.ts";
import { isFileOrLink } from "./file-io.ts";
import type { KeptContent } from "./unstored-bytes.ts";
import {
  type Folder,
  firstNonFolderAncestor,
  foldersAbove,
  lookAt,
  lookAtAll,
  permissionsOf,
  type Seen,
} from "./write.ts";

const ATTEMPTS = 3;

/** The bytes of a file, where they are not what git writes for its blob. A text has one character per byte. */
export type Content = { copy: string | Buffer } | { text: string };

/** What the new files get beyond their blobs. `notWritten` lists those whose kept bytes cannot be used. */
type Bytes = Pick<KeptContent, "modes" | "links"> & {
  contents: Map<GitPath, Content>;
  notWritten: GitPath[];
  /** Set if a file is not to keep the line endings that it has on disk. */
  exact?: boolean;
};

/** Some changes between trees, with what lies on disk at their paths. */
export type DiskCheck = {
  changes: Change[];
  seen: Seen;
  collisions: Collisions;
  obstacles: Map<Obstacle, GitPath[]>;
  bytes: Bytes;
};

function refuseUnsafePaths(repo: Repo, changes: Change[]): void {
  // The git directory may lie in the working tree under another name.
  const gitDirs = [repo.gitDir, repo.commonDir].map((folder) => toGitPath(`${folder}/`));
  const top = toGitPath(repo.top);
  const unsafe = changes.find(
    ({ path }) => !isSafePath(path) || gitDirs.some((dir) => `${top}/${path}`.startsWith(dir)),
  );
  if (unsafe) throw new EngineError({ reason: "unsafe-path", path: toText(unsafe.path) });
}

/** Checks the disk for the changes that `decide` finds, as `lookAround` saw their files. */
export async function checkDiskAround<T extends { changes: Change[] }>(
  repo: Repo,
  expected: Change[],
  decide: () => Promise<T>,
): Promise<T & { diskCheck: DiskCheck }> {
  const decided = await lookAround(repo, expected, decide);
  return { ...decided, diskCheck: await checkDisk(repo, decided.changes, decided.seen) };
}

/**
 * Looks at the files of the changes that `decide` finds by scanning the working tree. The `expected` ones are looked at
 * before that scan, so that an edit which it missed shows when they are written. If others change too, it runs again.
 */
export async function lookAround<T extends { changes: Change[] }>(
  repo: Repo,
  expected: Change[],
  decide: () => Promise<T>,
): Promise<T & { seen: Seen }> {
  let changes = expected;
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    const earlier = await lookAtChanges(repo, changes);
    const decided = await decide();
    changes = decided.changes;
    const existing = changes.filter(({ before }) => before);
    if (!existing.every(({ path }) => earlier.has(path))) continue;
    const seen = await lookAtChanges(repo, changes);
    for (const { path } of existing) seen.set(path, earlier.get(path) ?? ABSENT);
    return { ...decided, seen };
  }
  throw new EngineError({ reason: "changed-meanwhile", folder: repo.top });
}

function lookAtChanges(repo: Repo, changes: Change[]): Promise<Seen> {
  refuseUnsafePaths(repo, changes);
  const paths = changes.map(({ path }) => path);
  return lookAtAll(repo.top, paths);
}

export async function checkDisk(repo: Repo, changes: Change[], seen: Seen): Promise<DiskCheck> {
  const submodules: GitPath[] = [];
  const notOnDisk: GitPath[] = [];
  const arriving: GitPath[] = [];
  const leaving = new Set<GitPath>();
  for (const { path, before, after } of changes) {
    const isThere = before !== undefined && isFileOrLink(seen.get(path)?.mode ?? 0);
    if (isSubmodule(before) || isSubmodule(after)) submodules.push(path);
    else if (after && !isThere) arriving.push(path);
    else if (!after && isThere) leaving.add(path);
    else if (!after) notOnDisk.push(path);
  }
  const collisions = await findCollisions(repo.top, arriving, leaving, seen);
  const found: [Obstacle, GitPath[]][] = [
    ["in-the-way", collisions.inTheWay],
    ["submodule", submodules],
    ["outside-sparse-checkout", notOnDisk],
  ];
  const bytes: Bytes = { contents: new Map(), modes: [], links: [], notWritten: [] };
  return { changes, seen, collisions, bytes, obstacles: new Map(found.filter(([, paths]) => paths.length > 0)) };
}

/** What stands where new files are to go, and which folders come and go with them. */
export type Collisions = {
  /** The paths that would have to be destroyed. */
  inTheWay: GitPath[];
  /** Those of `inTheWay` that are links with a new file below them. */
  links: GitPath[];
  /** Folders that give way to a file, with the empty ones inside them. */
  displaced: Folder[];
  /** The folders that must be made. */
  missing: Folder[];
};

export const folderAt = (top: string, path: GitPath): Folder => ({ path, mode: permissionsOf(lookAt(top, path).mode) });

/** Finds what is in the way of the new files in `arriving`, once the files in `leaving` have been deleted. */
export async function findCollisions(
  top: string,
  arriving: GitPath[],
  leaving: Set<GitPath>,
  seen: Seen,
): Promise<Collisions> {
  const inTheWay = new Set<GitPath>();
  const links = new Set<GitPath>();
  const missing = new Set<GitPath>();
  const displaced: Folder[] = [];

  const wouldBeEmpty = (folder: GitPath): boolean => {
    displaced.push(folderAt(top, folder));
    return readdirSync(onDisk(top, folder), "latin1")
      .map((name) => within(folder, name))
      .every((path) => leaving.has(path) || (isFolder(lookAt(top, path).mode) && wouldBeEmpty(path)));
  };

  await forEachYielding(arriving, (path) => {
    const above = firstNonFolderAncestor(top, path);
    if (!above) {
      const mode = seen.get(path)?.mode ?? 0;
      if (isFolder(mode) ? !wouldBeEmpty(path) : mode !== 0) inTheWay.add(path);
    } else if (above.mode === 0 || leaving.has(above.path)) {
      for (const folder of foldersAbove(path)) if (folder.length >= above.path.length) missing.add(folder);
    } else {
      inTheWay.add(above.path);
      if (isLink(above.mode)) links.add(above.path);
    }
  });
  return { inTheWay: [...inTheWay], links: [...links], displaced, missing: [...missing].map((path) => ({ path })) };
}
