// What a child still takes up, on disk and in the repository.
import { existsSync } from "node:fs";
import type { WorktreeContext } from "../../results/context.ts";
import { type ChildFolder, leftoversFolder } from "../../storage.ts";
import { diskUse } from "../../system/disk-use.ts";
import { exists, unlessUnreadable } from "../../system/file-stats.ts";
import { deleteFolder } from "../../working-copy/copy/trash.ts";
import { placeOf } from "../place/locate.ts";

/** `refs` is a worktree whose folder is gone, and whose removal is therefore unfinished. */
export type DiskItem = { kind: "worktree" | "refs" | "leftovers"; path: string };

const mayExist = (path: string): boolean => unlessUnreadable(() => exists(path)) ?? true;

export function diskItemsOf(child: WorktreeContext, hasRefs: boolean): DiskItem[] {
  const items: DiskItem[] = [];
  const { path, aside } = placeOf(child);
  const folder = [path, aside].find(mayExist);
  if (folder) items.push({ kind: "worktree", path: folder });
  else if (hasRefs) items.push({ kind: "refs", path });
  if (existsSync(leftoversFolder(child))) items.push({ kind: "leftovers", path: leftoversFolder(child) });
  return items;
}

/** The space that this frees, or `undefined` if there were none. */
export async function discardLeftovers(child: ChildFolder): Promise<number | undefined> {
  const folder = leftoversFolder(child);
  if (!exists(folder)) return undefined;
  const bytes = await diskUse(folder);
  await deleteFolder(folder);
  return bytes;
}
