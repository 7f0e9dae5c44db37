// A refresh changes a worktree's files, index, base and HEAD. Half of that would make the user's changes pass for the
// worker's. So it keeps what it takes to go back, until the new base is on record; from then on it is finished.
import { cp, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { CrewError } from "../../../contract/errors.ts";
import { toText } from "../../git/git-path.ts";
import type { CommitId } from "../../git/objects.ts";
import { openStore } from "../../git/open-store.ts";
import { runGit } from "../../git/run.ts";
import { isId, isTrace } from "../../results/apply-record.ts";
import { baseRef, type Place, refreshingFolder } from "../../storage.ts";
import { exists } from "../../system/file-stats.ts";
import { makePrivateFolder, unlessGone, writeWhole } from "../../system/files.ts";
import { readJsonRecord } from "../../system/json-record.ts";
import { reached } from "../../system/steps.ts";
import { copiesBefore, flushCopies, reverse, type Trace } from "../../working-copy/update/undo-log.ts";
import { REFRESH_ENTRY } from "./own-work.ts";
import { type Attached, attach } from "./registration.ts";

const VERSION = 1;
/** Git trusts the entries that are older than the index file, so that must not get a later time. */
const SAME_TIMES = { preserveTimestamps: true };

type Journal = Trace & { oldBase: CommitId };

const journalPath = (place: Place): string => join(refreshingFolder(place), "journal.json");
const indexCopy = (place: Place): string => join(refreshingFolder(place), "index");
const indexOf = ({ worktree }: Attached): string => join(worktree.gitDir, "index");

export async function writeJournal(place: Place, attached: Attached, trace: Trace): Promise<void> {
  await makePrivateFolder(refreshingFolder(place));
  await unlessGone(cp(indexOf(attached), indexCopy(place), SAME_TIMES));
  await flushCopies(trace, refreshingFolder(place));
  await writeWhole(journalPath(place), JSON.stringify({ version: VERSION, oldBase: attached.record.base, ...trace }));
  reached("refresh:begun");
}

/** The last steps of a refresh, which can be repeated. */
export async function finishRefresh(place: Place, { checkout, worktree }: Attached, base: CommitId): Promise<void> {
  await (await openStore(checkout)).createRef(baseRef(place), base, { replace: true });
  await runGit(worktree, ["update-ref", "--no-deref", "-m", REFRESH_ENTRY, "HEAD", base]);
  reached("refresh:moved");
  await dropJournal(place);
}

/** Finishes or undoes a refresh that a crash or a failure left halfway. Only for a worktree that nobody is using. */
export async function recoverRefresh(place: Place): Promise<void> {
  const folder = refreshingFolder(place);
  if (!exists(folder)) return;
  const journal = await readJsonRecord<Journal>(journalPath(place), {
    version: VERSION,
    isValid: (fields) => isId(fields.oldBase) && isTrace(fields),
  });
  if (!journal) return dropJournal(place);
  const attached = await attach(place);
  if (attached.record.base !== journal.oldBase) return finishRefresh(place, attached, attached.record.base);

  const [edited] = (await reverse(attached.worktree.top, journal, folder)).conflicts;
  if (edited) {
    const message = `A refresh of ${place.name} was interrupted, and ${JSON.stringify(toText(edited))} has been edited since. Put it back from ${copiesBefore(folder)}, or delete ${folder} to keep the worktree as it is.`;
    throw new CrewError({ code: "WORKSPACE_DIRTY", reason: "refresh-interrupted", message });
  }
  if (exists(indexCopy(place))) {
    const draft = `${indexOf(attached)}.pi-crews`;
    await cp(indexCopy(place), draft, SAME_TIMES);
    await rename(draft, indexOf(attached));
  }
  await dropJournal(place);
}

async function dropJournal(place: Place): Promise<void> {
  // First, so that it never outlives the copies that it names.
  await rm(journalPath(place), { force: true });
  await rm(refreshingFolder(place), { recursive: true, force: true });
}
