// The folder that encloses a checkout's worktrees: choosing it, taking a name in it, and removing it after the last one.
import * as fs from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import { EngineError } from "../../errors.ts";
import type { Repo } from "../../git/repo.ts";
import { besideCheckout, expandHome, folderName, ROOT_IN_HOME } from "../../storage.ts";
import { codeOf, exists, isFile, isFolder, statOf } from "../../system/file-stats.ts";
import { entriesOf, folderOfEntry } from "./locate.ts";
import { findSiblings, isSiblingLink, misleads } from "./siblings.ts";

/** Only an enclosing folder with this file was made here, and may be removed. */
const MARKER = ".pi-crews";
const MARKER_TEXT = "pi-crews made this folder for worktrees, and removes it with the last of them.\n";

/** Files that make the folders below them part of one build, with the text that shows it where the name does not. */
const WORKSPACE_MANIFESTS = Object.entries({
  "package.json": '"workspaces"',
  "pnpm-workspace.yaml": "",
  "lerna.json": "",
  "deno.json": '"workspace"',
  "Cargo.toml": "[workspace",
  "go.work": "",
  "pyproject.toml": "[tool.uv.workspace",
  "pom.xml": "<modules>",
  "settings.gradle": "",
  "settings.gradle.kts": "",
  "MODULE.bazel": "",
  WORKSPACE: "",
});

const upwardsFrom = (folder: string): string[] =>
  folder === dirname(folder) ? [folder] : [folder, ...upwardsFrom(dirname(folder))];

const isRepository = (folder: string): boolean => fs.existsSync(join(folder, ".git"));

function isWorkspace(folder: string): boolean {
  return WORKSPACE_MANIFESTS.some(([name, sign]) => {
    const file = join(folder, name);
    return isFile(statOf(file).mode) && fs.readFileSync(file, "utf8").includes(sign);
  });
}

/** The real path of a folder that need not exist yet. Throws unless it can be written to, or made. */
function requireWritable(folder: string): string {
  const existing = upwardsFrom(folder).find(exists) as string;
  // The slash makes a file fail too.
  fs.accessSync(`${existing}/`, fs.constants.W_OK | fs.constants.X_OK);
  return join(fs.realpathSync(existing), folder.slice(existing.length));
}

const isAvailable = (root: string): boolean => !exists(root) || (isFolder(statOf(root).mode) && !isRepository(root));

function rootBeside(top: string): string | undefined {
  const [parent, root] = [dirname(top), besideCheckout(top)];
  try {
    const inOtherProject = upwardsFrom(parent).some((folder) => isRepository(folder) || isWorkspace(folder));
    const sameDisk = fs.statSync(parent).dev === fs.statSync(top).dev;
    return !inOtherProject && sameDisk && isAvailable(root) ? requireWritable(root) : undefined;
  } catch {
    return undefined;
  }
}

function numbered(path: string, fits: (path: string) => boolean): string {
  for (let n = 1; ; n++) {
    const candidate = n === 1 ? path : `${path}-${n}`;
    if (fits(candidate)) return candidate;
  }
}

/** The real path of the folder for new worktrees. It makes nothing. A relative `configured` starts at the checkout. */
export function chooseRoot(checkout: Repo, configured: string | undefined): string {
  // A worker could run there, but its result could be neither applied nor removed.
  if (process.platform === "win32") throw new EngineError({ reason: "native-windows" });
  const { top } = checkout;
  const root = preferredRoot(top, configured);
  const siblings = findSiblings(checkout);
  // Projects that share a folder can mean different things by `../shared`. The later one gets a folder of its own in it.
  const fits = (folder: string): boolean => !misleads(top, folder, siblings);
  return fits(root)
    ? root
    : numbered(join(root, basename(besideCheckout(top))), (own) => isAvailable(own) && fits(own));
}

function preferredRoot(top: string, configured: string | undefined): string {
  const beside = configured === undefined && rootBeside(top);
  if (beside) return beside;
  let folder = configured === undefined ? join(homedir(), ROOT_IN_HOME) : resolve(top, expandHome(configured));
  try {
    folder = requireWritable(configured === undefined ? numbered(folder, isAvailable) : folder);
  } catch (cause) {
    throw new EngineError({ reason: "root-unwritable", folder, configured: configured !== undefined }, { cause });
  }
  if (configured !== undefined && upwardsFrom(folder).includes(top))
    throw new EngineError({ reason: "root-in-checkout", folder, checkout: top });
  return folder;
}

/** Gives a path for each name that nothing has on disk, and that git has on record for no other worktree. */
export function freePaths(checkout: Repo, root: string, names: string[]): string[] {
  const taken = new Set(entriesOf(checkout.commonDir).map(folderOfEntry));
  // The name of a folder beside the checkout stays free for a link to it.
  const isFree = (path: string): boolean =>
    !taken.has(path) && !exists(path) && !fs.existsSync(join(dirname(checkout.top), basename(path)));
  return names.map((name) => {
    const path = numbered(join(root, `${folderName(checkout.top)}-${name}`), isFree);
    taken.add(path);
    return path;
  });
}

function markRoot(root: string): void {
  fs.writeFileSync(join(root, MARKER), MARKER_TEXT);
  // A repository of dotfiles around the home folder would otherwise list the worktrees as untracked.
  if (upwardsFrom(root).some(isRepository)) fs.writeFileSync(join(root, ".gitignore"), "/*\n");
}

export function makeRoot(root: string): void {
  if (fs.mkdirSync(root, { recursive: true, mode: 0o700 })) markRoot(root);
}

/** Makes a worktree's folder, with the `.git` file that shows whose it is. False if another process came in between. */
export function claimFolder(checkout: Repo, path: string, gitDir: string): boolean {
  const root = dirname(path);
  makeRoot(root);
  // The checkout's own mode serves a container that mounts the worktree, and is safe only behind a private folder.
  const mode = statOf(root).mode & 0o077 ? 0o700 : (statOf(checkout.top).mode & 0o777) | 0o700;
  try {
    fs.mkdirSync(path, { mode });
  } catch (error) {
    if (["EEXIST", "ENOENT"].includes(codeOf(error))) return false;
    throw error;
  }
  try {
    fs.writeFileSync(join(path, ".git"), `gitdir: ${gitDir}\n`);
  } catch (error) {
    fs.rmSync(path, { recursive: true });
    throw error;
  }
  return true;
}

/** Removes the enclosing folder if it holds only what was put there for worktrees. The user's own loses only the links. */
export function removeRootIfUnused(root: string): void {
  try {
    const names = fs.readdirSync(root);
    const ours = names.includes(MARKER);
    const files = names.filter((name) => ours && [MARKER, ".gitignore", ".DS_Store"].includes(name));
    const links = names.map((name) => join(root, name)).filter(isSiblingLink);
    if (files.length + links.length < names.length) return;
    const targets = links.map((link) => fs.readlinkSync(link));
    for (const path of [...links, ...files.map((name) => join(root, name))]) fs.rmSync(path, { force: true });
    if (ours && fs.readdirSync(root).length === 0) fs.rmdirSync(root);
    if (!exists(root) && exists(join(dirname(root), MARKER))) removeRootIfUnused(dirname(root));
    if (!exists(root) || fs.readdirSync(root).length === 0) return;
    // Another process has made a worktree meanwhile.
    if (ours) markRoot(root);
    for (const [n, link] of links.entries()) fs.symlinkSync(targets[n], link);
  } catch {
    // The folder stays, which harms nothing.
  }
}
