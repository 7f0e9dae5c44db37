// Whether there is room for the files that a rewrite brings, and which folders come and go with them.
import { readdirSync } from "node:fs";
import { type GitPath, onDisk, within } from "../../git/git-path.ts";
import { forEachYielding } from "../../system/async.ts";
import { isFile, isFolder, isLink } from "../../system/file-stats.ts";
import { type Folder, firstNonFolderAncestor, foldersAbove, lookAt, permissionsOf, type Seen } from "./write.ts";

export type Collisions = {
  /** What would have to be destroyed. */
  inTheWay: GitPath[];
  /** Those of `inTheWay` that are links with a new file below them. */
  links: GitPath[];
  /** Folders that give way to a file, with the empty ones inside them. */
  displaced: Folder[];
  missing: Folder[];
};

export const isFileOrLink = (mode: number): boolean => isFile(mode) || isLink(mode);

export const folderAt = (top: string, path: GitPath): Folder => ({ path, mode: permissionsOf(lookAt(top, path).mode) });

/** `arriving` are paths where no file is expected, and `leaving` the files that are deleted first. */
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
