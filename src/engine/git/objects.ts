import type { GitPath } from "./git-path.ts";

export type ObjectId = string;
export type CommitId = string & { readonly brand: "CommitId" };
export type TreeId = string & { readonly brand: "TreeId" };
export type ObjectFormat = "sha1" | "sha256";

export const MODE = { file: 0o100644, executable: 0o100755, link: 0o120000, submodule: 0o160000 } as const;

export type Entry = { mode: number; id: ObjectId };

/** One path in two trees. A side that lacks the path is `undefined`. */
export type Change = { path: GitPath; before: Entry | undefined; after: Entry | undefined };

export const ID_BYTES: Record<ObjectFormat, number> = { sha1: 20, sha256: 32 };

export const EMPTY_TREE = {
  sha1: "4b825dc642cb6eb9a060e54bf8d69288fbee4904" as TreeId,
  sha256: "6ef19b41225c5369f1c104d45d8d85efa9b057b53b14b4b9b939dd74decc5321" as TreeId,
};

/** Also what an index holds for a file that was added with intent only. */
export const EMPTY_BLOB = {
  sha1: "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391",
  sha256: "473a0f4c3be8a93681a267e3b1e9a7dcda1185436fe141f7749120a303721813",
};

export const isObjectId = (text: string): boolean => /^([0-9a-f]{40}|[0-9a-f]{64})$/.test(text);
export const isNullId = (id: string): boolean => /^0+$/.test(id);
export const sameEntry = (a: Entry | undefined, b: Entry | undefined): boolean =>
  a?.id === b?.id && a?.mode === b?.mode;
export const isSubmodule = (entry: Entry | undefined): boolean => entry?.mode === MODE.submodule;

/** The author of every commit that pi-crews writes, so that no git identity is needed. */
export const AUTHOR = { name: "pi-crews", email: "pi-crews@localhost" } as const;
