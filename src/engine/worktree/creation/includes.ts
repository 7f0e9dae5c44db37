// Copies ignored paths, such as dependency folders, and the checkout's secrets into a new worktree.
import { chmodSync, mkdirSync, rmSync } from "node:fs";
import { rm, statfs } from "node:fs/promises";
import { EngineError, isDiskFull } from "../../errors.ts";
import { type GitPath, isUnder, onDisk, parentOf, toText, upwardsFrom } from "../../git/git-path.ts";
import { packPaths } from "../../git/path-list.ts";
import { NOTHING_INCLUDED, type WorktreeRecord } from "../../results/worktree-record.ts";
import { forEachYielding, type OperationOptions } from "../../system/async.ts";
import { crashPoint } from "../../system/crash-points.ts";
import {
  ctimeAt,
  exists,
  isFile,
  isFolder,
  isLink,
  modeAt,
  type StatRows,
  settle,
  sizeAt,
  statOf,
  TICK_MS,
} from "../../system/file-stats.ts";
import { copyAll, walk } from "../../working-copy/copy/copier.ts";
import { statAll } from "../../working-copy/scan/stats.ts";
import type { Source } from "./blueprint.ts";
import { findDependencyFolders, type IgnoredSource, missingFrom } from "./dependency-folders.ts";
import { chooseIncludes, type IncludeChoice, ignoredAmong, outermost } from "./include-paths.ts";
import { type Aimable, editableParts, reaim } from "./reaim.ts";

export type Copies = Required<
  Pick<WorktreeRecord, "included" | "missingDependencies" | "didNotFit" | "secrets" | "leftOut">
>;

/** `paths` and all that lies below them. `unreadable` are folders whose content is missing from `all`. */
type Listing = { paths: GitPath[]; all: GitPath[]; stats: StatRows; unreadable: GitPath[] };

/** `leftOut` is what kept changing or could not be read. */
type CopiedListing = Aimable & { leftOut: GitPath[] };
type Copy = () => Promise<CopiedListing>;

/** How often a file is copied before it counts as one that keeps changing. */
const ATTEMPTS = 3;
/** The share of the free space that a default copy may take. The child and the user need some too. */
const USABLE_SHARE = 0.9;
const BLOCK_BYTES = 4096;

/** `patterns` name the ignored paths to copy in place of the defaults. The worktree holds the base's files already. */
export async function copyIncludes(
  { snapshot, blueprint }: Source,
  target: string,
  patterns: string[] | undefined,
  effort: OperationOptions,
): Promise<Copies> {
  const { repo: checkout, layout } = snapshot.scanned;
  const request = { checkout, source: checkout.top, target, ignored: layout.ignored, patterns, signal: effort.signal };
  const dependencies = await findDependencyFolders(request);
  const { required, optional } = await chooseIncludes(request, dependencies);
  const choice = { required: [...required, ...snapshot.secrets], optional };
  const { included, didNotFit, leftOut } = [choice.required, ...optional].some(({ length }) => length > 0)
    ? await blueprint.includeCopies.add(() => copyChosen(request, choice, effort))
    : { included: NOTHING_INCLUDED, didNotFit: [], leftOut: [] };
  return {
    included,
    missingDependencies: missingFrom(target, dependencies).map(toText),
    didNotFit: didNotFit.map(toText),
    secrets: snapshot.secrets.filter((path) => !leftOut.includes(path)).map(toText),
    leftOut: [...snapshot.leftOut, ...leftOut].map(toText),
  };
}

async function copyChosen(request: IgnoredSource, { required, optional }: IncludeChoice, effort: OperationOptions) {
  const from = Date.now() - TICK_MS;
  const copied = new Set<GitPath>();
  const outcomes: CopiedListing[] = [];
  let didNotFit: GitPath[] = [];
  // The loop also takes the groups that are added on the way.
  const groups = [required, ...optional];
  for (const group of groups) {
    const listing = await listAll(request.source, outermost(group), copied, effort);
    if (listing.all.length === 0) continue;
    const copy = () => copyListed(request, listing, from - 1, effort);
    const outcome = await (group === required ? copyOrRefuse : copyIfRoom)(request.target, listing, copy);
    if (!outcome) {
      didNotFit = didNotFit.concat(listing.paths);
      continue;
    }
    outcomes.push(outcome);
    for (const path of listing.paths) copied.add(path);
    const parts = ignoredAmong(request, editableParts(request, outcome.files));
    if (parts.length > 0) groups.push(parts);
  }
  for (const outcome of outcomes) await reaim(request, outcome, effort.signal);
  const until = Date.now() + 1;
  // From here on, a write has a later change time than any copy.
  await settle(until);
  const included = { paths: outermost([...copied]), from, until };
  return { included, didNotFit, leftOut: outcomes.flatMap(({ leftOut }) => leftOut) };
}

async function copyOrRefuse(target: string, listing: Listing, copy: Copy): Promise<CopiedListing> {
  const room = await roomFor(listing, target);
  if (room.neededBytes <= room.freeBytes) return copy();
  throw new EngineError({ reason: "includes-too-large", paths: listing.paths.map(toText), folder: target, ...room });
}

async function copyIfRoom(target: string, listing: Listing, copy: Copy): Promise<CopiedListing | undefined> {
  const { neededBytes, freeBytes } = await roomFor(listing, target);
  if (neededBytes > freeBytes * USABLE_SHARE) return undefined;
  const areNew = !listing.paths.some((path) => exists(onDisk(target, path)));
  try {
    return await copy();
  } catch (error) {
    // The free space tells neither of a quota nor of what other programs write.
    if (!areNew || !isDiskFull(error)) throw error;
    for (const path of listing.paths) await rm(onDisk(target, path), { recursive: true, force: true });
    return undefined;
  }
}

/** Lists these paths and all below them, apart from what has been copied already. */
async function listAll(
  source: string,
  wanted: GitPath[],
  copied: ReadonlySet<GitPath>,
  { signal }: OperationOptions,
): Promise<Listing> {
  const paths = wanted.filter((path) => !isUnder(path, copied));
  const isNew = (path: GitPath): boolean => !copied.has(path);
  const folders = paths.filter((path) => isFolder(statOf(onDisk(source, path)).mode));
  let [all, unreadable]: GitPath[][] = [paths, []];
  for await (const found of walk(source, folders, { signal, enter: isNew, skipUnreadable: true })) {
    all = all.concat(found.folders, found.others.filter(isNew));
    unreadable = unreadable.concat(found.unreadable);
  }
  return { paths, all, stats: await statAll(source, packPaths(all), signal), unreadable };
}

async function roomFor({ all, stats }: Listing, target: string): Promise<{ neededBytes: number; freeBytes: number }> {
  const { bavail, bsize, blocks } = await statfs(target);
  const needed = all.reduce((sum, _, row) => sum + Math.ceil(sizeAt(stats, row) / BLOCK_BYTES), 0);
  // Some virtual file systems give no size at all.
  return { neededBytes: needed * BLOCK_BYTES, freeBytes: blocks === 0 ? Infinity : bavail * bsize };
}

/** Copies a file again if it changed meanwhile. */
async function copyListed(
  { source, target }: IgnoredSource,
  listing: Listing,
  latestMs: number,
  effort: OperationOptions,
): Promise<CopiedListing> {
  const { unreadable } = listing;
  const [files, links]: GitPath[][] = [[], []];
  for (let attempt = 1; ; attempt++) {
    const { all, stats } = listing;
    await makePrivateFolders(source, target, listing);
    // A second write in the tick of the first would not show in the stat data.
    await settle(all.reduce((newest, _, row) => Math.max(newest, ctimeAt(stats, row)), 0));
    crashPoint("worktree:listed");
    const input = { source, target, list: packPaths(all), stats, latestMs, skipUnreadable: true };
    const failed = new Set(await copyAll(input, effort));
    await forEachYielding(all.entries(), ([row, path]) => {
      if (failed.has(row)) rmSync(onDisk(target, path), { force: true });
      else if (isFile(modeAt(stats, row))) files.push(path);
      else if (isLink(modeAt(stats, row))) links.push(path);
    });
    const changed = [...failed].map((row) => all[row]);
    if (changed.length === 0 || attempt === ATTEMPTS) return { files, links, leftOut: [...unreadable, ...changed] };
    listing = await listAll(source, changed, new Set(), effort);
  }
}

/** A file may be private only by a folder that it lies in. */
async function makePrivateFolders(source: string, target: string, { paths, all, stats }: Listing): Promise<void> {
  const make = (folder: GitPath, mode: number): void => {
    if (!isFolder(mode) || (mode & 0o055) === 0o055) return;
    mkdirSync(onDisk(target, folder), { recursive: true });
    chmodSync(onDisk(target, folder), mode | 0o700);
  };
  for (const folder of new Set(paths.flatMap((path) => [...upwardsFrom(parentOf(path))])))
    make(folder, statOf(onDisk(source, folder)).mode);
  await forEachYielding(all.entries(), ([row, path]) => make(path, modeAt(stats, row)));
}
