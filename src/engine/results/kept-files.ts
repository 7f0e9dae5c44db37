// What a result's commit cannot say about the files that the child wrote: their exact bytes, narrow permissions, and
// links into the worktree. It is kept beside the patch, and outlives the worktree.
import { linkSync, mkdirSync, readlinkSync, realpathSync } from "node:fs";
import { rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { listGitPaths, onDisk, parentOf, toGitPath, upwardsFrom } from "../git/git-path.ts";
import { MODE } from "../git/objects.ts";
import type { KeptBytes } from "../outcomes.ts";
import { type ChildFolder, type Keeper, keptFolder, keptListPath } from "../storage.ts";
import { forEachYielding } from "../system/async.ts";
import { exists, isFile, statOf } from "../system/file-stats.ts";
import { writeWhole } from "../system/files.ts";
import { readJsonRecord } from "../system/json-record.ts";
import type { HashedScan } from "../working-copy/scan/hash-changes.ts";
import { copyItem } from "../working-copy/update/file-io.ts";
import { writtenSpans } from "../working-copy/update/starting-bytes.ts";
import {
  findUnstored,
  isCopyWhole,
  type KeptContent,
  type KeptList,
  keptList,
  NOTHING_KEPT,
  statOnDisk,
  type Unstored,
} from "../working-copy/update/unstored-bytes.ts";
import type { OpenWorktree, WorktreeContext } from "./context.ts";

const VERSION = 1;

export async function readKept(child: ChildFolder, run: Keeper | undefined): Promise<KeptContent> {
  if (run === undefined || !exists(keptListPath(child, run))) return NOTHING_KEPT;
  const list = (await readJsonRecord(keptListPath(child, run), { version: VERSION, schema: keptList })) as KeptList;
  return { ...list, files: list.files.map((file) => ({ ...file, copy: onDisk(keptFolder(child, run), file.path) })) };
}

/** What all these results keep. A list that is damaged proves nothing, so it adds nothing. */
export async function keptByAll(
  child: ChildFolder,
  results: { run: Keeper }[],
): Promise<Pick<KeptContent, "files" | "copies">> {
  const lists = await Promise.all(results.map(({ run }) => readKept(child, run).catch(() => NOTHING_KEPT)));
  return { files: lists.flatMap(({ files }) => files), copies: lists.flatMap(({ copies }) => copies) };
}

/** The kept files that `earlier` lacks in this form. */
export function keptSince(files: Unstored[], earlier: Unstored[]): Unstored[] {
  const digests = new Map(earlier.map(({ path, digest }) => [path, digest]));
  return files.filter(({ path, digest }) => digests.get(path) !== digest);
}

/** What the worktree's latest result keeps, or else `previous`, and what it would keep now. */
async function compare(child: WorktreeContext, opened: OpenWorktree, found: HashedScan, previous?: Keeper) {
  const last = await keptByAll(child, previous ? [{ run: previous }] : opened.record.results.slice(-1));
  return { last, now: await findUnstored(opened, found, { earlier: last }) };
}

/** Whether the latest result keeps just the bytes that the worktree has. */
export async function isKept(child: WorktreeContext, opened: OpenWorktree, found: HashedScan): Promise<boolean> {
  const { last, now } = await compare(child, opened, found);
  return now.files.length === last.files.length && keptSince(now.files, last.files).length === 0;
}

/** Replaces what is kept for a result or a checkpoint. */
export async function saveKept(
  child: WorktreeContext,
  opened: OpenWorktree,
  found: HashedScan,
  keeper: Keeper,
  previous?: Keeper,
): Promise<KeptBytes | undefined> {
  const { last, now } = await compare(child, opened, found, previous);
  const earlier = new Map(last.files.map((file) => [file.path, file]));
  const list: KeptList = { ...now, ...(await findModesAndLinks(found)) };
  const [folder, listPath] = [keptFolder(child, keeper), keptListPath(child, keeper)];
  if (Object.values(list).every(({ length }) => length === 0) && !exists(listPath)) return undefined;

  const draft = `${folder}.tmp`;
  await rm(draft, { recursive: true, force: true });
  await forEachYielding(list.files, async (file) => {
    const { path, digest } = file;
    const [copy, same] = [onDisk(draft, path), earlier.get(path)];
    mkdirSync(onDisk(draft, parentOf(path)), { recursive: true, mode: 0o700 });
    // Results share a copy, so that a large file takes its space once.
    if (same?.digest === digest && (await isCopyWhole(same))) linkSync(same.copy, copy);
    else await copyItem(onDisk(found.scanned.repo.top, path), copy);
    file.written = await writtenSpans(found.scanned.repo, path, copy);
  });
  await rm(folder, { recursive: true, force: true });
  if (list.files.length > 0) await rename(draft, folder);
  await writeWhole(listPath, JSON.stringify({ version: VERSION, ...list }));
  return list.files.length > 0 ? { folder, paths: listGitPaths(list.files.map(({ path }) => path)) } : undefined;
}

async function findModesAndLinks({ scanned, changes }: HashedScan): Promise<Pick<KeptList, "modes" | "links">> {
  const { top } = scanned.repo;
  const statAt = statOnDisk(scanned);
  // Git made this file under the same umask as it makes any other.
  const usual = statOf(join(top, ".git")).mode & 0o644;
  const found: Pick<KeptList, "modes" | "links"> = { modes: [], links: [] };
  await forEachYielding(changes, ({ path, before, after }) => {
    if (after?.mode === MODE.link && !isFile(statAt(path).mode)) {
      const destination = `${readlinkSync(onDisk(top, path), "latin1")}/`;
      const root = [top, realpathSync(top)].map(toGitPath).find((spelling) => destination.startsWith(`${spelling}/`));
      if (root) found.links.push({ path, id: after.id, target: destination.slice(root.length, -1) });
    } else if (after && !before) {
      const { mode } = statAt(path);
      if (isFile(mode) && (mode & usual) !== usual) found.modes.push({ path, mode: mode & 0o777 });
    }
  });
  return found;
}

/** Every file and folder of what is kept for a result. */
export async function keptPaths(child: WorktreeContext, run: number): Promise<(string | Buffer)[]> {
  const inside = new Set((await keptByAll(child, [{ run }])).files.flatMap(({ path }) => [...upwardsFrom(path)]));
  const folder = keptFolder(child, run);
  return [...inside.values().map((path) => onDisk(folder, path)), folder, keptListPath(child, run)].filter(exists);
}
