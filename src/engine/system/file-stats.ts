import { constants, lstatSync, type PathLike, statSync } from "node:fs";
import { setTimeout } from "node:timers/promises";

/** What tells that a file changed without reading it. A `mode` of 0 means that nothing is there. */
export type FileStat = { mode: number; size: number; mtimeMs: number; ctimeMs: number; ino: number };

/** The stat data of many files, `ROW` numbers for each, in memory that threads share. */
export type StatRows = Float64Array;

export const ROW = 5;
export const ABSENT: FileStat = { mode: 0, size: 0, mtimeMs: 0, ctimeMs: 0, ino: 0 };
/** Stat data that `sameStat` matches with nothing, so that its file is read again. */
export const UNTRUSTED: FileStat = { ...ABSENT, ctimeMs: Number.NaN };
export const FOLDER: FileStat = { ...ABSENT, mode: constants.S_IFDIR };

export const isFolder = (mode: number): boolean => (mode & constants.S_IFMT) === constants.S_IFDIR;
export const isFile = (mode: number): boolean => (mode & constants.S_IFMT) === constants.S_IFREG;
export const isLink = (mode: number): boolean => (mode & constants.S_IFMT) === constants.S_IFLNK;

export function newStatRows(count: number): StatRows {
  return new Float64Array(new SharedArrayBuffer(count * ROW * Float64Array.BYTES_PER_ELEMENT));
}

export const rowCount = (rows: StatRows): number => rows.length / ROW;
export const modeAt = (rows: StatRows, row: number): number => rows[row * ROW];
export const sizeAt = (rows: StatRows, row: number): number => rows[row * ROW + 1];
export const ctimeAt = (rows: StatRows, row: number): number => rows[row * ROW + 3];

export function statAt(rows: StatRows, row: number): FileStat {
  const at = row * ROW;
  return { mode: rows[at], size: rows[at + 1], mtimeMs: rows[at + 2], ctimeMs: rows[at + 3], ino: rows[at + 4] };
}

export function putStat(rows: StatRows | number[], row: number, stat: FileStat): void {
  const at = row * ROW;
  rows[at] = stat.mode;
  rows[at + 1] = stat.size;
  rows[at + 2] = stat.mtimeMs;
  rows[at + 3] = stat.ctimeMs;
  // Git's index keeps only 32 bits of an inode number.
  rows[at + 4] = stat.ino >>> 0;
}

/**
 * Whether a file is unchanged. The mode is left out: an index does not keep it whole, and `chmod` moves the change
 * time.
 */
export function sameStat(a: FileStat, b: FileStat): boolean {
  return a.ctimeMs === b.ctimeMs && a.mtimeMs === b.mtimeMs && a.size === b.size && a.ino >>> 0 === b.ino >>> 0;
}

/** All that git keeps of a mode. */
const KIND = constants.S_IFMT | 0o100;

/** `sameStat` for a repository with `core.trustctime` off, where a backup tool or an indexer moves change times. */
export function sameApartFromCtime(a: FileStat, b: FileStat): boolean {
  return (
    a.mtimeMs === b.mtimeMs && a.size === b.size && a.ino >>> 0 === b.ino >>> 0 && ((a.mode ^ b.mode) & KIND) === 0
  );
}

/** Whether a row holds this stat data, with the same file type and executable bit. */
export function isRow(rows: StatRows, row: number, { mode, size, mtimeMs, ctimeMs, ino }: FileStat): boolean {
  const at = row * ROW;
  const sameTimes = rows[at + 3] === ctimeMs && rows[at + 2] === mtimeMs;
  return sameTimes && rows[at + 1] === size && rows[at + 4] === ino >>> 0 && ((rows[at] ^ mode) & KIND) === 0;
}

export function copyOfRows(rows: StatRows): StatRows {
  const copy = newStatRows(rowCount(rows));
  copy.set(rows);
  return copy;
}

/** The code of a failed system call, such as `ENOENT`. Empty for any other error. */
export const codeOf = (error: unknown): string => (error as NodeJS.ErrnoException).code ?? "";

export function isGone(error: unknown): boolean {
  return ["ENOENT", "ENOTDIR", "ELOOP"].includes(codeOf(error));
}

/** Gives `undefined` in place of any failure. */
export function unlessUnreadable<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

const QUIETLY = { throwIfNoEntry: false } as const;

export function statOf(path: PathLike): FileStat {
  try {
    return lstatSync(path, QUIETLY) ?? ABSENT;
  } catch (error) {
    if (isGone(error)) return ABSENT;
    throw error;
  }
}

export const exists = (path: PathLike): boolean => statOf(path).mode !== 0;

/** File times come from a clock that moves in ticks of up to 10 ms. */
export const TICK_MS = 12;
const COARSE_TICK_MS = 2000;

/** The longest tick of the clock that gave a file this change time. */
export const tickOf = (ctimeMs: number): number => (ctimeMs % 1000 === 0 ? COARSE_TICK_MS : TICK_MS);

/** The time until which a second write could leave a file with the same stat data. */
export const settlesAt = (ctimeMs: number): number => ctimeMs + tickOf(ctimeMs);

/** Waits until the file clock has moved past the newest write, so that any later write shows. Gives the time then. */
export async function settle(newestCtimeMs: number): Promise<number> {
  const left = Math.min(TICK_MS, newestCtimeMs + TICK_MS - Date.now());
  if (left > 0) await setTimeout(left + 2);
  return Date.now();
}

/**
 * The stat data to cache for a file that was read at `readAt` or later. It is `UNTRUSTED` if a write could have hidden
 * behind it.
 */
export function toRemember({ mode, size, mtimeMs, ctimeMs, ino }: FileStat, readAt: number): FileStat {
  return settlesAt(ctimeMs) > readAt ? UNTRUSTED : { mode, size, mtimeMs, ctimeMs, ino };
}

export const NO_FILE = "absent";

/**
 * A text that changes whenever the file behind a path does. A file written too recently to tell never gives the same
 * twice.
 */
export function stampOf(path: PathLike): string {
  try {
    const stat = statSync(path, QUIETLY);
    if (!stat) return NO_FILE;
    const { ctimeMs, ino, size } = stat;
    return settlesAt(ctimeMs) > Date.now() ? `unsettled ${performance.now()}` : `${ctimeMs} ${ino} ${size}`;
  } catch (error) {
    return codeOf(error);
  }
}
