import type { CommitSummary } from "../outcomes.ts";
import type { Person } from "./branches.ts";
import type { CommitId, TreeId } from "./objects.ts";
import { asLines, type GitLocation, gitLines, runGit } from "./run.ts";

/** The commits in the history of `tips` and not in that of `known`, oldest first. */
export async function listCommits(
  location: GitLocation,
  tips: CommitId[],
  known: CommitId[],
): Promise<CommitSummary[]> {
  if (tips.length === 0) return [];
  const args = [
    "rev-list",
    "--reverse",
    "--topo-order",
    "--encoding=UTF-8",
    "--no-commit-header",
    "--format=%H %s",
    "--stdin",
  ];
  const lines = await gitLines(location, args, { input: asLines([...tips, ...known.map((commit) => `^${commit}`)]) });
  return lines.map((line) => ({ id: line.slice(0, line.indexOf(" ")), subject: line.slice(line.indexOf(" ") + 1) }));
}

export type Commit = {
  id: CommitId;
  tree: TreeId;
  parents: CommitId[];
  author: Person;
  committer: Person;
  /** When it was authored. */
  date: string;
  message: string;
};

/** The commits in the history of `tip` and not in that of `known`, by their ids. */
export async function readCommits(
  location: GitLocation,
  tip: CommitId,
  known: CommitId[],
): Promise<Map<CommitId, Commit>> {
  const format = `--format=${["%H", "%T", "%P", "%an", "%ae", "%cn", "%ce", "%aI", "%B%x00"].join("%n")}`;
  const args = ["rev-list", "--encoding=UTF-8", "--no-commit-header", format, "--stdin"];
  const { stdout } = await runGit(location, args, { input: asLines([tip, ...known.map((commit) => `^${commit}`)]) });
  const commits = stdout
    .toString()
    .split("\0\n")
    .slice(0, -1)
    .map((entry) => {
      const [id, tree, parents, name, email, committerName, committerEmail, date, ...message] = entry.split("\n");
      const people = { author: { name, email }, committer: { name: committerName, email: committerEmail } };
      return {
        id,
        tree,
        parents: parents.split(" ").filter(Boolean),
        ...people,
        date,
        message: message.join("\n"),
      } as Commit;
    });
  return new Map(commits.map((commit) => [commit.id, commit]));
}

/** Whether `older` is in the history of `newer`. A commit that does not exist, or no longer does, is in none. */
export async function isAncestor(
  location: GitLocation,
  older: CommitId,
  newer: CommitId | undefined,
): Promise<boolean> {
  if (older === newer || !newer) return older === newer;
  return (
    (await runGit(location, ["merge-base", "--is-ancestor", older, newer], { expectedExits: [0, 1, 128] })).exitCode ===
    0
  );
}

export async function mergeBase(location: GitLocation, one: CommitId, other: CommitId): Promise<CommitId | undefined> {
  return (await gitLines(location, ["merge-base", one, other], { expectedExits: [0, 1] }))[0] as CommitId | undefined;
}
