// Runs on the libgit2 thread alone: on the main thread nodegit stalls the process while it loads, and can crash it at
// exit.
import { setTimeout } from "node:timers/promises";
import { loadNodegit, REMOVE, type RepositoryHandle, type Tree, type TreeUpdate, UPSERT } from "./nodegit.ts";
import type { NewCommit, TreeStart } from "./object-store.ts";
import { AUTHOR, type CommitId, EMPTY_TREE, type Entry, isSubmodule, type ObjectId, type TreeId } from "./objects.ts";

type TextChange = { path: string; before: Entry | undefined; after: Entry | undefined };

const Git = loadNodegit();

/** Opens the repository for one call. An older handle would still find objects that `git gc` has since deleted. */
async function inRepository<T>(gitDir: string, work: (repo: RepositoryHandle) => Promise<T>): Promise<T> {
  // A bare handle applies no line-ending rules to the files that it stores.
  const repo = await Git.Repository.openBare(gitDir);
  try {
    return await work(repo);
  } finally {
    await repo.cleanup();
  }
}

/**
 * Tries a write again when `git gc` deleted its folder or locked its ref. Git does that by itself, and libgit2 does
 * not.
 */
async function despiteGc<T>(write: () => Promise<T>): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await write();
    } catch (error) {
      if (attempt === 6 || !/No such file|lock|failed to make directory/i.test((error as Error).message)) throw error;
      await setTimeout(2 ** attempt);
    }
  }
}

export function load(): void {}

export function open(gitDir: string): Promise<void> {
  return inRepository(gitDir, async () => {});
}

export function writeFiles(gitDir: string, files: string[]): Promise<ObjectId[]> {
  return inRepository(gitDir, async (repo) => {
    const ids: ObjectId[] = [];
    for (const file of files) ids.push((await despiteGc(() => Git.Blob.createFromDisk(repo, file))).tostrS());
    return ids;
  });
}

export function missing(gitDir: string, ids: ObjectId[]): Promise<ObjectId[]> {
  return inRepository(gitDir, async (repo) => {
    const odb = await repo.odb();
    const absent: ObjectId[] = [];
    for (const id of ids) await odb.existsPrefix(id, id.length).catch(() => absent.push(id));
    return absent;
  });
}

export function treesOf(gitDir: string, ids: ObjectId[]): Promise<(TreeId | undefined)[]> {
  return inRepository(gitDir, (repo) => {
    const treeOf = async (id: ObjectId): Promise<TreeId> => {
      const tree = await Git.Commit.lookup(repo, id).then(
        (commit) => commit.treeId().tostrS(),
        () => id,
      );
      await Git.Tree.lookup(repo, tree);
      return tree as TreeId;
    };
    // libgit2 would cut a longer id short.
    return Promise.all(ids.map((id) => (id.length === 40 ? treeOf(id).catch(() => undefined) : undefined)));
  });
}

export function editTree(gitDir: string, start: TreeStart, changes: TextChange[]): Promise<ObjectId> {
  // One call cannot put a file, a folder or a submodule in the place of another of those, so removals go first.
  const removals = changes
    .filter(({ before, after }) => before && (!after || isSubmodule(before) !== isSubmodule(after)))
    .map(({ path }): TreeUpdate => ({ action: REMOVE, path }));
  const writes = changes.flatMap(({ path, after }): TreeUpdate[] =>
    after ? [{ action: UPSERT, path, id: after.id, filemode: after.mode }] : [],
  );
  return inRepository(gitDir, async (repo) => {
    let id = await treeOfStart(repo, start);
    for (const updates of [removals, writes]) {
      if (updates.length === 0) continue;
      const tree: Tree = await Git.Tree.lookup(repo, id);
      id = (await despiteGc(() => tree.createUpdated(repo, updates.length, updates))).tostrS();
    }
    return id;
  });
}

async function treeOfStart(repo: RepositoryHandle, start: TreeStart): Promise<ObjectId> {
  if (typeof start === "object") return start.tree;
  if (start) return (await Git.Commit.lookup(repo, start)).treeId().tostrS();
  return (await (await Git.Treebuilder.create(repo, await Git.Tree.lookup(repo, EMPTY_TREE.sha1))).write()).tostrS();
}

/** Writes a commit, or gives `undefined` if it could not. libgit2 reports no error then, not even for a full disk. */
export function writeCommit(gitDir: string, { tree, parents, message }: NewCommit): Promise<ObjectId | undefined> {
  return inRepository(gitDir, async (repo) => {
    const who = Git.Signature.create(AUTHOR.name, AUTHOR.email, Math.floor(Date.now() / 1000), 0);
    const root = await Git.Tree.lookup(repo, tree);
    const commits = await Promise.all(parents.map((parent) => Git.Commit.lookup(repo, parent)));
    const id = await Git.Commit.create(repo, null, who, who, null, message, root, commits.length, commits);
    return Git.Commit.lookup(repo, id.tostrS()).then(
      () => id.tostrS(),
      () => undefined,
    );
  });
}

export function createRef(gitDir: string, name: string, id: ObjectId, replace: boolean): Promise<void> {
  return inRepository(gitDir, async (repo) => {
    await despiteGc(() =>
      replace
        ? Git.Reference.create(repo, name, id, 1, "pi-crews")
        : Git.Reference.createMatching(repo, name, id, 1, "0".repeat(id.length), "pi-crews"),
    );
  });
}

export function unreachable(gitDir: string, commits: CommitId[], tips: CommitId[]): Promise<CommitId[]> {
  return inRepository(gitDir, async (repo) => {
    const beyondTips: CommitId[] = [];
    for (const commit of commits) {
      if ((await Git.Graph.reachableFromAny(repo, commit, tips, tips.length)) !== 1) beyondTips.push(commit);
    }
    return beyondTips;
  });
}
