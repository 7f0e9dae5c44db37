import { countLines, type TreePair } from "../git/diff.ts";
import { listGitPaths } from "../git/git-path.ts";
import type { Change } from "../git/objects.ts";
import type { Repo } from "../git/repo.ts";
import type { ChangeSummary, Paths } from "../outcomes.ts";

/** Sorts the changes of each pair of trees into added, changed and deleted files, and counts the lines of those listed. */
export async function summarize(repo: Repo, pairs: (TreePair & { changes: Change[] })[]): Promise<ChangeSummary[]> {
  const lists = pairs.map(({ changes }) => byKind(changes));
  // Matching paths costs git time, and pays only if it leaves files out.
  const listed = lists.flat().some(({ omitted }) => omitted > 0)
    ? lists.flat().flatMap(({ paths }) => paths)
    : undefined;
  return (await countLines(repo, pairs, listed)).map((counted, n) => {
    const counts = new Map(counted.map((file) => [file.path, file]));
    const [added, changed, deleted] = lists[n].map(({ paths, omitted }) => ({
      // A name that is not UTF-8 cannot be given to git as an argument, and goes without counts.
      files: paths.map((path) => counts.get(path) ?? { path, added: null, removed: null }),
      omitted,
    }));
    return { added, changed, deleted };
  });
}

function byKind(changes: Change[]): Paths[] {
  const kinds = Object.groupBy(changes, ({ before, after }) => (!before ? "added" : after ? "changed" : "deleted"));
  return [kinds.added, kinds.changed, kinds.deleted].map((kind = []) => listGitPaths(kind.map(({ path }) => path)));
}
