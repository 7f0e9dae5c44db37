// What has happened to the checkout since an apply: stashes, a switch of branch, and other applies and undos.
import { isAncestor } from "../git/commits.ts";
import type { GitPath } from "../git/git-path.ts";
import type { CommitId } from "../git/objects.ts";
import { positionOf } from "../git/position.ts";
import { resolveNames } from "../git/refs.ts";
import type { Repo } from "../git/repo.ts";
import { listStash, stashedPaths } from "../git/stash.ts";
import { type ChildFolder, projectOf } from "../storage.ts";
import { allOrThrow } from "../system/async.ts";
import { type Moment, readApplyRecord } from "./apply-record.ts";
import { findChildren } from "./children.ts";
import type { WorktreeContext } from "./context.ts";

export async function momentOf(repo: Repo): Promise<Moment> {
  const [{ head, branch }, stash] = await allOrThrow([positionOf(repo), listStash(repo)]);
  return { atMs: Date.now(), head, branch, stash: stash.map(({ id }) => id) };
}

export type History = {
  /** The paths that later stash entries hold. */
  stashed: Set<GitPath>;
  /** Whether the user has left the branch, or the detached commit, for one that lacks its commits. */
  switched: boolean;
  /** The paths that later undos wrote. */
  undone: Set<GitPath>;
  /** Other children's later applies, newest first. */
  applies: { child: ChildFolder; paths: GitPath[] }[];
};

/** An apply that was recorded without its moment counts as older than every stash entry and every apply. */
export async function historySince(repo: Repo, child: WorktreeContext, moment: Moment | undefined): Promise<History> {
  const [stash, switched, children] = await allOrThrow([
    listStash(repo),
    moment !== undefined && hasSwitched(repo, moment),
    findChildren(child.checkout.folder, projectOf(child)),
  ]);
  const stashed: GitPath[][] = [];
  for (const entry of stash) if (!moment?.stash.includes(entry.id)) stashed.push(await stashedPaths(repo, entry));

  const since = moment?.atMs ?? 0;
  const undone: GitPath[][] = [];
  const applies: (History["applies"][number] & { atMs: number })[] = [];
  for (const { child: other } of children) {
    // A record that cannot be read is reported when that child is applied or undone.
    const record = await readApplyRecord(other).catch(() => undefined);
    for (const { atMs, paths } of record?.undos ?? []) if (atMs >= since) undone.push(paths);
    for (const { checkout, files, moment: { atMs = -1 } = {} } of record?.applications ?? []) {
      if (other.folder === child.folder || checkout !== repo.top || atMs < since) continue;
      applies.push({ child: other, paths: files.map(({ path }) => path), atMs });
    }
  }
  applies.sort((a, b) => b.atMs - a.atMs);
  return { stashed: new Set(stashed.flat()), switched, undone: new Set(undone.flat()), applies };
}

async function hasSwitched(repo: Repo, then: Moment): Promise<boolean> {
  const { branch } = await positionOf(repo);
  if (branch !== undefined && branch === then.branch) return false;
  const [tip = then.head] = await resolveNames(repo, then.branch ? [`refs/heads/${then.branch}`] : []);
  return tip !== undefined && !(await isAncestor(repo, tip as CommitId, repo.head));
}
