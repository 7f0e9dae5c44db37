// Takes a child's last apply back out of the checkout. It needs neither the worktree nor any git object.

import { explained } from "../errors.ts";
import { findRenames } from "../git/diff.ts";
import { type GitPath, listGitPaths, onDisk, toText } from "../git/git-path.ts";
import type { TreeId } from "../git/objects.ts";
import { startedOperations } from "../git/operations.ts";
import type { Repo } from "../git/repo.ts";
import { LISTED_PATHS, type Undone } from "../outcomes.ts";
import { type ApplyRecord, readApplyRecord, requireSameCheckout, writeApplyRecord } from "../results/apply-record.ts";
import type { WorktreeContext } from "../results/context.ts";
import { historySince } from "../results/history.ts";
import { clearApplyMarker, markApplyInProgress } from "../results/interrupted.ts";
import { appliedWith } from "../results/stack.ts";
import { readRecord } from "../results/worktree-record.ts";
import { appliedFolder, patchPath } from "../storage.ts";
import { exists, TICK_MS } from "../system/file-stats.ts";
import { copiesBefore } from "../working-copy/update/journal.ts";
import type { TakeBackPlan } from "../working-copy/update/take-back.ts";

/** Undoes the last apply, or what an interrupted apply or undo left of it. The caller holds the checkout's lock. */
export async function undoApply(repo: Repo, child: WorktreeContext): Promise<Undone> {
  const record = await readApplyRecord(child);
  const earlier = record.applications.slice(0, -1);
  const last = record.applications.at(-1);
  if (!last) {
    const result = (await readRecord(child).catch(() => undefined))?.results.at(-1);
    const cameWith = result ? await appliedWith(child, result) : [];
    return { state: "nothing", ...(cameWith.length > 0 && { cameWith }) };
  }
  requireSameCheckout(repo, child.address, record);

  const journal = appliedFolder(child, record.applications.length);
  let refusal: Undone | undefined;
  const outcome = await child.checkout
    .recover(repo, journal, last, {
      async confirm(plan) {
        refusal = await whyNot(repo, child, record, plan);
        if (!refusal) await markApplyInProgress(child);
        return !refusal;
      },
      async rollBack() {
        const undos = [...record.undos, { atMs: Date.now(), paths: last.files.map(({ path }) => path) }];
        await writeApplyRecord(child, { ...record, applications: earlier, undos }).catch((cause) => {
          throw explained(cause, "record-undo", child.address);
        });
        await clearApplyMarker(child);
      },
    })
    .catch((cause) => {
      throw explained(cause, "undo", child.address);
    });
  const { conflicts, restored, keptEdits } = outcome;
  if (conflicts.length > 0) {
    const conflict = { state: "conflict", conflicts: listGitPaths(conflicts), copies: copiesBefore(journal) } as const;
    return (await whyNot(repo, child, record, outcome)) ?? conflict;
  }
  if (refusal) return refusal;
  const base = (await readRecord(child).catch(() => undefined))?.results.at(-1)?.base ?? last.base;
  return {
    state: "undone",
    run: last.run,
    restored: listGitPaths(restored),
    keptEdits: listGitPaths(keptEdits),
    earlierRun: earlier.at(-1)?.run,
    onlyIn:
      base === last.base || record.absorbed.some((absorbed) => absorbed.base === base)
        ? undefined
        : patchPath(child, last.run),
  };
}

/** Why the last apply cannot be taken back now, apart from edits that overlap it. */
async function whyNot(
  repo: Repo,
  child: WorktreeContext,
  record: ApplyRecord,
  planned: TakeBackPlan,
): Promise<Undone | undefined> {
  const { applications } = record;
  const { run, tree, whole, files, moment } = applications[applications.length - 1];
  // After an interruption, it is no surprise that some files lack the apply.
  const absent = new Set([...(whole ? planned.missing : []), ...planned.conflicts]);
  if (absent.size === 0 && (whole || planned.keptEdits.length === 0)) return undefined;
  const { applies, elsewhere, switched } = await historySince(repo, child, moment);
  // Unless a result that was interrupted with this one has written them since: its undo would bring this one back.
  const writtenOver = new Set(applies.flatMap((later) => (later.whole ? [] : later.paths)));
  for (const path of planned.missing) if (writtenOver.has(path) && planned.keptEdits.includes(path)) absent.add(path);
  if (absent.size === 0) return undefined;
  const inTheWay = applies.filter(({ paths }) => paths.some((path) => absent.has(path)));
  const missing = { state: "missing", run, paths: listGitPaths([...absent]), branch: moment?.branch } as const;
  const [started] = startedOperations(repo).filter(({ startedAt }) => startedAt > (moment?.atMs ?? 0) - TICK_MS);
  if (whole && started) return { ...missing, why: started.operation };
  if (whole && switched) return { ...missing, why: "switch" };
  const there = whole && elsewhere.find(({ paths }) => !paths.isDisjointFrom(absent));
  if (there) return { ...missing, why: there.why, ...(there.why === "switch" && { branch: there.branch }) };
  if (inTheWay.length > 0) {
    const by = new Map(inTheWay.map(({ child: { folder, sessionId, name } }) => [folder, { sessionId, name }]));
    const paths = inTheWay.flatMap(({ paths }) => paths.filter((path) => absent.has(path)));
    return { state: "blocked", by: [...by.values()], paths: listGitPaths(paths) };
  }
  const renamed = whole ? await renamesSince(repo, child, tree, planned.missing) : [];
  if (renamed.length > 0) return { state: "renamed", run, renames: renamed.slice(0, LISTED_PATHS) };
  if (!whole || planned.missing.length < files.length) return undefined;
  return { ...missing, why: "unknown", earlierRun: applications.at(-2)?.run };
}

/** Those of a result's files that are now under another name. Without the result's tree that cannot be told. */
async function renamesSince(repo: Repo, child: WorktreeContext, tree: string, paths: GitPath[]) {
  const gone = paths.filter((path) => !exists(onDisk(repo.top, path)));
  if (gone.length === 0) return [];
  const snapshot = await child.checkout.snapshot(repo);
  const renames = await findRenames(repo, tree as TreeId, snapshot.tree).catch(() => new Map<GitPath, GitPath>());
  return gone.flatMap((path) =>
    renames.has(path) ? { from: toText(path), to: toText(renames.get(path) as GitPath) } : [],
  );
}
