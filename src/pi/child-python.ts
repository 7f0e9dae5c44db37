// A Python that the worktree has no copy of, such as conda's, may have the checkout installed as editable.
// A worker keeps that Python, and `python/sitecustomize.py` makes it import the worktree's code.

import { existsSync } from "node:fs";
import { readdir, readFile } from "node:fs/promises";
import { homedir } from "node:os";
import { basename, delimiter, dirname, isAbsolute, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import type { WorktreePlace } from "../crew/child-port.ts";
import { shellWord } from "../text/lists.ts";

/** `folders` hold its packages and scripts. `copy` is its place in the worktree, if it lies in the checkout. */
export type UsersPython = { folders: string[]; copy?: string; isActivated: boolean };
type CopyOf = (path: string) => Promise<string | undefined>;

const STARTUP_FOLDER = fileURLToPath(new URL("../../src/pi/python", import.meta.url));
/** The files by which an editable install names its project, and an absolute path in one: a line, or a literal. */
const EDITABLE_FILE = /\.(pth|egg-link)$|^_.*editable.*\.py$/;
const NAMED_PATH = /^\/.*|(?<=')\/[^'\n]*|(?<=")\/[^"\n]*/gm;

async function pathsIn(folder: string, pattern = /./): Promise<string[]> {
  const names = await readdir(folder).catch(() => []);
  return names.filter((name) => pattern.test(name)).map((name) => join(folder, name));
}

async function flatMap<T, U>(items: T[], map: (item: T) => Promise<U[]>): Promise<U[]> {
  return (await Promise.all(items.map(map))).flat();
}

/** The installations that an entry of `PATH` leads to. The shims of pyenv, asdf and mise may start any of theirs. */
async function prefixesOf(entry: string): Promise<string[]> {
  const top = dirname(entry);
  if (basename(entry) === "shims")
    return flatMap([join(top, "versions"), join(top, "installs/python")], (folder) => pathsIn(folder));
  return basename(entry) === "bin" ? [top] : [];
}

/** Finds the activated Python and those that name the checkout. It starts none, so other projects wait for nothing. */
export async function findUsersPythons(copyOf: CopyOf): Promise<UsersPython[]> {
  const { PATH = "", VIRTUAL_ENV, PYTHONUSERBASE } = process.env;
  const prefixes = new Set([
    ...(await flatMap(PATH.split(delimiter).filter(isAbsolute), prefixesOf)),
    PYTHONUSERBASE || join(homedir(), ".local"),
    ...(await pathsIn(join(homedir(), "Library/Python"))),
  ]);
  return flatMap([...prefixes], async (prefix) => {
    const libraries = await pathsIn(join(prefix, "lib"), /^(python|pypy)[\d.]*t?$/);
    const sites = libraries.flatMap((library) => [join(library, "site-packages"), join(library, "dist-packages")]);
    const files = await flatMap(sites, (site) => pathsIn(site, EDITABLE_FILE));
    const named = await flatMap(files, async (file) => {
      const text = await readFile(file, "utf8").catch(() => "");
      return Promise.all((text.match(NAMED_PATH) ?? []).map((path) => copyOf(resolve(path))));
    });
    const copy = await copyOf(prefix);
    const isActivated = !copy && sites.length > 0 && !!VIRTUAL_ENV && resolve(VIRTUAL_ENV) === prefix;
    return isActivated || named.some(Boolean) ? [{ folders: [...sites, join(prefix, "bin")], copy, isActivated }] : [];
  });
}

/** The shell lines for one command. There are none unless the worker has to share a Python with the user. */
export function sharePythons({ path, checkout }: WorktreePlace, found: UsersPython[]): string[] {
  const shared = found.filter(({ copy }) => !copy || !existsSync(copy));
  if (shared.length === 0) return [];
  const folders = shared.flatMap(({ folders }) => folders).join(delimiter);
  return [
    `export PYTHONPATH=${shellWord(STARTUP_FOLDER)}"\${PYTHONPATH:+:$PYTHONPATH}"`,
    `export PI_CREWS_PYTHON_CHECKOUT=${shellWord(checkout)} PI_CREWS_PYTHON_WORKTREE=${shellWord(path)}`,
    `export PI_CREWS_PYTHON_FOLDERS=${shellWord(folders)}`,
    // Poetry, uv and maturin would install into the environment that this names. Its `PATH` entry stays.
    ...(shared.some(({ isActivated }) => isActivated) ? ["unset VIRTUAL_ENV"] : []),
  ];
}
