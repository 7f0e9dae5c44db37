// A refresh changes a worktree's files, index, base and HEAD. Half of that would make the user's changes pass for the
// worker's. So it keeps what it takes to go back, until the new base is on record; from then on it is finished.
import { cp, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { EngineError } from "../../errors.ts";
import { toText } from "../../git/git-path.ts";
import type { CommitId } from "../../git/objects.ts";
import { openStore } from "../../git/open-store.ts";
import { runGit } from "../../git/run.ts";
import { isId, isUndoLog } from "../../results/apply-record.ts";
import type { OpenWorktree, WorktreeContext } from "../../results/context.ts";
import { baseRef, refreshingFolder } from "../../storage.ts";
import { crashPoint } from "../../system/crash-points.ts";
import { exists } from "../../system/file-stats.ts";
import { makePrivateFolder, unlessGone, writeWhole } from "../../system/files.ts";
import { readJsonRecord } from "../../system/json-record.ts";
import { copiesBefore, flushCopies, reverse, type UndoLog } from "../../working-copy/update/undo-log.ts";
import { REFRESH_ENTRY } from "./own-work.ts";
import { openReadyWorktree } from "./registration.ts";

const VERSION = 1;
/** Git trusts the entries that are older than the index file, so that must not get a later time. */
const SAME_TIMES = { preserveTimestamps: true };

type Journal = UndoLog & { oldBase: CommitId };

const journalPath = (child: WorktreeContext): string => join(refreshingFolder(child), "journal.json");
const indexCopy = (child: WorktreeContext): string => join(refreshingFolder(child), "index");
const indexOf = ({ worktree }: OpenWorktree): string => join(worktree.gitDir, "index");

export async function writeJournal(child: WorktreeContext, opened: OpenWorktree, undoLog: UndoLog): Promise<void> {
  await makePrivateFolder(refreshingFolder(child));
  await unlessGone(cp(indexOf(opened), indexCopy(child), SAME_TIMES));
  await flushCopies(undoLog, refreshingFolder(child));
  await writeWhole(journalPath(child), JSON.stringify({ version: VERSION, oldBase: opened.record.base, ...undoLog }));
  crashPoint("refresh:begun");
}

/** The last steps of a refresh, which can be repeated. */
export async function finishRefresh(
  child: WorktreeContext,
  { checkout, worktree }: OpenWorktree,
  base: CommitId,
): Promise<void> {
  await (await openStore(checkout)).createRef(baseRef(child), base, { replace: true });
  await runGit(worktree, ["update-ref", "--no-deref", "-m", REFRESH_ENTRY, "HEAD", base]);
  crashPoint("refresh:moved");
  await dropJournal(child);
}

/** Finishes or undoes a refresh that a crash or a failure left halfway. Only for a worktree that nobody is using. */
export async function recoverRefresh(child: WorktreeContext): Promise<void> {
  const folder = refreshingFolder(child);
  if (!exists(folder)) return;
  const journal = await readJsonRecord<Journal>(journalPath(child), {
    version: VERSION,
    isValid: (fields) => isId(fields.oldBase) && isUndoLog(fields),
  });
  if (!journal) return dropJournal(child);
  const opened = await openReadyWorktree(child);
  if (opened.record.base !== journal.oldBase) return finishRefresh(child, opened, opened.record.base);

  const [edited] = (await reverse(opened.worktree.top, journal, folder)).conflicts;
  if (edited) {
    throw new EngineError({
      reason: "refresh-interrupted",
      address: child.address,
      path: toText(edited),
      copies: copiesBefore(folder),
      journal: folder,
    });
  }
  if (exists(indexCopy(child))) {
    const draft = `${indexOf(opened)}.pi-crews`;
    await cp(indexCopy(child), draft, SAME_TIMES);
    await rename(draft, indexOf(opened));
  }
  await dropJournal(child);
}

async function dropJournal(child: WorktreeContext): Promise<void> {
  // First, so that it never outlives the copies that it names.
  await rm(journalPath(child), { force: true });
  await rm(refreshingFolder(child), { recursive: true, force: true });
}
