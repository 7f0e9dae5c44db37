// The same jobs on git's own commands, as a careful script would do them.
import { randomUUID } from "node:crypto";
import { lstatSync } from "node:fs";
import { copyFile, rm } from "node:fs/promises";
import { availableParallelism, tmpdir } from "node:os";
import { join } from "node:path";
import { git } from "./shell.ts";

/** Git's own advice for large trees: a smaller index, written without a checksum. */
const TUNED = ["-c", "feature.manyFiles=true"];

async function treeThrough(folder: string, fill: (index: string, env: object) => Promise<unknown>): Promise<string> {
  const index = join(tmpdir(), `pi-crews-bench-${randomUUID()}`);
  const env = { GIT_INDEX_FILE: index };
  try {
    await fill(index, env);
    await git(folder, [...TUNED, "add", "--all"], env);
    return await git(folder, [...TUNED, "write-tree"], env);
  } finally {
    await rm(index, { force: true });
  }
}

export async function snapshot(checkout: string): Promise<{ tree: string; commit: string }> {
  const tree = await treeThrough(checkout, (index) => copyFile(join(checkout, ".git", "index"), index));
  return { tree, commit: await git(checkout, ["commit-tree", "-p", "HEAD", "-m", "Snapshot", tree]) };
}

export const hasMonitor = async (): Promise<boolean> =>
  (await git(".", ["version", "--build-options"])).includes("fsmonitor--daemon");

/** With git's file monitor, and an index that is kept from one snapshot to the next, git looks only at what changed. */
export async function monitoredSnapshot(checkout: string, index: string): Promise<string> {
  const [tuned, env] = [[...TUNED, "-c", "core.fsmonitor=true"], { GIT_INDEX_FILE: index }];
  await git(checkout, [...tuned, "add", "--all"], env);
  const tree = await git(checkout, [...tuned, "write-tree"], env);
  return git(checkout, ["commit-tree", "-p", "HEAD", "-m", "Snapshot", tree]);
}

/** What `git add` makes of any working tree, to check our answers against. */
export async function treeOf(folder: string): Promise<string> {
  const own = await git(folder, ["rev-parse", "--path-format=absolute", "--git-path", "index"]);
  return treeThrough(folder, (index) => copyFile(own, index));
}

export async function scan(checkout: string): Promise<number> {
  const paths = (await git(checkout, ["ls-files", "-co", "--exclude-standard", "-z"])).split("\0").slice(0, -1);
  return paths.map((path) => lstatSync(`${checkout}/${path}`, { throwIfNoEntry: false })?.ctimeMs).length;
}

/** Git cannot register two worktrees at once, so that part is done in turn and the checkouts side by side. */
export async function addWorktrees(
  checkout: string,
  paths: string[],
  commit: string,
  parallel: boolean,
): Promise<void> {
  const tuned = [...TUNED, "-c", `checkout.workers=${parallel ? availableParallelism() : 1}`];
  const add = (path: string, ...flags: string[]) =>
    git(checkout, [...tuned, "worktree", "add", "--quiet", "--detach", ...flags, path, commit]);
  if (paths.length === 1) return void (await add(paths[0]));
  for (const path of paths) await add(path, "--no-checkout");
  await Promise.all(paths.map((path) => git(path, [...tuned, "reset", "--quiet", "--hard"])));
}

/** The fastest way that git has to a workspace: one that was used before is reset and cleaned. */
export async function reuseWorktrees(checkout: string, paths: string[]): Promise<void> {
  const { commit } = await snapshot(checkout);
  const reuse = async (path: string): Promise<void> => {
    await git(path, [...TUNED, "reset", "--quiet", "--hard", commit]);
    await git(path, [...TUNED, "clean", "--quiet", "-fd"]);
  };
  await Promise.all(paths.map(reuse));
}

export async function capture(worktree: string, base: string, ref: string): Promise<string> {
  await git(worktree, [...TUNED, "add", "--all"]);
  const tree = await git(worktree, [...TUNED, "write-tree"]);
  const commit = await git(worktree, ["commit-tree", "-p", base, "-m", "Result", tree]);
  await git(worktree, ["update-ref", ref, commit]);
  await git(worktree, ["diff", "--binary", `--output=${worktree}.patch`, base, commit]);
  return tree;
}

/** An index without stat data makes git read every file. It starts from the base, or ignored tracked files would drop out. */
export function exactRead(worktree: string): Promise<string> {
  return treeThrough(worktree, (_, env) => git(worktree, [...TUNED, "read-tree", "HEAD"], env));
}

export async function removeWorktree(checkout: string, worktree: string): Promise<void> {
  await git(checkout, ["worktree", "remove", "--force", worktree]);
}
