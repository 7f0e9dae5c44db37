import { realpath, rm, statfs } from "node:fs/promises";
import { join } from "node:path";
import { CrewError } from "../../../contract/errors.ts";
import { asWorkspaceError } from "../../failure.ts";
import type { CommitId } from "../../git/objects.ts";
import { positionOf } from "../../git/position.ts";
import { deleteRefs, listRefs } from "../../git/refs.ts";
import { openRepo, type Repo } from "../../git/repo.ts";
import { NOTHING_INCLUDED, readRecord, writeRecord } from "../../results/worktree-record.ts";
import { baseRef, type Place, recordsFolder, sessionOf, worktreePath, worktreeRecordPath } from "../../storage.ts";
import { allEnded, type Effort } from "../../system/effort.ts";
import { exists } from "../../system/file-stats.ts";
import { makePrivateFolder, removeIfEmpty, unlessGone, writeWhole } from "../../system/files.ts";
import { reached } from "../../system/steps.ts";
import { deleteFolder } from "../../working-copy/copy/trash.ts";
import { forgetScan, type Reading } from "../../working-copy/scan/scan.ts";
import { type SeenSheet, seenSize } from "../../working-copy/scan/seen.ts";
import { mebibytes, type Snapshot, takeSnapshot } from "../../working-copy/snapshot.ts";
import { sheetsOf } from "../../working-copy/watch.ts";
import { withCheckoutLock } from "../../working-copy/working-copy.ts";
import { eraseRegistration, realWorktreePath } from "../work/registration.ts";
import { type Blueprint, blueprintOf } from "./blueprint.ts";

type WorktreeRequest = { place: Place; includes: string[] };

/** What the worktrees of one call start from. */
export type Base = {
  commit: CommitId;
  snapshot: Snapshot;
  /** A `performance.now()` from before the checkout was read. */
  since: number;
  blueprint: Blueprint;
  requests: WorktreeRequest[];
};

/** Takes one snapshot for all requests, and gives each a ref that keeps it from `git gc`. All or nothing. */
export async function reserveWorktrees(requests: WorktreeRequest[], effort: Effort = {}): Promise<Base> {
  const since = performance.now();
  const places = requests.map(({ place }) => place);
  await Promise.all(places.map(clearPlace));
  const repo = await openRepo(places[0].checkout);
  try {
    await hideRecordsFrom(repo, places[0]);
    const admit = (reading: Reading) => requireRoom(reading, places);
    const [snapshot, position] = await withCheckoutLock(repo, places[0], effort.signal, () =>
      allEnded([takeSnapshot(repo, { ...effort, admit }), positionOf(repo)]),
    );
    const reserve = async (place: Place): Promise<void> => {
      await writeRecord(place, {
        state: "reserved",
        checkout: repo.top,
        subfolder: repo.subfolder,
        base: snapshot.commit,
        origin: repo.head,
        position,
        included: NOTHING_INCLUDED,
        skippedEnvironments: [],
        missingDependencies: [],
        results: [],
      });
      reached("reservation:recorded");
      await snapshot.store.createRef(baseRef(place), snapshot.commit, { replace: true });
      reached("reservation:held");
    };
    const [blueprint] = await allEnded([blueprintOf(snapshot), allEnded(places.map(reserve))]);
    effort.signal?.throwIfAborted();
    return { commit: snapshot.commit, snapshot, since, blueprint, requests };
  } catch (error) {
    await Promise.allSettled(places.map(releaseReservation));
    throw asWorkspaceError(error, `Could not take a snapshot of ${repo.top}`, effort.signal);
  }
}

async function clearPlace(place: Place): Promise<void> {
  const record = await readRecord(place);
  if (record?.state === "reserved") return releaseReservation(place);
  if (!record && !exists(worktreePath(place))) return;
  const message = `${place.folder} already holds the work of a child named ${place.name}. Choose another name.`;
  throw new CrewError({ code: "NAME_TAKEN", reason: "folder-in-use", message });
}

/** In a repository of dotfiles the records lie inside the checkout, and each snapshot would hold all earlier work. */
async function hideRecordsFrom(repo: Repo, place: Place): Promise<void> {
  const folder = await unlessGone(realpath(recordsFolder(sessionOf(place))));
  if (folder?.startsWith(`${repo.top}/`) && !exists(join(folder, ".gitignore"))) {
    await writeWhole(join(folder, ".gitignore"), "*\n");
  }
}

function bytesOnDisk(seen: SeenSheet): number {
  let blocks = 0;
  for (let row = 0; row < seen.list.count; row++) blocks += Math.ceil(seenSize(seen, row) / 4096);
  return blocks * 4096;
}

async function requireRoom(reading: Reading, places: Place[]): Promise<void> {
  await makePrivateFolder(places[0].folder);
  const { bavail, bsize, blocks } = await statfs(places[0].folder);
  const bytes = sheetsOf(reading).reduce((sum, seen) => sum + bytesOnDisk(seen), 0);
  // Some virtual file systems give no size at all.
  if (blocks === 0 || bytes * places.length <= bavail * bsize) return;
  const message = `The worktrees need ${mebibytes(bytes * places.length)}, and the disk of ${places[0].folder} has ${mebibytes(bavail * bsize)} free. Free some space, for example with /crew remove, or ask for fewer at once.`;
  throw new CrewError({ code: "LIMIT_EXCEEDED", reason: "disk-full", message });
}

/** Takes back all that was made for a worktree that never became ready. No child has worked in such a one. */
export async function releaseReservation(place: Place): Promise<void> {
  const record = await readRecord(place);
  if (record?.state === "reserved") {
    const checkout = await openRepo(place.checkout);
    forgetScan(await realWorktreePath(place));
    // The folder goes first: on a full disk there is no room even for the lock until then.
    await deleteFolder(worktreePath(place));
    await eraseRegistration(checkout, place);
    await deleteRefs(checkout, await listRefs(checkout, [baseRef(place)]));
    await rm(worktreeRecordPath(place));
  }
  await removeIfEmpty(place.folder);
}
