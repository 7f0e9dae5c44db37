// A project may reach a folder beside its checkout by `../`. A link beside the worktree makes the same path work there.
import { existsSync, readdirSync, readFileSync, readlinkSync, realpathSync, symlinkSync } from "node:fs";
import { basename, dirname, join, relative, resolve } from "node:path";
import type { Repo } from "../../git/repo.ts";
import { exists, isLink, statOf, unlessUnreadable } from "../../system/file-stats.ts";

const MANIFEST = new RegExp(
  `^(${[
    String.raw`package\.json|pnpm-workspace\.yaml|[jt]sconfig.*\.json|deno\.jsonc?`,
    String.raw`Cargo\.toml|go\.(mod|work)|pyproject\.toml|requirements.*\.(txt|in)|Pipfile|environment\.ya?ml`,
    String.raw`Gemfile|composer\.json|mix\.exs|pubspec\.yaml|Package\.swift|Podfile|cabal\.project|stack\.yaml`,
    String.raw`pom\.xml|(settings|build)\.gradle(\.kts)?|build\.sbt|deps\.edn|.*\.(sln|[cf]sproj)`,
    String.raw`CMakeLists\.txt|(GNU)?Makefile|build\.zig\.zon|MODULE\.bazel|(docker-)?compose.*\.ya?ml`,
  ].join("|")})$`,
  "i",
);

/** A path that begins by going up, as far as its first name: in quotes, where that may hold spaces, or bare. */
const UPWARD_PATH =
  /(?<=["'])(\.\.[/\\]+)+[^/\\"'\n]+(?=[/\\"'])|(?<!\.\.?[/\\]|\.)(\.\.[/\\]+)+[^/\\\s"'`<>(){}[\],;:#]+/g;

/** What cannot be read names nothing: the worktree is made all the same. */
const orNothing = <T>(read: () => T[]): T[] => unlessUnreadable(read) ?? [];

function pathsInManifests(folder: string): string[] {
  return orNothing(() => readdirSync(folder, { withFileTypes: true }))
    .filter((entry) => entry.isFile() && MANIFEST.test(entry.name))
    .flatMap(({ name }) => orNothing(() => readFileSync(join(folder, name), "utf8").match(UPWARD_PATH) ?? []))
    .map((path) => resolve(folder, path.replaceAll("\\", "/")));
}

const pathInLink = (link: string): string[] =>
  orNothing(() => [readlinkSync(link)]).flatMap((target) =>
    target.startsWith("/") ? [] : resolve(dirname(link), target),
  );

/** `names` lie beside the checkout, or would. `beyond` are paths from its top that lead further up, where no link can go. */
export type Siblings = { names: string[]; beyond: string[] };

/** What the manifests at the top and in the starting folder reach, and these links in the checkout. */
export function findSiblings({ top, subfolder }: Repo, links: string[] = []): Siblings {
  const parent = dirname(top);
  const nameOf = (path: string): string => relative(parent, path).split("/")[0];
  const isSibling = (name: string): boolean => !["", "..", basename(top)].includes(name);
  const reached = [
    ...[...new Set([top, resolve(top, subfolder)])].flatMap(pathsInManifests),
    ...links.flatMap((link) => pathInLink(join(top, link))),
  ];
  const names = new Set(reached.map(nameOf).filter(isSibling));
  // Cargo and npm resolve `..` without following links, so a sibling's own siblings must be there too.
  for (const name of names)
    for (const next of pathsInManifests(join(parent, name)).map(nameOf)) if (isSibling(next)) names.add(next);
  const beyond = reached.filter((path) => nameOf(path) === ".." && existsSync(path));
  return { names: [...names], beyond: [...new Set(beyond.map((path) => relative(top, path)))] };
}

function leadsToSibling(top: string, path: string): boolean {
  const sibling = join(dirname(top), basename(path));
  return existsSync(path) && existsSync(sibling) && realpathSync(path) === realpathSync(sibling);
}

/** Whether `../<name>` from a worktree in `root` would lead to something else than it does from the checkout. */
export const misleads = (top: string, root: string, { names }: Siblings): boolean =>
  names.map((name) => join(root, name)).some((path) => exists(path) && !leadsToSibling(top, path));

/** The needless `/./` in its target tells a link that was made here from one of the user's. */
export const isSiblingLink = (path: string): boolean =>
  isLink(statOf(path).mode) && readlinkSync(path).endsWith(`/./${basename(path)}`);

/** Makes the links in `root`. Gives the paths that work from the checkout and not from a worktree there. */
export function linkSiblings(top: string, root: string, { names, beyond }: Siblings): string[] {
  const parent = dirname(top);
  // A relative link survives a move of the folder around both.
  const way = dirname(root) === parent ? ".." : parent;
  const failed = names.filter((name) => {
    if (!existsSync(join(parent, name))) return false;
    try {
      symlinkSync(`${way}/./${name}`, join(root, name));
      return false;
    } catch {
      return !leadsToSibling(top, join(root, name));
    }
  });
  return [...failed.map((name) => `../${name}`), ...beyond];
}
