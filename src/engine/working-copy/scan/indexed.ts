// What git's index says of a working tree.
import { diffIndex } from "../../git/diff.ts";
import { type EntryTable, entryAt, flaggedRows, SKIP_WORKTREE, UNMERGED } from "../../git/entry-table.ts";
import { type GitPath, nameOf } from "../../git/git-path.ts";
import { type AbsentRules, indexPath, readIndex, readIndexAgain } from "../../git/index-file.ts";
import type { KnownIndex } from "../../git/index-writer.ts";
import { type Change, type CommitId, EMPTY_TREE, type Entry } from "../../git/objects.ts";
import { openStore } from "../../git/open-store.ts";
import { PathReader } from "../../git/path-list.ts";
import type { Repo } from "../../git/repo.ts";
import { allOrThrow } from "../../system/async.ts";
import { sameStat, statOf } from "../../system/file-stats.ts";
import { isRuleFile } from "./list-jobs.ts";

export type Indexed = {
  table: EntryTable;
  /** The paths where the index differs from the reference, with the reference's entry. */
  staged: ReadonlyMap<GitPath, Entry | undefined>;
};

/** Reads the index, and what is staged in it against `reference`. With `known`, it also gives the digest. */
export async function readIndexed(
  repo: Repo,
  reference: CommitId | undefined,
  { signal, known }: { signal?: AbortSignal; known?: KnownIndex } = {},
): Promise<Indexed & { digest?: string }> {
  for (;;) {
    const before = statOf(indexPath(repo));
    const [{ table, digest }, [tree]] = await allOrThrow([
      known ? readIndexAgain(repo, known) : readIndex(repo).then((table) => ({ table, digest: undefined })),
      // If the store cannot give the reference's tree, `git diff-index` below finds what is staged.
      reference
        ? openStore(repo)
            .then((store) => store.treesOf([reference]))
            .catch(() => [])
        : [],
    ]);
    const nothingStaged = tree !== undefined && table.tree === tree;
    const changes = nothingStaged ? [] : await diffIndex(repo, reference ?? EMPTY_TREE[repo.format], signal);
    // Both must have read the same index, and an editor's `git status` may replace it at any moment.
    if (!sameStat(before, statOf(indexPath(repo)))) continue;
    return { table, digest, staged: new Map(changes.map(({ path, before }) => [path, before])) };
  }
}

/** What the index holds for each path where it differs from the reference. */
export function stagedChanges({ table, staged }: Indexed): Change[] {
  const paths = new PathReader(table);
  return [...staged].map(([path, before]) => {
    const row = paths.find(path);
    return { path, before, after: row < 0 ? undefined : entryAt(table, row) };
  });
}

export function absentRulesOf(table: EntryTable): AbsentRules {
  const paths = new PathReader(table);
  const rules = new Map<GitPath, Entry>();
  for (const row of flaggedRows(table, SKIP_WORKTREE)) {
    if (isRuleFile(nameOf(paths.at(row)))) rules.set(paths.at(row), entryAt(table, row));
  }
  return rules;
}

export function flaggedPaths({ table }: Indexed, flag: number): GitPath[] {
  const paths = new PathReader(table);
  return flaggedRows(table, flag).map((row) => paths.at(row));
}

export const unmergedPaths = (indexed: Indexed): GitPath[] => flaggedPaths(indexed, UNMERGED);
