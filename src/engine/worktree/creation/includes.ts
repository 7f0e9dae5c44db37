// Copies the ignored paths that an agent lists under `worktreeIncludes`, and the checkout's secrets, into a new worktree.
import {
  chmodSync,
  existsSync,
  lutimesSync,
  mkdirSync,
  readlinkSync,
  realpathSync,
  symlinkSync,
  unlinkSync,
} from "node:fs";
import { matchesGlob, relative, resolve } from "node:path";
import { setTimeout } from "node:timers/promises";
import { type GitPath, isUnder, nameOf, onDisk, parentOf, toGitPath, toText, upwardsFrom } from "../../git/git-path.ts";
import { packPaths } from "../../git/path-list.ts";
import { type Included, NOTHING_INCLUDED } from "../../results/worktree-record.ts";
import { forEachYielding, type OperationOptions } from "../../system/async.ts";
import { exists, isFolder, isLink, modeAt, statOf, TICK_MS } from "../../system/file-stats.ts";
import { copyAll, walk } from "../../working-copy/copy/copier.ts";
import { statAll } from "../../working-copy/scan/stats.ts";
import { isEnvironment } from "../work/installed.ts";

const DEPENDENCY_FOLDERS = new Set(["node_modules", ".venv", "venv", "vendor", "Pods"]);
const GLOB = /[*?[{]/;

/** The paths that the patterns name, among the ignored ones and inside them. */
async function findIncluded({ source: root, target, ignored, patterns }: IncludeRequest): Promise<GitPath[]> {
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
      matched.add(nameOf(path) === "pyvenv.cfg" ? parentOf(path) : path);
    }
    // A pattern such as "build/*.json" reaches into an ignored folder. One that starts with a wildcard does not.
    const parts = literal.split("/");
    const firstGlob = parts.findIndex((part) => GLOB.test(part));
    const start = parts.slice(0, firstGlob < 0 ? -1 : firstGlob).join("/") as GitPath;
    const throughFolders = upwardsFrom(start).every((folder) => isFolder(statOf(onDisk(root, folder)).mode));
    if (!isUnder(start, new Set(ignored)) || !throughFolders) continue;
    const enter = (folder: GitPath): boolean => {
      if (names(folder)) matched.add(folder);
      return !matched.has(folder) && (pattern.includes("**") || folder.split("/").length < parts.length);
    };
    for await (const { others } of walk(root, [start], { enter }))
      for (const path of others.filter(names)) matched.add(path);
  }
  return [...matched].filter((path) => !isUnder(parentOf(path), matched)).sort();
}

type IncludeRequest = { source: string; target: string; ignored: GitPath[]; patterns: string[]; secrets?: GitPath[] };

export async function copyIncludes(
  request: IncludeRequest,
  effort: OperationOptions,
): Promise<{ included: Included; skippedEnvironments: string[] }> {
  const { source, target, secrets = [] } = request;
  const skippedEnvironments: string[] = [];
  // A copied environment would import, and install into, the checkout's.
  const copyable = (path: GitPath): boolean => {
    const environment = isEnvironment(source, path);
    if (environment) skippedEnvironments.push(toText(path));
    return !environment;
  };
  const paths = (await findIncluded(request)).filter(copyable).concat(secrets);
  if (paths.length === 0) return { included: NOTHING_INCLUDED, skippedEnvironments };

  let all = paths;
  const folders = paths.filter((path) => isFolder(statOf(onDisk(source, path)).mode));
  for await (const found of walk(source, folders, { signal: effort.signal }))
    all = all.concat(found.folders, found.others);
  const environments = new Set(all.filter((path) => path.endsWith("/pyvenv.cfg")).map(parentOf));
  skippedEnvironments.push(...[...environments].map(toText));
  all = all.filter((path) => !isUnder(path, environments));

  const list = packPaths(all);
  const stats = await statAll(source, list, effort.signal);
  // A file may be private only by the folder that it lies in.
  for (const folder of new Set(secrets.flatMap((path) => [...upwardsFrom(parentOf(path))]))) {
    mkdirSync(onDisk(target, folder), { recursive: true });
    chmodSync(onDisk(target, folder), statOf(onDisk(source, folder)).mode | 0o700);
  }
  const from = Date.now() - TICK_MS;
  await copyAll({ source, target, list, stats, latestMs: from - 1 }, effort);
  await forEachYielding(
    all.entries(),
    ([row, path]) => isLink(modeAt(stats, row)) && aimLink(source, target, path, from - 1),
  );
  const until = Date.now() + 1;
  // From here on, a write has a later change time than any copy.
  await setTimeout(TICK_MS + 1);
  return { included: { paths, from, until }, skippedEnvironments };
}

/** An absolute link into the checkout would make the child run the user's code in place of its own. */
function aimLink(source: string, target: string, path: GitPath, mtimeMs: number): void {
  const link = onDisk(target, path);
  const destination = isLink(statOf(link).mode) ? readlinkSync(link) : "";
  if (!destination.startsWith("/")) return;
  const inside = [destination, existsSync(destination) ? realpathSync(destination) : destination]
    .map((spelling) => relative(source, spelling))
    .find((way) => way !== ".." && !way.startsWith("../"));
  if (inside === undefined) return;
  unlinkSync(link);
  symlinkSync(resolve(target, inside), link);
  lutimesSync(link, mtimeMs / 1000, mtimeMs / 1000);
}

/** The dependency folders that the checkout has and the worktree lacks. */
export function missingDependencies(target: string, ignored: GitPath[]): string[] {
  const folders = new Set(
    ignored.map((path) =>
      nameOf(path) === "pyvenv.cfg"
        ? parentOf(path)
        : upwardsFrom(path).find((above) => DEPENDENCY_FOLDERS.has(nameOf(above))),
    ),
  );
  return [...folders].flatMap((folder) => (folder && !exists(onDisk(target, folder)) ? toText(folder) : [])).sort();
}
