// The kept bytes that an apply brings to the checkout.

import { type GitPath, listGitPaths } from "../git/git-path.ts";
import { type Change, sameEntry } from "../git/objects.ts";
import type { Repo } from "../git/repo.ts";
import type { KeptBytes } from "../outcomes.ts";
import { keptFolder } from "../storage.ts";
import type { HashedScan } from "../working-copy/scan/hash-changes.ts";
import type { DiskCheck } from "../working-copy/update/disk-check.ts";
import { mergeBytes, type Sources } from "../working-copy/update/hidden-content.ts";
import type { KeptFile } from "../working-copy/update/unstored-bytes.ts";
import { type Application, sinceLastFullApply } from "./apply-record.ts";
import type { WorktreeContext } from "./context.ts";
import { keptByAll, keptSince, readKept } from "./kept-files.ts";

export type IncomingBytes = Sources & {
  folder: string;
  /** The files whose kept bytes are work even where git sees no change. */
  paths: GitPath[];
  /** Those of them that no apply has brought in this form. */
  unapplied: Set<GitPath>;
};

export async function readIncomingBytes(
  child: WorktreeContext,
  run: number,
  applications: Pick<Application, "run" | "paths">[],
): Promise<IncomingBytes> {
  const kept = await readKept(child, run);
  let applied: KeptFile[] = [];
  for (const application of sinceLastFullApply(applications)) {
    const chosen = application.paths && new Set(application.paths);
    const wasChosen = ({ path }: KeptFile): boolean => chosen?.has(path) ?? true;
    const brought = (await keptByAll(child, [application])).files.filter(wasChosen);
    applied = [...applied.filter((file) => !wasChosen(file)), ...brought];
  }
  const files = kept.files.filter(({ pointer }) => !pointer);
  return {
    kept,
    earlier: [...applied, ...kept.files],
    folder: keptFolder(child, run),
    paths: files.map(({ path }) => path),
    unapplied: new Set(keptSince(files, applied).map(({ path }) => path)),
  };
}

export function onlyBytesOf(bytes: IncomingBytes, chosen: Set<GitPath>): IncomingBytes {
  const paths = bytes.paths.filter((path) => chosen.has(path));
  return { ...bytes, paths, unapplied: bytes.unapplied.intersection(chosen) };
}

/** Adds the kept bytes to an apply. Those that the user took out after an earlier apply, or whose file is gone, are only named. */
export async function landBytes(
  repo: Repo,
  diskCheck: DiskCheck,
  checkout: HashedScan,
  bytes: IncomingBytes,
): Promise<DiskCheck> {
  const merged = await mergeBytes(repo, diskCheck, checkout, bytes);
  const wasRemoved = ({ path, before, after }: Change): boolean =>
    sameEntry(before, after) && !bytes.unapplied.has(path);
  const removed = merged.changes.filter(wasRemoved).map(({ path }) => path);
  for (const path of removed) merged.bytes.contents.delete(path);
  const notWritten = [
    ...merged.bytes.notWritten,
    ...removed,
    ...bytes.paths.filter((path) => !diskCheck.seen.has(path)),
  ];
  const changes = merged.changes.filter((change) => !wasRemoved(change));
  return { ...merged, changes, bytes: { ...merged.bytes, notWritten: [...new Set(notWritten)] } };
}

export function bytesLeft({ folder }: IncomingBytes, { bytes: { notWritten } }: DiskCheck): { bytesLeft?: KeptBytes } {
  return notWritten.length > 0 ? { bytesLeft: { folder, paths: listGitPaths(notWritten) } } : {};
}
