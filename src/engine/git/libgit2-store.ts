import { join } from "node:path";
import { flushToDisk, unlessGone } from "../system/files.ts";
import { JobThread, keptThreads } from "../system/job-thread.ts";
import { inBatches } from "../system/pool.ts";
import { isText, toText } from "./git-path.ts";
import type * as Jobs from "./libgit2-jobs.ts";
import type { ObjectStore } from "./object-store.ts";
import type { CommitId, TreeId } from "./objects.ts";
import { plumbingStore } from "./plumbing-store.ts";
import type { Repo } from "./repo.ts";

const JOBS = import.meta.url.replace(/libgit2-store(\.\w+)$/, "libgit2-jobs$1");
/** Calls run side by side on nodegit's own threads. Small batches let a cancel through promptly. */
const BATCHES = { smallest: 1, largest: 200 };

// The process has one libgit2 thread, since nodegit's table of threads has no lock.
const thread = keptThreads("libgit2", () => new JobThread());

export function callLibgit2<Name extends keyof typeof Jobs>(
  name: Name,
  ...args: Parameters<(typeof Jobs)[Name]>
): Promise<Awaited<ReturnType<(typeof Jobs)[Name]>>> {
  return thread.call(JOBS, name, args) as Promise<Awaited<ReturnType<(typeof Jobs)[Name]>>>;
}

export function libgit2Store(repo: Repo): ObjectStore {
  const { commonDir, top } = repo;
  // nodegit takes names as text, so it would spell one that is not UTF-8 differently.
  const plumbing = plumbingStore(repo);
  return {
    kind: "libgit2",
    writeFiles(paths, signal) {
      if (!paths.every(isText)) return plumbing.writeFiles(paths, signal);
      const files = paths.map((path) => `${top}/${toText(path)}`);
      return inBatches(files, { ...BATCHES, signal }, (batch) => callLibgit2("writeFiles", commonDir, batch));
    },
    missing: (ids) => inBatches(ids, BATCHES, (batch) => callLibgit2("missing", commonDir, batch)),
    treesOf: (ids) => callLibgit2("treesOf", commonDir, ids),
    editTree(commit, changes) {
      if (!changes.every(({ path }) => isText(path))) return plumbing.editTree(commit, changes);
      const textChanges = changes.map(({ path, before, after }) => ({ path: toText(path), before, after }));
      return callLibgit2("editTree", commonDir, commit, textChanges) as Promise<TreeId>;
    },
    // Git either succeeds where libgit2 did not, or says why.
    writeCommit: async (commit) =>
      ((await callLibgit2("writeCommit", commonDir, commit)) as CommitId | undefined) ?? plumbing.writeCommit(commit),
    async createRef(name, id, { replace = false } = {}) {
      await callLibgit2("createRef", commonDir, name, id, replace);
      // libgit2 ignores `core.fsync`, and its own switch would flush every object too. `git gc` may have packed the ref.
      await unlessGone(flushToDisk([join(commonDir, name)]));
    },
    unreachable: async (commits, tips) => (commits.length ? callLibgit2("unreachable", commonDir, commits, tips) : []),
  };
}
