import { existsSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { explained } from "../../errors.ts";
import { type GitPath, onDisk, toGitPath, toText, within } from "../../git/git-path.ts";
import type { OpenWorktree, WorktreeContext } from "../../results/context.ts";
import { requireRecord, updateRecord } from "../../results/worktree-record.ts";
import { allOrThrow, type OperationOptions } from "../../system/async.ts";
import { crashPoint } from "../../system/crash-points.ts";
import { exists, settle } from "../../system/file-stats.ts";
import { belongsTo, placeOf } from "../place/locate.ts";
import { linkSiblings } from "../place/siblings.ts";
import { linkFilterKeys } from "../work/pruned-entry.ts";
import { targetOf } from "../work/reading.ts";
import { entryPath, notOurs, openReadyWorktree, register, worktreeRepo } from "../work/registration.ts";
import { noteSecrets } from "../work/secret-copies.ts";
import { type CopiedFiles, fill } from "./fill.ts";
import { copyIncludes } from "./includes.ts";
import { refusePushes } from "./push-refusal.ts";
import { type Base, releaseReservation } from "./reservation.ts";
import { type GitSetting, secretRulesSetting, writeSecretRules } from "./secret-rules.ts";
import type { Spare } from "./spare.ts";
import type { Spares, WithSpares } from "./spares.ts";
import { fillSubmodules, joinNotes } from "./submodules.ts";

export type ReadyWorktree = {
  path: string;
  /** The same subfolder as the one that the repository was opened in. */
  cwd: string;
  /** The top of the user's checkout. */
  checkout: string;
  baseCommit: string;
  /** Ignored paths that a worktree gets by default, and that the disk had no room for. */
  didNotFit: string[];
  /** Dependency folders that the checkout has and the worktree lacks. */
  missingDependencies: string[];
  /** Untracked files that are private or named like a secret. They were copied, and are in no commit or patch. */
  secrets: string[];
  /** Untracked or ignored files that the worktree lacks, since they could not be read or kept changing. */
  leftOut: string[];
  /** Untracked repositories, listed build folders that only work in the checkout, and what only the checkout reaches by `../`. */
  notCopied: string[];
  /** For the child's shell, where they have git ignore the secrets and refuse to push uncommitted work. */
  gitSettings: GitSetting[];
};

/** `includes` are patterns for the ignored paths to copy, in place of the dependency folders and `.worktreeinclude`. */
export type CreateOptions = OperationOptions & { includes?: string[] };

/** Makes a reserved worktree. After a failure or a cancel nothing is left, not even the reservation. */
export async function createWorktree(
  child: WithSpares,
  base: Base,
  { includes, ...options }: CreateOptions = {},
): Promise<ReadyWorktree> {
  const { repo: checkout } = base.snapshot.scanned;
  const { secrets } = base.snapshot;
  const { path, trash, root, registration = "" } = placeOf(child);
  // The threads are idle while git registers the worktree.
  const updating = updateSpare(child.spares, root, base, options);
  try {
    if (!belongsTo(path, registration)) throw notOurs(child);
    const gitDir = entryPath(checkout, registration);
    await register(checkout, child, { path, gitDir, head: base.commit }, options.signal);
    crashPoint("worktree:registered");
    const worktree = await worktreeRepo(checkout, child, gitDir);
    await linkFilterKeys(checkout, worktree);
    const { spare, copied } = await updating;
    await spare?.moveTo(worktree, trash);
    const { index, copies } = await fill(worktree, base, options, copied);

    const inSubmodules = await fillSubmodules(worktree, base.submodules, includes, options);
    const makeRoom = () => Promise.all([child.spares.giveUp(), spare?.folder.delete()]);
    const withSpare = { ...options, spare, makeRoom };
    const { included, dependencies, ...own } = await copyIncludes(base, worktree.top, includes, withSpare);
    const notes = joinNotes([own, inSubmodules]);
    if (notes.secrets.length > 0)
      await allOrThrow([writeSecretRules(worktree, secrets), noteSecrets(worktree, notes.secrets.map(toGitPath))]);
    await mkdir(join(worktree.top, checkout.subfolder), { recursive: true });
    crashPoint("worktree:filled");
    options.signal?.throwIfAborted();
    const record = await updateRecord(child, {
      ...notes,
      included,
      notCopied: [
        ...notes.notCopied,
        ...nestedRepositories(base),
        ...linkSiblings(checkout.top, dirname(path), base.blueprint.siblings()),
      ],
      state: "ready",
      filledAt: Date.now(),
    });
    crashPoint("worktree:ready");
    child.spares.remember(child, { files: copies, dependencies });
    const opened = { checkout, worktree, record, files: child.files };
    // This runs while the child waits for its model, so that the capture has less to do. The capture reports any failure.
    child.files.scan
      .prepare(targetOf(opened), index)
      .then(() => child.differences.uncommitted(worktree, record))
      .catch(() => {});
    return await describe(opened);
  } catch (error) {
    await releaseReservation(child).catch(() => {});
    options.signal?.throwIfAborted();
    throw explained(error, "create", child.name);
  } finally {
    const { spare } = await updating;
    if (spare) child.spares.discard(spare);
  }
}

function nestedRepositories({ snapshot: { scanned } }: Base): string[] {
  const isRepository = (folder: GitPath): boolean => existsSync(onDisk(scanned.repo.top, within(folder, ".git")));
  return scanned.layout.foreign.filter(isRepository).map(toText).sort();
}

/** Gives a spare with the base's files, if there is one that can be brought up to them. Never rejects. */
async function updateSpare(
  spares: Spares,
  root: string | undefined,
  base: Base,
  options: OperationOptions,
): Promise<{ spare?: Spare; copied?: CopiedFiles }> {
  const spare = await spares.take(root, options.signal);
  try {
    if (spare) return { spare, copied: await spare.update(base, options) };
  } catch {
    if (spare) spares.discard(spare);
  }
  // Filling the new folder reports any failure.
  base.blueprint.cacheTree().catch(() => {});
  return {};
}

async function describe(opened: OpenWorktree): Promise<ReadyWorktree> {
  const { checkout, worktree, record } = opened;
  const start = resolve(worktree.top, record.subfolder);
  return {
    path: worktree.top,
    cwd: exists(start) ? start : worktree.top,
    checkout: checkout.top,
    baseCommit: record.base,
    didNotFit: record.didNotFit ?? [],
    missingDependencies: record.missingDependencies.filter((folder) => !exists(join(worktree.top, folder))),
    secrets: record.secrets ?? [],
    leftOut: record.leftOut ?? [],
    notCopied: record.notCopied ?? [],
    gitSettings: [...(record.secrets?.length ? [secretRulesSetting(worktree)] : []), ...(await refusePushes(opened))],
  };
}

/** Records that `setup` has just ended, so that what it put into `node_modules` is not taken for the child's work. */
export async function recordSetup(child: WorktreeContext): Promise<void> {
  const { included } = await requireRecord(child);
  const setUpAt = Date.now() + 1;
  await updateRecord(child, { included: { ...included, setUpAt } });
  await settle(setUpAt);
}

/** For a later run, or for a child with a target. */
export async function openWorktree(child: WorktreeContext): Promise<ReadyWorktree> {
  const opened = await openReadyWorktree(child);
  const { worktree, record } = opened;
  // The rules lie in git's entry, which may have been pruned and made again.
  if (record.secrets?.length && !exists(secretRulesSetting(worktree).value))
    await writeSecretRules(worktree, record.secrets.map(toGitPath));
  return describe(opened);
}
