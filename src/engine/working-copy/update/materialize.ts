// Turns changes between trees into a rewrite of files. Git writes the new files into a folder of ours, so that filters
// apply. In place, it would overwrite ignored files, change every line ending and reset permissions.
import { chmodSync, createReadStream, symlinkSync, unlinkSync } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { EngineError } from "../../errors.ts";
import type { FilterOptions } from "../../git/filters.ts";
import { bytesOf, type GitPath, isSafePath, onDisk, parentOf, toGitPath, toText } from "../../git/git-path.ts";
import { type Change, type Entry, isSubmodule, MODE, sameEntry } from "../../git/objects.ts";
import type { Repo } from "../../git/repo.ts";
import type { Obstacle } from "../../outcomes.ts";
import { forEachYielding } from "../../system/async.ts";
import { ABSENT, isFile, isLink, statOf } from "../../system/file-stats.ts";
import { withScratch } from "../../system/files.ts";
import { type Collisions, findCollisions, folderAt, isFileOrLink } from "./collisions.ts";
import { LARGEST_TEXT_BYTES, readBytes } from "./file-io.ts";
import { keepLineEndings } from "./line-endings.ts";
import type { KeptContent } from "./unstored-bytes.ts";
import { checkOutBefore, checkOutUnderNewRules } from "./versions.ts";
import { type Edit, foldersAbove, lookAtAll, permissionsOf, type Rewrite, type Seen } from "./write.ts";

const ATTEMPTS = 3;

/** The bytes of a file, where they are not what git writes for its blob. A text has one character per byte. */
export type Content = { copy: string | Buffer } | { text: string };

/** `notWritten` are the files that do not get the bytes which the result keeps for them. */
type Bytes = Pick<KeptContent, "modes" | "links"> & { contents: Map<GitPath, Content>; notWritten: GitPath[] };

/** Changes, and what they meet on disk. */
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

/**
 * `decide` scans the working tree and says what must change. The files to replace are looked at before that scan,
 * so that any edit which the scan did not see shows when they are written. If `expected` misses one, it runs again.
 */
export async function checkDiskAround<T extends { changes: Change[] }>(
  repo: Repo,
  expected: Change[],
  decide: () => Promise<T>,
): Promise<T & { diskCheck: DiskCheck }> {
  let changes = expected;
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    const earlier = await lookAtChanges(repo, changes);
    const decided = await decide();
    changes = decided.changes;
    const existing = changes.filter(({ before }) => before);
    if (!existing.every(({ path }) => earlier.has(path))) continue;
    const seen = await lookAtChanges(repo, changes);
    for (const { path } of existing) seen.set(path, earlier.get(path) ?? ABSENT);
    return { ...decided, diskCheck: await checkDisk(repo, changes, seen) };
  }
  throw new EngineError({ reason: "changed-meanwhile", folder: repo.top });
}

function lookAtChanges(repo: Repo, changes: Change[]): Promise<Seen> {
  refuseUnsafePaths(repo, changes);
  const paths = changes.map(({ path }) => path);
  return lookAtAll(repo.top, paths);
}

async function checkDisk(repo: Repo, changes: Change[], seen: Seen): Promise<DiskCheck> {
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

/** Writes the new files under `folder`, exactly as they will lie in the working tree. */
export async function materialize(
  repo: Repo,
  diskCheck: DiskCheck,
  folder: string,
  options: FilterOptions,
): Promise<Rewrite> {
  const { changes, seen, collisions, bytes } = diskCheck;
  const fromBlobs = changes.filter(({ path }) => !bytes.contents.has(path));
  await checkOutUnderNewRules(repo, fromBlobs, folder, options);
  await writeBytes(repo, diskCheck, folder);
  const edited = changes.filter(
    ({ path, after }) => after && isFile(seen.get(path)?.mode ?? 0) && isFile(statOf(onDisk(folder, path)).mode),
  );
  const merged = edited.filter(({ path, before, after }) => !bytes.contents.has(path) && !sameEntry(before, after));
  await restoreLineEndings(repo, merged, folder, options);
  await forEachYielding(edited, ({ path, before, after }) =>
    chmodSync(onDisk(folder, path), permissionsAfter(seen.get(path)?.mode ?? 0, before, after)),
  );

  const edits = changes.map(
    ({ path, after }): Edit => ({ path, seen: seen.get(path) ?? ABSENT, source: after && onDisk(folder, path) }),
  );
  // Like git, leave no empty folder behind, but for the one that the user stands in.
  const standingIn = foldersAbove(toGitPath(`${repo.subfolder}.`));
  const needed = new Set([...standingIn, ...edits.flatMap(({ path, source }) => (source ? foldersAbove(path) : []))]);
  const emptied = new Set(edits.flatMap(({ path, source }) => (source ? [] : foldersAbove(path)))).difference(needed);
  const oldFolders = [...collisions.displaced, ...emptied.values().map((path) => folderAt(repo.top, path))];
  return { edits, oldFolders, newFolders: collisions.missing };
}

async function writeBytes(repo: Repo, { changes, bytes }: DiskCheck, folder: string): Promise<void> {
  const { contents, modes, links } = bytes;
  if (contents.size + modes.length + links.length === 0) return;
  const changeAt = new Map(changes.map((change) => [change.path, change]));
  for (const [path, content] of contents) {
    const [file, mode] = [onDisk(folder, path), changeAt.get(path)?.after?.mode === MODE.executable ? 0o777 : 0o666];
    await mkdir(onDisk(folder, parentOf(path)), { recursive: true });
    // Not a copy, which would have the permissions of its source in place of git's.
    await writeFile(file, "text" in content ? bytesOf(content.text) : createReadStream(content.copy), { mode });
  }
  await forEachYielding(modes, ({ path, mode }) => {
    const staged = changeAt.has(path) ? statOf(onDisk(folder, path)).mode : 0;
    if (isFile(staged)) chmodSync(onDisk(folder, path), staged & mode);
  });
  await forEachYielding(links, ({ path, id, target }) => {
    const link = onDisk(folder, path);
    if (changeAt.get(path)?.after?.id !== id || !isLink(statOf(link).mode)) return;
    unlinkSync(link);
    symlinkSync(bytesOf(toGitPath(repo.top) + target), link);
  });
}

/** A file too large to be read as text gets the line endings that git gives it. */
async function restoreLineEndings(repo: Repo, edited: Change[], staged: string, options: FilterOptions): Promise<void> {
  const read = async (root: string, path: GitPath) => (await readBytes(onDisk(root, path))).toString("latin1");
  const withCrlf: Change[] = [];
  for (const change of edited) {
    const [own, next] = [repo.top, staged].map((root) => onDisk(root, change.path));
    if ([own, next].some((file) => statOf(file).size > LARGEST_TEXT_BYTES)) continue;
    if ((await readBytes(own)).includes("\r\n") || (await readBytes(next)).includes("\r\n")) withCrlf.push(change);
  }
  if (withCrlf.length === 0) return;
  await withScratch(async (old) => {
    await checkOutBefore(repo, withCrlf, old, options);
    for (const { path } of withCrlf) {
      const [onDiskNow, before, after] = await Promise.all([repo.top, old, staged].map((root) => read(root, path)));
      await writeFile(onDisk(staged, path), keepLineEndings(onDiskNow, before, after), "latin1");
    }
  });
}

/** The file's own permissions, with the executable bits changed only if the change asks for it. */
function permissionsAfter(mode: number, before: Entry | undefined, after: Entry | undefined): number {
  const own = permissionsOf(mode);
  if (before?.mode === after?.mode) return own;
  return after?.mode === MODE.executable ? own | ((own & 0o444) >> 2) : own & ~0o111;
}
