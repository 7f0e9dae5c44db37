import { countLines, type Treeish } from "../git/diff.ts";
import { listGitPaths } from "../git/git-path.ts";
import type { Change } from "../git/objects.ts";
import type { Repo } from "../git/repo.ts";
import type { ChangeSummary } from "../outcomes.ts";

/** Sorts the changes between two trees into added, changed and deleted files, and counts the lines of those listed. */
export async function summarize(repo: Repo, from: Treeish, to: Treeish, changes: Change[]): Promise<ChangeSummary> {
  const kinds = Object.groupBy(changes, ({ before, after }) => (!before ? "added" : after ? "changed" : "deleted"));
  const lists = [kinds.added, kinds.changed, kinds.deleted].map((kind = []) =>
    listGitPaths(kind.map(({ path }) => path)),
  );
  const counted = await countLines(
    repo,
    from,
    to,
    lists.flatMap(({ paths }) => paths),
  );
  const counts = new Map(counted.map((file) => [file.path, file]));
  const [added, changed, deleted] = lists.map(({ paths, omitted }) => ({
    // A name that is not UTF-8 cannot be given to git as an argument, and goes without counts.
    files: paths.map((path) => counts.get(path) ?? { path, added: null, removed: null }),
    omitted,
  }));
  return { added, changed, deleted };
}
