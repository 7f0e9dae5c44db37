// What has happened to the checkout since an apply: stashes, a switch of branch, and other applies and undos.
import { isAncestor } from "../git/commits.ts";
import { diffTrees } from "../git/diff.ts";
import type { GitPath } from "../git/git-path.ts";
import { type CommitId, EMPTY_TREE } from "../git/objects.ts";
import { positionOf } from "../git/position.ts";
import { readHeadMoves } from "../git/reflog.ts";
import { resolveNames } from "../git/refs.ts";
import type { Repo } from "../git/repo.ts";
import { listStash, stashedFiles } from "../git/stash.ts";
import { type ChildFolder, projectOf } from "../storage.ts";
import { allOrThrow } from "../system/async.ts";
import { type Moment, readApplyRecord } from "./apply-record.ts";
import { findChildren } from "./children.ts";
import type { WorktreeContext } from "./context.ts";

export async function momentOf(repo: Repo): Promise<Moment> {
  const [{ head, branch }, stash] = await allOrThrow([positionOf(repo), listStash(repo)]);
  return { atMs: Date.now(), head, branch, stash: stash.map(({ id }) => id) };
}

/** A commit that holds the user's changes to these paths, and that the checkout does not build on. */
type Elsewhere = { commit: CommitId; paths: Set<GitPath> } & ({ why: "stash" } | { why: "switch"; branch: string });

export type History = {
  /** The later stash entries, and the commits that the user made and then switched away from. */
  elsewhere: Elsewhere[];
  /** Whether the user has left the branch, or the detached commit, for one that lacks its commits. */
  switched: boolean;
  /** The paths that later undos wrote. */
  undone: Set<GitPath>;
  /** Other children's later applies, newest first. */
  applies: { child: ChildFolder; paths: GitPath[]; whole: boolean }[];
};

/** An apply that was recorded without its moment counts as older than every stash entry and every apply. */
export async function historySince(repo: Repo, child: WorktreeContext, moment: Moment | undefined): Promise<History> {
  const [stash, elsewhere, switched, children] = await allOrThrow([
    listStash(repo),
    moment ? leftBehind(repo, moment) : ([] as Elsewhere[]),
    moment !== undefined && hasSwitched(repo, moment),
    findChildren(child.checkout.folder, projectOf(child)),
  ]);
  for (const entry of stash.filter(({ id }) => !moment?.stash.includes(id))) {
    for (const [commit, paths] of await stashedFiles(repo, entry))
      elsewhere.push({ why: "stash", commit, paths: new Set(paths) });
  }

  const since = moment?.atMs ?? 0;
  const undone: GitPath[][] = [];
  const applies: (History["applies"][number] & { atMs: number })[] = [];
  for (const { child: other } of children) {
    // A record that cannot be read is reported when that child is applied or undone.
    const record = await readApplyRecord(other).catch(() => undefined);
    for (const { atMs, paths } of record?.undos ?? []) if (atMs >= since) undone.push(paths);
    for (const { checkout, files, whole, moment: { atMs = -1 } = {} } of record?.applications ?? []) {
      if (other.folder === child.folder || checkout !== repo.top || atMs < since) continue;
      applies.push({ child: other, paths: files.map(({ path }) => path), whole, atMs });
    }
  }
  applies.sort((a, b) => b.atMs - a.atMs);
  return { elsewhere, switched, undone: new Set(undone.flat()), applies };
}

async function hasSwitched(repo: Repo, then: Moment): Promise<boolean> {
  const { branch } = await positionOf(repo);
  if (branch !== undefined && branch === then.branch) return false;
  const [tip = then.head] = await resolveNames(repo, then.branch ? [`refs/heads/${then.branch}`] : []);
  return tip !== undefined && !(await isAncestor(repo, tip as CommitId, repo.head));
}

async function leftBehind(repo: Repo, then: Moment): Promise<Elsewhere[]> {
  const moves = repo.head ? await readHeadMoves(repo) : [];
  const left = new Map<CommitId, string>();
  for (const [n, { action, atMs }] of moves.entries()) {
    const branch = /^checkout: moving from (\S+)/.exec(action)?.[1];
    // The reflog counts whole seconds.
    if (branch && n > 0 && atMs + 1000 > then.atMs) left.set(moves[n - 1].commit, branch);
  }
  const found: Elsewhere[] = [];
  for (const [commit, branch] of left) {
    if (await isAncestor(repo, commit, repo.head)) continue;
    const start = then.head ?? EMPTY_TREE[repo.format];
    const changes = (await isAncestor(repo, then.head ?? commit, commit)) ? await diffTrees(repo, start, commit) : [];
    found.push({ why: "switch", commit, branch, paths: new Set(changes.map(({ path }) => path)) });
  }
  return found;
}
