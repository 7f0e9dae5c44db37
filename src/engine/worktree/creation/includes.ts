// Copies ignored paths, such as dependency folders, and the checkout's secrets into a new worktree.
import { chmodSync, mkdirSync, rmSync } from "node:fs";
import { rm } from "node:fs/promises";
import { EngineError, isDiskFull } from "../../errors.ts";
import { type GitPath, isUnder, onDisk, parentOf, toText, upwardsFrom } from "../../git/git-path.ts";
import { indexStatAt, newIndexStats } from "../../git/index-writer.ts";
import { packPaths, sortJob } from "../../git/path-list.ts";
import { NOTHING_INCLUDED, type WorktreeRecord } from "../../results/worktree-record.ts";
import { forEachYielding, type OperationOptions } from "../../system/async.ts";
import { crashPoint } from "../../system/crash-points.ts";
import { freeSpace, spaceFor } from "../../system/disk-use.ts";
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
import { runOnOneThread } from "../../system/threads.ts";
import { copyAll, walk } from "../../working-copy/copy/copier.ts";
import type { Copies } from "../../working-copy/copy/copy-jobs.ts";
import type { StatTable } from "../../working-copy/scan/stat-diff.ts";
import { statAll } from "../../working-copy/scan/stats.ts";
import type { Snapshot } from "../../working-copy/snapshot.ts";
import type { Source } from "./blueprint.ts";
import { findDependencyFolders, type IgnoredSource, missingFrom } from "./dependency-folders.ts";
import { chooseIncludes, type IncludeChoice, ignoredAmong, outermost } from "./include-paths.ts";
import { type Aimable, editableParts, reaim } from "./reaim.ts";

/** What the dependency folders of a worktree hold, by their paths. */
export type DependencyCopies = Map<GitPath, Copies>;

export type CopiedIncludes = Required<
  Pick<WorktreeRecord, "included" | "missingDependencies" | "didNotFit" | "secrets" | "leftOut" | "notCopied">
> & { dependencies: DependencyCopies };

type Options = OperationOptions & {
  /** Has copies of dependency folders already. */
  spare?: {
    moveDependencies(paths: GitPath[], wanted: StatTable, top: string, signal?: AbortSignal): Promise<Copies[]>;
  };
  /** Frees the space that is only taken for speed. */
  makeRoom?: () => Promise<unknown>;
};

/** `paths` and all that lies below them, sorted. `unreadable` are folders whose content is missing from `all`. */
type Listing = { paths: GitPath[]; all: GitPath[]; stats: StatRows; unreadable: GitPath[] };

/** `leftOut` is what kept changing or could not be read. */
type CopiedListing = Aimable & { paths: GitPath[]; copies: Copies; leftOut: GitPath[] };
type Copy = () => Promise<CopiedListing>;
type Room = { neededBytes: number; freeBytes: number };

/** How often a file is copied before it counts as one that keeps changing. */
const ATTEMPTS = 3;
/** The share of the free space that a default copy may take. The child and the user need some too. */
const USABLE_SHARE = 0.9;

/** `patterns` name the ignored paths to copy in place of the defaults. The worktree holds the base's files already. */
export async function copyIncludes(
  { snapshot, blueprint }: Source,
  target: string,
  patterns: string[] | undefined,
  options: Options,
): Promise<CopiedIncludes> {
  const { request, dependencies, ...chosen } = await choose(snapshot, target, patterns, options.signal);
  const choice = { ...chosen, required: [...chosen.required, ...snapshot.secrets] };
  const { included, didNotFit, outcomes } = [choice.required, ...choice.optional].some(({ length }) => length > 0)
    ? await blueprint.includeCopies.add(() => copyChosen(request, choice, options))
    : { included: NOTHING_INCLUDED, didNotFit: [], outcomes: [] };
  const leftOut = outcomes.flatMap(({ leftOut }) => leftOut);
  const isDependency = new Set(dependencies.flatMap(({ paths }) => paths));
  return {
    included,
    dependencies: new Map(
      outcomes.flatMap(({ paths, copies }) =>
        paths.flatMap((path) => (isDependency.has(path) ? [[path, copies]] : [])),
      ),
    ),
    missingDependencies: missingFrom(target, dependencies).map(toText),
    didNotFit: didNotFit.map(toText),
    secrets: snapshot.secrets.filter((path) => !leftOut.includes(path)).map(toText),
    leftOut: [...snapshot.leftOut, ...leftOut].map(toText),
    notCopied: choice.boundToCheckout.map(toText),
  };
}

/**
 * Copies only the dependency folders that `patterns` name, apart from those in `present`, and leaves the checkout's
 * paths in them. `files` is a folder with the snapshot's files.
 */
export async function copyDependencies(
  { snapshot }: Source,
  { files, target, present }: { files: string; target: string; present: ReadonlySet<GitPath> },
  patterns: string[] | undefined,
  signal: AbortSignal,
): Promise<DependencyCopies> {
  const { request, dependencies, required, optional } = await choose(snapshot, files, patterns, signal);
  const { source } = request;
  const chosen = new Set([required, ...optional].flat());
  const folders = dependencies
    .flatMap(({ paths }) => paths)
    .filter((path) => chosen.has(path) && isFolder(statOf(onDisk(source, path)).mode));
  const listing = await listAll(source, outermost(folders), present, { signal });
  const { neededBytes, freeBytes } = await roomFor(listing, target, {});
  if (listing.paths.length === 0 || 2 * neededBytes > freeBytes) return new Map();
  const { copies } = await copyListed({ source, target }, listing, Date.now() - TICK_MS - 1, { signal });
  return new Map(listing.paths.map((path) => [path, copies]));
}

async function choose({ scanned }: Snapshot, target: string, patterns: string[] | undefined, signal?: AbortSignal) {
  const { repo: checkout, layout } = scanned;
  const request = { checkout, source: checkout.top, target, ignored: layout.ignored, patterns, signal };
  const dependencies = await findDependencyFolders(request);
  return { request, dependencies, ...(await chooseIncludes(request, dependencies)) };
}

async function copyChosen(request: IgnoredSource, { required, optional }: IncludeChoice, options: Options) {
  const from = Date.now() - TICK_MS;
  const copied = new Set<GitPath>();
  const outcomes: CopiedListing[] = [];
  let didNotFit: GitPath[] = [];
  // The loop also takes the groups that are added on the way.
  const groups = [required, ...optional];
  for (const group of groups) {
    const listing = await listAll(request.source, outermost(group), copied, options);
    if (listing.all.length === 0) continue;
    const room = await roomFor(listing, request.target, options);
    const copy = () => copyListed(request, listing, from - 1, options);
    const outcome = await (group === required ? copyOrRefuse : copyIfRoom)(request.target, listing, room, copy);
    if (!outcome) {
      didNotFit = didNotFit.concat(listing.paths);
      continue;
    }
    outcomes.push(outcome);
    for (const path of listing.paths) copied.add(path);
    const parts = ignoredAmong(request, editableParts(request, outcome.files));
    if (parts.length > 0) groups.push(parts);
  }
  for (const outcome of outcomes) await reaim(request, outcome, options.signal);
  const until = Date.now() + 1;
  // From here on, a write has a later change time than any copy.
  await settle(until);
  const earlierSeconds = secondsBefore(from, outcomes);
  const included = { paths: outermost([...copied]), from, until, ...(earlierSeconds.length > 0 && { earlierSeconds }) };
  return { included, didNotFit, outcomes };
}

/** The seconds in which the copies that are older than `time` were made. */
function secondsBefore(time: number, outcomes: CopiedListing[]): number[] {
  const seconds = new Set<number>();
  for (const { list, stats } of outcomes.map(({ copies }) => copies)) {
    for (let row = 0; row < list.count; row++) {
      const { ctimeMs } = indexStatAt(stats, row);
      if (ctimeMs > 0 && ctimeMs < time) seconds.add(Math.floor(ctimeMs / 1000));
    }
  }
  return [...seconds];
}

async function copyOrRefuse(target: string, listing: Listing, room: Room, copy: Copy): Promise<CopiedListing> {
  if (room.neededBytes <= room.freeBytes) return copy();
  throw new EngineError({ reason: "includes-too-large", paths: listing.paths.map(toText), folder: target, ...room });
}

async function copyIfRoom(
  target: string,
  listing: Listing,
  room: Room,
  copy: Copy,
): Promise<CopiedListing | undefined> {
  if (room.neededBytes > room.freeBytes * USABLE_SHARE) return undefined;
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
  const found = all;
  all = (await runOnOneThread(sortJob, packPaths(found), found.length)).map((row) => found[row]);
  return { paths, all, stats: await statAll(source, packPaths(all), signal), unreadable };
}

async function roomFor({ all, stats }: Listing, target: string, { makeRoom }: Options): Promise<Room> {
  const neededBytes = spaceFor(all.length, (row) => sizeAt(stats, row));
  if (neededBytes > (await freeSpace(target)) * USABLE_SHARE) await makeRoom?.();
  return { neededBytes, freeBytes: await freeSpace(target) };
}

/** Copies a file again if it changed meanwhile. */
async function copyListed(
  { source, target }: { source: string; target: string },
  listing: Listing,
  latestMs: number,
  { spare, ...options }: Options,
): Promise<CopiedListing> {
  const { paths, unreadable } = listing;
  const list = packPaths(listing.all);
  const copies = { list, sources: listing.stats, stats: newIndexStats(list.count), usedFrom: Infinity };
  const earlier = await spare?.moveDependencies(paths, { list, stats: listing.stats }, target, options.signal);
  const [files, links]: GitPath[][] = [[], []];
  for (let attempt = 1; ; attempt++) {
    const { all, stats } = listing;
    await makePrivateFolders(source, target, listing);
    // A second write in the tick of the first would not show in the stat data.
    await settle(all.reduce((newest, _, row) => Math.max(newest, ctimeAt(stats, row)), 0));
    crashPoint("worktree:listed");
    const rows =
      attempt === 1 ? { list, copies: copies.stats, ...(earlier?.length && { earlier }) } : { list: packPaths(all) };
    const input = { source, target, stats, latestMs, skipUnreadable: true, ...rows };
    const failed = new Set(await copyAll(input, options));
    await forEachYielding(all.entries(), ([row, path]) => {
      if (failed.has(row)) rmSync(onDisk(target, path), { force: true });
      else if (isFile(modeAt(stats, row))) files.push(path);
      else if (isLink(modeAt(stats, row))) links.push(path);
    });
    const changed = [...failed].map((row) => all[row]);
    if (changed.length === 0 || attempt === ATTEMPTS)
      return { paths, copies, files, links, leftOut: [...unreadable, ...changed] };
    listing = await listAll(source, changed, new Set(), options);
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
