// The parts of a scan that touch every file. They run on worker threads, or directly when the tree is small.
import { type Dirent, readdirSync } from "node:fs";
import type { EntryTable } from "../../git/entry-table.ts";
import { type GitPath, gitRefuses, onDisk, TOP, toGitPath, toText, within } from "../../git/git-path.ts";
import { MODE } from "../../git/objects.ts";
import { type PathList, PathReader } from "../../git/path-list.ts";
import { exists, isFile, isGone, isRow, putStat, type StatRows, statOf } from "../../system/file-stats.ts";
import type { Sheet } from "./seen.ts";

export function statPaths(input: { root: string; list: PathList; rows: StatRows }, from: number, to: number): void {
  new PathReader(input.list).eachOnDisk(input.root, from, to, (path, row) => putStat(input.rows, row, statOf(path)));
}

export const statJob = { module: import.meta.url, run: statPaths };

/** `stats` has a row for each of `rows`. */
type Unlike = { rows: number[]; stats: number[]; absent: number[] };

export function findUnlike({ root, list, stats }: Sheet & { root: string }, from: number, to: number): Unlike {
  const unlike: Unlike = { rows: [], stats: [], absent: [] };
  new PathReader(list).eachOnDisk(root, from, to, (path, row) => {
    const stat = statOf(path);
    if (stat.mode === 0) unlike.absent.push(row);
    else if (!isRow(stats, row, stat)) putStat(unlike.stats, unlike.rows.push(row) - 1, stat);
  });
  return unlike;
}

export const unlikeJob = { module: import.meta.url, run: findUnlike };

/** How one folder differs from what the table says is in it. */
export type FolderContent = {
  /** Ranges of table rows that are not there under exactly their name. */
  gone: [number, number][];
  trackedFolders: GitPath[];
  unknown: { path: GitPath; kind: "file" | "folder" | "refused" }[];
  /** Its ignore and attributes files. */
  rules: GitPath[];
  /** Git cannot hold what is in it: it is a repository of its own, or may not be read. */
  foreign: boolean;
};

type ListInput = { root: string; folders: PathList; table: EntryTable; composeNames: boolean };

/** In any letter case, since git finds the file on a disk that ignores case. */
const RULE_FILE = /^\.git(ignore|attributes)$/i;
export const isRuleFile = (name: string): boolean => RULE_FILE.test(name);

export function listFolders(input: ListInput, from: number, to: number): FolderContent[] {
  const [folders, tracked] = [new PathReader(input.folders), new PathReader(input.table)];
  return Array.from({ length: to - from }, (_, n) => listFolder(input, tracked, folders.at(from + n)));
}

export const listJob = { module: import.meta.url, run: listFolders };

function listFolder({ root, table, composeNames }: ListInput, tracked: PathReader, folder: GitPath): FolderContent {
  const content: FolderContent = { gone: [], trackedFolders: [], unknown: [], rules: [], foreign: false };
  const [first, end] = tracked.below(folder);
  const untracked = first === end && folder !== TOP;
  let found: Map<string, Dirent>;
  try {
    found = readFolder(onDisk(root, folder), composeNames);
  } catch (error) {
    if (isGone(error) && folder !== TOP) return { ...content, gone: [[first, end]] };
    if (untracked) return { ...content, foreign: true };
    throw error;
  }
  if (untracked && found.has(".git") && isRepository(root, folder)) return { ...content, foreign: true };
  if (folder === TOP) found.delete(".git");
  for (const name of found.keys()) if (name[0] === "." && isRuleFile(name)) content.rules.push(within(folder, name));

  const nameStart = folder === TOP ? 0 : folder.length + 1;
  for (let row = first, next = first; row < end; row = next) {
    const path = tracked.at(row);
    const slash = path.indexOf("/", nameStart);
    const own = (slash < 0 ? path : path.slice(0, slash)) as GitPath;
    next = slash < 0 ? row + 1 : tracked.firstFrom(`${own}0`, row, end);
    const name = own.slice(nameStart);
    const isFolder = found.get(name)?.isDirectory();
    if (isFolder === undefined || (slash < 0 ? isFolder && table.modes[row] !== MODE.submodule : !isFolder)) {
      content.gone.push([row, next]);
      continue;
    }
    found.delete(name);
    if (slash >= 0) content.trackedFolders.push(own);
  }
  for (const [name, entry] of found) {
    // A socket or a pipe holds no content.
    if (!entry.isFile() && !entry.isDirectory() && !entry.isSymbolicLink()) continue;
    const kind = gitRefuses(name, entry.isSymbolicLink()) ? "refused" : entry.isDirectory() ? "folder" : "file";
    content.unknown.push({ path: within(folder, name), kind });
  }
  return content;
}

function readFolder(path: string | Buffer, composeNames: boolean): Map<string, Dirent> {
  const entries = new Map<string, Dirent>();
  for (const entry of readdirSync(path, { withFileTypes: true, encoding: "latin1" })) {
    entries.set(composeNames ? toGitPath(toText(entry.name).normalize("NFC")) : entry.name, entry);
  }
  return entries;
}

function isRepository(root: string, folder: GitPath): boolean {
  return isFile(statOf(onDisk(root, within(folder, ".git"))).mode) || exists(onDisk(root, within(folder, ".git/HEAD")));
}
