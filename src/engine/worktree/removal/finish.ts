import { mkdirSync, renameSync } from "node:fs";
import { rename } from "node:fs/promises";
import { onDisk, parentOf } from "../../git/git-path.ts";
import { deleteRefs, listRefs, type Ref } from "../../git/refs.ts";
import type { Repo } from "../../git/repo.ts";
import type { Removed } from "../../outcomes.ts";
import type { WorktreeContext } from "../../results/context.ts";
import { type WorktreeRecord, writeRecord } from "../../results/worktree-record.ts";
import { asideFolder, baseRef, leftoversFolder, resultRefs, trashFolder } from "../../storage.ts";
import { forEachYielding } from "../../system/async.ts";
import { crashPoint } from "../../system/crash-points.ts";
import { diskUse } from "../../system/disk-use.ts";
import { exists } from "../../system/file-stats.ts";
import { makeWritable } from "../../working-copy/copy/copy-jobs.ts";
import { describePaths } from "../work/ignored.ts";
import { reconnectSubmodules } from "./salvage-submodules.ts";

/** The steps after git has let go of a worktree. Each can be run again. */
export async function finishRemoval(
  checkout: Repo,
  child: WorktreeContext,
  record: WorktreeRecord,
  provenRefs?: Ref[],
): Promise<Removed["leftovers"]> {
  const [aside, folder] = [asideFolder(child), leftoversFolder(child)];
  await forEachYielding(record.leftovers ?? [], (path) => {
    if (!exists(onDisk(aside, path))) return;
    mkdirSync(onDisk(folder, parentOf(path)), { recursive: true });
    for (const touched of [parentOf(path), path]) makeWritable(aside, touched);
    renameSync(onDisk(aside, path), onDisk(folder, path));
    crashPoint("removal:left-over");
  });
  await reconnectSubmodules(child);
  await deleteRefs(checkout, provenRefs ?? (await listRefs(checkout, [resultRefs(child), baseRef(child)])));
  crashPoint("removal:refs-deleted");
  if (exists(aside)) await rename(aside, trashFolder(child));
  crashPoint("removal:trashed");
  await writeRecord(child, { ...record, state: "removed", leftovers: undefined });
  crashPoint("removal:recorded");
  child.trash.add(trashFolder(child));
  return describeLeftovers(child, record);
}

export async function describeLeftovers(
  child: WorktreeContext,
  { leftovers = [] }: WorktreeRecord,
): Promise<Removed["leftovers"]> {
  const folder = leftoversFolder(child);
  if (!exists(folder)) return undefined;
  const bytes = await diskUse(folder);
  return { folder, bytes, paths: await describePaths(folder, leftovers) };
}
