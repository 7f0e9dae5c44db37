import type { WorkState } from "../outcomes.ts";
import { patchPath } from "../storage.ts";
import { statOf } from "../system/file-stats.ts";
import { appliedOn, readApplyRecord } from "./apply-record.ts";
import type { WorktreeContext } from "./context.ts";
import { readIncomingBytes } from "./pending-bytes.ts";
import { appliedWith, landedStacks } from "./stack.ts";
import { readRecord } from "./worktree-record.ts";

/** Whether a child's latest result has reached the checkout, by the records alone. `undefined` if it has none. */
export async function workState(child: WorktreeContext): Promise<WorkState | undefined> {
  const result = (await readRecord(child))?.results.at(-1);
  if (!result) return undefined;
  if ((await appliedWith(child, result).catch(() => [])).length > 0) return "applied";
  // A damaged record must not fail a capture. Apply and undo report it.
  const applications = await readApplyRecord(child).then(
    (record) => appliedOn(record, result.base),
    () => [],
  );
  const bytes = await readIncomingBytes(child, result.run, applications).catch(() => undefined);
  if (bytes?.unapplied.size !== 0) return "unapplied";
  const last = applications.at(-1);
  if (last) return last.whole && !last.paths && last.tree === result.tree ? "applied" : "unapplied";
  const patch = statOf(patchPath(child, result.run));
  return patch.mode !== 0 && patch.size === 0 ? "empty" : "unapplied";
}

/** Whether the child, or another of its stack, has an apply on record. Its patch may then repeat what has landed. */
export async function hasLandedWork(child: WorktreeContext): Promise<boolean> {
  const [record, others] = await Promise.all([
    readApplyRecord(child).catch(() => undefined),
    landedStacks(child).catch(() => []),
  ]);
  return (record?.applications.length ?? 0) + others.length > 0;
}
