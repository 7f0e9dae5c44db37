// Which of a child's applied changes the checkout still holds. The record says what was written, and the files say what
// is left of it.

import { diffTrees } from "../git/diff.ts";
import { type GitPath, isUnder, onDisk, upwardsFrom } from "../git/git-path.ts";
import { editTree, withPathsFrom } from "../git/merge.ts";
import type { CommitId, TreeId } from "../git/objects.ts";
import { openStore } from "../git/open-store.ts";
import type { Repo } from "../git/repo.ts";
import { appliedFolder } from "../storage.ts";
import type { OperationOptions } from "../system/async.ts";
import { exists, statOf } from "../system/file-stats.ts";
import type { ReadOptions } from "../working-copy/scan/scan.ts";
import type { StoredTree } from "../working-copy/snapshot.ts";
import { sameContent } from "../working-copy/update/file-io.ts";
import { copiesAfter } from "../working-copy/update/journal.ts";
import type { Moment } from "./apply-record.ts";
import { type History, historySince } from "./history.ts";
import type { PendingResult } from "./pending.ts";
import { type Presence, presenceOf, type Trees } from "./presence.ts";
import { supersededPaths } from "./stack.ts";

/** The checkout's tree, and the files that it leaves out although they are on disk. */
type Checkout = Pick<StoredTree, "tree" | "secrets" | "leftOut" | "scanned">;

/** A snapshot that also holds the files which look secret, but are just as these children's applies wrote them. */
export async function snapshotFor(
  repo: Repo,
  { child, record }: Pick<PendingResult, "child" | "record">,
  options: OperationOptions & ReadOptions,
  others: Pick<PendingResult, "child" | "record">[] = [],
): Promise<StoredTree> {
  const snapshot = await child.checkout.storeTree(repo, options);
  const secrets = new Set(snapshot.secrets);
  const alsoStore = new Set<GitPath>();
  const journals = [{ child, record }, ...others].flatMap((each) =>
    each.record.applications.map(({ files }, n) => ({ files, journal: appliedFolder(each.child, n + 1) })),
  );
  for (const { files, journal } of journals) {
    for (const { path } of files.filter(({ path }) => secrets.has(path))) {
      const [now, written] = [repo.top, copiesAfter(journal)].map((root) => onDisk(root, path));
      if (await sameContent({ file: now, stat: statOf(now) }, { file: written, stat: statOf(written) }))
        alsoStore.add(path);
    }
  }
  return alsoStore.size === 0 ? snapshot : child.checkout.storeTree(repo, { ...options, alsoStore });
}

export type Standing = {
  /** Merging the child's work into `onto`, from the ancestor `from`, brings what is new and what is to come again. */
  from: TreeId;
  onto: TreeId;
  /** The paths whose applied change is gone, and is to be written again unless a selection leaves them out. */
  again: Set<GitPath>;
  /** The paths whose change the user took back, while keeping others of the same apply. */
  rejected: Set<GitPath>;
  /** The paths in which the user changed the applied lines. */
  edited: Set<GitPath>;
  /** The paths that hold at least part of an applied change. */
  held: Set<GitPath>;
  /** The checkout without the applied changes that it holds. */
  without(): Promise<TreeId>;
};

/**
 * Takes the applies out of the checkout's tree, newest first, so that each is judged as if no later one had happened.
 * A path that the user edited or rejected is followed no further back: only what is new is merged into it. To
 * select a path takes its rejection back.
 */
export async function standingOf(
  repo: Repo,
  pending: PendingResult,
  start: TreeId,
  checkout: Checkout,
  { keepsRejected = true } = {},
): Promise<Standing> {
  const [again, rejected, edited, held, settled] = Array.from({ length: 5 }, () => new Set<GitPath>());
  const chosen = pending.selection?.chosen;
  const asked = new Map<Moment | undefined, Promise<History>>();
  const since = (moment: Moment | undefined) => (): Promise<History> => {
    const history = asked.get(moment) ?? historySince(repo, pending.child, moment);
    asked.set(moment, history);
    return history;
  };
  // Each step's trees are made only if a later one asks for them, which it rarely does.
  let ancestor = async (): Promise<TreeId> => start;
  let without = async (): Promise<TreeId> => checkout.tree;

  for (const path of await supersededPaths(repo, pending.above, pending.applied[0]?.from ?? start, checkout.tree))
    settled.add(path);
  for (const step of pending.applied.toReversed()) {
    const [tree, newer] = [await without(), ancestor];
    const history = since(step.lastSeen ?? pending.lastSeen);
    const found = await judge(repo, step, { ...checkout, tree }, pending.result.position?.head, history);
    const open = found.paths.filter((path) => !settled.has(path));
    const someRemain = keepsRejected && found.held.size + found.edited.size > 0;
    for (const path of open) {
      if (found.held.has(path)) held.add(path);
      if (found.edited.has(path)) edited.add(path);
      else if (!found.gone.has(path)) continue;
      else if (someRemain && !chosen?.has(path) && !(await found.isExplained(path))) rejected.add(path);
      else {
        again.add(path);
        continue;
      }
      settled.add(path);
    }
    // No tree can have a file and a folder of one name, so such paths go back together or not at all.
    const above = new Set(settled.values().flatMap(upwardsFrom));
    for (const path of open) if (above.has(path) || isUnder(path, settled)) settled.add(path);
    const goingBack = new Set(open.filter((path) => !settled.has(path)));
    const edits = [...goingBack].flatMap((path) => found.held.get(path) ?? []);
    ancestor = async () => withPathsFrom(repo, await newer(), step.from, goingBack);
    without = () => editTree(repo, tree, edits);
  }

  const found = { again, rejected, edited, held, without };
  const coming = chosen ? again.intersection(chosen) : again;
  if (coming.size === 0) return { ...found, from: start, onto: checkout.tree };
  const from = await withPathsFrom(repo, start, await ancestor(), coming);
  return { ...found, from, onto: await withPathsFrom(repo, checkout.tree, await without(), coming) };
}

/**
 * Adds to a change's presence what happened since. Lines that differ from both its sides are no edit of it if the change
 * itself went into a stash or stayed on another branch, or if the file is back as it was committed.
 */
async function judge(
  repo: Repo,
  step: Trees,
  { tree, secrets, leftOut, scanned }: Checkout,
  origin: CommitId | undefined,
  history: () => Promise<History>,
): Promise<Presence & { isExplained(path: GitPath): Promise<boolean> }> {
  const found = await presenceOf(repo, step, tree);
  let asked: Promise<Set<GitPath>> | undefined;
  const elsewhere = (): Promise<Set<GitPath>> =>
    (asked ??= history().then((since) => heldElsewhere(repo, step, found, since)));
  if (found.edited.size > 0) {
    // The commit may have been pruned.
    const changed = origin && (await diffTrees(repo, origin, tree).catch(() => undefined));
    const unlikeOrigin = changed && new Set(changed.map(({ path }) => path));
    const wasNew = new Set((await diffTrees(repo, step.from, step.to)).map(({ path, before }) => !before && path));
    for (const path of found.edited) {
      const putBack = unlikeOrigin && !unlikeOrigin.has(path) && !wasNew.has(path);
      if (!putBack && !(await elsewhere()).has(path)) continue;
      found.edited.delete(path);
      found.gone.add(path);
    }
  }
  // A file that is on disk and in no snapshot is not gone.
  const unseen = new Set([...secrets, ...leftOut, ...scanned.layout.ignored]);
  for (const path of found.paths)
    if (isUnder(path, unseen) && !found.held.has(path) && exists(onDisk(repo.top, path))) found.edited.add(path);
  const isExplained = async (path: GitPath): Promise<boolean> => {
    const { switched, undone } = await history();
    return switched || undone.has(path) || (await elsewhere()).has(path);
  };
  return { ...found, isExplained };
}

async function heldElsewhere(
  repo: Repo,
  step: Trees,
  { gone, edited }: Presence,
  { elsewhere }: History,
): Promise<Set<GitPath>> {
  const found = new Set<GitPath>();
  for (const { commit, paths } of elsewhere) {
    const lacking = gone.union(edited).intersection(paths);
    if (lacking.size === 0) continue;
    const [tree] = await (await openStore(repo)).treesOf([commit]);
    for (const path of lacking.intersection((await presenceOf(repo, step, tree as TreeId)).held)) found.add(path);
  }
  return found;
}
