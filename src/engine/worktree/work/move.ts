// Brings a worktree's files to another tree, with the same care as an apply. Refresh and restore both do.
import { EngineError } from "../../errors.ts";
import { diffTrees, type Treeish } from "../../git/diff.ts";
import { toText } from "../../git/git-path.ts";
import { type Change, isSubmodule, type TreeId } from "../../git/objects.ts";
import { openStore } from "../../git/open-store.ts";
import type { OpenWorktree, WorktreeContext } from "../../results/context.ts";
import { keptByAll } from "../../results/kept-files.ts";
import { mergeBytes } from "../../working-copy/update/hidden-content.ts";
import { checkDiskAround, type DiskCheck, materialize } from "../../working-copy/update/materialize.ts";
import { copiesAfter, rewriteOrTakeBack, type UndoLog, undoLogOf } from "../../working-copy/update/undo-log.ts";
import { writtenFiles } from "../../working-copy/update/unstored-bytes.ts";
import { lookAt } from "../../working-copy/update/write.ts";
import { saveWorktree, type WorktreeScan } from "./reading.ts";

type Move = { found: WorktreeScan; diskCheck: DiskCheck; submodules: Change[] };

/** Decides the bytes of the files that git filters or converts. */
type WithBytes = (diskCheck: DiskCheck, found: WorktreeScan) => Promise<DiskCheck>;

type MoveOptions = {
  signal?: AbortSignal;
  /** Picks the changes to make. */
  only?: (changes: Change[], found: WorktreeScan) => Change[] | Promise<Change[]>;
  withBytes: WithBytes;
};

/** Merges what a filter hides in the files. In one that is still a copy of the checkout's, that is no work of the child. */
export function keepingHidden(child: WorktreeContext, { worktree, record }: OpenWorktree): WithBytes {
  return async (diskCheck, found) => {
    const written = new Set([...writtenFiles(found.scanned, record), ...found.changes.map(({ path }) => path)]);
    const copies = new Set<string | undefined>((await keptByAll(child, record.results)).copies);
    return mergeBytes(worktree, diskCheck, found, {
      disposable: (path, digest) => !written.has(path) || copies.has(digest),
    });
  };
}

/** `destination` is given the worktree as it is. */
export async function planMove<T extends { tree: Treeish }>(
  opened: OpenWorktree,
  destination: (now: TreeId, found: WorktreeScan) => Promise<T>,
  { signal, only = (changes) => changes, withBytes }: MoveOptions,
): Promise<Move & T> {
  const { worktree } = opened;
  const store = await openStore(worktree);
  const move = await checkDiskAround(worktree, [], async () => {
    const found = await saveWorktree(opened, store, { signal });
    const now = found.tree;
    const target = await destination(now, found);
    const { submodule = [], file = [] } = Object.groupBy(
      await diffTrees(worktree, now, target.tree),
      ({ path, before, after }) => {
        if ([before, after].every((entry) => !entry || isSubmodule(entry))) return "submodule";
        // What a sparse checkout keeps off the disk stays off it.
        return before && lookAt(worktree.top, path).mode === 0 ? "absent" : "file";
      },
    );
    return { ...target, found, submodules: submodule, changes: await only(file, found) };
  });
  const obstacles = [...move.diskCheck.obstacles.values()].flat();
  if (obstacles.length > 0)
    throw new EngineError({ reason: "in-the-way", folder: worktree.top, paths: obstacles.map(toText) });
  const diskCheck = await withBytes(move.diskCheck, move.found);
  const hiding = diskCheck.obstacles.get("hidden-content");
  if (!hiding) return { ...move, diskCheck };
  throw new EngineError({ reason: "hidden-content", folder: worktree.top, paths: hiding.map(toText) });
}

/** `beforeWriting` is given what it takes, with the files in `copies`, to take the move back after a crash. */
export async function makeMove(
  { worktree }: OpenWorktree,
  { found, diskCheck, submodules }: Move,
  copies: string,
  beforeWriting?: (undoLog: UndoLog) => Promise<void>,
): Promise<void> {
  const { absentRules } = found.scanned.cache;
  const plan = await materialize(worktree, diskCheck, copiesAfter(copies), { absentRules });
  // A submodule that is not set up is an empty folder.
  for (const { path, after } of submodules) (after ? plan.newFolders : plan.oldFolders).push({ path });
  const undoLog = await undoLogOf(worktree.top, plan, copies);
  await beforeWriting?.(undoLog);
  const stopped = await rewriteOrTakeBack(worktree.top, plan, undoLog, copies);
  if (stopped) throw stopped.error;
}
