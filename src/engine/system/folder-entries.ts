import { type Dirent, readdirSync } from "node:fs";
import { isFile, isFolder, isLink, statOf } from "./file-stats.ts";

export type FolderEntry = Pick<Dirent, "name" | "isFile" | "isDirectory" | "isSymbolicLink">;

/** What a folder holds, with one character for each byte of a name. `undefined` only if `lstat` finds no folder. */
export function entriesIn(folder: string | Buffer): FolderEntry[] | undefined {
  try {
    return readdirSync(folder, { withFileTypes: true, encoding: "latin1" });
  } catch {
    // On a disk that keeps no entry types, Node calls `lstat` itself. That fails for a name beyond ASCII, which it
    // misspells, and for a file that has just been deleted.
    return lookUpEntries(folder);
  }
}

function lookUpEntries(folder: string | Buffer): FolderEntry[] | undefined {
  let names: Buffer[];
  try {
    names = readdirSync(folder, "buffer");
  } catch (error) {
    if (isFolder(statOf(folder).mode)) throw error;
    return undefined;
  }
  const prefix = Buffer.concat([Buffer.from(folder), Buffer.from("/")]);
  return names.flatMap((name) => {
    const { mode } = statOf(Buffer.concat([prefix, name]));
    if (mode === 0) return [];
    return {
      name: name.toString("latin1"),
      isFile: () => isFile(mode),
      isDirectory: () => isFolder(mode),
      isSymbolicLink: () => isLink(mode),
    };
  });
}
