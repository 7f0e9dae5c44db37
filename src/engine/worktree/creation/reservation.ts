import { realpath, rename, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { EngineError, explained } from "../../errors.ts";
import type { CommitId } from "../../git/objects.ts";
import { positionOf } from "../../git/position.ts";
import { deleteRefs, listRefs } from "../../git/refs.ts";
import type { Repo } from "../../git/repo.ts";
import type { WorktreeContext } from "../../results/context.ts";
import { NOTHING_INCLUDED, readRecord, type WorktreeRecord, writeRecord } from "../../results/worktree-record.ts";
import { baseRef, placeInRecords, projectOf, registeringFolder, worktreeRecordPath } from "../../storage.ts";
import { allOrThrow, type OperationOptions } from "../../system/async.ts";
import { crashPoint } from "../../system/crash-points.ts";
import { freeSpace } from "../../system/disk-use.ts";
import { exists } from "../../system/file-stats.ts";
import { removeIfEmpty, unlessGone, writeWhole } from "../../system/files.ts";
import { deleteFolder } from "../../working-copy/copy/trash.ts";
import type { ScanResult } from "../../working-copy/scan/scan.ts";
import type { Snapshot } from "../../working-copy/snapshot.ts";
import { belongsTo, newRegistration, placeOf } from "../place/locate.ts";
import { chooseRoot, claimFolder, freePaths, removeRootIfUnused } from "../place/root.ts";
import { entryPath, eraseRegistration } from "../work/registration.ts";
import { type Blueprint, blueprintOf, spaceOfFiles } from "./blueprint.ts";
import type { Spares, WithSpares } from "./spares.ts";
import { type SubmoduleBase, snapshotSubmodules } from "./submodules.ts";

/** What the worktrees of one call start from. */
export type Base = { commit: CommitId; snapshot: Snapshot; blueprint: Blueprint; submodules: SubmoduleBase[] };

/** Takes one snapshot for all these worktrees, and gives each a ref that keeps it from `git gc`. All or nothing. */
export async function reserveWorktrees(children: WithSpares[], options: OperationOptions = {}): Promise<Base> {
  const [{ checkout, spares }] = children;
  await Promise.all(children.map(clearPlace));
  const repo = await checkout.open();
  const root = chooseRoot(repo, children[0].worktreeRoot());
  try {
    await hideRecordsFrom(repo, children[0]);
    const admit = (scanned: ScanResult) => requireRoom(root, children.length * spaceOfFiles(scanned), spares);
    const [snapshot, position] = await checkout.withLock(repo, options.signal, () =>
      allOrThrow([checkout.snapshot(repo, { ...options, admit }), positionOf(repo)]),
    );
    const paths = freePaths(
      repo,
      root,
      children.map(({ name }) => name),
    );
    const reserve = async (child: WorktreeContext, n: number): Promise<void> => {
      await takePlace(repo, child, paths[n], {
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
    const [blueprint, submodules] = await allOrThrow([
      blueprintOf(snapshot),
      snapshotSubmodules(snapshot, { ...options, admit }),
      allOrThrow(children.map(reserve)),
    ]);
    options.signal?.throwIfAborted();
    return { commit: snapshot.commit, snapshot, blueprint, submodules };
  } catch (error) {
    await Promise.allSettled(children.map(releaseReservation));
    options.signal?.throwIfAborted();
    throw explained(error, "snapshot", repo.top);
  }
}

/** The record comes first, so that no crash leaves a folder which nothing names. */
async function takePlace(repo: Repo, child: WorktreeContext, path: string, record: WorktreeRecord): Promise<void> {
  const registration = newRegistration(child);
  await writeRecord(child, { ...record, path, registration });
  if (claimFolder(repo, path, entryPath(repo, registration))) return;
  await takePlace(repo, child, freePaths(repo, dirname(path), [child.name])[0], record);
}

async function clearPlace(child: WorktreeContext): Promise<void> {
  const record = await readRecord(child);
  if (record?.state === "reserved") return releaseReservation(child);
  if (!record && !exists(placeInRecords(child).path)) return;
  throw new EngineError({ reason: "folder-in-use", name: child.name, folder: child.folder });
}

/** In a repository of dotfiles the records lie inside the checkout, and each snapshot would hold all earlier work. */
export async function hideRecordsFrom(repo: Repo, child: WorktreeContext): Promise<void> {
  const folder = await unlessGone(realpath(dirname(projectOf(child))));
  if (folder?.startsWith(`${repo.top}/`) && !exists(join(folder, ".gitignore"))) {
    await writeWhole(join(folder, ".gitignore"), "*\n");
  }
}

async function requireRoom(root: string, neededBytes: number, spares: Spares): Promise<void> {
  if (neededBytes <= (await freeSpace(root))) return;
  await spares.giveUp();
  const freeBytes = await freeSpace(root);
  if (neededBytes > freeBytes) throw new EngineError({ reason: "no-room", folder: root, neededBytes, freeBytes });
}

/** Takes back all that was made for a worktree that never became ready. No child has worked in such a one. */
export async function releaseReservation(child: WorktreeContext): Promise<void> {
  const record = await readRecord(child);
  if (record?.state === "reserved") {
    const checkout = await child.checkout.open();
    child.files.scan.forget();
    // The folder goes first: on a full disk there is no room even for the lock until then.
    // It is renamed, since a delete that was interrupted may have taken the `.git` file that shows whose it is.
    const { path, trash, root, registration } = placeOf(child);
    if (registration ? belongsTo(path, registration) : exists(path)) await rename(path, trash);
    await deleteFolder(trash);
    if (root) removeRootIfUnused(root);
    await eraseRegistration(checkout, child);
    await deleteRefs(checkout, await listRefs(checkout, [baseRef(child)]));
    await rm(registeringFolder(child), { recursive: true, force: true });
    await rm(worktreeRecordPath(child));
  }
  await removeIfEmpty(child.folder);
}
