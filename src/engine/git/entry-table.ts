import { forEachYielding } from "../system/async.ts";
import { type FileStat, newStatRows, putStat, ROW, type StatRows } from "../system/file-stats.ts";
import type { GitPath } from "./git-path.ts";
import { type Entry, ID_BYTES, MODE, type ObjectFormat, type TreeId } from "./objects.ts";
import { asBuffer, type PathList, PathReader, sharedBytes, sharedWords } from "./path-list.ts";

/** The files of a tree or an index in git's order, one column a field, in memory that threads share. */
export type EntryTable = PathList & {
  format: ObjectFormat;
  modes: Uint32Array;
  ids: Uint8Array;
  flags: Uint8Array;
  /** A file with this stat data is known to hold the row's id. */
  stats: StatRows;
  /** The tree that the rows make up, where an index says so. */
  tree?: TreeId;
};

export const SKIP_WORKTREE = 1;
export const UNMERGED = 2;
/** From `git add --intent-to-add`: the row's id stands for no content. */
export const INTENT_TO_ADD = 4;

export type TableRow = { entry: Entry; stat: FileStat; flags?: number };

export function newTable(format: ObjectFormat, count: number, pathBytes: number): EntryTable {
  return {
    format,
    count,
    bytes: sharedBytes(pathBytes),
    starts: sharedWords(count + 1),
    modes: sharedWords(count),
    ids: sharedBytes(count * ID_BYTES[format]),
    flags: sharedBytes(count),
    stats: newStatRows(count),
  };
}

export function entryAt(table: EntryTable, row: number): Entry {
  const length = ID_BYTES[table.format];
  return { mode: table.modes[row], id: asBuffer(table.ids).toString("hex", row * length, (row + 1) * length) };
}

/** The rows where a column holds this value. The search is native, so a table without one costs next to nothing. */
function rowsHolding(column: Uint8Array | Uint32Array, value: number): number[] {
  const rows: number[] = [];
  for (let row = column.indexOf(value); row >= 0; row = column.indexOf(value, row + 1)) rows.push(row);
  return rows;
}

export const linkRows = (table: EntryTable): number[] => rowsHolding(table.modes, MODE.link);
export const submoduleRows = (table: EntryTable): number[] => rowsHolding(table.modes, MODE.submodule);

/** The rows that have this flag, in no particular order. */
export function flaggedRows({ flags }: EntryTable, flag: number): number[] {
  const combinations = [...Array((SKIP_WORKTREE | UNMERGED | INTENT_TO_ADD) + 1).keys()];
  return combinations.flatMap((value) => (value & flag ? rowsHolding(flags, value) : []));
}

/** A new table with these rows replaced, added or, where `undefined`, left out. */
export async function editTable(
  old: EntryTable,
  edits: ReadonlyMap<GitPath, TableRow | undefined>,
): Promise<EntryTable> {
  const edited = [...edits.keys()].sort();
  const addedBytes = edited.reduce((sum, path) => sum + path.length, 0);
  const table = newTable(old.format, old.count + edited.length, old.bytes.length + addedBytes);
  const [text, ids] = [asBuffer(table.bytes), asBuffer(table.ids)];
  const idBytes = ID_BYTES[old.format];
  const oldPaths = new PathReader(old);
  let from = 0;
  let row = 0;

  const keepUpTo = (to: number): void => {
    if (to === from) return;
    const shift = table.starts[row] - old.starts[from];
    table.bytes.set(old.bytes.subarray(old.starts[from], old.starts[to]), table.starts[row]);
    table.modes.set(old.modes.subarray(from, to), row);
    table.ids.set(old.ids.subarray(from * idBytes, to * idBytes), row * idBytes);
    table.flags.set(old.flags.subarray(from, to), row);
    table.stats.set(old.stats.subarray(from * ROW, to * ROW), row * ROW);
    while (from < to) table.starts[++row] = old.starts[++from] + shift;
  };
  await forEachYielding(edited, (path) => {
    keepUpTo(oldPaths.firstFrom(path, from));
    if (from < old.count && oldPaths.at(from) === path) from++;
    const edit = edits.get(path);
    if (!edit) return;
    table.starts[row + 1] = table.starts[row] + text.write(path, table.starts[row], "latin1");
    table.modes[row] = edit.entry.mode;
    table.flags[row] = edit.flags ?? 0;
    ids.write(edit.entry.id, row * idBytes, "hex");
    putStat(table.stats, row++, edit.stat);
  });
  keepUpTo(old.count);
  return { ...table, count: row };
}

export function tableOf(format: ObjectFormat, rows: ReadonlyMap<GitPath, TableRow>): Promise<EntryTable> {
  return editTable(newTable(format, 0, 0), rows);
}

/** Whether two tables have the same entries, with the same stat data. */
export function sameRows(one: EntryTable, other: EntryTable): boolean {
  const columnsOf = ({ count, starts, bytes, modes, ids, flags, stats, format }: EntryTable) =>
    [
      starts.subarray(0, count + 1),
      bytes.subarray(0, starts[count]),
      modes.subarray(0, count),
      ids.subarray(0, count * ID_BYTES[format]),
      flags.subarray(0, count),
      stats.subarray(0, count * ROW),
    ].map(({ buffer, byteOffset, byteLength }) => Buffer.from(buffer, byteOffset, byteLength));
  const others = columnsOf(other);
  return columnsOf(one).every((column, n) => column.equals(others[n]));
}
