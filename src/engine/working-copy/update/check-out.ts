// Writes changes to a working tree's files, all or none, through journals.
import type { FilterOptions } from "../../git/filters.ts";
import type { GitPath } from "../../git/git-path.ts";
import type { Change, CommitId } from "../../git/objects.ts";
import type { Repo } from "../../git/repo.ts";
import { allOrThrow } from "../../system/async.ts";
import { crashPoint } from "../../system/crash-points.ts";
import { makePrivateFolder } from "../../system/files.ts";
import type { DiskCheck } from "./disk-check.ts";
import {
  closeJournal,
  copiesAfter,
  deleteJournal,
  isUnfinished,
  openJournal,
  saveCopies,
  type UndoLog,
} from "./journal.ts";
import { materialize } from "./materialize.ts";
import type { Destination } from "./own-writes.ts";
import { takeBack } from "./take-back.ts";
import { writeUpdate } from "./write.ts";

/** The hooks let a caller change its own records while the journal is open, so that they move with the files. */
export type CheckOutOptions = FilterOptions & {
  /** The folder for the journal. What it holds is replaced, so an unfinished one must be recovered first. */
  journal: string;
  oldBase?: CommitId;
  /** Submodules that are not set up, and so come and go as empty folders. */
  submodules?: Change[];
  /** Runs before the first write. */
  begin?: (log: UndoLog) => Promise<void>;
  /** Runs after the last write. */
  commit?: (log: UndoLog) => Promise<void>;
  /** Runs after a failure, once the files are as they were. */
  rollBack?: () => Promise<void>;
};

/** Changes with a journal of their own, by which they can later be taken back alone. */
export type Part = CheckOutOptions & { diskCheck: DiskCheck };

/** Why a `checkOut` stopped after it had begun to write, and whether a journal is left for `recover`. */
export type Stopped = { error: unknown; written: "none" | "some" | "all"; unfinished: boolean };

/** `changed` has the paths that its round has written so far. */
type Begun = Part & { log: UndoLog; changed: Set<GitPath> };

/**
 * Writes each round of parts, which share no path, and then asks for the next. Every journal is flushed before its first
 * write and stays open until the last round has ended. Throws if it fails before any write, and else says what it left.
 */
export async function checkOutRounds(
  repo: Repo,
  destination: Destination,
  rounds: Iterable<Part[]> | AsyncIterable<Part[]>,
): Promise<Stopped | undefined> {
  const begun: Begun[] = [];
  const unfinished = (): boolean => begun.some(({ journal }) => isUnfinished(journal));
  try {
    for await (const parts of rounds) {
      const prepared = await allOrThrow(parts.map((part) => prepare(repo, part))).catch(async (error) => {
        await Promise.allSettled(parts.map(giveUp));
        throw error;
      });
      const changed = new Set<GitPath>();
      begun.push(...parts.map((part, n) => ({ ...part, log: prepared[n].log, changed })));
      const update = {
        edits: prepared.flatMap(({ update }) => update.edits),
        oldFolders: prepared.flatMap(({ update }) => update.oldFolders),
        newFolders: prepared.flatMap(({ update }) => update.newFolders),
      };
      await writeUpdate(destination, update, changed);
    }
  } catch (error) {
    if (begun.length === 0) throw error;
    return { error, written: (await takeAllBack(destination, begun)) ? "none" : "some", unfinished: unfinished() };
  }
  try {
    crashPoint("update:written");
    for (const { commit, log } of begun) await commit?.(log);
    await allOrThrow(begun.map(({ journal }) => closeJournal(journal)));
    return undefined;
  } catch (error) {
    return { error, written: "all", unfinished: unfinished() };
  }
}

async function prepare(repo: Repo, part: Part) {
  const { diskCheck, journal, oldBase, submodules = [], absentRules, signal } = part;
  await deleteJournal(journal);
  await makePrivateFolder(journal);
  const update = await materialize(repo, diskCheck, copiesAfter(journal), { absentRules, signal });
  for (const { path, after } of submodules) (after ? update.newFolders : update.oldFolders).push({ path });
  const log = await saveCopies(repo.top, update, journal);
  signal?.throwIfAborted();
  await openJournal(journal, { ...log, oldBase });
  await part.begin?.(log);
  return { update, log };
}

async function giveUp({ rollBack, journal }: Part): Promise<void> {
  await rollBack?.();
  await deleteJournal(journal);
}

/** Says whether every file is as it was. */
async function takeAllBack(destination: Destination, begun: Begun[]): Promise<boolean> {
  for (const part of begun.toReversed()) {
    // Only our own writes go back: the failure may be that someone else has changed one of the other files.
    const ours = { ...part.log, files: part.log.files.filter(({ path }) => part.changed.has(path)) };
    const back = await takeBack(destination, ours, part.journal).catch(() => undefined);
    if (!back?.done) return false;
    await giveUp(part).catch(() => {});
  }
  return true;
}
