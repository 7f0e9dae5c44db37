// Finds out, path by path, whether a tree holds a change.
import { diffTrees, findRenames } from "../git/diff.ts";
import type { GitPath } from "../git/git-path.ts";
import { mergeTrees } from "../git/merge.ts";
import { type Change, sameEntry, type TreeId } from "../git/objects.ts";
import type { Repo } from "../git/repo.ts";
import { allOrThrow } from "../system/async.ts";

/** The change from one tree to another. */
export type Trees = { from: TreeId; to: TreeId };

export type Presence = {
  /** Every path of the change. */
  paths: GitPath[];
  /** The paths that hold some or all of the change, each with the edit that takes it out again. */
  held: Map<GitPath, Change>;
  /** The paths that lack some or all of it. */
  gone: Set<GitPath>;
  /** The paths whose changed lines were changed again, or that were moved, so that it cannot be told. */
  edited: Set<GitPath>;
};

export async function presenceOf(repo: Repo, { from, to }: Trees, tree: TreeId): Promise<Presence> {
  const [changes, since] = await allOrThrow([diffTrees(repo, from, to), from === to ? [] : diffTrees(repo, to, tree)]);
  const presence: Presence = {
    paths: changes.map(({ path }) => path),
    held: new Map(),
    gone: new Set(),
    edited: new Set(),
  };
  const now = new Map(since.map(({ path, after }) => [path, after]));
  const mayHaveMoved =
    since.some(({ before }) => !before) && changes.some(({ path, before }) => !before && now.has(path));
  const moved = mayHaveMoved ? await findRenames(repo, to, tree) : new Map();
  const doubtful: GitPath[] = [];
  for (const { path, before, after } of changes) {
    if (!now.has(path)) presence.held.set(path, { path, before: after, after: before });
    else if (!sameEntry(now.get(path), before)) doubtful.push(path);
    else (!before && moved.has(path) ? presence.edited : presence.gone).add(path);
  }
  if (doubtful.length === 0) return presence;

  // A file lacks the change if making it again alters the file, and holds it if taking it out does.
  const merged = async (base: TreeId, theirs: TreeId) => {
    const merge = await mergeTrees(repo, { base, ours: tree, theirs }, { drivers: false });
    const edits = new Map((await diffTrees(repo, tree, merge.tree)).map((edit) => [edit.path, edit]));
    return { edits, conflicted: merge.conflicted };
  };
  const [made, takenOut] = await allOrThrow([merged(from, to), merged(to, from)]);
  const conflicted = new Set([...made.conflicted, ...takenOut.conflicted]);
  for (const path of doubtful) {
    const [lacks, edit] = conflicted.has(path) ? [] : [made.edits.has(path), takenOut.edits.get(path)];
    if (lacks) presence.gone.add(path);
    if (edit) presence.held.set(path, edit);
    if (!lacks && !edit) presence.edited.add(path);
  }
  return presence;
}

/** The paths of a change that `tree` has under another name, and with the change. */
export async function renamedWith(repo: Repo, { from, to }: Trees, tree: TreeId): Promise<Set<GitPath>> {
  const renames = await findRenames(repo, to, tree);
  if (renames.size === 0) return new Set();
  const made = await mergeTrees(repo, { base: from, ours: tree, theirs: to }, { drivers: false });
  const altered = new Set((await diffTrees(repo, tree, made.tree)).map(({ path }) => path));
  // A conflict means that the changed lines were changed again, and not taken out.
  for (const path of made.conflicted) altered.delete(path);
  return new Set([...renames].flatMap(([before, now]) => (altered.has(now) ? [] : before)));
}
