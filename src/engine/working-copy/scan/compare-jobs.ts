// Hashes files as git would if no filter applied. Runs on worker threads, or directly when there are few.
import { createHash, hash } from "node:crypto";
import { openSync, readlinkSync, readSync } from "node:fs";
import type { EntryTable } from "../../git/entry-table.ts";
import { ID_BYTES, type ObjectFormat } from "../../git/objects.ts";
import { asBuffer, PathReader } from "../../git/path-list.ts";
import { READ_ONLY_THAT_FILE, withFile } from "../../system/descriptors.ts";
import { isLink } from "../../system/file-stats.ts";
import { type StatDiff, seenMode, seenSize } from "./stat-diff.ts";

export type CompareInput = { root: string; table: EntryTable; seen: StatDiff; rows: Uint32Array };

/** Reads the files of these sorted rows, and gives the rows whose bytes are not exactly their blob. */
export function compareFiles({ root, table, seen, rows }: CompareInput, from: number, to: number): number[] {
  const { format } = table;
  const [ids, idBytes] = [asBuffer(table.ids), ID_BYTES[format]];
  const differing: number[] = [];
  let next = from;
  new PathReader(table).eachOnDisk(root, rows[from], rows[to - 1] + 1, (path, row) => {
    if (row !== rows[next]) return;
    next++;
    const id = isLink(seenMode(seen, row)) ? hashLink(path, format) : hashFile(path, seenSize(seen, row), format);
    if (id !== ids.toString("latin1", row * idBytes, (row + 1) * idBytes)) differing.push(row);
  });
  return differing;
}

export const compareJob = { module: import.meta.url, run: compareFiles };

const HEADER_ROOM = 32;
const CHUNK_BYTES = 256 * 1024;
const buffer = Buffer.allocUnsafeSlow(HEADER_ROOM + CHUNK_BYTES);

// An id is text of one character for each byte here: a buffer for each would cost more than a small file's hash.
function hashLink(path: string | Buffer, format: ObjectFormat): string {
  const target = readlinkSync(path, "buffer");
  return createHash(format).update(`blob ${target.length}\0`).update(target).digest("binary");
}

/** The blob id of a file's bytes, or `undefined` if the file no longer has that size. */
function hashFile(path: string | Buffer, size: number, format: ObjectFormat): string | undefined {
  const header = `blob ${size}\0`;
  const start = HEADER_ROOM - header.length;
  buffer.write(header, start, "latin1");
  return withFile(openSync(path, READ_ONLY_THAT_FILE), (fd) => {
    let read = readSync(fd, buffer, HEADER_ROOM, CHUNK_BYTES, null);
    const beginning = buffer.subarray(start, HEADER_ROOM + read);
    if (read === size && read < CHUNK_BYTES) return hash(format, beginning, "binary");
    const digest = createHash(format).update(beginning);
    let total = read;
    while (read > 0 && total <= size) {
      read = readSync(fd, buffer, 0, CHUNK_BYTES, null);
      digest.update(buffer.subarray(0, read));
      total += read;
    }
    return total === size ? digest.digest("binary") : undefined;
  });
}
