// Chooses the ignored paths that a new worktree gets.
import { existsSync } from "node:fs";
import { readFile, realpath } from "node:fs/promises";
import { join, matchesGlob, relative, resolve } from "node:path";
import { EngineError } from "../../errors.ts";
import {
  type GitPath,
  isSafePath,
  isUnder,
  nameOf,
  nulFields,
  onDisk,
  parentOf,
  toGitPath,
  toText,
  upwardsFrom,
  within,
} from "../../git/git-path.ts";
import type { Repo } from "../../git/repo.ts";
import { runGit } from "../../git/run.ts";
import { exists, isFolder, isLink, statOf } from "../../system/file-stats.ts";
import { unlessGone } from "../../system/files.ts";
import { walk } from "../../working-copy/copy/copier.ts";
import { ENVIRONMENT_SETTINGS, isEnvironment } from "../work/installed.ts";
import {
  type DependencyFolder,
  foldersIn,
  type IgnoredSource,
  isFolderIn,
  liesInFolders,
} from "./dependency-folders.ts";

export type IncludeChoice = {
  /** What was asked for by name, and git's hooks. */
  required: GitPath[];
  /** The defaults. Each group is of use only as a whole, and may be left out for lack of room. */
  optional: GitPath[][];
  /** Asked for, but a copy would go on building and testing the checkout's code. */
  boundToCheckout: GitPath[];
};

type Request = IgnoredSource & { checkout: Repo; patterns?: string[]; signal?: AbortSignal };

const INCLUDE_FILE = ".worktreeinclude";
/** CMake and Meson write the absolute path of the sources all over a build folder, and into its programs. */
const CONFIGURED_BUILD = ["CMakeCache.txt", "meson-private"];
/** Many libraries ignore theirs. Without it, a build would choose other versions than the checkout has, over the network. */
const LOCK_FILE =
  /(^|\/)((Cargo|Gemfile|bun|composer|pdm|poetry|pubspec|uv|yarn)\.lock|package-lock\.json|pnpm-lock\.yaml)$/;
const GLOB = /[*?[{]/;

/** Without `patterns`, a worktree gets the dependency folders, their lock files and what `.worktreeinclude` lists. */
export async function chooseIncludes(request: Request, dependencies: DependencyFolder[]): Promise<IncludeChoice> {
  const { source, patterns } = request;
  const required = await ignoredHooks(request);
  const asked = await (patterns ? matchPatterns(request, patterns) : listedInFile(request));
  const { movable = [], boundToCheckout = [] } = Object.groupBy(asked, (path) =>
    holdsConfiguredBuild(source, path) ? "boundToCheckout" : "movable",
  );
  if (patterns) {
    // Through a link that leaves the checkout, the child would import and install in the user's own environment.
    for (const path of movable)
      required.push(...(isEnvironment(source, path) ? await withDestination(request, path) : [path]));
    return { required, optional: [], boundToCheckout };
  }

  // The packages of a workspace link to each other's modules. CocoaPods' folder is only named as missing.
  const kinds = Map.groupBy(
    dependencies.filter(({ folder }) => nameOf(folder) !== "Pods"),
    ({ folder }) => (nameOf(folder) === "node_modules" ? "node_modules" : folder),
  );
  const groups: GitPath[][] = [];
  for (const folders of kinds.values()) {
    const copies = folders.map(({ folder, paths }) => (paths[0] === folder ? withDestination(request, folder) : paths));
    groups.push((await Promise.all(copies)).flat());
  }
  const taken = new Set(groups.flat());
  const lockFiles = request.ignored.filter((path) => LOCK_FILE.test(path));
  const listed = [...movable, ...lockFiles].filter((path) => !isUnder(path, taken));
  const plain = listed.filter((path) => !isEnvironment(source, path) || !isLink(statOf(onDisk(source, path)).mode));
  // Small files such as ".env" come first, so that a large folder does not take their room.
  const { files = [], folders = [] } = Object.groupBy(plain, (path) =>
    isFolder(statOf(onDisk(source, path)).mode) ? "folders" : "files",
  );
  return { required, optional: [files, ...groups, ...folders.map((folder) => [folder])], boundToCheckout };
}

/** Presets put one build folder for each configuration into a common one. */
function holdsConfiguredBuild(source: string, path: GitPath): boolean {
  if (nameOf(path) === "node_modules" || nameOf(path) === "vendor") return false;
  const isBuild = (folder: GitPath): boolean =>
    CONFIGURED_BUILD.some((name) => existsSync(onDisk(source, within(folder, name))));
  return [path, ...foldersIn(source, path)].some(isBuild);
}

/** The path from the top of the checkout, or `undefined` for a place outside it. */
function insideCheckout(source: string, place: string): GitPath | undefined {
  const path = toGitPath(relative(source, place));
  return isSafePath(path) ? path : undefined;
}

/** What is ignored of these paths: each as a whole, or else the ignored paths below it. */
export function ignoredAmong({ source, ignored }: IgnoredSource, paths: GitPath[]): GitPath[] {
  if (paths.length === 0) return [];
  const [all, wanted] = [new Set(ignored), new Set(paths)];
  return [
    ...paths.filter((path) => isUnder(path, all) && liesInFolders(source, path) && exists(onDisk(source, path))),
    ...ignored.filter((path) => isUnder(parentOf(path), wanted)),
  ];
}

/** A folder, or a link together with what it leads to. Nothing for a link that leaves the checkout. */
async function withDestination(request: Request, path: GitPath): Promise<GitPath[]> {
  const place = onDisk(request.source, path);
  if (!isLink(statOf(place).mode)) return [path];
  const real = await unlessGone(realpath(place));
  const destination = real && insideCheckout(request.source, real);
  return destination ? [path, ...ignoredAmong(request, [destination])] : [];
}

/** Git passes over a missing hooks folder in silence, and tools such as husky keep theirs ignored. */
async function ignoredHooks(request: Request): Promise<GitPath[]> {
  const setting = request.checkout.config.get("core.hookspath");
  const folder = setting && insideCheckout(request.source, resolve(request.source, setting));
  if (!folder) return [];
  const real = await unlessGone(realpath(onDisk(request.source, folder)));
  return ignoredAmong(request, [folder, (real && insideCheckout(request.source, real)) || folder]);
}

/** Git matches the rules, so that they mean what they would in an ignore file. */
async function listedInFile(request: Request): Promise<GitPath[]> {
  const file = join(request.source, INCLUDE_FILE);
  const text = isFolder(statOf(file).mode) ? undefined : await unlessGone(readFile(file, "utf8"));
  const rules = (text?.split(/[\r\n]/) ?? [])
    // Git would take an indent or a leading "./" for part of the name, and match nothing.
    .map((line) => line.replace(/^\s+|(?<!\\)\s+$/g, "").replace(/^(!?)\.\//, "$1/"))
    .filter((line) => line !== "" && !line.startsWith("#"));
  if (rules.length === 0) return [];
  if (rules.some((rule) => /[\0\ufffd]/.test(rule))) throw new EngineError({ reason: "not-utf8", file });
  const args = ["ls-files", "-z", "--others", "--ignored", "--directory", ...rules.map((rule) => `--exclude=${rule}`)];
  const { stdout } = await runGit(request.checkout, args, { signal: request.signal });
  const matched = nulFields(stdout).map((path) => path.replace(/\/$/, "") as GitPath);
  return outermost(ignoredAmong(request, matched.filter(isSafePath)));
}

/** Each of these paths once, without those that lie below another. */
export function outermost(paths: GitPath[]): GitPath[] {
  const all = new Set(paths);
  return [...all].filter((path) => !isUnder(parentOf(path), all)).sort();
}

/** The paths that an agent's patterns name, among the ignored ones and inside them. */
async function matchPatterns({ source: root, target, ignored }: Request, patterns: string[]): Promise<GitPath[]> {
  const matched = new Set<GitPath>();
  for (const written of patterns) {
    const pattern = written.replace(/^(\.\/)+|\/+$/g, "");
    const literal = toGitPath(pattern);
    const names = (path: GitPath): boolean =>
      path === literal || (GLOB.test(pattern) && matchesGlob(toText(path), pattern));
    // Each package of a workspace has its own.
    const asksFor = (path: GitPath): boolean => names(path) || (pattern === "node_modules" && nameOf(path) === pattern);
    // Under a rule such as "node_modules/*" the folder is not ignored, but all in it is, so the snapshot lacks it.
    const asksForAllOf = (folder: GitPath): boolean => asksFor(folder) && !exists(onDisk(target, folder));
    for (const path of ignored) {
      if (!asksFor(path) && !upwardsFrom(parentOf(path)).some(asksForAllOf)) continue;
      const isOwnEnvironment = nameOf(path) === ENVIRONMENT_SETTINGS && !exists(onDisk(target, parentOf(path)));
      matched.add(isOwnEnvironment ? parentOf(path) : path);
    }
    // A pattern such as "build/*.json" reaches into an ignored folder. One that starts with a wildcard does not.
    const parts = literal.split("/");
    const firstGlob = parts.findIndex((part) => GLOB.test(part));
    const start = parts.slice(0, firstGlob < 0 ? -1 : firstGlob).join("/") as GitPath;
    if (!isUnder(start, new Set(ignored)) || !isFolderIn(root, start)) continue;
    const enter = (folder: GitPath): boolean => {
      if (names(folder)) matched.add(folder);
      return !matched.has(folder) && (pattern.includes("**") || folder.split("/").length < parts.length);
    };
    for await (const { others } of walk(root, [start], { enter }))
      for (const path of others.filter(names)) matched.add(path);
  }
  return outermost([...matched]);
}
