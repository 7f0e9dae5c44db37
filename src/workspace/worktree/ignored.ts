// Tells the ignored files that a child made from those that can be had again.
import { readdirSync } from "node:fs";
import { listPaths, type Paths } from "../../contract/paths.ts";
import { type GitPath, isUnder, nameOf, onDisk, toText, upwardsFrom, within } from "../../git/git-path.ts";
import { PathReader, packPaths } from "../../git/path-list.ts";
import { paced } from "../../system/effort.ts";
import { exists, isFolder, statAt, statOf } from "../../system/file-stats.ts";
import type { Reading } from "../scan/scan.ts";
import { statAll } from "../scan/stats.ts";
import type { Included } from "../worktree-record.ts";
import { walk } from "./copier.ts";

const REBUILDABLE_NAMES = new Set(["node_modules", "__pycache__"]);
const REBUILDABLE_MARKS = ["CACHEDIR.TAG", "pyvenv.cfg"];

/** The ignored paths of a worktree that are neither rebuildable nor unchanged copies. A new folder is one entry. */
export async function ignoredWork({ repo, layout, memory }: Reading, included: Included): Promise<GitPath[]> {
  const root = repo.top;
  const tracked = new PathReader(memory.table);
  const isFolderAt = (path: GitPath): boolean => isFolder(statOf(onDisk(root, path)).mode);
  const verdicts = new Map<GitPath, boolean>();
  const isRebuildable = (path: GitPath): boolean => {
    if (!verdicts.has(path)) {
      const marked = (mark: string): boolean => exists(onDisk(root, within(path, mark)));
      const untracked = !tracked.hasBelow(path);
      verdicts.set(
        path,
        untracked && isFolderAt(path) && (REBUILDABLE_NAMES.has(nameOf(path)) || REBUILDABLE_MARKS.some(marked)),
      );
    }
    return verdicts.get(path) as boolean;
  };

  const copied = new Set(included.paths);
  const aroundCopies = new Set(included.paths.flatMap((path) => [...upwardsFrom(path)]));
  const work: GitPath[] = [];
  const folders: GitPath[] = [];
  let copies: GitPath[] = [];
  const sort = (path: GitPath): void => {
    if (upwardsFrom(path).some(isRebuildable)) return;
    if (isUnder(path, copied)) return void (isFolderAt(path) ? folders : copies).push(path);
    const names = isFolderAt(path) ? namesIn(onDisk(root, path)) : undefined;
    if (names && aroundCopies.has(path)) for (const name of names) sort(within(path, name));
    else if (names?.length !== 0) work.push(path);
  };
  await paced(layout.ignored, sort);

  for await (const { others } of walk(root, folders, { enter: (folder) => !isRebuildable(folder) }))
    copies = copies.concat(others);
  const stats = await statAll(root, packPaths(copies));
  const changed = copies.filter((_, row) => {
    const { ctimeMs, mtimeMs } = statAt(stats, row);
    return !(ctimeMs >= included.from && ctimeMs <= included.until && mtimeMs < included.from);
  });
  return work.concat(changed);
}

function namesIn(folder: string | Buffer): string[] | undefined {
  try {
    return readdirSync(folder, "latin1");
  } catch {
    // What cannot be read counts as work.
    return undefined;
  }
}

/** For a reader: a folder ends in a slash. */
export async function describePaths(root: string, paths: GitPath[]): Promise<Paths> {
  const described: string[] = [];
  await paced(paths, (path) => described.push(toText(path) + (isFolder(statOf(onDisk(root, path)).mode) ? "/" : "")));
  return listPaths(described);
}
