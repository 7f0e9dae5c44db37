// The proof that removing a worktree loses nothing. It trusts no cache, changes nothing, and gives every reason it finds.

import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { listCommits } from "../../git/commits.ts";
import { diffTrees } from "../../git/diff.ts";
import { INTENT_TO_ADD, SKIP_WORKTREE, submoduleRows } from "../../git/entry-table.ts";
import { type GitPath, onDisk, toText } from "../../git/git-path.ts";
import type { ObjectStore } from "../../git/object-store.ts";
import { type Change, type CommitId, EMPTY_TREE, sameEntry } from "../../git/objects.ts";
import { operationsUnderWay, readSpecialHeads } from "../../git/operations.ts";
import { PathReader } from "../../git/path-list.ts";
import { type Reflog, readHeadReflog } from "../../git/reflog.ts";
import { listRefs, type Ref, resolveNames } from "../../git/refs.ts";
import type { Repo } from "../../git/repo.ts";
import { inGitDir } from "../../git/run.ts";
import { type KeepReason, LISTED_PATHS, listPaths } from "../../outcomes.ts";
import type { OpenWorktree } from "../../results/context.ts";
import type { HeldResult } from "../../results/saved-results.ts";
import type { Stack } from "../../results/stack.ts";
import { allOrThrow, type OperationOptions } from "../../system/async.ts";
import { exists, isFile, sameStat, statAt, statOf } from "../../system/file-stats.ts";
import { digestOf } from "../../system/files.ts";
import {
  flaggedPaths,
  type Indexed,
  readIndexed,
  stagedChanges,
  unmergedPaths,
} from "../../working-copy/scan/indexed.ts";
import type { ScanResult } from "../../working-copy/scan/scan.ts";
import { seenAt, seenMode } from "../../working-copy/scan/stat-diff.ts";
import { findUnstored, isCopyWhole, type KeptContent } from "../../working-copy/update/unstored-bytes.ts";
import { describePaths } from "../work/ignored.ts";
import { readWorktree, type WorktreeScan } from "../work/reading.ts";
import { findSubmoduleChanges, type SubmoduleChanges } from "../work/submodule-changes.ts";

export const OWN_REFS = ["refs/worktree", "refs/bisect", "refs/rewritten"];

export type ProofInput = OpenWorktree & {
  store: ObjectStore;
  results: HeldResult[];
  kept: Pick<KeptContent, "files" | "copies">;
  ownRefs: Ref[];
  /** The results that it started on. They are saved as the results of other children. */
  below: Stack;
};

export type Proof = {
  reasons: KeepReason[];
  indexed: Indexed;
  /** `undefined` if the folder is gone. */
  files: WorktreeScan | undefined;
  /** Files with bytes that git does not store, and that no result keeps. */
  unkept: GitPath[];
  submodules: SubmoduleChanges;
  /** Commits that only this worktree names. */
  strays: CommitId[];
  history: History;
};

type History = { reflog: Reflog; heads: Map<string, string> };

export async function prove(subject: ProofInput, options: OperationOptions & { write?: boolean }): Promise<Proof> {
  const { worktree, ownRefs } = subject;
  const store = options.write ? subject.store : undefined;
  const latest = subject.results.at(-1)?.commit ?? subject.record.base;
  const saved = diffTrees(worktree, subject.record.base, latest);
  const [files, past, inLatest] = await allOrThrow([
    exists(worktree.top) ? readWorktree(subject, { ...options, store, saved, exact: true }) : undefined,
    checkHistory(subject),
    saved,
  ]);
  const indexed = files?.scanned.cache ?? (await readIndexed(worktree, subject.record.base));
  const submodules = await findSubmoduleChanges(subject, files, { signal: options.signal, exact: true });
  const content = await checkContent(subject, { indexed, files, submodules }, inLatest);
  // A proof that writes nothing has no blob to compare an unsaved file with. That file keeps the worktree anyway.
  const unkept = files ? await findUnkept(subject, files, options.write ? [] : content.unsaved, options) : [];
  const reasons = [...content.reasons, ...past.reasons];
  if (unkept.length > 0) reasons.push({ kind: "hidden-content", paths: listPaths(unkept.map(toText)) });
  if (ownRefs.length > 0) reasons.push({ kind: "own-refs", refs: listPaths(ownRefs.map(({ name }) => name)) });
  if (exists(join(worktree.gitDir, "locked"))) reasons.push({ kind: "locked" });
  return { reasons, indexed, files, unkept, submodules, strays: past.strays, history: past.history };
}

async function findUnkept(
  subject: ProofInput,
  files: WorktreeScan,
  skipped: GitPath[],
  { signal }: OperationOptions,
): Promise<GitPath[]> {
  const { kept } = subject;
  const byDigest = new Map(kept.files.map((file) => [file.digest, file]));
  const options = { earlier: { files: [], copies: kept.copies }, skipped: new Set(skipped), signal };
  const unkept: GitPath[] = [];
  for (const { path, digest } of (await findUnstored(subject, files, options)).files) {
    const copy = byDigest.get(digest);
    if (!copy || !(await isCopyWhole(copy))) unkept.push(path);
  }
  return unkept;
}

async function checkContent(
  subject: ProofInput,
  { indexed, files, submodules }: Pick<Proof, "indexed" | "files" | "submodules">,
  inLatest: Change[],
): Promise<{ reasons: KeepReason[]; unsaved: GitPath[] }> {
  const { worktree } = subject;
  const inFiles = new Map(files?.changes.map(({ path, after }) => [path, after]));
  // Staged content is safe if the file has it too: the file is then judged on its own.
  const announced = new Set(flaggedPaths(indexed, INTENT_TO_ADD));
  const staged = stagedChanges(indexed).filter(
    ({ path, before, after }) =>
      after && !sameEntry(after, before) && !sameEntry(after, inFiles.get(path)) && !announced.has(path),
  );
  const unsaved = await inNoResult(subject, inLatest, [...(files?.changes ?? []), ...staged]);
  const unsavedOf = (changes: Change[]): GitPath[] =>
    changes.filter((change) => unsaved.has(change)).map(({ path }) => path);

  const onlyStaged = await heldNowhere(
    subject,
    inLatest,
    staged.filter((change) => unsaved.has(change)),
  );
  const found = {
    "changed-files": files
      ? [...(await withoutPlainCopies(subject, files.scanned, unsavedOf(files.changes))), ...files.heldBack]
      : [],
    "staged-content": [...onlyStaged.filter((path) => !files?.withheld.has(path)), ...unmergedPaths(indexed)],
    "submodule-files": [...new Set([...submodules.changed, ...(files ? missingSubmodules(files.scanned) : [])])],
  };
  const reasons: KeepReason[] = Object.entries(found).flatMap(([kind, paths]) =>
    paths.length === 0 ? [] : { kind: kind as keyof typeof found, paths: listPaths(paths.map(toText)) },
  );
  if (files?.foreign.length)
    reasons.push({ kind: "outside-git", paths: await describePaths(worktree.top, files.foreign) });
  return { reasons, unsaved: unsavedOf(files?.changes ?? []) };
}

/** Leaves out staged content that the base or the latest result has under another name, as after `git mv`. */
async function heldNowhere({ worktree, record }: ProofInput, inLatest: Change[], staged: Change[]): Promise<GitPath[]> {
  if (staged.length === 0) return [];
  const inBase = await diffTrees(worktree, EMPTY_TREE[worktree.format], record.base);
  const held = new Set([...inBase, ...inLatest].map(({ after }) => `${after?.mode} ${after?.id}`));
  return staged.flatMap(({ path, after }) => (held.has(`${after?.mode} ${after?.id}`) ? [] : path));
}

/** Those of the changes to the base that no result, earlier base or saved commit of the child has as well. */
async function inNoResult(
  { worktree, record, results }: ProofInput,
  inLatest: Change[],
  changes: Change[],
): Promise<Set<Change>> {
  const unsaved = new Set(changes);
  const saved = new Set(
    results
      .toReversed()
      .flatMap(({ commit, filesCommit, head, base }) => [commit, filesCommit ?? [], head ?? [], base].flat()),
  );
  for (const commit of saved) {
    if (unsaved.size === 0) break;
    const held = commit === results.at(-1)?.commit ? inLatest : await diffTrees(worktree, record.base, commit);
    const theirs = new Map(held.map(({ path, after }) => [path, after]));
    for (const change of unsaved) {
      if (theirs.has(change.path) && sameEntry(theirs.get(change.path), change.after)) unsaved.delete(change);
    }
  }
  return unsaved;
}

/**
 * Leaves out the files that are still the copies which the worktree began with, and that the checkout still has byte for
 * byte. Such a file differs from its blob once the filter or line-ending rule that stood between them is gone.
 */
async function withoutPlainCopies(
  { checkout }: ProofInput,
  scanned: ScanResult,
  changed: GitPath[],
): Promise<GitPath[]> {
  const { table, staged } = scanned.cache;
  const paths = new PathReader(table);
  const others: GitPath[] = [];
  for (const path of changed) {
    const row = staged.has(path) ? -1 : paths.find(path);
    const unwritten = row >= 0 && sameStat(seenAt(scanned.tracked, row), statAt(table.stats, row));
    const sides = unwritten ? [scanned.repo.top, checkout.top].map((top) => onDisk(top, path)) : [];
    const [ours, theirs] = await Promise.all(sides.filter((side) => isFile(statOf(side).mode)).map(digestOf));
    if (ours === undefined || ours !== theirs) others.push(path);
  }
  return others;
}

/** Even one that was never set up has an empty folder. Without it, the name may have been misread. */
function missingSubmodules({ cache: { table }, tracked }: ScanResult): GitPath[] {
  const paths = new PathReader(table);
  return submoduleRows(table)
    .filter((row) => !(table.flags[row] & SKIP_WORKTREE) && seenMode(tracked, row) === 0)
    .map((row) => paths.at(row));
}

async function readHistory(worktree: Repo): Promise<History> {
  const [reflog, heads] = await allOrThrow([readHeadReflog(worktree), readSpecialHeads(worktree)]);
  return { reflog, heads };
}

/** Whether the worktree's refs are as the proof saw them, and its reflog has at most lost entries. */
export async function refsUnchanged(worktree: Repo, ownRefs: Ref[], { history }: Proof): Promise<boolean> {
  const location = inGitDir(worktree.gitDir);
  const [[head], refs, { reflog, heads }] = await allOrThrow([
    resolveNames(location, ["HEAD"]),
    listRefs(location, OWN_REFS),
    readHistory(worktree),
  ]);
  return (
    isDeepStrictEqual(
      [head, refs, heads, reflog.unreadable],
      [worktree.head, ownRefs, history.heads, history.reflog.unreadable],
    ) && new Set(reflog.commits).isSubsetOf(new Set(history.reflog.commits))
  );
}

async function checkHistory({
  worktree,
  record,
  results,
  below,
  store,
}: ProofInput): Promise<Pick<Proof, "reasons" | "strays" | "history">> {
  const { gitDir } = worktree;
  const location = inGitDir(gitDir);
  const history = await readHistory(worktree);
  const { reflog, heads } = history;
  const reasons: KeepReason[] = [];
  if (reflog.unreadable) reasons.push({ kind: "history-unknown", why: reflog.unreadable });

  const started = below.flatMap(({ commit }) => commit ?? []);
  const gone = await store.missing(started);
  const saved = [record.base, ...results.map(({ commit }) => commit), ...started.filter((id) => !gone.includes(id))];
  const named = new Set([worktree.head, ...heads.values(), ...reflog.commits] as (CommitId | undefined)[]);
  const others = [...named].filter((commit): commit is CommitId => commit !== undefined && !saved.includes(commit));
  // A commit that is already gone cannot be lost any more.
  const pruned = await store.missing(others);
  const strays = await store.unreachable(
    others.filter((commit) => !pruned.includes(commit)),
    saved,
  );
  if (strays.length > 0) {
    const commits = (await listCommits(location, strays, saved)).reverse();
    const omitted = Math.max(0, commits.length - LISTED_PATHS);
    reasons.push({ kind: "unsaved-commits", commits: commits.slice(0, LISTED_PATHS), omitted });
  }

  for (const operation of await operationsUnderWay(worktree, heads))
    reasons.push({ kind: "operation-under-way", operation });
  return { reasons, strays, history };
}
