// What a reader needs to see of a merge that conflicts.
import { toText } from "../git/git-path.ts";
import type { Merge } from "../git/merge.ts";
import type { Change } from "../git/objects.ts";
import type { Repo } from "../git/repo.ts";
import { NO_INDEX, runGit } from "../git/run.ts";
import { type Hunks, type Landing, LISTED_PATHS } from "../outcomes.ts";

const CONTEXT_LINES = 2;
const LEFT_IN_TREE = / +Version \w+ of .* left in tree\.$/s;

/** `changes` lead to the merged tree. */
export async function describeConflicts(
  repo: Repo,
  merge: Merge,
  changes: Change[],
): Promise<Pick<Landing, "hunks" | "notes">> {
  const { ours, theirs } = merge.labels;
  const named = (text: string): string => text.replaceAll(ours, "checkout").replaceAll(theirs, "result");
  const marked = new Set(merge.marked.slice(0, LISTED_PATHS));
  const hunks: Hunks[] = [];
  for (const { path, after } of changes) {
    if (!after || !marked.has(path)) continue;
    const { stdout } = await runGit(repo, ["cat-file", "blob", after.id], { index: NO_INDEX });
    hunks.push({ path: toText(path), text: named(markedParts(stdout.toString(), merge.labels)) });
  }
  // Git describes the tree that it made, which never reaches the checkout.
  const notes = merge.unmarked.slice(0, LISTED_PATHS).map(({ message }) => named(message).replace(LEFT_IN_TREE, ""));
  return { hunks, notes };
}

function markedParts(text: string, { ours, theirs }: Merge["labels"]): string {
  const lines = text.replace(/\r?\n$/, "").split(/\r?\n/);
  const parts: string[] = [];
  let opened = 0;
  for (const [at, line] of lines.entries()) {
    if (line.includes(`< ${ours}`)) opened = at;
    if (!line.includes(`> ${theirs}`)) continue;
    const first = Math.max(0, opened - CONTEXT_LINES);
    parts.push(`@@ near line ${opened + 1}`, lines.slice(first, at + 1 + CONTEXT_LINES).join("\n"));
  }
  return parts.join("\n");
}
