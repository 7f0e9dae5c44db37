import { rename, rm } from "node:fs/promises";
import { deleteRefs, listRefs, type Ref } from "../../git/refs.ts";
import type { Repo } from "../../git/repo.ts";
import type { Removed } from "../../outcomes.ts";
import type { WorktreeContext } from "../../results/context.ts";
import { type WorktreeRecord, writeRecord } from "../../results/worktree-record.ts";
import { baseRef, leftoversFolder, resultRefs, stepsFolder, stepsRef, type WorktreePlace } from "../../storage.ts";
import { crashPoint } from "../../system/crash-points.ts";
import { diskUse } from "../../system/disk-use.ts";
import { exists } from "../../system/file-stats.ts";
import type { WithSpares } from "../creation/spares.ts";
import { placeOf } from "../place/locate.ts";
import { removeRootIfUnused } from "../place/root.ts";
import { describePaths } from "../work/ignored.ts";
import { moveLeftovers } from "./leftovers.ts";
import { reconnectSubmodules } from "./salvage-submodules.ts";

/** The steps after git has let go of a worktree. Each can be run again. */
export async function finishRemoval(
  checkout: Repo,
  child: WithSpares,
  record: WorktreeRecord,
  provenRefs?: Ref[],
): Promise<Removed["leftovers"]> {
  const place = placeOf(child);
  await moveLeftovers(child, place.aside, record.leftovers ?? []);
  await reconnectSubmodules(child);
  await deleteRefs(
    checkout,
    provenRefs ?? (await listRefs(checkout, [resultRefs(child), baseRef(child), stepsRef(child)])),
  );
  await rm(stepsFolder(child), { recursive: true, force: true });
  crashPoint("removal:refs-deleted");
  if (exists(place.aside)) await rename(place.aside, place.trash);
  crashPoint("removal:trashed");
  await writeRecord(child, { ...record, state: "removed", leftovers: undefined });
  crashPoint("removal:recorded");
  if (!child.spares.keep(child, place)) deleteTrash(child, place);
  return describeLeftovers(child, record);
}

/** Deletes a removed worktree's files in the background, and then the enclosing folder if that was its last. */
export function deleteTrash(child: WithSpares, { trash, root }: WorktreePlace): void {
  child.trash.add(trash, {
    afterwards: () => root && removeRootIfUnused(root),
    handOver: root ? () => child.spares.deleteDetached(trash, root) : undefined,
  });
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
