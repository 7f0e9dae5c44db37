// Finds out what there is to remove at a place: a whole worktree, what is left of one, or something that is not ours.

import { readdirSync } from "node:fs";
import { basename, join, relative } from "node:path";
import { EngineError } from "../../errors.ts";
import type { ObjectStore } from "../../git/object-store.ts";
import type { CommitId } from "../../git/objects.ts";
import { openStore } from "../../git/open-store.ts";
import { readHeadReflog } from "../../git/reflog.ts";
import { listRefs, type Ref } from "../../git/refs.ts";
import type { Repo } from "../../git/repo.ts";
import { inGitDir } from "../../git/run.ts";
import type { WorktreeContext } from "../../results/context.ts";
import { keptByAll } from "../../results/kept-files.ts";
import { findResults, type HeldResult, resultsInRefs } from "../../results/saved-results.ts";
import { layersBelow, type Stack } from "../../results/stack.ts";
import { NOTHING_INCLUDED, readRecord, type WorktreeRecord } from "../../results/worktree-record.ts";
import { baseRef, resultRef, resultRefs, stepsRef } from "../../storage.ts";
import { exists, isFile, isFolder, statOf } from "../../system/file-stats.ts";
import type { KeptContent } from "../../working-copy/update/unstored-bytes.ts";
import type { WorkingCopy } from "../../working-copy/working-copy.ts";
import { placeOf } from "../place/locate.ts";
import { findOrRestoreGitDir, notOurs, worktreeRepo } from "../work/registration.ts";
import { OWN_REFS } from "./proof.ts";

export type RemovalTarget = {
  checkout: Repo;
  files: WorkingCopy;
  /** `undefined` when git no longer knows it, and its folder is gone. */
  worktree: Repo | undefined;
  record: WorktreeRecord;
  /** False when there was no record, and `record.base` is only where the worktree stands now. */
  baseKnown: boolean;
  store: ObjectStore;
  results: HeldResult[];
  kept: Pick<KeptContent, "files" | "copies">;
  below: Stack;
  /** The refs that go with the worktree. */
  refs: Ref[];
  ownRefs: Ref[];
  /** The stamp of the worktree's git directory, from before anything in it was read. */
  gitDirStamp: GitDirStamp;
};

/**
 * `git gc` locks `HEAD` and rewrites the reflog, and merely reading a split index touches its shared part. Whatever adds
 * to either also writes `HEAD` or `index`. A submodule's objects are hard links, which each other link to them touches.
 */
const TOUCHED_IN_PASSING =
  /^(HEAD\.lock$|logs\/)|(^|\/)sharedindex\.|\/objects\/([0-9a-f]{2}|pack)\/[^/]+(\/[0-9a-f]{64})?$/;

type GitDirStamp = { reftable: string; rest: string };

/** Changes when anything is saved in a worktree's git directory. `reftable` also changes when `git gc` rewrites the tables. */
export function stampOfGitDir(gitDir: string | undefined): GitDirStamp {
  if (!gitDir) return { reftable: "", rest: "" };
  const files = readdirSync(gitDir, { recursive: true, withFileTypes: true })
    .filter((entry) => !entry.isDirectory())
    .map(({ parentPath, name }) => join(parentPath, name))
    .filter((file) => !TOUCHED_IN_PASSING.test(relative(gitDir, file)));
  const stamp = { reftable: "", rest: "" };
  for (const file of files.sort()) {
    const { ctimeMs, size, ino } = statOf(file);
    stamp[relative(gitDir, file).startsWith("reftable/") ? "reftable" : "rest"] +=
      `${file} ${ctimeMs} ${size} ${ino}\n`;
  }
  return stamp;
}

/** Fails unless the folder, if it is there, is this repository's worktree and no link to one. */
export function requireOurs(child: WorktreeContext, folder: string, gitDir: string | undefined): void {
  const ours = gitDir && isFolder(statOf(folder).mode) && isFile(statOf(join(folder, ".git")).mode);
  if (exists(folder) && !ours) throw notOurs(child);
}

export async function findRemovalTarget(child: WorktreeContext): Promise<RemovalTarget> {
  const [checkout, stored] = await Promise.all([child.checkout.open(), readRecord(child)]);
  const place = placeOf(child);
  const gitDir = await findOrRestoreGitDir(checkout, child, stored);
  requireOurs(child, place.path, gitDir);
  const gitDirStamp = stampOfGitDir(gitDir);
  const worktree = gitDir ? await worktreeRepo(checkout, child, gitDir) : undefined;
  const [store, all] = await Promise.all([
    openStore(worktree && exists(worktree.top) ? worktree : checkout),
    listRefs(gitDir ? inGitDir(gitDir) : checkout, [
      resultRefs(child),
      baseRef(child),
      stepsRef(child),
      ...(gitDir ? OWN_REFS : []),
    ]),
  ]);
  const ownRefs = all.filter(({ name }) => OWN_REFS.some((prefix) => name.startsWith(`${prefix}/`)));
  const inRefs = resultsInRefs(child, all);
  const refs = all.filter(
    ({ name }) =>
      [baseRef(child), stepsRef(child)].includes(name) || inRefs.some(({ run }) => name === resultRef(child, run)),
  );

  const base =
    stored?.base ??
    (refs.find(({ name }) => name === baseRef(child))?.id as CommitId) ??
    inRefs.at(-1)?.base ??
    (await unmovedHead(worktree));
  const start = base ?? worktree?.head;
  if (!start) {
    throw new EngineError({ reason: "no-worktree", address: child.address });
  }
  const record = stored ?? {
    state: "ready",
    checkout: checkout.top,
    subfolder: "",
    base: start,
    path: place.root && place.path,
    registration: gitDir && basename(gitDir),
    included: NOTHING_INCLUDED,
    missingDependencies: [],
    results: [],
  };
  const results = await findResults(child, record, refs, store);
  const kept = await keptByAll(child, results);
  return {
    checkout,
    files: child.files,
    worktree,
    record,
    baseKnown: base !== undefined,
    store,
    results,
    kept,
    below: await layersBelow(child),
    refs,
    ownRefs,
    gitDirStamp,
  };
}

async function unmovedHead(worktree: Repo | undefined): Promise<CommitId | undefined> {
  const reflog = worktree && (await readHeadReflog(worktree));
  return reflog && !reflog.unreadable && reflog.commits.join() === worktree.head ? worktree.head : undefined;
}
