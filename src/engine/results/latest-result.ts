import { readdirSync } from "node:fs";
import { EngineError } from "../errors.ts";
import type { CommitId, TreeId } from "../git/objects.ts";
import { listRefs, resolveNames } from "../git/refs.ts";
import { type ChildFolder, patchPath, resultRefs, runsFolder } from "../storage.ts";
import { exists } from "../system/file-stats.ts";
import { digestOf } from "../system/files.ts";
import type { WorktreeContext } from "./context.ts";
import { resultsInRefs } from "./saved-results.ts";
import { readRecord, type SavedResult } from "./worktree-record.ts";

/** `unverified` is a result of which only a patch is left, with nothing to tell whether that is whole. */
export type LatestResult = SavedResult & { unverified?: boolean };

/** The numbers of the runs that have a folder, in no order. */
export function runsOnDisk(child: ChildFolder): number[] {
  const names = exists(runsFolder(child)) ? readdirSync(runsFolder(child)) : [];
  return names.filter((name) => /^(0|[1-9]\d*)$/.test(name)).map(Number);
}

/** By the child's record, or without one by its refs and patches. */
export async function latestResult(child: WorktreeContext): Promise<LatestResult> {
  const record = await readRecord(child);
  const result = record ? record.results.at(-1) : await withoutRecord(child);
  if (result) return result;
  throw new EngineError({ reason: "no-result", address: child.address });
}

async function withoutRecord(child: WorktreeContext): Promise<LatestResult | undefined> {
  const checkout = { top: child.checkout.folder };
  const held = resultsInRefs(child, await listRefs(checkout, [resultRefs(child)])).at(-1);
  const run = Math.max(0, ...runsOnDisk(child).filter((run) => exists(patchPath(child, run))));
  if (held && held.run >= run) {
    const [tree] = await resolveNames(checkout, [`${held.commit}^{tree}`]);
    return { ...held, tree: tree as TreeId };
  }
  // The digest names no object. It stands in for the ids, so that a second apply knows this result again.
  const digest = await digestOf(patchPath(child, run));
  if (!digest) return undefined;
  return { run, commit: "" as CommitId, tree: digest as TreeId, base: digest as CommitId, unverified: true };
}
