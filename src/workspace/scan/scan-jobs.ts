// The parts of a scan that touch every file. They run on worker threads, or directly when the tree is small.
import { createHash, hash } from "node:crypto";
import { type Dirent, openSync, readdirSync, readlinkSync, readSync } from "node:fs";
import { type EntryTable, idAt } from "../../git/entry-table.ts";
import { type GitPath, gitRefuses, onDisk, TOP, toGitPath, toText, within } from "../../git/git-path.ts";
import { MODE, type ObjectFormat } from "../../git/objects.ts";
import { type PathList, PathReader } from "../../git/path-list.ts";
import { READ_ONLY_THAT_FILE, withFile } from "../../system/descriptors.ts";
import {
  exists,
  isFile,
  isGone,
  isLink,
  modeAt,
  putStat,
  type StatRows,
  sizeAt,
  statOf,
} from "../../system/file-stats.ts";

export function statPaths(input: { root: string; list: PathList; rows: StatRows }, from: number, to: number): void {
  const paths = new PathReader(input.list);
  for (let row = from; row < to; row++) putStat(input.rows, row, statOf(onDisk(input.root, paths.at(row))));
}

export const statJob = { module: import.meta.url, run: statPaths };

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

export const isRuleFile = (name: string): boolean => name === ".gitignore" || name === ".gitattributes";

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
  for (const name of [".gitattributes", ".gitignore"]) if (found.has(name)) content.rules.push(within(folder, name));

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

type CompareInput = { root: string; table: EntryTable; stats: StatRows; rows: Uint32Array };

/** Of these rows, those whose bytes on disk are not exactly the row's blob. */
export function compareFiles({ root, table, stats, rows }: CompareInput, from: number, to: number): number[] {
  const paths = new PathReader(table);
  const differing: number[] = [];
  for (const row of rows.subarray(from, to)) {
    const path = onDisk(root, paths.at(row));
    const id = isLink(modeAt(stats, row))
      ? hashLink(path, table.format)
      : hashFile(path, sizeAt(stats, row), table.format);
    if (!id?.equals(idAt(table, row))) differing.push(row);
  }
  return differing;
}

export const compareJob = { module: import.meta.url, run: compareFiles };

const HEADER_ROOM = 32;
const CHUNK_BYTES = 256 * 1024;
const buffer = Buffer.allocUnsafeSlow(HEADER_ROOM + CHUNK_BYTES);

function hashLink(path: string | Buffer, format: ObjectFormat): Buffer {
  const target = readlinkSync(path, "buffer");
  return createHash(format).update(`blob ${target.length}\0`).update(target).digest();
}

/** `undefined` if the file does not have that size any more. */
function hashFile(path: string | Buffer, size: number, format: ObjectFormat): Buffer | undefined {
  const header = `blob ${size}\0`;
  const start = HEADER_ROOM - header.length;
  buffer.write(header, start, "latin1");
  return withFile(openSync(path, READ_ONLY_THAT_FILE), (fd) => {
    let read = readSync(fd, buffer, HEADER_ROOM, CHUNK_BYTES, null);
    const beginning = buffer.subarray(start, HEADER_ROOM + read);
    if (read === size && read < CHUNK_BYTES) return hash(format, beginning, "buffer");
    const digest = createHash(format).update(beginning);
    let total = read;
    while (read > 0 && total <= size) {
      read = readSync(fd, buffer, 0, CHUNK_BYTES, null);
      digest.update(buffer.subarray(0, read));
      total += read;
    }
    return total === size ? digest.digest() : undefined;
  });
}
