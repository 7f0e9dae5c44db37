import { hash } from "node:crypto";
import type { EntryTable } from "./entry-table.ts";
import { ID_BYTES, type TreeId } from "./objects.ts";
import { asBuffer, PathReader } from "./path-list.ts";

/** The index's cache of tree ids. With it, `git status` and `git commit` need not walk unchanged folders. */
export type CacheTree = { tree: TreeId; extension: Uint8Array };

/** The index's TREE extension: each folder's tree id and number of entries, parents first. */
export function makeCacheTree({ table, tree }: { table: EntryTable; tree: TreeId }): CacheTree | undefined {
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
  if (Buffer.from(hashFolder("", ""), "latin1").toString("hex") !== tree) return undefined;
  const extension = Buffer.from(`TREE0000${folders.join("")}`, "latin1");
  extension.writeUInt32BE(extension.length - 8, 4);
  return { tree, extension };
}

export const cacheTreeJob = { module: import.meta.url, run: makeCacheTree };
