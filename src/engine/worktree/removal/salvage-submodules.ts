// A worktree's submodules keep their repositories in its git directory, which git deletes with the worktree.
import { cp, glob, rm, writeFile } from "node:fs/promises";
import { dirname, join, relative, resolve } from "node:path";
import type { Repo } from "../../git/repo.ts";
import { gitLines, runGit } from "../../git/run.ts";
import type { WorktreeContext } from "../../results/context.ts";
import { leftoversFolder } from "../../storage.ts";
import { exists, isFile, statOf } from "../../system/file-stats.ts";
import type { SubmoduleChanges } from "../work/submodule-changes.ts";
import { modulesFolder } from "../work/submodule-start.ts";

/** No working tree can hold a path of this name, so it cannot collide with a leftover. */
const savedModules = (child: WorktreeContext): string => join(leftoversFolder(child), "git~1", "modules");

async function* repositoriesIn(modules: string): AsyncGenerator<{ gitDir: string; workTree: string }> {
  for await (const config of glob("**/config", { cwd: modules, exclude: ["**/objects/??"] })) {
    const gitDir = join(modules, dirname(config));
    if (!exists(join(gitDir, "objects"))) continue;
    const args = ["config", "--file", join(gitDir, "config"), "core.worktree"];
    const [workTree] = await gitLines({ top: "/" }, args, { expectedExits: [0, 1] });
    if (workTree) yield { gitDir, workTree };
  }
}

/** Copies the repositories that may hold work to the leftovers, aimed at the places that their files are about to have there. */
export async function saveSubmodules(
  worktree: Repo,
  child: WorktreeContext,
  { changed, unchanged }: SubmoduleChanges,
): Promise<void> {
  const [modules, saved] = [modulesFolder(worktree), savedModules(child)];
  if (changed.length === 0 || !exists(modules)) return;
  const needless = new Set(unchanged.map(({ scanned }) => scanned.repo.gitDir));
  await rm(saved, { recursive: true, force: true });
  await cp(modules, saved, { recursive: true, verbatimSymlinks: true, filter: (path) => !needless.has(path) });
  for await (const { gitDir, workTree } of repositoriesIn(saved)) {
    const before = resolve(modules, relative(saved, gitDir), workTree);
    const after = join(leftoversFolder(child), relative(worktree.top, before));
    await runGit({ top: "/" }, ["config", "--file", join(gitDir, "config"), "core.worktree", relative(gitDir, after)]);
  }
}

/** Once their files are in the leftovers too, ordinary git works in each submodule again. */
export async function reconnectSubmodules(child: WorktreeContext): Promise<void> {
  if (!exists(savedModules(child))) return;
  for await (const { gitDir, workTree } of repositoriesIn(savedModules(child))) {
    const folder = resolve(gitDir, workTree);
    const pointer = join(folder, ".git");
    if (folder.startsWith(leftoversFolder(child)) && isFile(statOf(pointer).mode)) {
      await writeFile(pointer, `gitdir: ${relative(folder, gitDir)}\n`);
    }
  }
}
