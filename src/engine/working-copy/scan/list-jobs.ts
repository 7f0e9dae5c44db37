// Lists folders, and compares their names with a table's. Runs on worker threads, or directly when they are few.
import type { EntryTable } from "../../git/entry-table.ts";
import { type GitPath, gitRefuses, onDisk, TOP, toGitPath, toText, within } from "../../git/git-path.ts";
import { MODE } from "../../git/objects.ts";
import { type PathList, PathReader, packPaths } from "../../git/path-list.ts";
import { exists, isFile, statOf } from "../../system/file-stats.ts";
import { entriesIn, type FolderEntry } from "../../system/folder-entries.ts";

const SLASH = 0x2f;

/** The top, and then each folder that holds any of these sorted paths. */
export function foldersOf({ count, bytes, starts }: PathList): PathList {
  const paths = new PathReader({ count, bytes, starts });
  const folders = [TOP];
  for (let row = 0; row < count; row++) {
    const [start, end] = [starts[row], starts[row + 1]];
    let at = start;
    // The folders that this path shares with the previous one are in the list already.
    if (row > 0)
      for (let before = starts[row - 1]; before < start && at < end && bytes[before] === bytes[at]; before++) at++;
    for (; at < end; at++) if (bytes[at] === SLASH) folders.push(paths.at(row).slice(0, at - start) as GitPath);
  }
  return packPaths(folders);
}

export const foldersJob = { module: import.meta.url, run: foldersOf };

/** How one folder differs from what the table says is in it. */
export type FolderContent = {
  folder: GitPath;
  /** Its row among the folders that the job was given. */
  row: number;
  /** Ranges of table rows that are not there under exactly their name. */
  gone: [number, number][];
  /** The tracked subfolders that are gone, or the folder itself if it went before it could be listed. */
  goneFolders: GitPath[];
  unknown: { path: GitPath; kind: "file" | "folder" | "refused" }[];
  /** Its ignore and attributes files. */
  rules: GitPath[];
  /** Git cannot hold what is in it: it is a repository of its own, or may not be read. */
  foreign: boolean;
};

type ListInput = { root: string; folders: PathList; rows: Uint32Array; table: EntryTable; composeNames: boolean };

/** Matches an ignore or attributes file in any letter case, since git finds it so on a disk that ignores case. */
const RULE_FILE = /^\.git(ignore|attributes)$/i;
export const isRuleFile = (name: string): boolean => RULE_FILE.test(name);

/** Lists the folders of these rows. A tracked folder that holds just what the table says gives no output. */
export function listFolders(input: ListInput, from: number, to: number): FolderContent[] {
  const [folders, tracked] = [new PathReader(input.folders), new PathReader(input.table)];
  return [...input.rows.subarray(from, to)].flatMap((row) => listFolder(input, tracked, folders.at(row), row) ?? []);
}

export const listJob = { module: import.meta.url, run: listFolders };

function listFolder(
  { root, table, composeNames }: ListInput,
  tracked: PathReader,
  folder: GitPath,
  row: number,
): FolderContent | undefined {
  const content: FolderContent = { folder, row, gone: [], goneFolders: [], unknown: [], rules: [], foreign: false };
  const [first, end] = tracked.below(folder);
  const untracked = first === end && folder !== TOP;
  let found: Map<string, FolderEntry> | undefined;
  try {
    found = readFolder(onDisk(root, folder), composeNames);
    // In a folder that may be listed but not entered, this fails as the `lstat` of each file would.
    if (untracked && found?.size) statOf(onDisk(root, within(folder, ".")));
  } catch (error) {
    if (untracked) return { ...content, foreign: true };
    throw error;
  }
  if (!found && folder === TOP) throw new Error(`${root} is gone.`);
  if (!found) return { ...content, goneFolders: [folder] };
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
      if (slash >= 0) content.goneFolders.push(own);
    } else found.delete(name);
  }
  for (const [name, entry] of found) {
    // A socket or a pipe holds no content.
    if (!entry.isFile() && !entry.isDirectory() && !entry.isSymbolicLink()) continue;
    const kind = gitRefuses(name, entry.isSymbolicLink()) ? "refused" : entry.isDirectory() ? "folder" : "file";
    content.unknown.push({ path: within(folder, name), kind });
  }
  return untracked || content.gone.length + content.unknown.length + content.rules.length > 0 ? content : undefined;
}

function readFolder(path: string | Buffer, composeNames: boolean): Map<string, FolderEntry> | undefined {
  const listed = entriesIn(path);
  if (!listed) return undefined;
  const entries = new Map<string, FolderEntry>();
  for (const entry of listed) {
    entries.set(composeNames ? toGitPath(toText(entry.name).normalize("NFC")) : entry.name, entry);
  }
  return entries;
}

function isRepository(root: string, folder: GitPath): boolean {
  return isFile(statOf(onDisk(root, within(folder, ".git"))).mode) || exists(onDisk(root, within(folder, ".git/HEAD")));
}
