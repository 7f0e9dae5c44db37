// Moves what a removal sets aside from the worktree to its records, which may lie on another disk.
import { chmodSync, mkdirSync, readlinkSync, renameSync } from "node:fs";
import { EngineError } from "../../errors.ts";
import { type GitPath, onDisk, parentOf, toText, upwardsFrom } from "../../git/git-path.ts";
import { packPaths } from "../../git/path-list.ts";
import { arrivingFolder, type ChildFolder, leftoversFolder } from "../../storage.ts";
import { forEachYielding } from "../../system/async.ts";
import { crashPoint } from "../../system/crash-points.ts";
import { codeOf, exists, isFile, isFolder, isLink, modeAt, statOf } from "../../system/file-stats.ts";
import { digestOf, flushToDisk } from "../../system/files.ts";
import { copyAll, walk } from "../../working-copy/copy/copier.ts";
import { makeWritable } from "../../working-copy/copy/copy-jobs.ts";
import { deleteFolder } from "../../working-copy/copy/trash.ts";
import { statAll } from "../../working-copy/scan/stats.ts";

/** Once it has returned, `source` may be deleted. After a crash or a failure it can be run again. */
export async function moveLeftovers(child: ChildFolder, source: string, paths: GitPath[]): Promise<void> {
  const [target, arriving] = [leftoversFolder(child), arrivingFolder(child)];
  const move = (from: string, path: GitPath): void => {
    mkdirSync(onDisk(target, parentOf(path)), { recursive: true });
    for (const touched of [parentOf(path), path]) makeWritable(from, touched);
    renameSync(onDisk(from, path), onDisk(target, path));
    crashPoint("removal:left-over");
  };
  const onOtherDisk: GitPath[] = [];
  await forEachYielding(paths, (path) => {
    try {
      if (exists(onDisk(source, path))) move(source, path);
    } catch (error) {
      if (codeOf(error) !== "EXDEV") throw error;
      onOtherDisk.push(path);
    }
  });
  if (onOtherDisk.length === 0) return;

  // A path that an earlier attempt has put in place is whole.
  const toCopy = onOtherDisk.filter((path) => !exists(onDisk(target, path)));
  await deleteFolder(arriving);
  try {
    await copyVerified(source, arriving, toCopy);
    await forEachYielding(toCopy, (path) => exists(onDisk(arriving, path)) && move(arriving, path));
    const folders = new Set(onOtherDisk.flatMap((path) => [...upwardsFrom(parentOf(path))]));
    await flushToDisk([child.folder, target, ...folders.values().map((folder) => onDisk(target, folder))]);
  } finally {
    await deleteFolder(arriving);
  }
}

/** Copies these paths with all below them, flushes the copies and compares them. Sockets and pipes hold no data. */
async function copyVerified(source: string, target: string, paths: GitPath[]): Promise<void> {
  let all = paths;
  const folders = paths.filter((path) => isFolder(statOf(onDisk(source, path)).mode));
  for await (const found of walk(source, folders)) all = all.concat(found.folders, found.others);
  const list = packPaths(all);
  const stats = await statAll(source, list);
  const changed = new Set(await copyAll({ source, target, list, stats, latestMs: Number.POSITIVE_INFINITY }, {}));
  const stored = all.filter((_, row) => isFile(modeAt(stats, row)) || isFolder(modeAt(stats, row)));
  await flushToDisk(stored.map((path) => onDisk(target, path)));
  for (const [row, path] of all.entries()) {
    const [mode, original, copy] = [modeAt(stats, row), onDisk(source, path), onDisk(target, path)];
    const read = (file: string | Buffer) =>
      isFile(mode) ? digestOf(file) : isLink(mode) && readlinkSync(file, "latin1");
    if (changed.has(row) || (await read(original)) !== (await read(copy)))
      throw new EngineError({ reason: "leftover-differs", path: toText(path), folder: source });
    if (isFolder(mode)) chmodSync(copy, mode | 0o700);
  }
}
