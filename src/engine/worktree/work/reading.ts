// A worktree's files as changes to its base, less what must not or cannot enter a commit.

import { readdirSync } from "node:fs";
import { join } from "node:path";
import { submoduleRows } from "../../git/entry-table.ts";
import { readAttributes } from "../../git/filters.ts";
import { type GitPath, isUnder, nameOf, nulFields, onDisk } from "../../git/git-path.ts";
import { PLAIN_INDEX, withRulesIndex } from "../../git/index-file.ts";
import type { ObjectStore } from "../../git/object-store.ts";
import { isSubmodule, MODE, type TreeId } from "../../git/objects.ts";
import { PathReader } from "../../git/path-list.ts";
import { runGit } from "../../git/run.ts";
import type { OpenWorktree } from "../../results/context.ts";
import { isFolder } from "../../system/file-stats.ts";
import { withScratch } from "../../system/files.ts";
import {
  type Candidate,
  type HashChangesOptions,
  type HashedScan,
  scanAndHash,
  withTree,
} from "../../working-copy/scan/hash-changes.ts";
import { findOversize } from "../../working-copy/scan/oversize.ts";
import type { ScanResult, Target } from "../../working-copy/scan/scan.ts";
import { seenMode } from "../../working-copy/scan/stat-diff.ts";
import { findSecretCopies } from "./secret-copies.ts";
import { withoutUnmoved } from "./submodule-start.ts";

export type WorktreeScan = HashedScan & {
  /** Files that git could hold, but that are too large, were copied in, hold a secret or lost their filter. */
  heldBack: GitPath[];
  /** Nested repositories, unreadable folders and names that git refuses. */
  foreign: GitPath[];
  /** Submodules whose folder is not empty. */
  submodules: GitPath[];
};

export function targetOf({ worktree, record }: OpenWorktree): Target {
  return { repo: worktree, reference: record.base, alsoIgnored: new Set(record.included.paths), keepsReference: true };
}

/** `untrackedFileBytes` lowers the size above which an untracked file is held back. */
export type ReadingLimits = Pick<Target, "notIgnored"> & { untrackedFileBytes?: number };
type Options = Omit<HashChangesOptions, "withhold"> & ReadingLimits;

export async function readWorktree(opened: OpenWorktree, options: Options): Promise<WorktreeScan> {
  const target = { ...targetOf(opened), notIgnored: options.notIgnored };
  const { scan } = opened.files;
  let scanned: ScanResult;
  let heldBack: GitPath[] = [];
  let repositories: GitPath[] = [];
  const read = async (): Promise<ScanResult> => {
    scanned = await (options.exact ? scan.anew() : scan).read(target, options);
    return scanned;
  };
  const withhold = async (candidates: Candidate[]): Promise<Set<GitPath>> => {
    const oversize = (await findOversize(scanned, options.untrackedFileBytes)).map(({ path }) => path);
    const forcedIn = candidates.filter(
      ({ path, mode, before }) => mode && !before && isUnder(path, target.alsoIgnored ?? new Set()),
    );
    const exposed = [...(await findSecretCopies(opened, candidates)), ...(await lostTheirFilter(scanned, candidates))];
    heldBack = [...new Set([...oversize, ...forcedIn.map(({ path }) => path), ...exposed])];
    repositories = await bareGitlinks(scanned, candidates);
    const left = new Set([...heldBack, ...repositories]);
    return new Set(candidates.map(({ path }) => path).filter((path) => isUnder(path, left)));
  };
  const hashed = await scanAndHash(read, { ...options, withhold });
  const submodules = populatedSubmodules(hashed.scanned).filter((path) => !repositories.includes(path));
  const changes = submodules.length > 0 ? await withoutUnmoved(opened.worktree, hashed.changes) : hashed.changes;
  return { ...hashed, changes, heldBack, submodules, foreign: [...hashed.scanned.layout.foreign, ...repositories] };
}

/** Stores the worktree's files as a tree. */
export function saveWorktree(
  opened: OpenWorktree,
  store: ObjectStore,
  options: Pick<Options, "signal"> & ReadingLimits = {},
): Promise<WorktreeScan & { tree: TreeId }> {
  return withTree(store, () => readWorktree(opened, { ...options, store }));
}

/** Without its filter, a file that the base keeps encrypted would be stored as plain text. */
async function lostTheirFilter({ repo, reference, cache }: ScanResult, candidates: Candidate[]): Promise<GitPath[]> {
  const attributesChanged = candidates.some(({ path }) => nameOf(path) === ".gitattributes");
  if (!attributesChanged) return [];
  const paths = candidates.filter(({ mode }) => mode === MODE.file || mode === MODE.executable).map(({ path }) => path);
  const now = await withRulesIndex(repo, cache.absentRules, (index) => readAttributes(repo, paths, { index }));
  const unfiltered = paths.filter((path) => [undefined, "unset"].includes(now.get(path)?.filter));
  if (unfiltered.length === 0) return [];
  const before = await withScratch(async (scratch) => {
    const index = join(scratch, "index");
    await runGit(repo, ["read-tree", reference as string], { index, config: PLAIN_INDEX });
    return readAttributes(repo, unfiltered, { index, fromIndexOnly: true });
  });
  return unfiltered.filter((path) => ![undefined, "unset"].includes(before.get(path)?.filter));
}

/** `git add` records a nested repository as a commit id that nobody else can resolve, unless it is a real submodule. */
async function bareGitlinks({ repo }: ScanResult, candidates: Candidate[]): Promise<GitPath[]> {
  const added = candidates.filter(({ mode, before }) => mode === MODE.submodule && !isSubmodule(before));
  if (added.length === 0) return [];
  const args = ["config", "-z", "--file", ".gitmodules", "--get-regexp", "^submodule\\..*\\.path$"];
  const { stdout } = await runGit(repo, args, { expectedExits: [0, 1, 128] });
  const declared = new Set(nulFields(stdout).map((setting) => setting.slice(setting.indexOf("\n") + 1)));
  return added.map(({ path }) => path).filter((path) => !declared.has(path));
}

function populatedSubmodules({ repo, cache, tracked }: ScanResult): GitPath[] {
  const paths = new PathReader(cache.table);
  return submoduleRows(cache.table)
    .filter((row) => isFolder(seenMode(tracked, row)))
    .map((row) => paths.at(row))
    .filter((path) => readdirSync(onDisk(repo.top, path)).length > 0);
}
