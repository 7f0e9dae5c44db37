import { createHash, hash } from "node:crypto";
import { type BigIntStats, openSync, renameSync, writeFileSync } from "node:fs";
import { withFile } from "../system/descriptors.ts";
import { type EntryTable, SKIP_WORKTREE } from "./entry-table.ts";
import { HAS_MORE_FLAGS, HEADER_BYTES, LONGEST_NAME, MORE_SKIP_WORKTREE, STAT_BYTES } from "./index-reader.ts";
import { ID_BYTES, type TreeId } from "./objects.ts";
import { asBuffer, PathReader, sharedWords } from "./path-list.ts";

/** Stat data as the index keeps it, exact to the nanosecond. A row of zeros makes git read the file. */
export type IndexStats = Uint32Array;

const WORDS = STAT_BYTES / 4;
const MODE_WORD = 6;
const SECOND = 1_000_000_000n;

export const newIndexStats = (count: number): IndexStats => sharedWords(count * WORDS);

export function putIndexStat(stats: IndexStats, row: number, stat: BigIntStats): void {
  const { ctimeNs, mtimeNs, dev, ino, mode, uid, gid, size } = stat;
  const words = [
    ctimeNs / SECOND,
    ctimeNs % SECOND,
    mtimeNs / SECOND,
    mtimeNs % SECOND,
    dev,
    ino,
    mode,
    uid,
    gid,
    size,
  ];
  for (let word = 0; word < WORDS; word++) stats[row * WORDS + word] = Number(BigInt.asUintN(32, words[word]));
}

export type NewIndex = {
  file: string;
  table: EntryTable;
  stats?: IndexStats;
  /** The tree that the entries make up. With it, `git status` and `git commit` need not walk unchanged folders. */
  tree?: TreeId;
};

export function writeIndexFile({ file, table, stats, tree }: NewIndex): void {
  const idBytes = ID_BYTES[table.format];
  const data = Buffer.alloc(HEADER_BYTES + table.count * (STAT_BYTES + idBytes + 12) + table.bytes.length);
  const view = new DataView(data.buffer, data.byteOffset);
  let version = 2;
  let at = HEADER_BYTES;
  for (let row = 0; row < table.count; row++) {
    if (stats) for (let word = 0; word < WORDS; word++) view.setUint32(at + word * 4, stats[row * WORDS + word]);
    view.setUint32(at + MODE_WORD * 4, table.modes[row]);
    let cursor = append(data, at + STAT_BYTES, table.ids, row * idBytes, (row + 1) * idBytes);
    const [start, end] = [table.starts[row], table.starts[row + 1]];
    const skipped = table.flags[row] & SKIP_WORKTREE;
    cursor = data.writeUInt16BE(Math.min(end - start, LONGEST_NAME) | (skipped ? HAS_MORE_FLAGS : 0), cursor);
    if (skipped) {
      cursor = data.writeUInt16BE(MORE_SKIP_WORKTREE, cursor);
      version = 3;
    }
    at += (append(data, cursor, table.bytes, start, end) - at + 8) & ~7;
  }
  data.write("DIRC");
  view.setUint32(4, version);
  view.setUint32(8, table.count);
  const checksum = createHash(table.format);
  withFile(openSync(`${file}.new`, "w"), (fd) => {
    for (const part of [data.subarray(0, at), ...(tree ? cacheTree(table, tree) : [])]) {
      checksum.update(part);
      writeFileSync(fd, part);
    }
    writeFileSync(fd, checksum.digest());
  });
  renameSync(`${file}.new`, file);
}

export const writeIndexJob = { module: import.meta.url, run: writeIndexFile };

/** For runs this short, a loop is several times faster than `Buffer.copy`. */
function append(target: Uint8Array, at: number, source: Uint8Array, from: number, to: number): number {
  while (from < to) target[at++] = source[from++];
  return at;
}

/** The TREE extension: each folder's tree id and number of entries, parents first. */
function cacheTree(table: EntryTable, expected: TreeId): Buffer[] {
  const paths = new PathReader(table);
  const ids = asBuffer(table.ids);
  const idBytes = ID_BYTES[table.format];
  const folders: string[] = [];
  let row = 0;

  // Text holds one character for each byte here, like a GitPath.
  const hashFolder = (prefix: string, name: string): string => {
    const [slot, firstRow] = [folders.push("") - 1, row];
    let subfolders = 0;
    let content = "";
    while (row < table.count) {
      const path = paths.at(row);
      if (!path.startsWith(prefix)) break;
      const slash = path.indexOf("/", prefix.length);
      if (slash < 0) {
        const id = ids.toString("latin1", row * idBytes, (row + 1) * idBytes);
        content += `${table.modes[row++].toString(8)} ${path.slice(prefix.length)}\0${id}`;
      } else {
        const subfolder = path.slice(prefix.length, slash);
        content += `40000 ${subfolder}\0${hashFolder(path.slice(0, slash + 1), subfolder)}`;
        subfolders++;
      }
    }
    const id = hash(table.format, Buffer.from(`tree ${content.length}\0${content}`, "latin1"), "binary");
    folders[slot] = `${name}\0${row - firstRow} ${subfolders}\n${id}`;
    return id;
  };
  // Old tools wrote trees with other spellings of a mode. The ids worked out here would then name no object.
  if (Buffer.from(hashFolder("", ""), "latin1").toString("hex") !== expected) return [];
  const content = Buffer.from(folders.join(""), "latin1");
  const header = Buffer.from("TREE0000");
  header.writeUInt32BE(content.length, 4);
  return [header, content];
}
