// The part of nodegit that agrees with git, and that pi-crews uses. Counts go to C unchecked: pass `list.length`.
import { createRequire } from "node:module";
import { promisify } from "node:util";

export type Oid = { tostrS(): string };
type Id = Oid | string;
type Signature = { readonly brand: "Signature" };
type Commit = { treeId(): Oid };
export const [UPSERT, REMOVE] = [0, 1];
export type TreeUpdate = { action: number; path: string; id?: Id; filemode?: number };
export type Tree = { createUpdated(repo: RepositoryHandle, count: number, updates: TreeUpdate[]): Promise<Oid> };
export type RepositoryHandle = {
  odb(): Promise<{ existsPrefix(id: Id, length: number): Promise<Oid> }>;
  cleanup(): Promise<void>;
};

type NodeGit = {
  Repository: { openBare(gitDir: string): Promise<RepositoryHandle> };
  Blob: { createFromDisk(repo: RepositoryHandle, file: string): Promise<Oid> };
  Tree: { lookup(repo: RepositoryHandle, id: Id): Promise<Tree> };
  Treebuilder: { create(repo: RepositoryHandle, source: Tree): Promise<{ write(): Promise<Oid> }> };
  Signature: { create(name: string, email: string, seconds: number, offsetMinutes: number): Signature };
  Commit: {
    lookup(repo: RepositoryHandle, id: Id): Promise<Commit>;
    create(
      repo: RepositoryHandle,
      ref: null,
      author: Signature,
      committer: Signature,
      encoding: null,
      message: string,
      tree: Tree,
      count: number,
      parents: Commit[],
    ): Promise<Oid>;
  };
  Reference: {
    create(repo: RepositoryHandle, name: string, id: Id, force: 1, log: string): Promise<unknown>;
    createMatching(repo: RepositoryHandle, name: string, id: Id, force: 1, current: Id, log: string): Promise<unknown>;
  };
  Graph: { reachableFromAny(repo: RepositoryHandle, commit: Id, tips: Id[], count: number): Promise<number> };
};

const CLASS_CALLS = {
  Repository: ["openBare"],
  Blob: ["createFromDisk"],
  Tree: ["lookup"],
  Treebuilder: ["create"],
  Commit: ["lookup", "create"],
  Reference: ["create", "createMatching"],
  Graph: ["reachableFromAny"],
};
const OBJECT_CALLS = {
  Repository: ["odb", "cleanup"],
  Odb: ["existsPrefix"],
  Tree: ["createUpdated"],
  Treebuilder: ["write"],
};

/** The addon alone. The package's JavaScript would only turn these calls into promises, for 60 ms and 20 MB. */
export function loadNodegit(): NodeGit {
  const addon = createRequire(import.meta.url)("nodegit/build/Release/nodegit.node");
  const promisifyAll = (owner: Record<string, () => void>, calls: string[]): void => {
    for (const call of calls) owner[call] = promisify(owner[call]);
  };
  for (const [name, calls] of Object.entries(CLASS_CALLS)) promisifyAll(addon[name], calls);
  for (const [name, calls] of Object.entries(OBJECT_CALLS)) promisifyAll(addon[name].prototype, calls);
  return addon;
}
