import { createHash } from "node:crypto";
import { type BigIntStats, openSync, readSync, renameSync, writeFileSync } from "node:fs";
import { withFile } from "../system/descriptors.ts";
import { type FileStat, putStat, UNTRUSTED } from "../system/file-stats.ts";
import type { CacheTree } from "./cache-tree-jobs.ts";
import { type EntryTable, flaggedRows, SKIP_WORKTREE } from "./entry-table.ts";
import {
  HAS_MORE_FLAGS,
  HEADER_BYTES,
  LONGEST_NAME,
  MORE_SKIP_WORKTREE,
  STAT_BYTES,
  statOfEntry,
} from "./index-reader.ts";
import { ID_BYTES, type ObjectFormat } from "./objects.ts";
import { sharedWords } from "./path-list.ts";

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

export function indexStatAt(stats: IndexStats, row: number): FileStat {
  const at = row * WORDS;
  const [ctimeMs, mtimeMs] = [stats[at] * 1000 + stats[at + 1] / 1e6, stats[at + 2] * 1000 + stats[at + 3] / 1e6];
  return { ctimeMs, mtimeMs, ino: stats[at + 5], mode: stats[at + MODE_WORD], size: stats[at + 9] };
}

export function copyIndexStat(from: IndexStats, fromRow: number, to: IndexStats, row: number): void {
  for (let word = 0; word < WORDS; word++) to[row * WORDS + word] = from[fromRow * WORDS + word];
}

export type NewIndex = {
  file: string;
  table: EntryTable;
  /**
   * Each row's stat data. The write consumes it: its memory becomes the written table's `stats`, whose rows are as
   * long.
   */
  stats?: IndexStats;
  cacheTree?: CacheTree;
};

/** An index that the engine wrote or read: the digest of the file, and the table that it holds. */
export type KnownIndex = { digest: string; table: EntryTable };

const CHUNK_BYTES = 128 * 1024;

/** Writes an index file. Git reads a file again if it is dated in the index's own second. */
export function writeIndexFile({ file, table, stats = newIndexStats(table.count), cacheTree }: NewIndex): KnownIndex {
  const written = { ...table, stats: new Float64Array(stats.buffer), tree: cacheTree?.tree };
  const checksum = createHash(table.format);
  const digest = withFile(openSync(`${file}.new`, "w"), (fd) => {
    const write = (part: Uint8Array): void => {
      checksum.update(part);
      writeFileSync(fd, part);
    };
    for (const chunk of entryChunks(written, stats)) write(chunk);
    if (cacheTree) write(cacheTree.extension);
    write(checksum.copy().digest());
    return checksum.digest("hex");
  });
  renameSync(`${file}.new`, file);
  return { digest, table: written };
}

export const writeIndexJob = { module: import.meta.url, run: writeIndexFile };

/** The header and the entries. Once a row of `stats` is written, the table's own stat data takes its place. */
function* entryChunks(table: EntryTable, stats: IndexStats): Generator<Buffer> {
  const idBytes = ID_BYTES[table.format];
  let longest = 0;
  for (let row = 0; row < table.count; row++) longest = Math.max(longest, table.starts[row + 1] - table.starts[row]);
  const data = Buffer.alloc(CHUNK_BYTES + STAT_BYTES + idBytes + 12 + longest);
  const view = new DataView(data.buffer, data.byteOffset);
  data.write("DIRC");
  view.setUint32(4, flaggedRows(table, SKIP_WORKTREE).length > 0 ? 3 : 2);
  view.setUint32(8, table.count);
  let at = HEADER_BYTES;
  for (let row = 0; row < table.count; row++) {
    for (let word = 0; word < WORDS; word++) view.setUint32(at + word * 4, stats[row * WORDS + word]);
    view.setUint32(at + MODE_WORD * 4, table.modes[row]);
    putStat(table.stats, row, stats[row * WORDS + MODE_WORD] === 0 ? UNTRUSTED : statOfEntry(view, at));
    let cursor = append(data, at + STAT_BYTES, table.ids, row * idBytes, (row + 1) * idBytes);
    const [start, end] = [table.starts[row], table.starts[row + 1]];
    const skipped = table.flags[row] & SKIP_WORKTREE;
    cursor = data.writeUInt16BE(Math.min(end - start, LONGEST_NAME) | (skipped ? HAS_MORE_FLAGS : 0), cursor);
    if (skipped) cursor = data.writeUInt16BE(MORE_SKIP_WORKTREE, cursor);
    at += (append(data, cursor, table.bytes, start, end) - at + 8) & ~7;
    if (at < CHUNK_BYTES) continue;
    yield data.subarray(0, at);
    data.fill(0);
    at = 0;
  }
  yield data.subarray(0, at);
}

export function digestOfIndex({ file, format }: { file: string; format: ObjectFormat }): string {
  const [digest, chunk] = [createHash(format), Buffer.allocUnsafe(CHUNK_BYTES)];
  withFile(openSync(file, "r"), (fd) => {
    for (let read = readSync(fd, chunk); read > 0; read = readSync(fd, chunk)) digest.update(chunk.subarray(0, read));
  });
  return digest.digest("hex");
}

export const digestJob = { module: import.meta.url, run: digestOfIndex };

/** For runs this short, a loop is several times faster than `Buffer.copy`. */
function append(target: Uint8Array, at: number, source: Uint8Array, from: number, to: number): number {
  while (from < to) target[at++] = source[from++];
  return at;
}
