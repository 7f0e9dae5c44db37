// Makes a repository that has another's objects, refs and settings, and depends on it for nothing afterwards.
// `git clone --local` would drop the settings, and of a shallow repository every object that no ref holds.
import { linkSync, mkdirSync, readdirSync } from "node:fs";
import { copyFile, cp, mkdir, writeFile } from "node:fs/promises";
import { dirname, join, relative, resolve } from "node:path";
import { forEachYielding } from "../system/async.ts";
import { exists, isGone } from "../system/file-stats.ts";
import { readTextIfPresent, unlessGone, writeWhole } from "../system/files.ts";
import { isOn, writeSetting } from "./config.ts";
import { bytesOf, type GitPath, onDisk } from "./git-path.ts";
import type { CommitId, ObjectId } from "./objects.ts";
import { positionOf } from "./position.ts";
import type { Repo } from "./repo.ts";
import { asLines, runGit } from "./run.ts";

const COPIED_REFS = ["refs/heads", "refs/tags", "refs/remotes", "refs/notes", "refs/replace"];

type Place = { top: string; gitDir: string };

/** Has a working tree and its git directory name each other, by relative paths as `git submodule` does. */
export async function connect({ top, gitDir }: Place): Promise<void> {
  await writeSetting(join(gitDir, "config"), "core.worktree", [relative(gitDir, top)]);
  await writeFile(join(top, ".git"), `gitdir: ${relative(top, gitDir)}\n`);
}

/** Makes a git directory with the settings, rules, hooks and keys of `source`. `copyHistory` gives it the rest. */
export async function initLike(source: Repo, { gitDir }: Place): Promise<void> {
  for (const folder of ["objects", "refs"]) await mkdir(join(gitDir, folder), { recursive: true });
  const files = [
    ...["config", "info/exclude", "info/attributes", "hooks"].map((name) => [source.commonDir, name]),
    ...["config.worktree", "info/sparse-checkout", "git-crypt"].map((name) => [source.gitDir, name]),
  ];
  for (const [folder, name] of files.filter((parts) => exists(join(...parts))))
    await unlessGone(cp(join(folder, name), join(gitDir, name), { recursive: true, dereference: true }));
  const [config, own] = [join(gitDir, "config"), join(gitDir, "config.worktree")];
  if (exists(own)) await writeSetting(own, "core.worktree", []);
  if (source.config.has("extensions.refstorage")) await writeSetting(config, "extensions.refStorage", []);
  // Only the reflog names a commit that was reset away.
  if (!isOn(source.config, "core.logallrefupdates", true))
    await writeSetting(config, "core.logAllRefUpdates", ["true"]);
}

/** Gives `gitDir` the objects and refs of `source`, and gives what those refs name. A loose ref of its own prevails. */
export async function copyHistory(source: Repo, gitDir: string, signal?: AbortSignal): Promise<ObjectId[]> {
  // The refs are read first, so that none names an object that came too late.
  const args = ["for-each-ref", "--format=%(objectname) %(refname) %(symref)", ...COPIED_REFS];
  const lines = (await runGit(source, args, { signal })).stdout.toString("latin1").split("\n").slice(0, -1);
  await linkObjects(source, gitDir, signal);
  const refs = lines.map((line) => line.split(" "));
  const packed = refs.flatMap(([id, name, target]) => (target ? [] : `${id} ${name}`));
  await writeWhole(join(gitDir, "packed-refs"), (draft) => draft.writeFile(bytesOf(asLines(packed))));
  for (const [, name, target] of refs.filter(([, , target]) => target)) {
    await mkdir(onDisk(gitDir, dirname(name) as GitPath), { recursive: true });
    await writeFile(onDisk(gitDir, name as GitPath), bytesOf(`ref: ${target}\n`));
  }
  return [...new Set(refs.map(([id]) => id))];
}

/** Puts `HEAD` on the commit and the branch of `source`. */
export async function copyHead(source: Repo, { top, gitDir }: Place): Promise<void> {
  const { branch, operations } = await positionOf(source);
  const head = source.head as CommitId;
  const attached = branch !== undefined && operations.length === 0;
  await writeFile(join(gitDir, "HEAD"), attached ? `ref: refs/heads/${branch}\n` : `${head}\n`);
  if (attached) await runGit({ top, gitDir }, ["update-ref", "-m", "pi-crews: as in the checkout", "HEAD", head]);
}

/**
 * Git never writes into an object's file, so a hard link is as good as a copy and takes no space. Unlike an object that
 * is borrowed through `alternates`, it outlives a `git gc` in the source.
 */
export async function linkObjects({ commonDir }: Repo, gitDir: string, signal?: AbortSignal): Promise<void> {
  const objects = join(commonDir, "objects");
  // A `git gc` meanwhile moves objects into a new pack. The packs come last, and a file that went means another round.
  for (let moved = true; moved; ) {
    moved = false;
    const loose = readdirSync(objects).filter((name) => /^[0-9a-f]{2}$/.test(name));
    for (const folder of ["lfs/objects", ...loose.map((name) => `objects/${name}`), "objects/pack"]) {
      if (!exists(join(commonDir, folder))) continue;
      await linkFiles(join(commonDir, folder), join(gitDir, folder), signal).catch((error) => {
        if (!isGone(error) || !exists(gitDir)) throw error;
        moved = true;
      });
    }
  }
  const borrowed = (await readTextIfPresent(join(objects, "info", "alternates")))?.match(/^[^#\n].*/gm);
  if (borrowed)
    await writeWhole(
      join(gitDir, "objects", "info", "alternates"),
      asLines(borrowed.map((to) => resolve(objects, to))),
    );
  const shallow = await readTextIfPresent(join(commonDir, "shallow"));
  const ours = (await readTextIfPresent(join(gitDir, "shallow"))) ?? "";
  if (shallow) await writeWhole(join(gitDir, "shallow"), asLines([...new Set((ours + shallow).match(/\w+/g))]));
}

/** Git's unfinished files, and an index of packs that would go out of date. */
const NOT_LINKED = /^(\.?tmp[-_]|multi-pack-index)/;

async function linkFiles(from: string, to: string, signal?: AbortSignal): Promise<void> {
  const entries = readdirSync(from, { withFileTypes: true }).filter(({ name }) => !NOT_LINKED.test(name));
  mkdirSync(to, { recursive: true });
  const link = (entry: (typeof entries)[number]): Promise<void> | undefined => {
    const [source, target] = [join(from, entry.name), join(to, entry.name)];
    if (entry.isDirectory()) return linkFiles(source, target, signal);
    try {
      linkSync(source, target);
    } catch (error) {
      // Another disk, another owner, or a file system without links.
      if ((error as NodeJS.ErrnoException).code !== "EEXIST") return copyFile(source, target);
    }
    return undefined;
  };
  await forEachYielding(entries, link, signal);
}
