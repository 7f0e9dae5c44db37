import type { CommitId, ObjectId } from "./objects.ts";
import { asLines, type GitLocation, gitLines, runGit } from "./run.ts";

export type Ref = { name: string; id: ObjectId; parents: CommitId[] };

/** The refs with these names, and those in the folders of these names. */
export async function listRefs(location: GitLocation, prefixes: string[]): Promise<Ref[]> {
  const lines = await gitLines(location, [
    "for-each-ref",
    "--format=%(refname) %(objectname) %(parent)",
    "--",
    ...prefixes,
  ]);
  return lines.map((line) => {
    const [name, id, ...parents] = line.trimEnd().split(" ");
    return { name, id, parents: parents as CommitId[] };
  });
}

/**
 * Deletes all these refs or none, and only while each still has the id that was read. Never through libgit2: it can
 * write back a stale `packed-refs`, which loses the branches that a `git gc` packed meanwhile.
 */
export async function deleteRefs(location: GitLocation, refs: Pick<Ref, "name" | "id">[]): Promise<void> {
  if (refs.length === 0) return;
  const input = refs.map(({ name, id }) => `delete ${name}\0${id}\0`).join("");
  await runGit(location, ["update-ref", "--no-deref", "-z", "--stdin"], { input });
}

/** The object that each name stands for, or `undefined` where there is none. */
export async function resolveNames(location: GitLocation, names: string[]): Promise<(ObjectId | undefined)[]> {
  if (names.length === 0) return [];
  const lines = await gitLines(location, ["cat-file", "--batch-check=%(objectname)"], { input: asLines(names) });
  if (lines.length !== names.length) throw new Error("git cat-file did not answer for every name.");
  return lines.map((line) => (line.endsWith(" missing") ? undefined : line));
}

/** Makes the refs under `prefix` hold just these objects, each under its own id. One that is gone is passed over. */
export async function keepObjects(location: GitLocation, prefix: string, ids: ObjectId[]): Promise<void> {
  const [refs, found] = await Promise.all([listRefs(location, [prefix]), resolveNames(location, ids)]);
  const [held, wanted] = [new Set(refs.map(({ id }) => id)), new Set(found.filter((id) => id !== undefined))];
  const commands = [
    ...[...held.difference(wanted)].map((id) => `delete ${prefix}/${id}`),
    ...[...wanted.difference(held)].map((id) => `update ${prefix}/${id} ${id}`),
  ];
  await runGit(location, ["update-ref", "--no-deref", "--stdin"], { input: asLines(commands) });
}

/** Up to this many refs are named on git's command line. Of more, it looks at all branches and tags. */
const NAMED_REFS = 100;

/** Those of `refs`, and perhaps others, that have any of these commits in their history. */
export async function refsContaining(location: GitLocation, refs: string[], commits: CommitId[]): Promise<Set<string>> {
  if (commits.length === 0) return new Set();
  const args = ["for-each-ref", "--format=%(refname)", ...commits.map((commit) => `--contains=${commit}`)];
  const patterns = refs.length > NAMED_REFS ? ["refs/heads", "refs/tags"] : refs;
  return new Set(await gitLines(location, [...args, ...patterns]));
}
