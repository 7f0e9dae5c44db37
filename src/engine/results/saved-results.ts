// Which results count as saved. Their refs go with the worktree, so each must be whole in its patch.
import { dirname, join } from "node:path";
import { listCommits } from "../git/commits.ts";
import type { ObjectStore } from "../git/object-store.ts";
import type { CommitId } from "../git/objects.ts";
import type { Ref } from "../git/refs.ts";
import type { Repo } from "../git/repo.ts";
import type { KeepReason } from "../outcomes.ts";
import { bundlePath, patchPath, resultRefs } from "../storage.ts";
import { exists } from "../system/file-stats.ts";
import { digestOf, flushToDisk, withScratch } from "../system/files.ts";
import type { WorktreeContext } from "./context.ts";
import { keptPaths } from "./kept-files.ts";
import { saveBundle, savePatch } from "./result-files.ts";
import type { SavedResult, WorktreeRecord } from "./worktree-record.ts";

/** `head` is the child's own last commit, where that is known. */
export type HeldResult = Omit<SavedResult, "tree"> & { head?: CommitId };

export function resultsInRefs(child: WorktreeContext, refs: Ref[]): HeldResult[] {
  return refs
    .flatMap(({ name, id, parents: [base, head] }) => {
      const run = name.startsWith(`${resultRefs(child)}/`) ? name.slice(resultRefs(child).length + 1) : "";
      return /^[1-9]\d{0,8}$/.test(run) && base ? { run: Number(run), commit: id as CommitId, base, head } : [];
    })
    .sort((a, b) => a.run - b.run);
}

/** Oldest first. A result whose ref was deleted by hand still counts while its commit exists. */
export async function findResults(
  child: WorktreeContext,
  record: WorktreeRecord,
  refs: Ref[],
  store: ObjectStore,
): Promise<HeldResult[]> {
  const inRefs = resultsInRefs(child, refs).map((result) => ({
    ...record.results.find(({ run, commit }) => run === result.run && commit === result.commit),
    ...result,
  }));
  const withoutRef = record.results.filter(({ run }) => !inRefs.some((result) => result.run === run));
  const pruned = await store.missing(withoutRef.map(({ commit }) => commit));
  return [...inRefs, ...withoutRef.filter(({ commit }) => !pruned.includes(commit))].sort((a, b) => a.run - b.run);
}

/** The results whose patch or bundle is not as the capture wrote it. */
export async function checkResultFiles(
  repo: Repo,
  child: WorktreeContext,
  results: HeldResult[],
): Promise<KeepReason[]> {
  const reasons: KeepReason[] = [];
  for (const { run, base, commit, head, patchDigest, bundleDigest } of results) {
    const found = await digestOf(patchPath(child, run));
    const expected =
      patchDigest ?? (await withScratch((scratch) => savePatch(repo, join(scratch, "patch"), base, commit)));
    const bundleHolds = bundleDigest
      ? bundleDigest === (await digestOf(bundlePath(child, run)))
      : !head ||
        patchDigest ||
        exists(bundlePath(child, run)) ||
        (await listCommits(repo, [head], [base])).length === 0;
    if (found === undefined) reasons.push({ kind: "patch-missing", run });
    else if (found !== expected || !bundleHolds) reasons.push({ kind: "patch-incomplete", run });
  }
  return reasons;
}

export async function rewriteResultFiles(
  repo: Repo,
  child: WorktreeContext,
  origin: CommitId | undefined,
  result: HeldResult,
): Promise<void> {
  const { run, base, commit, head, filesCommit } = result;
  await savePatch(repo, patchPath(child, run), base, commit);
  if (filesCommit || (head && (await listCommits(repo, [head], [base])).length > 0))
    await saveBundle(repo, bundlePath(child, run), origin, head ?? base, filesCommit);
}

export async function flushResultFiles(child: WorktreeContext, results: HeldResult[]): Promise<void> {
  const files = results.flatMap(({ run }) => [patchPath(child, run), bundlePath(child, run)]).filter(exists);
  await flushToDisk(files.flatMap((file) => [file, dirname(file), dirname(dirname(file))]));
  // One at a time, since there may be more of them than a process can have open.
  for (const { run } of results) for (const path of await keptPaths(child, run)) await flushToDisk([path]);
}
