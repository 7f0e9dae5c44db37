// Changes files in a working tree that someone else may be using. Nothing is overwritten unless it is still as it was
// seen, nothing is written through a link, and each file changes in one step.
import { chmodSync, mkdirSync, type PathLike, readdirSync, renameSync, unlinkSync } from "node:fs";
import { rm, rmdir, unlink } from "node:fs/promises";
import { EngineError } from "../../errors.ts";
import { type GitPath, lowerCase, nameOf, onDisk, parentOf, toText, upwardsFrom, within } from "../../git/git-path.ts";
import { forEachYielding } from "../../system/async.ts";
import { crashPoint } from "../../system/crash-points.ts";
import { ABSENT, type FileStat, isFolder, sameStat, statOf } from "../../system/file-stats.ts";
import { unlessGone } from "../../system/files.ts";
import { copyItem } from "./file-io.ts";
import type { Destination } from "./own-writes.ts";

/** The stat data of some paths, as they were when the engine looked. */
export type Seen = Map<GitPath, FileStat>;
export type Folder = { path: GitPath; mode?: number };

/** Replaces what was `seen` at a path with a copy of `source`, or deletes it if there is none. `mode` replaces the source's permissions. */
export type Edit = { path: GitPath; seen: FileStat; source?: PathLike; mode?: number };

/** The writes that take a working tree from one state to another. */
export type Update = {
  edits: Edit[];
  /** These are removed only if the edits leave them empty. */
  oldFolders: Folder[];
  newFolders: Folder[];
};

/** A file is written under this name beside its place, and then renamed: its source may be on another disk. */
export const DRAFT_NAME = ".pi-crews-draft";

export const permissionsOf = (mode: number): number => mode & 0o7777;
export const foldersAbove = (path: GitPath): GitPath[] => [...upwardsFrom(parentOf(path))].reverse();

/** The outermost ancestor of a path that is not a folder: a file, a link, or nothing at all. */
export function firstNonFolderAncestor(top: string, path: GitPath): { path: GitPath; mode: number } | undefined {
  for (const above of foldersAbove(path)) {
    const { mode } = statOf(onDisk(top, above));
    if (!isFolder(mode)) return { path: above, mode };
  }
  return undefined;
}

/** The stat data of a path. One that lies behind a link counts as absent. */
export const lookAt = (top: string, path: GitPath): FileStat =>
  firstNonFolderAncestor(top, path) ? ABSENT : statOf(onDisk(top, path));

export async function lookAtAll(top: string, paths: GitPath[]): Promise<Seen> {
  const seen: Seen = new Map();
  await forEachYielding(paths, (path) => seen.set(path, lookAt(top, path)));
  // Where the file system ignores case, both names of a file that is renamed from "a" to "A" seem to exist.
  const spellings = Map.groupBy(seen.keys(), lowerCase);
  for (const path of spellings.values().flatMap((group) => (group.length > 1 ? group : []))) {
    if (seen.get(path)?.mode && !isSpeltSo(top, path)) seen.set(path, ABSENT);
  }
  return seen;
}

function isSpeltSo(top: string, path: GitPath): boolean {
  return upwardsFrom(path).every((part) => readdirSync(onDisk(top, parentOf(part)), "latin1").includes(nameOf(part)));
}

/**
 * Where the file system ignores case, the folder "A" that new files go into may exist as "a", which the update leaves.
 * This renames it. Gives all such folders that exist now, in lower case.
 */
function respellFolders(top: string, { edits, oldFolders, newFolders }: Update): Set<string> {
  const moving = new Set([...oldFolders, ...newFolders].map(({ path }) => lowerCase(path)));
  const needed = new Set(edits.flatMap(({ path, source }) => (source && moving.size > 0 ? foldersAbove(path) : [])));
  const staying = new Set<string>();
  for (const folder of needed) {
    if (!moving.has(lowerCase(folder)) || !isFolder(lookAt(top, folder).mode)) continue;
    const siblings = readdirSync(onDisk(top, parentOf(folder)), "latin1").map((name) => within(parentOf(folder), name));
    const spellings = siblings.filter((path) => lowerCase(path) === lowerCase(folder));
    if (spellings.length !== 1) continue;
    if (spellings[0] !== folder) respell(top, spellings[0], folder);
    staying.add(lowerCase(folder));
  }
  return staying;
}

/** Some file systems see one folder under both names and do nothing, so there it goes by way of a third. */
function respell(top: string, from: GitPath, to: GitPath): void {
  renameSync(onDisk(top, from), onDisk(top, to));
  if (isSpeltSo(top, to)) return;
  const between = onDisk(top, `${to}${DRAFT_NAME}` as GitPath);
  renameSync(onDisk(top, from), between);
  renameSync(between, onDisk(top, to));
}

const changedMeanwhile = (folder: string, path: GitPath): EngineError =>
  new EngineError({ reason: "changed-meanwhile", folder, path: toText(path) });

/** Makes an update. `done` gains each path as it is changed, so that a caller knows how far a failed one came. */
export async function writeUpdate(
  { top, ownWrites }: Destination,
  plan: Update,
  done = new Set<GitPath>(),
): Promise<void> {
  const unlinked = new Set<number>();
  // This is synchronous, so that as little time as possible lies between the look and the write.
  const change = ({ path, seen }: Edit, step: (target: PathLike) => void): void => {
    const now = lookAt(top, path);
    const expected = isFolder(seen.mode) ? ABSENT : seen;
    // Replacing one name of a hard-linked file gives its other names a new change time.
    const ctimeMs = unlinked.has(now.ino) ? expected.ctimeMs : now.ctimeMs;
    if (!sameStat({ ...now, ctimeMs }, expected)) throw changedMeanwhile(top, path);
    step(onDisk(top, path));
    for (const list of ownWrites) list.note(path, { before: now, after: lookAt(top, path) });
    unlinked.add(now.ino);
    done.add(path);
    crashPoint("update:changed");
  };

  await forEachYielding(plan.edits, async (edit) => edit.source || change(edit, unlinkSync));
  const staying = respellFolders(top, plan);
  const byDepth = (one: Folder, other: Folder): number => one.path.length - other.path.length;
  for (const { path } of plan.oldFolders.toSorted(byDepth).reverse()) {
    // A folder that is not empty stays. If a file must take its place, that file's own check says so.
    if (!staying.has(lowerCase(path)) && isFolder(lookAt(top, path).mode))
      await rmdir(onDisk(top, path)).catch(() => {});
  }
  await forEachYielding(plan.newFolders.toSorted(byDepth), (folder) => makeFolder(top, folder));
  await forEachYielding(plan.edits, async (edit) => {
    if (!edit.source) return;
    const draft = draftBeside(top, edit.path);
    try {
      await copyItem(edit.source, draft);
      if (edit.mode !== undefined) chmodSync(draft, edit.mode);
      crashPoint("update:drafted");
      change(edit, (target) => renameSync(draft, target));
    } catch (error) {
      await rm(draft, { force: true });
      throw error;
    }
  });
}

function makeFolder(top: string, { path, mode }: Folder): void {
  if (firstNonFolderAncestor(top, path) || statOf(onDisk(top, path)).mode !== 0) return;
  mkdirSync(onDisk(top, path));
  if (mode !== undefined) chmodSync(onDisk(top, path), mode);
  crashPoint("update:folder-made");
}

function draftBeside(top: string, path: GitPath): PathLike {
  if (firstNonFolderAncestor(top, path)) {
    for (const folder of foldersAbove(path)) makeFolder(top, { path: folder });
    const inTheWay = firstNonFolderAncestor(top, path);
    if (inTheWay) throw changedMeanwhile(top, inTheWay.path);
  }
  return onDisk(top, within(parentOf(path), DRAFT_NAME));
}

/** Deletes the draft that a crash may have left beside one of these paths. */
export async function clearDrafts(top: string, paths: GitPath[]): Promise<void> {
  for (const folder of new Set(paths.map(parentOf))) {
    const draft = within(folder, DRAFT_NAME);
    if (!firstNonFolderAncestor(top, draft)) await unlessGone(unlink(onDisk(top, draft)));
  }
}
