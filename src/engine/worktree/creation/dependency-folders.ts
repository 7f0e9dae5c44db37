// Finds the ignored folders that package managers filled, at any depth of the checkout.
import { type GitPath, nameOf, onDisk, parentOf, TOP, upwardsFrom, within } from "../../git/git-path.ts";
import { packPaths } from "../../git/path-list.ts";
import { forEachYielding } from "../../system/async.ts";
import { exists, isFolder, statOf } from "../../system/file-stats.ts";
import { entriesIn } from "../../system/folder-entries.ts";
import { runOnThreads } from "../../system/threads.ts";
import { walk } from "../../working-copy/copy/copier.ts";
import { presentJob } from "../../working-copy/copy/copy-jobs.ts";
import { ENVIRONMENT_SETTINGS, isEnvironment } from "../work/installed.ts";

/** `paths` is the folder itself, or what is ignored in it under a rule such as "vendor/*". */
export type DependencyFolder = { folder: GitPath; paths: GitPath[] };

/** The checkout's top, its ignored paths, and the top of a worktree that holds the snapshot's files. */
export type IgnoredSource = { source: string; target: string; ignored: GitPath[] };

const NAMES = new Set(["node_modules", "vendor", "Pods"]);
/** Folders that hold several Python environments. direnv's `layout python` makes its own in the first. */
const AROUND_ENVIRONMENTS = new Set([".direnv", ".venvs", "venvs", ".virtualenvs"]);

export async function findDependencyFolders({ source, target, ignored }: IgnoredSource): Promise<DependencyFolder[]> {
  const list = packPaths(ignored.map((path) => within(path, ENVIRONMENT_SETTINGS)));
  const present = await runOnThreads(presentJob, { root: source, list }, { count: list.count, microseconds: 3 });
  const withSettings = new Set(present.flat());
  const found: DependencyFolder[] = [];
  const environments = new Set<GitPath>();
  const add = (folder: GitPath): void => void found.push({ folder, paths: [folder] });
  await forEachYielding(ignored.entries(), ([row, path]) => {
    if (NAMES.has(nameOf(path)) || withSettings.has(row)) add(path);
    else if (AROUND_ENVIRONMENTS.has(nameOf(path)))
      for (const folder of foldersIn(source, path)) isEnvironment(source, folder) && add(folder);
    // Many tools give an environment an ignore file of its own, which covers its content but not the folder.
    else if (nameOf(path) === ENVIRONMENT_SETTINGS && parentOf(path) !== TOP) environments.add(parentOf(path));
  });

  const whole = new Set(found.map(({ folder }) => folder));
  const holdsDependencies = (folder: GitPath): boolean => NAMES.has(nameOf(folder)) || environments.has(folder);
  const inside = ignored.filter((path) => !whole.has(path) && holdsDependencies(parentOf(path)));
  for (const [folder, paths] of Map.groupBy(inside, parentOf)) {
    const isAllIgnored = !exists(onDisk(target, folder));
    if (isAllIgnored && environments.has(folder)) add(folder);
    // Loose files among tracked ones are build output, such as the objects of a vendored library.
    else if (isAllIgnored || paths.some((path) => isFolder(statOf(onDisk(source, path)).mode)))
      found.push({ folder, paths });
  }
  return found.sort((a, b) => (a.folder < b.folder ? -1 : 1));
}

/** Counts the files in the checkout's dependency folders, and stops once there are `enough`. */
export async function countDependencies(source: string, ignored: GitPath[], enough: number): Promise<number> {
  const found = await findDependencyFolders({ source, target: source, ignored });
  const folders = found.flatMap(({ paths }) => paths).filter((path) => isFolder(statOf(onDisk(source, path)).mode));
  let count = 0;
  for await (const { others } of walk(source, folders, { skipUnreadable: true })) {
    count += others.length;
    if (count >= enough) break;
  }
  return count;
}

/** The folders directly in a folder. A link, or a folder that cannot be read, has none. */
export function foldersIn(root: string, folder: GitPath): GitPath[] {
  try {
    const entries = isFolder(statOf(onDisk(root, folder)).mode) ? entriesIn(onDisk(root, folder)) : [];
    return entries?.flatMap((entry) => (entry.isDirectory() ? within(folder, entry.name) : [])) ?? [];
  } catch {
    return [];
  }
}

/** Those that the worktree has nothing of. */
export const missingFrom = (target: string, folders: DependencyFolder[]): GitPath[] =>
  folders.filter(({ paths }) => !paths.some((path) => exists(onDisk(target, path)))).map(({ folder }) => folder);

/** Whether a path is reached without passing a link. */
export const liesInFolders = (root: string, path: GitPath): boolean =>
  upwardsFrom(parentOf(path)).every((folder) => isFolder(statOf(onDisk(root, folder)).mode));

/** Whether a path is a folder that is reached without passing a link. */
export const isFolderIn = (root: string, path: GitPath): boolean =>
  liesInFolders(root, path) && isFolder(statOf(onDisk(root, path)).mode);
