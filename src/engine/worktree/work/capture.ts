import { isDeepStrictEqual } from "node:util";
import { explained } from "../../errors.ts";
import { listCommits } from "../../git/commits.ts";
import { diffTrees } from "../../git/diff.ts";
import { type GitPath, isUnder, listGitPaths, onDisk, toGitPath, toText } from "../../git/git-path.ts";
import type { ObjectStore } from "../../git/object-store.ts";
import { type Change, type CommitId, EMPTY_TREE, isSubmodule, type ObjectId, type TreeId } from "../../git/objects.ts";
import { openStore } from "../../git/open-store.ts";
import { operationsUnderWay } from "../../git/operations.ts";
import { deleteRefs } from "../../git/refs.ts";
import { type Captured, LISTED_PATHS, listPaths, type Paths, type Unsettled } from "../../outcomes.ts";
import type { OpenWorktree, WorktreeContext } from "../../results/context.ts";
import { isKept, saveKept } from "../../results/kept-files.ts";
import { presenceOf, renamedWith } from "../../results/presence.ts";
import { saveBundle, savePatch } from "../../results/result-files.ts";
import { layersBelow } from "../../results/stack.ts";
import { summarize } from "../../results/summary.ts";
import { usersHead, writeRecord } from "../../results/worktree-record.ts";
import { bundlePath, patchPath, resultRef } from "../../storage.ts";
import { allOrThrow } from "../../system/async.ts";
import { crashPoint } from "../../system/crash-points.ts";
import { exists } from "../../system/file-stats.ts";
import { unmergedPaths } from "../../working-copy/scan/indexed.ts";
import { describePaths, ignoredWork } from "./ignored.ts";
import { type OwnWork, ownWork } from "./own-work.ts";
import { type ReadingLimits, saveWorktree, type WorktreeScan } from "./reading.ts";
import { openReadyWorktree } from "./registration.ts";
import { findSubmoduleChanges, ignoredInSubmodules } from "./submodule-changes.ts";

export type RunFacts = { run: number; agent: string; task: string };

const SUBJECT_LENGTH = 60;
const NO_AGENT = "none";

function commitMessage({ name, sessionId }: WorktreeContext, { run, agent, task }: RunFacts): string {
  const text = task
    .toWellFormed()
    .replace(/(?![\n\t])\p{Cc}/gu, "")
    .trim();
  const firstLine = [...text.split("\n")[0]];
  const subject = firstLine.slice(0, SUBJECT_LENGTH).join("") + (firstLine.length > SUBJECT_LENGTH ? "…" : "");
  const trailers = `Child: ${name}\nAgent: ${agent}\nRun: ${run}\nSession: ${sessionId}`;
  return `${name}, run ${run}: ${subject}\n\n${subject === text ? "" : `${text}\n\n`}${trailers}\n`;
}

/** The task in a result's commit message: empty for changes that no run made, and `undefined` for any other commit. */
export function taskOf(message: string): string | undefined {
  const [, subject, text, agent] = /^\S+, run \d+: ([^\n]*)\n\n(.*)Child: \S+\nAgent: (\S+)\n/s.exec(message) ?? [];
  return agent === NO_AGENT ? "" : text || subject;
}

const pathsOf = (changes: Change[]): Paths => listPaths(changes.map(({ path }) => toText(path)));

/** What differs from the base, or from the commit `since`. Makes no ref and no patch. */
export async function worktreeChanges(
  child: WorktreeContext,
  since?: string,
): Promise<{ tree: TreeId; changed: Paths }> {
  const opened = await openReadyWorktree(child);
  const found = await saveWorktree(opened, await openStore(opened.worktree));
  const { tree } = found;
  return {
    tree,
    changed: pathsOf(since ? await diffTrees(opened.worktree, since as CommitId, tree) : found.changes),
  };
}

/** Uses a capture's reading while the result is being saved. It must not reject. */
type Alongside = (work: Work) => Promise<unknown>;

/** Saves a worktree as a commit on its base, a patch and a ref. The same run again replaces its result. */
export async function captureResult(child: WorktreeContext, facts: RunFacts, alongside?: Alongside): Promise<Captured> {
  return (await capture(child, facts, readWork, alongside)) as Captured;
}

/** Saves a worktree that nobody is working in as its next result, unless the latest one is still true. */
export async function captureChanges(child: WorktreeContext, run: number): Promise<Captured | undefined> {
  const facts = { run, agent: NO_AGENT, task: "Changes made in the worktree after its last run" };
  let isNew = false;
  return capture(child, facts, async (opened) => {
    const seen = await readWork(opened);
    const notIgnored = await ignoredSinceSaved(seen);
    const work = notIgnored.length > 0 ? await readWork(opened, { notIgnored }) : seen;
    // An attempt that failed may have put the result on record, and not yet in a ref.
    isNew ||= !(await isSaved(child, work));
    return isNew ? work : undefined;
  });
}

/** The latest result's files that an ignore rule has hidden since. Nobody deleted them, so they stay in the result. */
async function ignoredSinceSaved({ opened: { worktree, record }, store, found, tree }: Work): Promise<GitPath[]> {
  const latest = record.results.at(-1);
  if (!latest || latest.tree === tree || (await store.missing([latest.commit])).length > 0) return [];
  const ignored = new Set(found.scanned.layout.ignored);
  const changes = await diffTrees(worktree, latest.commit, tree);
  return changes.flatMap(({ path, after }) => (!after && isUnder(path, ignored) ? path : []));
}

/** One reading of a worktree, with its files stored. */
export type Work = OwnWork & {
  opened: OpenWorktree;
  store: ObjectStore;
  found: WorktreeScan & { tree: TreeId };
  unsettled?: Unsettled;
};

async function isSaved(child: WorktreeContext, { opened, store, found, tree, unsettled }: Work): Promise<boolean> {
  const { record } = opened;
  const latest = record.results.at(-1);
  if (latest?.tree !== tree || latest.base !== record.base || !isDeepStrictEqual(latest.unsettled, unsettled))
    return false;
  return (await store.missing([latest.commit])).length === 0 && isKept(child, opened, found);
}

const ATTEMPTS = 3;

async function capture(
  child: WorktreeContext,
  facts: RunFacts,
  readUnsaved: (opened: OpenWorktree) => Promise<Work | undefined>,
  alongside?: Alongside,
): Promise<Captured | undefined> {
  for (let attempt = 1; ; attempt++) {
    let work: Work | undefined;
    try {
      work = await readUnsaved(await openReadyWorktree(child));
      return work && (await allOrThrow([save(child, work, facts, attempt > 1), alongside?.(work)]))[0];
    } catch (error) {
      // Until the ref is made, `git gc --prune=now` may take any of the new objects.
      if (work && attempt < ATTEMPTS) {
        work.found.scanned.cache.hashed.clear();
        continue;
      }
      throw explained(error, "capture", child.name);
    }
  }
}

export async function readWork(opened: OpenWorktree, limits?: ReadingLimits): Promise<Work> {
  const store = await openStore(opened.worktree);
  const [found, [operation]] = await allOrThrow([
    saveWorktree(opened, store, limits),
    operationsUnderWay(opened.worktree),
  ]);
  const work = { ...(await ownWork(opened, found)), opened, store, found };
  const [unmerged, offBase = []] = [unmergedPaths(found.scanned.cache), work.leftBase?.conflicts];
  if (operation) return { ...work, unsettled: { kind: "worktree-operation", operation } };
  if (unmerged.length > 0) return { ...work, unsettled: { kind: "worktree-unmerged", paths: listGitPaths(unmerged) } };
  return offBase.length > 0 ? { ...work, unsettled: { kind: "off-base", paths: listGitPaths(offBase) } } : work;
}

async function save(child: WorktreeContext, work: Work, facts: RunFacts, again: boolean): Promise<Captured> {
  const { opened, store, found, tree, unsettled } = work;
  const { worktree, record } = opened;
  const { base, origin, position } = record;
  const { run } = facts;
  const ownHead = worktree.head && worktree.head !== base ? [worktree.head] : [];
  crashPoint("capture:hashed");
  const asOnDisk = {
    tree: found.tree,
    parents: [worktree.head ?? base],
    message: "The files of the worktree as they lay\n",
  };
  const filesCommit = tree === found.tree ? undefined : await store.writeCommit(asOnDisk);
  const parents = [base, ...ownHead, ...(filesCommit ? [filesCommit] : [])];
  const commit = await store.writeCommit({ tree, parents, message: commitMessage(child, facts) });
  crashPoint("capture:committed");

  const changes = filesCommit ? await diffTrees(worktree, base, tree) : found.changes;
  const below = await layersBelow(child);
  const notItsOwn = [
    base,
    ...below.flatMap(({ commit }) => commit ?? []),
    ...record.results.map((result) => result.base),
    work.leftBase?.commit ?? [],
  ].flat();
  const [patchDigest, [summary], commits, ignored, takesBack, differing, keptBytes, inSubmodules] = await allOrThrow([
    savePatch(worktree, patchPath(child, run), base, commit),
    store.treesOf([base]).then(([from]) => summarize(worktree, [{ from: from as TreeId, to: tree, changes }])),
    listCommits(worktree, ownHead, notItsOwn),
    ignoredWork(found.scanned, record.included),
    takenBack(child, work, changes),
    diffTrees(worktree, found.tree, tree),
    saveKept(child, opened, found, run),
    submoduleWork(work),
  ]);
  const bundleDigest =
    commits.length > 0 || filesCommit
      ? await saveBundle(worktree, bundlePath(child, run), origin, worktree.head ?? base, filesCommit)
      : undefined;
  crashPoint("capture:written");

  const earlier = record.results.filter((result) => result.run !== run);
  const result = { run, commit, tree, base, patchDigest, bundleDigest, position, filesCommit, unsettled, takesBack };
  await writeRecord(child, { ...record, results: [...earlier, result] });
  crashPoint("capture:recorded");
  const ref = resultRef(child, run);
  await store.createRef(ref, commit, { replace: again || earlier.length < record.results.length });
  crashPoint("capture:held");
  if (await wasPruned(store, [commit, tree], changes)) {
    // A ref to a missing object would fail every `git gc` and `git fetch`.
    await deleteRefs(worktree, [{ name: ref, id: commit }]);
    throw new Error("git gc deleted the result while it was being saved");
  }

  const changed = pathsOf(changes);
  const counts = new Map(Object.values(summary).flatMap(({ files }) => files.map((file) => [file.path, file])));
  const deletedSecrets = (record.secrets ?? []).map(toGitPath).filter((path) => !exists(onDisk(worktree.top, path)));
  const notInPatch = [...ignored, ...deletedSecrets, ...found.heldBack, ...found.foreign, ...inSubmodules];
  return {
    worktreePath: worktree.top,
    baseCommit: base,
    commit,
    tree,
    ref,
    patchPath: patchPath(child, run),
    changed,
    files: changed.paths.flatMap((path) => counts.get(path) ?? []),
    summary,
    commits,
    notInPatch: await describePaths(worktree.top, notInPatch),
    ...(takesBack.length > 0 && { takesBack: listGitPaths(takesBack) }),
    ...(filesCommit && { leftBase: { filesCommit, differing: pathsOf(differing) } }),
    ...(usersHead(record) !== base && { holdsUncommitted: true }),
    ...(below.length > 0 && { buildsOn: below.map(({ name, run }) => ({ name, run })) }),
    ...(unsettled && { unsettled }),
    ...(keptBytes && { keptBytes }),
  };
}

/** Whether `git gc` took any of these new objects before a ref held them. Of the changes' blobs it checks the first few. */
export async function wasPruned(store: ObjectStore, ids: ObjectId[], changes: Change[]): Promise<boolean> {
  const blobs = changes.flatMap(({ after }) => (after && !isSubmodule(after) ? after.id : []));
  return (await store.missing([...ids, ...blobs.slice(0, LISTED_PATHS)])).length > 0;
}

async function submoduleWork({ opened, found }: Work): Promise<GitPath[]> {
  const { changed, unchanged } = await findSubmoduleChanges(opened, found);
  return [...changed, ...(await ignoredInSubmodules(unchanged))];
}

/** The paths in which the result undoes what the user had not committed, or deletes a file that held some of that. */
async function takenBack(
  child: WorktreeContext,
  { opened: { worktree, record }, store, tree }: Work,
  changes: Change[],
): Promise<GitPath[]> {
  const head = usersHead(record);
  if (head === record.base || changes.length === 0) return [];
  const from = head ?? EMPTY_TREE[worktree.format];
  const uncommitted = new Set((await child.differences.uncommitted(worktree, record)).files.map(({ path }) => path));
  const touched = changes.filter(({ path }) => uncommitted.has(path));
  if (touched.length === 0) return [];
  const trees = (await store.treesOf([from, record.base])) as TreeId[];
  const work = { from: trees[0] ?? from, to: trees[1] };
  try {
    const [{ gone }, renamed] = await allOrThrow([
      presenceOf(worktree, work, tree),
      touched.some(({ after }) => !after) ? renamedWith(worktree, work, tree) : undefined,
    ]);
    return touched.flatMap(({ path, after }) => ((after ? gone.has(path) : !renamed?.has(path)) ? path : []));
  } catch {
    // A git that cannot merge cannot tell, so every such path is named.
    return touched.map(({ path }) => path);
  }
}
