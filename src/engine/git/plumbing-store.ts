import { inBatches } from "../system/pool.ts";
import { bytesOf, type GitPath } from "./git-path.ts";
import type { ObjectStore, TreeStart } from "./object-store.ts";
import { AUTHOR, type Change, type CommitId, isSubmodule, type ObjectId, type TreeId } from "./objects.ts";
import { resolveNames } from "./refs.ts";
import type { Repo } from "./repo.ts";
import { asLines, gitLines, inGitDir, NO_INDEX, runGit } from "./run.ts";

/** Quotes a path in C style, for the commands that read one path a line. */
const quoted = (path: GitPath): string =>
  `"${path.replace(/["\\\n\r]/g, (char) => `\\${char.charCodeAt(0).toString(8).padStart(3, "0")}`)}"`;

/** No ref of this name is written: the stream ends by forgetting it. */
const SCRATCH_BRANCH = "refs/pi-crews-scratch";

/** `fast-import` rewrites only the trees along the changed paths, where an index would have to hold every file. */
async function editTree(repo: Repo, start: TreeStart, changes: Change[]): Promise<TreeId> {
  if (typeof start === "string" && changes.length === 0) return (await treesOf(repo, [start]))[0] as TreeId;
  // `fast-import` would fail on a missing blob too, but leave a crash report in the repository.
  const [absent] = await missing(
    repo,
    changes.flatMap(({ after }) => (after && !isSubmodule(after) ? after.id : [])),
  );
  if (absent) throw new Error(`The object ${absent} is missing from ${repo.commonDir}.`);
  const stream = [
    `commit ${SCRATCH_BRANCH}`,
    `committer ${AUTHOR.name} <${AUTHOR.email}> 0 +0000`,
    "data 0",
    ...(start ? [typeof start === "string" ? `from ${start}` : `M 040000 ${start.tree} ""`] : []),
    // Removals come first, so that a file can take the place of a folder.
    ...changes.flatMap(({ path, before, after }) => (before && !after ? `D ${quoted(path)}` : [])),
    ...changes.flatMap(({ path, after }) => (after ? `M ${after.mode.toString(8)} ${after.id} ${quoted(path)}` : [])),
    'ls ""',
    "",
    `reset ${SCRATCH_BRANCH}`,
  ];
  const config = { "core.ignoreCase": "false", "core.fsync": "none" };
  const [listing] = await gitLines(repo, ["fast-import", "--quiet"], { input: bytesOf(asLines(stream)), config });
  return listing.split(/\s/)[2] as TreeId;
}

/** Resolves trees in the git directory, since a worktree's folder may be gone. */
function treesOf({ commonDir, scratch }: Repo, ids: ObjectId[]): Promise<(TreeId | undefined)[]> {
  const names = ids.map((id) => `${id}^{tree}`);
  return resolveNames(inGitDir(commonDir, scratch), names) as Promise<(TreeId | undefined)[]>;
}

async function missing(repo: Repo, ids: ObjectId[]): Promise<ObjectId[]> {
  const found = await resolveNames(repo, ids);
  return ids.filter((_, n) => found[n] === undefined);
}

/** The object store on git's own commands, for wherever libgit2 cannot serve. */
export function plumbingStore(repo: Repo): ObjectStore {
  return {
    kind: "git",
    writeFiles(paths, signal) {
      const args = ["hash-object", "-w", "--no-filters", "--stdin-paths"];
      return inBatches(paths, { smallest: 100, signal }, (batch) =>
        gitLines(repo, args, { input: bytesOf(asLines(batch.map(quoted))), signal, index: NO_INDEX }),
      );
    },
    missing: (ids) => missing(repo, ids),
    treesOf: (ids) => treesOf(repo, ids),
    editTree: (start, changes) => editTree(repo, start, changes),
    async writeCommit({ tree, parents, message }) {
      const args = ["commit-tree", "--no-gpg-sign", ...parents.flatMap((parent) => ["-p", parent]), tree];
      return (
        await gitLines(repo, args, { input: message, config: { "i18n.commitEncoding": "UTF-8" } })
      )[0] as CommitId;
    },
    async createRef(name, id, { replace } = {}) {
      const input = replace ? `update ${name}\0${id}\0\0` : `create ${name}\0${id}\0`;
      await runGit(repo, ["update-ref", "--no-deref", "-z", "--stdin"], {
        input,
        config: { "core.fsync": "reference" },
      });
    },
    async unreachable(commits, tips) {
      if (commits.length === 0) return [];
      const input = asLines([...commits, ...tips.map((tip) => `^${tip}`)]);
      const beyondTips = new Set(await gitLines(repo, ["rev-list", "--stdin"], { input }));
      return commits.filter((commit) => beyondTips.has(commit));
    },
  };
}
