// What a child still takes up, on disk and in the repository.
import { existsSync } from "node:fs";
import { asideFolder, leftoversFolder, type Place, worktreePath } from "../../storage.ts";
import { diskUse } from "../../system/disk-use.ts";
import { exists } from "../../system/file-stats.ts";
import { deleteFolder } from "../../working-copy/copy/trash.ts";

/** `refs` is a worktree whose folder is gone, and whose removal is therefore unfinished. */
export type Holding = { kind: "worktree" | "refs" | "leftovers"; path: string };

function mayExist(path: string): boolean {
  try {
    return exists(path);
  } catch {
    return true;
  }
}

export function holdingsOf(place: Place, hasRefs: boolean): Holding[] {
  const holdings: Holding[] = [];
  const folder = [worktreePath(place), asideFolder(place)].find(mayExist);
  if (folder) holdings.push({ kind: "worktree", path: folder });
  else if (hasRefs) holdings.push({ kind: "refs", path: worktreePath(place) });
  if (existsSync(leftoversFolder(place))) holdings.push({ kind: "leftovers", path: leftoversFolder(place) });
  return holdings;
}

export const sizeOf = ({ path }: Holding, signal?: AbortSignal): Promise<number> => diskUse(path, signal);

/** The space that this frees, or `undefined` if there were none. */
export async function discardLeftovers(place: Place): Promise<number | undefined> {
  const folder = leftoversFolder(place);
  if (!exists(folder)) return undefined;
  const bytes = await diskUse(folder);
  await deleteFolder(folder);
  return bytes;
}
