// What a result's commit cannot say about the files that the child wrote: their exact bytes, narrow permissions, and
// links into the worktree. It is kept beside the patch, and outlives the worktree.
import { linkSync, mkdirSync, readlinkSync, realpathSync } from "node:fs";
import { rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { type GitPath, onDisk, parentOf, toGitPath, upwardsFrom } from "../git/git-path.ts";
import { isObjectId, MODE, type ObjectId } from "../git/objects.ts";
import { isSafePath } from "../git/safe-path.ts";
import type { KeptBytes } from "../outcomes.ts";
import { keptFolder, keptListPath, type Place } from "../storage.ts";
import { paced } from "../system/effort.ts";
import { exists, isFile, statOf } from "../system/file-stats.ts";
import { writeWhole } from "../system/files.ts";
import { readJsonRecord } from "../system/json-record.ts";
import type { Identified } from "../working-copy/scan/identify.ts";
import { copyItem } from "../working-copy/update/file-io.ts";
import { listGitPaths } from "../working-copy/update/path-lists.ts";
import { type Findings, findUnstored, statOnDisk, type Unstored } from "../working-copy/update/unstored-bytes.ts";
import type { Attached } from "../worktree/work/registration.ts";
import { digestOf } from "./result-files.ts";

const VERSION = 1;

type KeptList = Findings & {
  /** New files with fewer permissions than git would give them. */
  modes: { path: GitPath; mode: number }[];
  /** Absolute links into the worktree. `target` is the rest after the worktree's folder: empty, or from a slash on. */
  links: { path: GitPath; id: ObjectId; target: string }[];
};

export type KeptFile = Unstored & { copy: string | Buffer };
export type Kept = Omit<KeptList, "files"> & { files: KeptFile[] };

export const NOTHING_KEPT: Kept = { files: [], copies: [], modes: [], links: [] };

function isValid(stored: object): boolean {
  const { files, copies, modes, links } = stored as KeptList;
  return (
    [...files, ...modes, ...links].every(({ path }) => isSafePath(path)) &&
    files.every(({ id, digest }) => isObjectId(id) && typeof digest === "string") &&
    copies.every((digest) => typeof digest === "string") &&
    modes.every(({ mode }) => Number.isInteger(mode)) &&
    links.every(({ target }) => /^(\/|$)/.test(target))
  );
}

export async function readKept(place: Place, run: number | undefined): Promise<Kept> {
  if (run === undefined || !exists(keptListPath(place, run))) return NOTHING_KEPT;
  const list = (await readJsonRecord<KeptList>(keptListPath(place, run), { version: VERSION, isValid })) as KeptList;
  return { ...list, files: list.files.map((file) => ({ ...file, copy: onDisk(keptFolder(place, run), file.path) })) };
}

/** What all these results keep. A list that is damaged proves nothing, so it adds nothing. */
export async function keptByAll(place: Place, results: { run: number }[]): Promise<Pick<Kept, "files" | "copies">> {
  const lists = await Promise.all(results.map(({ run }) => readKept(place, run).catch(() => NOTHING_KEPT)));
  return { files: lists.flatMap(({ files }) => files), copies: lists.flatMap(({ copies }) => copies) };
}

export const isWhole = async ({ copy, digest }: KeptFile): Promise<boolean> => digest === (await digestOf(copy));

/** The kept files that `earlier` lacks in this form. */
export function keptSince(files: Unstored[], earlier: Unstored[]): Unstored[] {
  const digests = new Map(earlier.map(({ path, digest }) => [path, digest]));
  return files.filter(({ path, digest }) => digests.get(path) !== digest);
}

/** What the worktree's latest result keeps, and what it would keep now. */
async function compare(place: Place, attached: Attached, found: Identified) {
  const last = await keptByAll(place, attached.record.results.slice(-1));
  return { last, now: await findUnstored(attached, found, { earlier: last }) };
}

/** Whether the latest result keeps just the bytes that the worktree has. */
export async function isKept(place: Place, attached: Attached, found: Identified): Promise<boolean> {
  const { last, now } = await compare(place, attached, found);
  return now.files.length === last.files.length && keptSince(now.files, last.files).length === 0;
}

/** Replaces what is kept for result `run`. */
export async function saveKept(
  place: Place,
  attached: Attached,
  found: Identified,
  run: number,
): Promise<KeptBytes | undefined> {
  const { last, now } = await compare(place, attached, found);
  const earlier = new Map(last.files.map((file) => [file.path, file]));
  const list: KeptList = { ...now, ...(await findModesAndLinks(found)) };
  const [folder, listPath] = [keptFolder(place, run), keptListPath(place, run)];
  if (Object.values(list).every(({ length }) => length === 0) && !exists(listPath)) return undefined;

  const draft = `${folder}.tmp`;
  await rm(draft, { recursive: true, force: true });
  for (const { path, digest } of list.files) {
    const [copy, same] = [onDisk(draft, path), earlier.get(path)];
    mkdirSync(onDisk(draft, parentOf(path)), { recursive: true, mode: 0o700 });
    // Results share a copy, so that a large file takes its space once.
    if (same?.digest === digest && (await isWhole(same))) linkSync(same.copy, copy);
    else await copyItem(onDisk(found.reading.repo.top, path), copy);
  }
  await rm(folder, { recursive: true, force: true });
  if (list.files.length > 0) await rename(draft, folder);
  await writeWhole(listPath, JSON.stringify({ version: VERSION, ...list }));
  return list.files.length > 0 ? { folder, paths: listGitPaths(list.files.map(({ path }) => path)) } : undefined;
}

async function findModesAndLinks({ reading, changes }: Identified): Promise<Pick<KeptList, "modes" | "links">> {
  const { top } = reading.repo;
  const statAt = statOnDisk(reading);
  // Git made this file under the same umask as it makes any other.
  const usual = statOf(join(top, ".git")).mode & 0o644;
  const found: Pick<KeptList, "modes" | "links"> = { modes: [], links: [] };
  await paced(changes, ({ path, before, after }) => {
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
export async function keptPaths(place: Place, run: number): Promise<(string | Buffer)[]> {
  const inside = new Set((await keptByAll(place, [{ run }])).files.flatMap(({ path }) => [...upwardsFrom(path)]));
  const folder = keptFolder(place, run);
  return [...inside.values().map((path) => onDisk(folder, path)), folder, keptListPath(place, run)].filter(exists);
}
