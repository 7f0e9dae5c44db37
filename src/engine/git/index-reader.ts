// Reads git's index file (versions 2 to 4), as gitformat-index(5) describes it. No git command prints its stat data.
import { readFileSync } from "node:fs";
import { type FileStat, putStat, UNTRUSTED } from "../system/file-stats.ts";
import { type EntryTable, INTENT_TO_ADD, newTable, SKIP_WORKTREE, UNMERGED } from "./entry-table.ts";
import { EMPTY_BLOB, ID_BYTES, type ObjectFormat, type TreeId } from "./objects.ts";
import { asBuffer, sharedBytes } from "./path-list.ts";

export const HEADER_BYTES = 12;
export const STAT_BYTES = 40;
export const HAS_MORE_FLAGS = 0x4000;
export const MORE_SKIP_WORKTREE = 0x4000;
export const LONGEST_NAME = 0xfff;
const MORE_INTENT_TO_ADD = 0x2000;
const ASSUME_UNCHANGED = 0x8000;
const OURS = 2;

type IndexFile = { file: string; format: ObjectFormat; writtenAtMs: number };

/** Parses an index file. Gives `undefined` for a split or sparse index, whose entries are not all in the file. */
export function readIndexFile({ file, format, writtenAtMs }: IndexFile): EntryTable | undefined {
  const data = readFileSync(file);
  try {
    return parseIndex(data, format, writtenAtMs);
  } catch (cause) {
    if (!(cause instanceof RangeError)) throw cause;
    throw new Error(`The git index ${file} is damaged (${cause.message}). "git status" there says more.`, { cause });
  } finally {
    // An idle thread collects no garbage, and would hold these megabytes for good.
    if (data.length > Buffer.poolSize) data.buffer.transfer(0);
  }
}

export const readIndexJob = { module: import.meta.url, run: readIndexFile };

function parseIndex(data: Buffer, format: ObjectFormat, writtenAtMs: number): EntryTable | undefined {
  const idBytes = ID_BYTES[format];
  const end = data.length - idBytes;
  const view = new DataView(data.buffer, data.byteOffset, Math.max(0, end));
  const [version, count] = [view.getUint32(4), view.getUint32(8)];
  if (data.toString("latin1", 0, 4) !== "DIRC" || version < 2 || version > 4) throw new RangeError("unknown header");
  if (count * (STAT_BYTES + idBytes) > end) throw new RangeError("too short for its entries");

  const table = newTable(format, count, 0);
  const { starts } = table;
  const ids = new DataView(table.ids.buffer);
  // Memory that is never written to takes no room, so the guess can be generous.
  let names = asBuffer(sharedBytes(data.length));
  // Git distrusts a file of the index's own second: it may have been written again after it was read.
  const racyFromMs = Math.floor(writtenAtMs / 1000) * 1000;
  let at = HEADER_BYTES;
  let rows = 0;
  for (let n = 0; n < count; n++) {
    const idStart = at + STAT_BYTES;
    const flags = view.getUint16(idStart + idBytes);
    const moreFlags = flags & HAS_MORE_FLAGS ? view.getUint16(idStart + idBytes + 2) : 0;
    let cursor = idStart + idBytes + (flags & HAS_MORE_FLAGS ? 4 : 2);

    const start = starts[rows];
    const previous = rows > 0 ? starts[rows - 1] : 0;
    let length = 0;
    if (version === 4) {
      // A name is the previous one less `dropped` bytes, and a new ending.
      let dropped = data[cursor] & 0x7f;
      while (data[cursor++] & 0x80) dropped = (dropped + 1) * 128 + (data[cursor] & 0x7f);
      length = start - previous - dropped;
      if (!(length >= 0)) throw new RangeError("bad name prefix");
      if (names.length < start + length + end - cursor) names = grown(names, start, names.length * 2 + length);
      names.copyWithin(start, previous, previous + length);
    }
    while (cursor < end && data[cursor] !== 0) names[start + length++] = data[cursor++];
    if (cursor >= end) throw new RangeError("cut short");

    const stage = (flags >> 12) & 3;
    const repeats = stage > 1 && rows > 0 && names.compare(names, previous, start, start, start + length) === 0;
    // The sides of a conflict share one row, which holds our side if there is one.
    if (!repeats) starts[++rows] = start + length;
    if (!repeats || stage === OURS) {
      const row = rows - 1;
      const stat = statOfEntry(view, at);
      table.modes[row] = stat.mode;
      table.flags[row] =
        (stage ? UNMERGED : 0) |
        (moreFlags & MORE_SKIP_WORKTREE ? SKIP_WORKTREE : 0) |
        (moreFlags & MORE_INTENT_TO_ADD ? INTENT_TO_ADD : 0);
      for (let byte = 0; byte < idBytes; byte += 4) ids.setInt32(row * idBytes + byte, view.getInt32(idStart + byte));
      // A size of 0 is also git's mark for "read this one again".
      const sized = stat.size > 0 || data.toString("hex", idStart, idStart + idBytes) === EMPTY_BLOB[format];
      const trusted = sized && stat.mtimeMs < racyFromMs && !stage && !moreFlags && !(flags & ASSUME_UNCHANGED);
      if (!trusted) stat.ctimeMs = UNTRUSTED.ctimeMs;
      putStat(table.stats, row, stat);
    }
    at = version === 4 ? cursor + 1 : at + ((cursor - at + 8) & ~7);
  }

  let tree: TreeId | undefined;
  for (; at < end; at += 8 + view.getUint32(at + 4)) {
    // An extension whose name starts in lower case changes what the entries mean.
    if (data[at] > 0x5a) return undefined;
    if (data.toString("latin1", at, at + 4) === "TREE")
      tree = rootOfCacheTree(data.subarray(at + 8, end), count, idBytes);
  }
  if (at !== end) throw new RangeError("cut short");
  return { ...table, count: rows, bytes: new Uint8Array(names.buffer, 0, starts[rows]), tree };
}

export function statOfEntry(view: DataView, at: number): FileStat {
  return {
    mode: view.getUint32(at + 24),
    size: view.getUint32(at + 36),
    mtimeMs: view.getUint32(at + 8) * 1000 + view.getUint32(at + 12) / 1e6,
    ctimeMs: view.getUint32(at) * 1000 + view.getUint32(at + 4) / 1e6,
    ino: view.getUint32(at + 20),
  };
}

function grown(names: Buffer, used: number, length: number): Buffer {
  const larger = asBuffer(sharedBytes(length));
  names.copy(larger, 0, 0, used);
  return larger;
}

/**
 * The tree id of the whole index. The extension starts with the top folder: an empty name, its counts of entries and
 * subfolders, and its id. Staging a file sets the count of entries to -1.
 */
function rootOfCacheTree(extension: Buffer, count: number, idBytes: number): TreeId | undefined {
  const idStart = extension.indexOf("\n") + 1;
  const valid = extension.toString("latin1", 0, idStart).startsWith(`\0${count} `);
  return valid ? (extension.toString("hex", idStart, idStart + idBytes) as TreeId) : undefined;
}
