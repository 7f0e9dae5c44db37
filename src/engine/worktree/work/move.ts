// Brings a worktree's files to another tree, for a refresh or a restore, and recovers when that was interrupted.
// A refresh also changes the index, the base and HEAD, and half of that would make the user's changes pass for the
// worker's. So it is taken back until the new base is on record, and finished from then on.

import { EngineError } from "../../errors.ts";
import { diffTrees, type Treeish } from "../../git/diff.ts";
import { toText } from "../../git/git-path.ts";
import { type Change, type CommitId, isSubmodule, type TreeId } from "../../git/objects.ts";
import { openStore } from "../../git/open-store.ts";
import type { OpenWorktree, WorktreeContext } from "../../results/context.ts";
import { keptByAll } from "../../results/kept-files.ts";
import { baseRef, refreshingFolder, worktreeRecordPath } from "../../storage.ts";
import { crashPoint } from "../../system/crash-points.ts";
import { exists } from "../../system/file-stats.ts";
import { flushToDisk } from "../../system/files.ts";
import { checkDiskAround, type DiskCheck } from "../../working-copy/update/disk-check.ts";
import { mergeBytes } from "../../working-copy/update/hidden-content.ts";
import { copiesBefore, deleteJournal, flushFiles, readJournal } from "../../working-copy/update/journal.ts";
import { writtenFiles } from "../../working-copy/update/unstored-bytes.ts";
import { lookAt } from "../../working-copy/update/write.ts";
import { copyIndex, detachHead } from "./git-state.ts";
import { REFRESH_ENTRY } from "./own-work.ts";
import { saveWorktree, type WorktreeScan } from "./reading.ts";
import { openReadyWorktree } from "./registration.ts";

export type Move = { found: WorktreeScan & { tree: TreeId }; diskCheck: DiskCheck; submodules: Change[] };

/** Decides the bytes of the files that git filters or converts. */
type WithBytes = (diskCheck: DiskCheck, found: WorktreeScan) => Promise<DiskCheck>;

type MoveOptions = {
  signal?: AbortSignal;
  /** Picks the changes to make. */
  only?: (changes: Change[], found: WorktreeScan) => Change[] | Promise<Change[]>;
  withBytes: WithBytes;
};

/** Keeps the content that a filter hides from git, except in files that are still plain copies of the checkout's. */
export function keepingHidden(child: WorktreeContext, { worktree, record }: OpenWorktree): WithBytes {
  return async (diskCheck, found) => {
    const written = new Set([...writtenFiles(found.scanned, record), ...found.changes.map(({ path }) => path)]);
    const copies = new Set<string | undefined>((await keptByAll(child, record.results)).copies);
    return mergeBytes(worktree, diskCheck, found, {
      disposable: (path, digest) => !written.has(path) || copies.has(digest),
    });
  };
}

/** Plans the changes to the tree that `destination` picks from the worktree as it is. Throws if anything is in their way. */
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

/** Writes the files. `changeBase` is the part of a refresh that replaces the index and records the base that it returns. */
export async function makeMove(
  child: WorktreeContext,
  opened: OpenWorktree,
  { found, diskCheck, submodules }: Move,
  changeBase?: () => Promise<CommitId>,
): Promise<void> {
  if (!changeBase && diskCheck.changes.length + submodules.length === 0) return;
  const { worktree, record, files } = opened;
  const journal = refreshingFolder(child);
  const stopped = await files.checkOut(worktree, diskCheck, {
    journal,
    oldBase: changeBase && record.base,
    submodules,
    absentRules: found.scanned.cache.absentRules,
    async commit(log) {
      // The copies are about to be deleted, and may be all that holds some of the child's work.
      await flushFiles(log, worktree.top);
      if (!changeBase) return;
      await copyIndex(worktree.gitDir, journal);
      await finishRefresh(child, opened, await changeBase());
    },
  });
  if (stopped) throw stopped.error;
  await deleteJournal(journal);
}

/** The steps of a refresh that follow the record of its new base. They can be repeated. */
async function finishRefresh(child: WorktreeContext, { checkout, worktree }: OpenWorktree, base: CommitId) {
  await flushToDisk([worktreeRecordPath(child), child.folder]);
  await (await openStore(checkout)).createRef(baseRef(child), base, { replace: true });
  await detachHead(worktree, base, REFRESH_ENTRY);
  crashPoint("refresh:moved");
}

/** Finishes or takes back a move that a crash or a failure left halfway. Only for a worktree that nobody is using. */
export async function recoverMove(child: WorktreeContext): Promise<void> {
  const folder = refreshingFolder(child);
  if (!exists(folder)) return;
  const journal = await readJournal(folder);
  if (!journal) return deleteJournal(folder);
  const opened = await openReadyWorktree(child);
  const { worktree, record, files } = opened;
  if (journal.oldBase && journal.oldBase !== record.base) await finishRefresh(child, opened, record.base);
  else {
    const rollBack = () => flushFiles(journal, worktree.top).then(() => copyIndex(folder, worktree.gitDir));
    const [edited] = (await files.recover(worktree, folder, journal, { rollBack })).conflicts;
    // Half a restore may stay under a later edit: its copies hold only what it was asked to discard.
    if (edited && journal.oldBase) {
      const where = { path: toText(edited), copies: copiesBefore(folder), journal: folder };
      throw new EngineError({ reason: "refresh-interrupted", address: child.address, ...where });
    }
  }
  await deleteJournal(folder);
}

/** Runs a refresh or a restore, and recovers at once if it fails. If that fails too, the journal stays for the next try. */
export async function withRecovery<T>(child: WorktreeContext, work: () => Promise<T>): Promise<T> {
  await recoverMove(child);
  return work().catch(async (error) => {
    await recoverMove(child).catch(() => {});
    throw error;
  });
}
