// Finds the settings and hooks that would break the user's own git, and puts them back.
import { readFileSync, realpathSync } from "node:fs";
import { chmod, rename, rm, symlink, writeFile } from "node:fs/promises";
import { dirname, isAbsolute, join, resolve } from "node:path";
import { isOn, writeSetting } from "../../git/config.ts";
import { bytesOf, toText } from "../../git/git-path.ts";
import type { Repo } from "../../git/repo.ts";
import type { WorktreeContext } from "../../results/context.ts";
import { exists } from "../../system/file-stats.ts";
import { worktreePath, worktreePathsOfProject } from "../../worktree/place/locate.ts";
import { type Difference, keyOf } from "./difference.ts";
import { configPath, type HookFile } from "./reader.ts";

export const valuesOf = (setting: string | undefined): string[] => JSON.parse(setting ?? "[]");
export const hookOf = (hook: string): HookFile => JSON.parse(hook);

function textOf({ kind, name }: Difference, value: string | undefined): string {
  if (value === undefined || kind === "shallow") return "";
  if (kind === "setting") return [name, ...valuesOf(value)].join("\n");
  const hook = hookOf(value);
  return "link" in hook ? resolve(dirname(name), hook.link) : "bytes" in hook ? toText(hook.bytes) : "";
}

/** A program may write a folder's path with its links resolved. */
const spellingsOf = (folder: string): string[] => (exists(folder) ? [folder, realpathSync(folder)] : [folder]);

/** The path must end where the name does, since that of `app-api` also begins that of `app-api-2`. */
const names = (text: string, folder: string): boolean =>
  spellingsOf(folder).some((path) =>
    text
      .split(path)
      .slice(1)
      .some((rest) => !/^[\w-]/.test(rest)),
  );

/** Whether this value of a setting or a hook names the worktree of any child of the same project. */
export function pointsIntoWorktree(child: WorktreeContext, item: Difference, value: string | undefined): boolean {
  const text = textOf(item, value);
  return text.includes("/") && worktreePathsOfProject(child).some((folder) => names(text, folder));
}

/** Whether it unregisters a submodule that the checkout still uses. The user's own `deinit` also unsets `core.worktree`. */
function dropsSubmodule({ gitDir }: Repo, { name, after }: Difference, found: Difference[]): boolean {
  const submodule = /^submodule\.(.+)\.\w+$/.exec(name)?.[1];
  const urlGone = found.some((each) => each.name === `submodule.${submodule}.url` && each.after === undefined);
  if (!submodule || after !== undefined || !urlGone) return false;
  const file = join(gitDir, "modules", submodule, "config");
  return exists(file) && /^\s*worktree\s*=/m.test(readFileSync(file, "utf8"));
}

/** `owner` has the worktree that the child works in, if it works in one. */
function harms(repo: Repo, owner: WorktreeContext | undefined, change: Difference, found: Difference[]): boolean {
  const last = change.kind === "setting" ? valuesOf(change.after).at(-1) : undefined;
  if (last !== undefined && change.name === "core.bare") return isOn(new Map([[change.name, last]]), change.name);
  if (!owner) return false;
  if (dropsSubmodule(repo, change, found)) return true;
  // Husky names a relative folder that it has made in the worktree alone, so the checkout would have no hooks at all.
  if (last && change.name === "core.hookspath" && !isAbsolute(last))
    return exists(join(worktreePath(owner), last)) && !exists(join(repo.top, last));
  return names(textOf(change, change.after), worktreePath(owner));
}

/**
 * Marks the harmful changes, and leaves out those of other children. `displaced` lets the watches of two children that
 * installed the same hook both put back the user's.
 */
export function attributeSettingsAndHooks(
  repo: Repo,
  { child, owner }: { child: WorktreeContext; owner?: WorktreeContext },
  displaced: Map<string, string | undefined>,
  found: Difference[],
): Difference[] {
  const kept: Difference[] = [];
  for (const change of found) {
    // An installer renames the hook that it replaces, and that copy shares the new hook's fate.
    const isCopy = change.kind === "hook" && change.before === undefined;
    const cause =
      (isCopy && found.find(({ name, before }) => before === change.after && change.name.startsWith(`${name}.`))) ||
      change;
    const pointed = pointsIntoWorktree(child, change, change.before) && displaced.has(keyOf(change));
    const before = pointed ? displaced.get(keyOf(change)) : change.before;
    if (pointsIntoWorktree(child, change, change.after)) displaced.set(keyOf(change), before);
    if (harms(repo, owner, cause, found)) kept.push({ ...change, before, byChild: true, harmful: true });
    else if (pointed && before === change.after) continue;
    else if (!pointsIntoWorktree(child, cause, cause.after)) kept.push(change);
  }
  return kept;
}

/** Gives a setting or a hook its earlier value. Answers false if that was too large to keep. */
export async function putBack(repo: Repo, { kind, name, before }: Difference): Promise<boolean> {
  if (kind === "setting") await writeSetting(configPath(repo), name, valuesOf(before));
  else if (before === undefined) await rm(name, { force: true });
  else return writeHook(name, hookOf(before));
  return true;
}

/** Replaces the file in one step, and never writes through a link. */
export async function writeHook(path: string, hook: HookFile): Promise<boolean> {
  if ("size" in hook) return false;
  const draft = `${path}.pi-crews-draft`;
  await rm(draft, { force: true });
  if ("link" in hook) await symlink(hook.link, draft);
  else await writeFile(draft, bytesOf(hook.bytes)).then(() => chmod(draft, hook.mode));
  await rename(draft, path);
  return true;
}
