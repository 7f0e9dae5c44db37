// Puts a worktree back to a checkpoint. What it leaves is saved first, and after a crash the rewind is finished.

import { readdirSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import * as v from "valibot";
import { EngineError, explained } from "../../errors.ts";
import { diffTrees } from "../../git/diff.ts";
import { isUnder, nulTerminated, onDisk, toText } from "../../git/git-path.ts";
import type { Change, TreeId } from "../../git/objects.ts";
import type { Repo } from "../../git/repo.ts";
import { runGit } from "../../git/run.ts";
import { count } from "../../git/schemas.ts";
import { listPaths, type Rewound } from "../../outcomes.ts";
import { type Checkpoint, checkpointSchema, findCheckpoints, stateOf } from "../../results/checkpoint-log.ts";
import type { WorktreeContext } from "../../results/context.ts";
import { savePatch } from "../../results/result-files.ts";
import { requireRecord } from "../../results/worktree-record.ts";
import { rewindFolder, runFolder, undonePatchPath } from "../../storage.ts";
import { crashPoint } from "../../system/crash-points.ts";
import { exists } from "../../system/file-stats.ts";
import { writeDurably } from "../../system/files.ts";
import { readJsonRecord } from "../../system/json-record.ts";
import { readState, saveCheckpoint } from "./checkpoints.ts";
import { addWithIntent, copyIndex, moveHead, resetIndex } from "./git-state.ts";
import type { Move } from "./move.ts";
import { rewindEntry } from "./own-work.ts";
import { openReadyWorktree } from "./registration.ts";
import { restoreWorktree } from "./restore.ts";

const VERSION = 1;

const schema = v.object({
  step: v.string(),
  target: checkpointSchema,
  left: checkpointSchema,
  /** The result that holds the state which was left. */
  leftRun: count,
  /** Set once the worktree is at the step. */
  done: v.optional(v.object({ detachedFrom: v.optional(v.string()), leftAlone: v.array(v.string()) })),
});

type Rewind = v.InferOutput<typeof schema>;

const recordPath = (child: WorktreeContext): string => join(rewindFolder(child), "rewind.json");
const readRewind = async (child: WorktreeContext): Promise<Rewind | undefined> =>
  exists(recordPath(child)) ? readJsonRecord(recordPath(child), { version: VERSION, schema }) : undefined;
const writeRewind = (child: WorktreeContext, rewind: Rewind): Promise<void> =>
  writeDurably(recordPath(child), `${JSON.stringify({ ...rewind, version: VERSION })}\n`);

/** `saveResult` makes the worktree's present state its latest result. After a failure the worktree is as it was. */
export async function rewindWorktree(
  child: WorktreeContext,
  step: string,
  saveResult: () => Promise<unknown>,
): Promise<Rewound> {
  try {
    const opened = await openReadyWorktree(child);
    const [target] = await findCheckpoints(child, opened, [step]);
    const { state } = stateOf(target, opened.record);
    if (!target || state !== "saved") throw new EngineError({ reason: "no-checkpoint", address: child.address, step });
    await saveResult();
    const left = await saveCheckpoint(child, await readState(child), { steps: [] });
    const rewind = { step, target, left, leftRun: (await requireRecord(child)).results.at(-1)?.run ?? 0 };
    await copyIndex(opened.worktree.gitDir, rewindFolder(child));
    await writeRewind(child, rewind);
    crashPoint("rewind:begun");
    await finishOrTakeBack(child, rewind);
    return (await lastRewind(child)) as Rewound;
  } catch (error) {
    throw explained(error, "rewind", child.name);
  }
}

/** Finishes a rewind that a crash left halfway. Only for a worktree that nobody is using. */
export async function recoverRewind(child: WorktreeContext): Promise<void> {
  const rewind = await readRewind(child);
  if (!rewind || rewind.done) return;
  await finishOrTakeBack(child, rewind).catch((error) => Promise.reject(explained(error, "rewind", child.name)));
}

export async function lastRewind(child: WorktreeContext): Promise<Rewound | undefined> {
  const rewind = await readRewind(child);
  if (!rewind?.done) return undefined;
  const { step, leftRun, done } = rewind;
  const folder = runFolder(child, leftRun);
  const patches = exists(folder) ? readdirSync(folder).filter((name) => /^undone-\w+\.patch$/.test(name)) : [];
  const otherPatches = patches.map((name) => join(folder, name));
  return { step, leftRun, ...done, leftAlone: listPaths(done.leftAlone), otherPatches };
}

export function forgetRewind(child: WorktreeContext): Promise<void> {
  return rm(rewindFolder(child), { recursive: true, force: true });
}

async function finishOrTakeBack(child: WorktreeContext, rewind: Rewind): Promise<void> {
  const { worktree } = await openReadyWorktree(child);
  const { target, left } = rewind;
  try {
    const leftAlone = await pathsLeftAlone(worktree, rewind);
    // The index goes back first, because it says which of the files that a rule ignores are tracked.
    await resetIndex(worktree, target.index);
    crashPoint("rewind:indexed");
    await restoreFiles(child, rewind, target);
    crashPoint("rewind:restored");
    if (target.intended.length > 0) {
      const input = nulTerminated(target.intended);
      await runGit(worktree, ["update-index", "--force-remove", "-z", "--stdin"], { input });
      await addWithIntent(
        worktree,
        target.intended.filter((path) => exists(onDisk(worktree.top, path))),
      );
    }
    // Without stat data, git's plumbing would take every restored file for changed.
    await runGit(worktree, ["update-index", "-q", "--ignore-submodules", "--refresh"], { expectedExits: [0, 1] });
    const position = { head: target.head, branch: target.branch, operations: [] };
    const isOnBranch = await moveHead(worktree, position, rewindEntry(target.departure));
    crashPoint("rewind:moved");
    await writeRewind(child, { ...rewind, done: { detachedFrom: isOnBranch ? undefined : target.branch, leftAlone } });
  } catch (error) {
    // Whether or not this works, the result and the checkpoint hold all that was there.
    await copyIndex(rewindFolder(child), worktree.gitDir)
      .then(() => restoreFiles(child, rewind, left))
      .catch(() => {});
    await forgetRewind(child);
    throw error;
  }
  crashPoint("rewind:recorded");
}

/** A file that has grown too large since the step is not among them, since the step's checkpoint has it. */
async function pathsLeftAlone(worktree: Repo, { target, left }: Rewind): Promise<string[]> {
  const changes = left.leftAlone.length > 0 ? await diffTrees(worktree, left.files, target.files) : [];
  const restored = new Set<string>(changes.flatMap(({ path, after }) => (after ? path : [])));
  return [...target.leftAlone, ...left.leftAlone.filter((path) => !restored.has(path))].map(toText);
}

function restoreFiles(
  child: WorktreeContext,
  rewind: Rewind,
  { commit, keptBy, leftAlone }: Checkpoint,
): Promise<void> {
  const [aloneThen, aloneNow] = [new Set(leftAlone), new Set(rewind.left.leftAlone)];
  const skips = ({ path, after }: Change): boolean => isUnder(path, aloneThen) || (!after && isUnder(path, aloneNow));
  return restoreWorktree(child, commit, { keptBy, skips, beforeMove: (move) => saveUnsaved(child, rewind, move) });
}

/** Saves a patch if a move replaces content that was in no result: it was ignored until now, or written after a crash. */
async function saveUnsaved(child: WorktreeContext, rewind: Rewind, { found, diskCheck }: Move): Promise<void> {
  const { repo } = found.scanned;
  const differing = async (tree: TreeId) => new Set((await diffTrees(repo, tree, found.tree)).map(({ path }) => path));
  const replaced = diskCheck.changes.flatMap(({ path, before }) => (before ? path : []));
  let unsaved = new Set(replaced);
  // The result holds large files that the checkpoints leave out.
  const result = (await requireRecord(child)).results.find(({ run }) => run === rewind.leftRun);
  for (const tree of [rewind.left.files, rewind.target.files, ...(result ? [result.tree] : [])]) {
    unsaved = unsaved.intersection(await differing(tree));
    if (unsaved.size === 0) return;
  }
  const file = undonePatchPath(child, rewind.leftRun, found.tree);
  await savePatch(repo, file, rewind.left.files, found.tree);
}
