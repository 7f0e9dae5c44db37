// Gives a worker a new base, the checkout as it is now, and merges its work in. Conflicts end up in the worktree only.
import type { Refreshed } from "../../contract/applying.ts";
import { diffTrees } from "../../git/diff.ts";
import { type GitPath, nulTerminated } from "../../git/git-path.ts";
import { type Merge, mergeTrees, type Sides } from "../../git/merge.ts";
import { type CommitId, EMPTY_BLOB, type TreeId } from "../../git/objects.ts";
import { PathReader } from "../../git/path-list.ts";
import { resolveNames } from "../../git/refs.ts";
import type { Repo } from "../../git/repo.ts";
import { runGit } from "../../git/run.ts";
import type { Effort } from "../../system/effort.ts";
import { reached } from "../../system/steps.ts";
import { asWorkspaceError } from "../failure.ts";
import { type Place, refreshingFolder } from "../places.ts";
import { unmergedPaths } from "../removal/proof.ts";
import { listGitPaths, refusal } from "../rewrite/path-lists.ts";
import { makeMove, planMove } from "../rewrite/worktree-move.ts";
import { stagedChanges } from "../scan/indexed.ts";
import { takeSnapshot } from "../snapshot.ts";
import { type Attached, attach } from "../worktree/registration.ts";
import type { WorktreeReading } from "../worktree/worktree-reading.ts";
import { updateRecord } from "../worktree-record.ts";
import { appliedOn, readApplyRecord, writeApplyRecord } from "./apply-record.ts";
import { withCheckoutLock } from "./checkout-lock.ts";
import { requireWhole, standingOf } from "./last-apply.ts";
import { finishRefresh, recoverRefresh, writeJournal } from "./refresh-journal.ts";

export async function refreshWorktree(place: Place, effort: Effort = {}): Promise<Refreshed> {
  try {
    await recoverRefresh(place);
    const attached = await attach(place);
    return await withCheckoutLock(attached.checkout, place, effort.signal, () => refresh(place, attached, effort));
  } catch (error) {
    // If this fails too, the journal stays for the next start.
    await recoverRefresh(place).catch(() => {});
    throw asWorkspaceError(error, `Could not refresh the worktree of ${place.name}`, effort.signal);
  }
}

async function refresh(place: Place, attached: Attached, effort: Effort): Promise<Refreshed> {
  const { checkout, worktree, record } = attached;
  const recorded = await readApplyRecord(place);
  requireWhole(recorded, place.name);
  const { takenBack, without } = await standingOf(checkout, place, recorded, record.base);
  const applies = without ?? recorded;
  if (without) await writeApplyRecord(place, without);
  const snapshot = await takeSnapshot(checkout, effort);
  // What was applied is the checkout's now, so the user's later edits to it are no conflict.
  const applied = appliedOn(applies, record.base);
  const starts = [...(applied ? [applied.tree] : []), record.base].map((id) => `${id}^{tree}`);
  const base = (await resolveNames(checkout, starts)).find(Boolean) as TreeId;

  const move = await planMove(
    attached,
    async (now, found) => {
      await refuseStagedWork(attached, found);
      // The worker's side comes first: git keeps that one where it cannot merge, and no other copy of it may exist.
      const merge = await mergeTrees(checkout, { base, ours: now, theirs: snapshot.tree });
      const oneSided = await decidedByOrder(checkout, merge, { base, ours: snapshot.tree, theirs: now });
      return { ...merge, conflicted: [...merge.conflicted, ...oneSided] };
    },
    effort,
  );
  effort.signal?.throwIfAborted();
  if (move.conflicted.length > 0) {
    await writeApplyRecord(place, {
      ...applies,
      markerLabels: [...applies.markerLabels, ...Object.values(move.labels)],
    });
  }
  await makeMove(attached, move, refreshingFolder(place), (trace) => writeJournal(place, attached, trace));
  reached("refresh:merged");

  // A new file that the worker forced past an ignore rule is part of its work only while the index names it.
  const indexed = new PathReader(move.found.reading.memory.table);
  const added = (await diffTrees(checkout, snapshot.tree, move.tree))
    .filter(({ before }) => !before)
    .map(({ path }) => path);
  await resetIndex(
    worktree,
    snapshot.commit,
    added.filter((path) => indexed.find(path) >= 0),
  );
  reached("refresh:indexed");
  await updateRecord(place, { base: snapshot.commit });
  reached("refresh:recorded");
  await finishRefresh(place, attached, snapshot.commit);
  return {
    baseCommit: snapshot.commit,
    takenBack: listGitPaths(without ? [] : takenBack),
    conflicts: listGitPaths(move.conflicted),
    unmarked: listGitPaths(move.conflicted.filter((path) => !move.marked.includes(path))),
  };
}

/**
 * A merge driver such as "ours" keeps the first side without a conflict. Here that is the worker's, so the next apply
 * would take the user's edit away unless the worker is told to look.
 */
async function decidedByOrder(checkout: Repo, merge: Merge, swapped: Sides): Promise<GitPath[]> {
  if (!checkout.config.keys().some((key) => /^merge\..+\.driver$/.test(key))) return [];
  const other = await mergeTrees(checkout, swapped);
  const conflicted = new Set([...merge.conflicted, ...other.conflicted]);
  return (await diffTrees(checkout, merge.tree, other.tree)).flatMap(({ path }) => (conflicted.has(path) ? [] : path));
}

/** The index is about to be replaced, so it must hold nothing that the files and the worker's commits lack. */
async function refuseStagedWork({ worktree, record }: Attached, { reading, changes }: WorktreeReading): Promise<void> {
  const committed = await diffTrees(worktree, record.base, worktree.head ?? record.base);
  const elsewhere = Map.groupBy([...changes, ...committed], ({ path }) => path);
  const staged = stagedChanges(reading.memory).filter(({ path, before, after }) => {
    const copies = [before, ...(elsewhere.get(path) ?? []).map((change) => change.after)];
    return after && after.id !== EMPTY_BLOB[worktree.format] && !copies.some((copy) => copy?.id === after.id);
  });
  const paths = [...staged.map(({ path }) => path), ...unmergedPaths(reading.memory)];
  if (paths.length === 0) return;
  const next = "Send the child a message without refresh, to git add or unstage them. Then refresh.";
  throw refusal(
    "staged-content",
    "the worktree has staged or unmerged content that differs from its files",
    paths,
    next,
  );
}

async function resetIndex(worktree: Repo, commit: CommitId, stillTracked: GitPath[]): Promise<void> {
  await runGit(worktree, ["read-tree", "--reset", "--no-recurse-submodules", commit]);
  if (stillTracked.length > 0) {
    const args = [
      "--literal-pathspecs",
      "add",
      "--intent-to-add",
      "--force",
      "--sparse",
      "--pathspec-from-file=-",
      "--pathspec-file-nul",
    ];
    await runGit(worktree, args, { input: nulTerminated(stillTracked) });
  }
}
