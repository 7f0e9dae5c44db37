import { join } from "node:path";
import { withScratch } from "../system/files.ts";
import { bytesOf, type GitPath, nulTerminated } from "./git-path.ts";
import { PLAIN_INDEX } from "./index-file.ts";
import type { ObjectStore } from "./object-store.ts";
import { type Change, type CommitId, EMPTY_TREE, type TreeId } from "./objects.ts";
import { resolveNames } from "./refs.ts";
import type { Repo } from "./repo.ts";
import { asLines, gitLines, NO_INDEX, runGit } from "./run.ts";

/** For the commands that read paths by line: git unquotes a path in C style. */
const quoted = (path: GitPath): string =>
  `"${path.replace(/["\\\n\r]/g, (char) => `\\${char.charCodeAt(0).toString(8).padStart(3, "0")}`)}"`;

async function editTree(repo: Repo, commit: CommitId | undefined, changes: Change[]): Promise<TreeId> {
  return withScratch(async (scratch) => {
    const options = { index: join(scratch, "index"), config: { ...PLAIN_INDEX, "core.ignoreCase": "false" } };
    await runGit(repo, ["read-tree", commit ?? EMPTY_TREE[repo.format]], options);
    // Removals come first, so that a file can take the place of a folder.
    const removals = changes.flatMap(({ path, before, after }) => (before && !after ? `0 ${before.id}\t${path}` : []));
    const writes = changes.flatMap(({ path, after }) =>
      after ? `${after.mode.toString(8)} ${after.id}\t${path}` : [],
    );
    const input = nulTerminated([...removals, ...writes]);
    await runGit(repo, ["update-index", "-z", "--index-info"], { ...options, input });
    // A partial clone lacks blobs on purpose, and would fetch them all to check.
    return (await gitLines(repo, ["write-tree", "--missing-ok"], options))[0] as TreeId;
  });
}

/** The object store on git's own commands, for wherever libgit2 cannot serve. */
export function plumbingStore(repo: Repo): ObjectStore {
  return {
    kind: "git",
    async writeFiles(paths, signal) {
      if (paths.length === 0) return [];
      const input = bytesOf(asLines(paths.map(quoted)));
      return gitLines(repo, ["hash-object", "-w", "--no-filters", "--stdin-paths"], { input, signal, index: NO_INDEX });
    },
    async missing(ids) {
      const found = await resolveNames(repo, ids);
      return ids.filter((_, n) => found[n] === undefined);
    },
    editTree: (commit, changes) => editTree(repo, commit, changes),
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
