// Reads what all worktrees of a repository share: branches, tags, the stash, the settings, the hooks and the depth of
// the history.
import { readdir, readFile, readlink } from "node:fs/promises";
import { homedir } from "node:os";
import { isAbsolute, join } from "node:path";
import PQueue from "p-queue";
import { readConfigFile } from "../../git/config.ts";
import type { Repo } from "../../git/repo.ts";
import { gitLines, inGitDir } from "../../git/run.ts";
import { listStash } from "../../git/stash.ts";
import type { SharedKind } from "../../outcomes.ts";
import { forEachYielding } from "../../system/async.ts";
import { exists, isFile, isLink, stampOf, statOf } from "../../system/file-stats.ts";
import { unlessGone } from "../../system/files.ts";

/**
 * Everything of one kind, by name. A branch or a tag has its full ref name and its object. A stash entry has its commit
 * and its message, a setting its key and its values as JSON, and a hook its path and a `HookFile` as JSON.
 */
export type Items = ReadonlyMap<string, string>;

/** `bytes` has one character for each byte. A file that is too large to keep has only its size and time. */
export type HookFile = { link: string } | { mode: number; bytes: string } | { size: number; mtimeMs: number };

const LARGEST_HOOK_BYTES = 2 ** 20;

/** Names a file or a folder that a reading depends on. Call it before reading that. */
type DependsOn = (...paths: string[]) => void;

/** The latest reading of one kind. It is made again only when `stat` shows a change in what it depends on. */
class CachedItems {
  readonly #turns = new PQueue({ concurrency: 1 });
  #known: { stamps: [path: string, stamp: string][]; items: Items } | undefined;

  read(readAnew: (dependsOn: DependsOn) => Promise<Items>): Promise<Items> {
    return this.#turns.add(async () => {
      if (this.#known?.stamps.every(([path, stamp]) => stampOf(path) === stamp)) return this.#known.items;
      const stamps: [string, string][] = [];
      const items = await readAnew((...paths) => {
        for (const path of paths) stamps.push([path, stampOf(path)]);
      });
      this.#known = { stamps, items };
      return items;
    });
  }
}

/** The watches of one checkout read through one of these, so that they share its cache. */
export class SharedStateReader {
  /** The last value of each setting and hook before one that points into a child's worktree took its place. */
  readonly displaced = new Map<string, string | undefined>();
  readonly #cached = new Map<string, CachedItems>();

  /** Gives the very same map for as long as nothing of that kind has been written. */
  read(repo: Repo, kind: SharedKind): Promise<Items> {
    const key = [kind, repo.commonDir, kind === "hook" && repo.config.get("core.hookspath")].join("\0");
    const cached = this.#cached.get(key) ?? new CachedItems();
    this.#cached.set(key, cached);
    return cached.read((dependsOn) => READERS[kind](repo, dependsOn));
  }
}

const READERS: Record<SharedKind, (repo: Repo, dependsOn: DependsOn) => Promise<Items>> = {
  branch: (repo, dependsOn) => readRefs(repo, "refs/heads", dependsOn),
  tag: (repo, dependsOn) => readRefs(repo, "refs/tags", dependsOn),
  stash: readStash,
  setting: readSettings,
  hook: readHooks,
  shallow: readShallow,
};

/** Has one item if the repository is shallow. */
async function readShallow({ commonDir }: Repo, dependsOn: DependsOn): Promise<Items> {
  const file = join(commonDir, "shallow");
  dependsOn(file);
  return new Map(exists(file) ? [[file, ""]] : []);
}

async function readRefs({ commonDir }: Repo, prefix: string, dependsOn: DependsOn): Promise<Items> {
  dependsOn(join(commonDir, "packed-refs"), join(commonDir, "reftable/tables.list"));
  // Git renames each new value of a loose ref into place, so the ref's folder shows every change.
  const folders = [join(commonDir, prefix)];
  for (const folder of folders) {
    dependsOn(folder);
    const entries = (await unlessGone(readdir(folder, { withFileTypes: true }))) ?? [];
    for (const entry of entries) if (entry.isDirectory()) folders.push(join(folder, entry.name));
  }
  const lines = await gitLines(inGitDir(commonDir), [
    "for-each-ref",
    "--format=%(refname) %(objectname) %(symref)",
    prefix,
  ]);
  const refs = new Map<string, string>();
  await forEachYielding(lines, (line) => {
    const [name, id, target] = line.split(" ");
    if (!target) refs.set(name, id);
  });
  return refs;
}

async function readStash(repo: Repo, dependsOn: DependsOn): Promise<Items> {
  const { commonDir } = repo;
  dependsOn(...["refs/stash", "logs/refs/stash", "reftable/tables.list"].map((file) => join(commonDir, file)));
  const entries = await listStash({ ...repo, ...inGitDir(commonDir) });
  return new Map(entries.reverse().map(({ id, message }) => [id, message]));
}

export const configPath = ({ commonDir }: Repo): string => join(commonDir, "config");

async function readSettings(repo: Repo, dependsOn: DependsOn): Promise<Items> {
  dependsOn(configPath(repo));
  const byKey = Map.groupBy(await readConfigFile(configPath(repo)), ([key]) => key);
  return new Map(byKey.entries().map(([key, pairs]) => [key, JSON.stringify(pairs.map(([, value]) => value))]));
}

async function readHooks({ commonDir, config }: Repo, dependsOn: DependsOn): Promise<Items> {
  // A relative `core.hooksPath` names another folder in each worktree.
  const chosen = config.get("core.hookspath")?.replace(/^~(?=\/)/, homedir()) ?? "";
  const hooks = new Map<string, string>();
  for (const folder of new Set([join(commonDir, "hooks"), ...(isAbsolute(chosen) ? [chosen] : [])])) {
    dependsOn(folder);
    const names = (await unlessGone(readdir(folder))) ?? [];
    for (const path of names.filter((name) => !name.endsWith(".sample")).map((name) => join(folder, name))) {
      dependsOn(path);
      const hook = await unlessGone(readHook(path));
      if (hook) hooks.set(path, JSON.stringify(hook));
    }
  }
  return hooks;
}

async function readHook(path: string): Promise<HookFile | undefined> {
  const { mode, size, mtimeMs } = statOf(path);
  if (isLink(mode)) return { link: await readlink(path) };
  if (!isFile(mode)) return undefined;
  return size > LARGEST_HOOK_BYTES ? { size, mtimeMs } : { mode: mode & 0o777, bytes: await readFile(path, "latin1") };
}
