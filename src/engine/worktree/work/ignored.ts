// Tells the ignored files that a child made from those that can be had again.
import { accessSync, constants, readdirSync } from "node:fs";
import { type GitPath, isUnder, nameOf, onDisk, parentOf, toText, upwardsFrom, within } from "../../git/git-path.ts";
import { PathReader, packPaths } from "../../git/path-list.ts";
import { listPaths, type Paths } from "../../outcomes.ts";
import type { Included } from "../../results/worktree-record.ts";
import { forEachYielding } from "../../system/async.ts";
import { exists, isFile, isFolder, statAt, statOf, unlessUnreadable } from "../../system/file-stats.ts";
import { walk } from "../../working-copy/copy/copier.ts";
import type { ScanResult } from "../../working-copy/scan/scan.ts";
import { statAll } from "../../working-copy/scan/stats.ts";
import { installedModules, installedPackages, isEnvironment } from "./installed.ts";

const CACHE_TAG = "CACHEDIR.TAG";

type FolderKind = "modules" | "environment" | "cache" | "other";

const isFolderAt = (root: string, path: GitPath): boolean => isFolder(statOf(onDisk(root, path)).mode);

function kindOf(root: string, folder: GitPath): FolderKind {
  if (!isFolderAt(root, folder)) return "other";
  if (nameOf(folder) === "node_modules") return "modules";
  // uv tags its environments as caches.
  if (isEnvironment(root, folder)) return "environment";
  return nameOf(folder) === "__pycache__" || exists(onDisk(root, within(folder, CACHE_TAG))) ? "cache" : "other";
}

/** The ignored paths of a worktree that are no caches, installed files or unchanged copies. A new folder is one entry. */
export async function ignoredWork({ repo, layout, cache }: ScanResult, included: Included): Promise<GitPath[]> {
  const root = repo.top;
  const tracked = new PathReader(cache.table);
  const kinds = new Map<GitPath, FolderKind>();
  const kindAt = (path: GitPath): FolderKind => {
    if (!kinds.has(path)) kinds.set(path, tracked.hasBelow(path) ? "other" : kindOf(root, path));
    return kinds.get(path) as FolderKind;
  };
  const inDependencies: { folder: GitPath; path: GitPath }[] = [];
  /** True if the path lies in no cache and no dependency folder. One in a dependency folder is noted for later. */
  const isOrdinary = (path: GitPath): boolean => {
    const folder = [...upwardsFrom(path)].findLast((above) => kindAt(above) !== "other");
    if (folder === undefined) return true;
    if (kindAt(folder) !== "cache") inDependencies.push({ folder, path });
    return false;
  };

  const copied = new Set(included.paths);
  const aroundCopies = new Set(included.paths.flatMap((path) => [...upwardsFrom(path)]));
  const work: GitPath[][] = [];
  const folders: GitPath[] = [];
  let copies: GitPath[] = [];
  const sort = (path: GitPath): void => {
    if (copied.has(path) && !isFolderAt(root, path)) return void copies.push(path);
    if (!isOrdinary(path)) return;
    if (isUnder(path, copied)) return void (isFolderAt(root, path) ? folders : copies).push(path);
    // A folder that cannot be read counts as work.
    const names = isFolderAt(root, path)
      ? unlessUnreadable(() => readdirSync(onDisk(root, path), "latin1"))
      : undefined;
    if (names && aroundCopies.has(path)) for (const name of names) sort(within(path, name));
    else if (names?.length !== 0) work.push([path]);
  };
  await forEachYielding(layout.ignored, sort);

  for await (const { others } of walk(root, folders, { enter: isOrdinary })) copies = copies.concat(others);
  const stats = await statAll(root, packPaths(copies));
  work.push(
    copies.filter((_, row) => {
      const { ctimeMs, mtimeMs } = statAt(stats, row);
      const isCopyTime = ctimeMs >= included.from || included.earlierSeconds?.includes(Math.floor(ctimeMs / 1000));
      return !(isCopyTime && ctimeMs <= included.until && mtimeMs < included.from);
    }),
  );
  for (const [folder, found] of Map.groupBy(inDependencies, ({ folder }) => folder)) {
    const paths = found.map(({ path }) => path);
    const copiedAt = aroundCopies.has(folder) || isUnder(folder, copied) ? included.until : 0;
    work.push(await dependencyWork(root, folder, paths, { copiedAt, setUpAt: included.setUpAt ?? 0 }));
  }
  return work.flat();
}

/** What no install wrote at or below `paths`, which lie in a dependency folder. Links hold no content, and never count. */
async function dependencyWork(
  root: string,
  folder: GitPath,
  paths: GitPath[],
  { copiedAt, setUpAt }: { copiedAt: number; setUpAt: number },
): Promise<GitPath[]> {
  const work: GitPath[] = [];
  const enter = (inner: GitPath): boolean => {
    if (nameOf(inner) === "__pycache__") return false;
    try {
      accessSync(onDisk(root, inner), constants.R_OK | constants.X_OK);
      return true;
    } catch {
      work.push(inner);
      return false;
    }
  };
  const { folders = [], files: direct = [] } = Object.groupBy(paths, (path) =>
    isFolderAt(root, path) ? "folders" : "files",
  );
  let files = direct;
  for await (const { others } of walk(root, folders.filter(enter), { enter })) files = files.concat(others);
  const caches = new Set(files.filter((path) => nameOf(path) === CACHE_TAG).map(parentOf));
  caches.delete(folder);

  const stats = await statAll(root, packPaths(files));
  const isInstalled =
    nameOf(folder) === "node_modules"
      ? installedModules(root, folder, Math.max(copiedAt, setUpAt))
      : await installedPackages(root, folder, files, copiedAt);
  const aroundInstalled = new Set(paths.map(parentOf));
  await forEachYielding(files.entries(), ([row, path]) => {
    const stat = statAt(stats, row);
    if (isFile(stat.mode) && !isInstalled(path, stat) && !isUnder(path, caches)) return void work.push(path);
    for (let at = parentOf(path); !aroundInstalled.has(at); at = parentOf(at)) aroundInstalled.add(at);
  });
  const outermost = (path: GitPath): GitPath =>
    aroundInstalled.has(parentOf(path)) ? path : outermost(parentOf(path));
  return [...new Set(work.map(outermost))];
}

/** For a reader: a folder ends in a slash. */
export async function describePaths(root: string, paths: GitPath[]): Promise<Paths> {
  const described: string[] = [];
  await forEachYielding(paths, (path) => described.push(toText(path) + (isFolderAt(root, path) ? "/" : "")));
  return listPaths(described);
}
