// The part of nodegit that agrees with git, and that pi-crews uses. Counts go to C unchecked: pass `list.length`.

export type Oid = { tostrS(): string };
type Id = Oid | string;
type Signature = { readonly brand: "Signature" };
type Commit = { treeId(): Oid };
export type TreeUpdate = { action: number; path: string; id?: Id; filemode?: number };
export type Tree = { createUpdated(repo: Repository, count: number, updates: TreeUpdate[]): Promise<Oid> };
export type Repository = {
  odb(): Promise<{ existsPrefix(id: Id, length: number): Promise<Oid> }>;
  cleanup(): Promise<void>;
};

export type NodeGit = {
  Repository: { openBare(gitDir: string): Promise<Repository> };
  Blob: { createFromDisk(repo: Repository, file: string): Promise<Oid> };
  Tree: { UPDATE: { UPSERT: number; REMOVE: number }; lookup(repo: Repository, id: Id): Promise<Tree> };
  Treebuilder: { create(repo: Repository, source: Tree): Promise<{ write(): Promise<Oid> }> };
  Signature: { create(name: string, email: string, seconds: number, offsetMinutes: number): Signature };
  Commit: {
    lookup(repo: Repository, id: Id): Promise<Commit>;
    create(
      repo: Repository,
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
    create(repo: Repository, name: string, id: Id, force: 1, log: string): Promise<unknown>;
    createMatching(repo: Repository, name: string, id: Id, force: 1, current: Id, log: string): Promise<unknown>;
  };
  Graph: { reachableFromAny(repo: Repository, commit: Id, tips: Id[], count: number): Promise<number> };
};
