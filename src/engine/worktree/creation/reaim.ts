// Installers write the checkout's absolute path into scripts and links. Left there, it would have a worktree run the
// user's code and install into the user's folders.
import {
  existsSync,
  lutimesSync,
  readFileSync,
  readlinkSync,
  realpathSync,
  symlinkSync,
  unlinkSync,
  writeFileSync,
} from "node:fs";
import { posix } from "node:path";
import {
  bytesOf,
  type GitPath,
  isSafePath,
  nameOf,
  onDisk,
  parentOf,
  toGitPath,
  upwardsFrom,
  within,
} from "../../git/git-path.ts";
import { forEachYielding } from "../../system/async.ts";
import { type FileStat, isFile, statOf } from "../../system/file-stats.ts";
import { entriesIn } from "../../system/folder-entries.ts";
import { ENVIRONMENT_SETTINGS, isEnvironment } from "../work/installed.ts";
import type { IgnoredSource } from "./dependency-folders.ts";
import { type Move, movePaths, type Syntax } from "./path-spellings.ts";

type Tops = { source: string; target: string };

/** The files of an environment that can name a place, by their path in it. The first match counts. */
const ENVIRONMENT_FILES: [RegExp, Syntax][] = [
  [/^pyvenv\.cfg$|\/site-packages\/[^/]+\.(pth|egg-link)$/, "plain"],
  [/^bin\/[^/]+$/, "script"],
  // The import hooks of editable installs, as setuptools, hatch, meson and scikit-build name them.
  [/\/site-packages\/(_[^/]*|[^/]*editable[^/]*)\.py$|^share\/jupyter\/kernels\/[^/]+\/kernel\.json$/, "literals"],
  [/\.dist-info\/direct_url\.json$/, "url"],
];
const PACKAGE_FILES: [RegExp, Syntax][] = [
  [/(^|\/)(node_modules\/\.bin|vendor\/bin)\/[^/]+$/, "script"],
  [/(^|\/)node_modules\/\.(modules\.yaml|pnpm-workspace-state[^/]*\.json)$/, "literals"],
];
/** A larger file in a folder of scripts is a compiled program. */
const LARGEST_SCRIPT_BYTES = 2 ** 20;
/** The lines of `pyvenv.cfg` and the links that name the Python which an environment was made from. */
const INTERPRETER_SETTING = /^(home|executable|base-[\w-]+) *= *(.*)$/gm;
const INTERPRETER_LINK = /(^|\/)bin\/(python|pypy)[\d.]*t?$/;

/** The copies to look at, by their paths in the worktree. */
export type Aimable = { files: GitPath[]; links: GitPath[] };

/** Aims these copies at the worktree. Each keeps its modification time, and a second call changes nothing. */
export async function reaim(tops: Tops, { files, links }: Aimable, signal?: AbortSignal): Promise<void> {
  const [source, target] = [toGitPath(tops.source), toGitPath(tops.target)];
  const environments = new Map<GitPath, Move[]>();
  /** The moves for the files of an environment, or `undefined` for another folder. */
  const movesIn = (folder: GitPath): Move[] | undefined => {
    if (!environments.has(folder) && isEnvironment(tops.target, folder))
      environments.set(folder, environmentMoves(tops, folder));
    return environments.get(folder);
  };
  const aimFile = (path: GitPath): void => {
    if (!MAY_NAME_A_PLACE.test(path)) return;
    const packaged = PACKAGE_FILES.find(([pattern]) => pattern.test(path));
    if (packaged) return void rewrite(tops, path, packaged[1], [{ from: source, to: target }]);
    const folder = upwardsFrom(parentOf(path)).find(movesIn);
    const found = folder && ENVIRONMENT_FILES.find(([pattern]) => pattern.test(path.slice(folder.length + 1)));
    if (found) rewrite(tops, path, found[1], movesIn(folder) as Move[]);
  };
  await forEachYielding(files, aimFile, signal);
  await forEachYielding(links, (path) => aimLink(tops, path), signal);
}

/** A quick first test, which rules out nearly all of a dependency folder's files. */
const MAY_NAME_A_PLACE =
  /(\/(\.?bin|site-packages)\/[^/]+|node_modules\/\.[^/]+|\/(pyvenv\.cfg|kernel\.json|direct_url\.json))$/;

function readText(root: string, path: GitPath): { text: string; stat: FileStat } | undefined {
  const stat = statOf(onDisk(root, path));
  if (!isFile(stat.mode) || stat.size > LARGEST_SCRIPT_BYTES) return undefined;
  const text = readFileSync(onDisk(root, path), "latin1");
  return text.includes("\0") ? undefined : { text, stat };
}

function realPath(path: string): string | undefined {
  return existsSync(bytesOf(path)) ? realpathSync.native(bytesOf(path), "latin1") : undefined;
}

/** An environment may have been made under another path: through a link, or before its project was moved or copied. */
function environmentMoves(tops: Tops, folder: GitPath): Move[] {
  const [source, target] = [toGitPath(tops.source), toGitPath(tops.target)];
  const activate = readText(tops.source, within(folder, "bin/activate"))?.text ?? "";
  const [, , madeAt] = /^\s*(?:export )?VIRTUAL_ENV=(["']?)(\/.*)\1$/m.exec(activate) ?? [];
  const moves: Move[] = [{ from: source, to: target }];
  if (!madeAt) return moves;
  const top = madeAt.slice(0, -folder.length - 1);
  return [...moves, realPath(top) === source ? { from: top, to: target } : { from: madeAt, to: `${target}/${folder}` }];
}

function rewrite({ target }: Tops, path: GitPath, syntax: Syntax, moves: Move[]): void {
  const { text, stat } = readText(target, path) ?? {};
  if (text === undefined || !stat) return;
  let aimed = movePaths(text, syntax, moves);
  if (nameOf(path) === ENVIRONMENT_SETTINGS) {
    // A Python that lies in the checkout is ignored there, and the worktree may lack it.
    const before = [...text.matchAll(INTERPRETER_SETTING)];
    aimed = aimed.replace(INTERPRETER_SETTING, (line, key, place) =>
      realPath(place) ? line : (before.find((old) => old[1] === key)?.[0] ?? line),
    );
  }
  if (aimed === text) return;
  replace(onDisk(target, path), stat, (file) => writeFileSync(file, bytesOf(aimed), { mode: stat.mode }));
  if (!path.endsWith(".py")) return;
  // Python would take the compiled old text for current, if the size happens to be the same.
  const cache = within(parentOf(path), "__pycache__");
  for (const { name } of entriesIn(onDisk(target, cache)) ?? [])
    if (name.startsWith(nameOf(path).slice(0, -"py".length))) unlinkSync(onDisk(target, within(cache, name)));
}

/** Writes a file or link anew, since it may be read-only. */
function replace(file: string | Buffer, { mtimeMs }: FileStat, write: (file: string | Buffer) => void): void {
  unlinkSync(file);
  write(file);
  lutimesSync(file, mtimeMs / 1000, mtimeMs / 1000);
}

/** A link into the checkout is aimed at the worktree. A relative one that leaves the checkout keeps its destination. */
function aimLink(tops: Tops, path: GitPath): void {
  const [source, target] = [toGitPath(tops.source), toGitPath(tops.target)];
  const link = onDisk(tops.target, path);
  const written = readlinkSync(link, "latin1");
  const isBelow = (top: string, place: string): boolean => `${place}/`.startsWith(`${top}/`);
  if (written.startsWith("/") ? isBelow(target, written) : !isBelow("..", posix.join(parentOf(path), written))) return;
  const place = posix.resolve(source, parentOf(path), written);
  const inside = [place, realPath(place)].find((spelling) => spelling && isBelow(source, spelling));
  const moved = inside && target + inside.slice(source.length);
  const aimed = moved && (!INTERPRETER_LINK.test(path) || realPath(moved)) ? moved : place;
  if (aimed !== posix.resolve("/", written) || !written.startsWith("/"))
    replace(link, statOf(link), (file) => symlinkSync(bytesOf(aimed), file));
}

/** What a build writes among a package's sources: the module with its version, and compiled extensions. */
const BUILT_MODULE = /(^|\/)(_*version_*\.py|[^/]+\.(abi3|cpython-[^./]+|pypy[^./]+)\.so)$/;

/** What editable installs keep outside their environment. `files` are the copied ones. */
export function editableParts(request: IgnoredSource, files: GitPath[]): GitPath[] {
  const marksEditable = (path: GitPath): boolean =>
    path.endsWith(".egg-link") ||
    (path.endsWith("/direct_url.json") && /"editable": *true/.test(readText(request.target, path)?.text ?? ""));
  const modules = files.some(marksEditable) ? request.ignored.filter((path) => BUILT_MODULE.test(path)) : [];
  return [...modules, ...setuptoolsParts(request, files)];
}

/** The metadata, or a tree of links. */
function setuptoolsParts({ source, target }: Tops, files: GitPath[]): GitPath[] {
  const top = `${toGitPath(source)}/`;
  return files
    .filter((path) => /\/site-packages\/(__editable__[^/]+\.pth|[^/]+\.egg-link)$/.test(path))
    .flatMap((path) => {
      const place = `${readText(target, path)?.text.split("\n")[0]}/`;
      if (!place.startsWith(top)) return [];
      const folder = place.slice(top.length, -1) as GitPath;
      if (nameOf(folder).startsWith("__editable__")) return [folder];
      const names = entriesIn(onDisk(source, folder))?.map(({ name }) => name) ?? [];
      return names.filter((name) => name.endsWith(".egg-info")).map((name) => within(folder, name));
    })
    .filter(isSafePath);
}
