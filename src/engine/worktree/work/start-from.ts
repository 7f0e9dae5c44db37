// Moves a new worktree onto another child's result. It takes over that child's base, so its own results hold the work of
// both. `HEAD` is that result, so git shows the child only its own changes.
import { copyFile } from "node:fs/promises";
import { dirname } from "node:path";
import { EngineError, explained } from "../../errors.ts";
import { toText } from "../../git/git-path.ts";
import { openStore } from "../../git/open-store.ts";
import { runGit } from "../../git/run.ts";
import { readApplyRecord, writeApplyRecord } from "../../results/apply-record.ts";
import type { WorktreeContext } from "../../results/context.ts";
import { readKept } from "../../results/kept-files.ts";
import { layersBelow, writeLayersBelow } from "../../results/stack.ts";
import { requireRecord, type SavedResult, updateRecord } from "../../results/worktree-record.ts";
import { absorbedPatchPath } from "../../storage.ts";
import type { OperationOptions } from "../../system/async.ts";
import { exists } from "../../system/file-stats.ts";
import { makePrivateFolder } from "../../system/files.ts";
import { withUnchanged } from "../../working-copy/update/hidden-content.ts";
import { detachHead, resetIndex } from "./git-state.ts";
import { makeMove, planMove, withRecovery } from "./move.ts";
import { openReadyWorktree } from "./registration.ts";
import { withKeptBytes } from "./restore.ts";

/** A result that another child can start on: the latest, or that of `run`. Throws if there is none. */
export async function resultToStartFrom(source: WorktreeContext, run?: number): Promise<SavedResult> {
  const { address } = source;
  const result = (await requireRecord(source)).results.findLast((each) => each.run === (run ?? each.run));
  if (!result) throw new EngineError({ reason: "no-result", address });
  if (result.unsettled) throw new EngineError({ reason: "result-unsettled", address });
  if ((await (await openStore(await source.checkout.open())).missing([result.commit])).length === 0) return result;
  throw new EngineError({ reason: "result-gone", address });
}

/** Does nothing for a worktree that has been moved already, so it can be called again after a crash. */
export async function startFrom(
  child: WorktreeContext,
  source: WorktreeContext,
  run: number | undefined,
  options: OperationOptions,
): Promise<void> {
  if ((await layersBelow(child)).length > 0) return;
  try {
    await withRecovery(child, async () => move(child, source, await resultToStartFrom(source, run), options));
  } catch (error) {
    options.signal?.throwIfAborted();
    throw explained(error, "create", child.name);
  }
}

async function move(child: WorktreeContext, source: WorktreeContext, result: SavedResult, options: OperationOptions) {
  const { run, commit, tree, base, position } = result;
  const [opened, kept, { origin }] = await Promise.all([
    openReadyWorktree(child),
    readKept(source, run),
    requireRecord(source),
  ]);
  const { worktree } = opened;
  const planned = await planMove(
    opened,
    async (now, { changes }) => {
      // After an interruption the user may have worked here.
      if (changes.length === 0 || now === tree) return { tree };
      throw new EngineError({
        reason: "in-the-way",
        folder: worktree.top,
        paths: changes.map(({ path }) => toText(path)),
      });
    },
    {
      ...options,
      only: (changes, found) =>
        withUnchanged(
          changes,
          kept.files.map(({ path }) => path),
          found,
        ),
      withBytes: (diskCheck, found) => withKeptBytes(opened, kept, diskCheck, found),
    },
  );
  const moveHead = () => detachHead(worktree, commit, `pi-crews: start from ${source.name}`);
  await inheritApplyRecord(child, source, base);
  await makeMove(child, opened, planned, async () => {
    await resetIndex(worktree, commit);
    await updateRecord(child, { base, origin, position, filledAt: Date.now() });
    // No result will hold the snapshot that the folder was filled from, so a removal must not find it in the reflog.
    await moveHead();
    await runGit(worktree, ["reflog", "expire", "--expire=all", "--", "HEAD"]);
    return base;
  });
  await moveHead();
  await writeLayersBelow(child, [...(await layersBelow(source)), { name: source.name, run, commit, tree, base }]);
}

/** What the refreshes of `source` left: the labels of markers, and the part of its work that is in the base. */
async function inheritApplyRecord(child: WorktreeContext, source: WorktreeContext, base: string): Promise<void> {
  const { markerLabels, absorbed: all } = await readApplyRecord(source);
  const absorbed = all.filter((each) => each.base === base);
  if (markerLabels.length + absorbed.length === 0) return;
  if (exists(absorbedPatchPath(source, base))) {
    await makePrivateFolder(dirname(absorbedPatchPath(child, base)));
    await copyFile(absorbedPatchPath(source, base), absorbedPatchPath(child, base));
  }
  await writeApplyRecord(child, { ...(await readApplyRecord(child)), markerLabels, absorbed });
}
