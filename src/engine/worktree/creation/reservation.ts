import { realpath, rm, statfs } from "node:fs/promises";
import { dirname, join } from "node:path";
import { EngineError, explained } from "../../errors.ts";
import type { CommitId } from "../../git/objects.ts";
import { positionOf } from "../../git/position.ts";
import { deleteRefs, listRefs } from "../../git/refs.ts";
import type { Repo } from "../../git/repo.ts";
import type { WorktreeContext } from "../../results/context.ts";
import { NOTHING_INCLUDED, readRecord, writeRecord } from "../../results/worktree-record.ts";
import { baseRef, projectOf, worktreePath, worktreeRecordPath } from "../../storage.ts";
import { allOrThrow, type OperationOptions } from "../../system/async.ts";
import { crashPoint } from "../../system/crash-points.ts";
import { exists } from "../../system/file-stats.ts";
import { makePrivateFolder, removeIfEmpty, unlessGone, writeWhole } from "../../system/files.ts";
import { deleteFolder } from "../../working-copy/copy/trash.ts";
import type { ScanResult } from "../../working-copy/scan/scan.ts";
import { type StatDiff, seenSize } from "../../working-copy/scan/stat-diff.ts";
import type { Snapshot } from "../../working-copy/snapshot.ts";
import { statTablesOf } from "../../working-copy/watch.ts";
import { eraseRegistration } from "../work/registration.ts";
import { type Blueprint, blueprintOf } from "./blueprint.ts";

/** What the worktrees of one call start from. */
export type Base = { commit: CommitId; snapshot: Snapshot; blueprint: Blueprint };

/** Takes one snapshot for all these worktrees, and gives each a ref that keeps it from `git gc`. All or nothing. */
export async function reserveWorktrees(children: WorktreeContext[], effort: OperationOptions = {}): Promise<Base> {
  const [{ checkout }] = children;
  await Promise.all(children.map(clearPlace));
  const repo = await checkout.open();
  try {
    await hideRecordsFrom(repo, children[0]);
    const admit = (scanned: ScanResult) => requireRoom(scanned, children);
    const [snapshot, position] = await checkout.withLock(repo, effort.signal, () =>
      allOrThrow([checkout.snapshot(repo, { ...effort, admit }), positionOf(repo)]),
    );
    const reserve = async (child: WorktreeContext): Promise<void> => {
      await writeRecord(child, {
        state: "reserved",
        checkout: repo.top,
        subfolder: repo.subfolder,
        base: snapshot.commit,
        origin: repo.head,
        position,
        included: NOTHING_INCLUDED,
        missingDependencies: [],
        results: [],
      });
      crashPoint("reservation:recorded");
      await snapshot.store.createRef(baseRef(child), snapshot.commit, { replace: true });
      crashPoint("reservation:held");
    };
    const [blueprint] = await allOrThrow([blueprintOf(snapshot), allOrThrow(children.map(reserve))]);
    effort.signal?.throwIfAborted();
    return { commit: snapshot.commit, snapshot, blueprint };
  } catch (error) {
    await Promise.allSettled(children.map(releaseReservation));
    effort.signal?.throwIfAborted();
    throw explained(error, "snapshot", repo.top);
  }
}

async function clearPlace(child: WorktreeContext): Promise<void> {
  const record = await readRecord(child);
  if (record?.state === "reserved") return releaseReservation(child);
  if (!record && !exists(worktreePath(child))) return;
  throw new EngineError({ reason: "folder-in-use", name: child.name, folder: child.folder });
}

/** In a repository of dotfiles the records lie inside the checkout, and each snapshot would hold all earlier work. */
export async function hideRecordsFrom(repo: Repo, child: WorktreeContext): Promise<void> {
  const folder = await unlessGone(realpath(dirname(projectOf(child))));
  if (folder?.startsWith(`${repo.top}/`) && !exists(join(folder, ".gitignore"))) {
    await writeWhole(join(folder, ".gitignore"), "*\n");
  }
}

function bytesOnDisk(seen: StatDiff): number {
  let blocks = 0;
  for (let row = 0; row < seen.list.count; row++) blocks += Math.ceil(seenSize(seen, row) / 4096);
  return blocks * 4096;
}

async function requireRoom(scanned: ScanResult, children: WorktreeContext[]): Promise<void> {
  await makePrivateFolder(children[0].folder);
  const { bavail, bsize, blocks } = await statfs(children[0].folder);
  const bytes = statTablesOf(scanned).reduce((sum, seen) => sum + bytesOnDisk(seen), 0);
  // Some virtual file systems give no size at all.
  if (blocks === 0 || bytes * children.length <= bavail * bsize) return;
  throw new EngineError({
    reason: "no-room",
    folder: children[0].folder,
    neededBytes: bytes * children.length,
    freeBytes: bavail * bsize,
  });
}

/** Takes back all that was made for a worktree that never became ready. No child has worked in such a one. */
export async function releaseReservation(child: WorktreeContext): Promise<void> {
  const record = await readRecord(child);
  if (record?.state === "reserved") {
    const checkout = await child.checkout.open();
    child.files.scan.forget();
    // The folder goes first: on a full disk there is no room even for the lock until then.
    await deleteFolder(worktreePath(child));
    await eraseRegistration(checkout, child);
    await deleteRefs(checkout, await listRefs(checkout, [baseRef(child)]));
    await rm(worktreeRecordPath(child));
  }
  await removeIfEmpty(child.folder);
}
