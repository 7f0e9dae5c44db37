import { hashText, readConversions } from "../../git/filters.ts";
import { type GitPath, nameOf, onDisk } from "../../git/git-path.ts";
import type { Change, CommitId } from "../../git/objects.ts";
import type { OpenWorktree, WorktreeContext } from "../../results/context.ts";
import { readKept } from "../../results/kept-files.ts";
import { savePatch } from "../../results/result-files.ts";
import { type Keeper, undonePatchPath } from "../../storage.ts";
import { digestOf } from "../../system/files.ts";
import type { HashedScan } from "../../working-copy/scan/hash-changes.ts";
import { isRuleFile } from "../../working-copy/scan/list-jobs.ts";
import type { Content, DiskCheck } from "../../working-copy/update/disk-check.ts";
import { readText, versionAt } from "../../working-copy/update/file-io.ts";
import { withUnchanged } from "../../working-copy/update/hidden-content.ts";
import { findUnstored, isCopyWhole, isFileEntry, type KeptContent } from "../../working-copy/update/unstored-bytes.ts";
import { worktreeChanges } from "./capture.ts";
import { keepingHidden, type Move, makeMove, planMove, withRecovery } from "./move.ts";
import { openReadyWorktree } from "./registration.ts";

const changesRules = ({ path }: Change): boolean => isRuleFile(nameOf(path));

type RestoreOptions = {
  /** Keeps what a filter hides from git, since it may be someone's work. */
  keepHidden?: boolean;
  /** Who keeps the commit's exact bytes, if it is no result. */
  keptBy?: Keeper;
  /** Picks changes that are not to be made. */
  skips?: (change: Change) => boolean;
  beforeMove?: (move: Move) => Promise<void>;
};

/** Puts the worktree's files back as `commit` has them, byte for byte. Ignored files stay as they are. */
export function restoreWorktree(child: WorktreeContext, commit: string, options: RestoreOptions = {}): Promise<void> {
  return withRecovery(child, () => restore(child, commit, options));
}

async function restore(child: WorktreeContext, commit: string, options: RestoreOptions): Promise<void> {
  const { keepHidden, keptBy, skips = () => false, beforeMove } = options;
  const opened = await openReadyWorktree(child);
  const kept = await readKept(child, keptBy ?? opened.record.results.find((result) => result.commit === commit)?.run);
  const destination = async () => ({ tree: commit as CommitId });
  const restored = new Set<string>();
  // Files of rules, such as .gitignore, go back first and from the top down. Under changed rules, an ignored file would
  // look new and be deleted.
  const only = async (all: Change[], found: HashedScan): Promise<Change[]> => {
    const changes = all.filter((change) => !skips(change));
    const rules = changes.filter((change) => changesRules(change) && !restored.has(change.path));
    const depthOf = ({ path }: Change): number => path.split("/").length;
    const top = rules.reduce((least, change) => Math.min(least, depthOf(change)), Number.POSITIVE_INFINITY);
    if (rules.length > 0) return rules.filter((change) => depthOf(change) === top);
    return keepHidden ? changes : withUnchanged(changes, await otherBytes(opened, kept, found), found);
  };
  const withBytes = keepHidden
    ? keepingHidden(child, opened)
    : (diskCheck: DiskCheck, found: HashedScan) => withKeptBytes(opened, kept, diskCheck, found);
  for (;;) {
    const move = await planMove(opened, destination, { only, withBytes });
    await beforeMove?.(move);
    await makeMove(child, opened, move);
    const rules = move.diskCheck.changes.filter((change) => changesRules(change) && !restored.has(change.path));
    if (rules.length === 0) return;
    for (const { path } of rules) restored.add(path);
  }
}

/** The files whose bytes are not the result's, whether git sees that or not. */
async function otherBytes(opened: OpenWorktree, kept: KeptContent, found: HashedScan): Promise<GitPath[]> {
  const { worktree } = opened;
  const paths = new Set((await findUnstored(opened, found, { earlier: kept })).files.map(({ path }) => path));
  for (const { path, digest } of kept.files) {
    if (versionAt(worktree.top, path) && digest === (await digestOf(onDisk(worktree.top, path)))) paths.delete(path);
    else paths.add(path);
  }
  return [...paths];
}

/** Gives the files the bytes that the result keeps. One that the child never wrote gets the checkout's, if git sees no difference. */
export async function withKeptBytes(
  { checkout, worktree }: OpenWorktree,
  kept: KeptContent,
  diskCheck: DiskCheck,
  found: HashedScan,
): Promise<DiskCheck> {
  const entries = new Map(diskCheck.changes.flatMap(({ path, after }) => (isFileEntry(after) ? [[path, after]] : [])));
  const contents = new Map<GitPath, Content>();
  for (const file of kept.files)
    if (entries.get(file.path)?.id === file.id && (await isCopyWhole(file)))
      contents.set(file.path, { copy: file.copy });
  const changed = new Set(
    found.changes.flatMap(({ path, before }) => (before?.id === entries.get(path)?.id ? [] : path)),
  );
  const copies = [...entries.keys()].filter((path) => !contents.has(path) && !changed.has(path));
  for (const [path, { lossy, endings }] of await readConversions(worktree, copies, found.scanned.cache)) {
    const text = lossy || endings ? await readText(onDisk(checkout.top, path)) : undefined;
    if (text && (await hashText(worktree, path, text)) === entries.get(path)?.id) contents.set(path, { text });
  }
  return { ...diskCheck, bytes: { ...diskCheck.bytes, contents, modes: kept.modes, exact: true } };
}

/** Restores `commit`, after saving the changes since as a patch: they may be anyone's. Returns that file, if any. */
export async function takeBackChanges(
  child: WorktreeContext,
  run: number,
  commit: string,
): Promise<string | undefined> {
  const { tree, changed } = await worktreeChanges(child, commit);
  if (changed.paths.length === 0) return undefined;
  const file = undonePatchPath(child, run, tree);
  await savePatch((await openReadyWorktree(child)).worktree, file, commit as CommitId, tree);
  await restoreWorktree(child, commit, { keepHidden: true });
  return file;
}
