// Turns changes between trees into files. Git writes them into a folder of ours, with its filters and line-ending
// rules. In place, it would overwrite ignored files, change every line ending and reset permissions.
import { chmodSync, createReadStream, symlinkSync, unlinkSync } from "node:fs";
import { copyFile, mkdir, writeFile } from "node:fs/promises";
import { checkOutEntries, type FilterOptions } from "../../git/filters.ts";
import { bytesOf, type GitPath, nameOf, onDisk, parentOf, TOP, toGitPath, within } from "../../git/git-path.ts";
import { type Change, type Entry, MODE, sameEntry } from "../../git/objects.ts";
import type { Repo } from "../../git/repo.ts";
import { forEachYielding } from "../../system/async.ts";
import { ABSENT, isFile, isLink, statOf } from "../../system/file-stats.ts";
import { withScratch } from "../../system/files.ts";
import { type DiskCheck, folderAt } from "./disk-check.ts";
import { LARGEST_TEXT_BYTES, readBytes } from "./file-io.ts";
import { keepLineEndings } from "./line-endings.ts";
import { type Edit, foldersAbove, lookAt, permissionsOf, type Update } from "./write.ts";

const ATTRIBUTES = ".gitattributes";

/** Writes the new files under `folder`, exactly as they will lie in the working tree, and plans their way there. */
export async function materialize(
  repo: Repo,
  diskCheck: DiskCheck,
  folder: string,
  options: FilterOptions,
): Promise<Update> {
  const { changes, seen, collisions, bytes } = diskCheck;
  const fromBlobs = changes.filter(({ path }) => !bytes.contents.has(path));
  await checkOutUnderNewRules(repo, fromBlobs, folder, options);
  await writeBytes(repo, diskCheck, folder);
  const edited = changes.filter(
    ({ path, after }) => after && isFile(seen.get(path)?.mode ?? 0) && isFile(statOf(onDisk(folder, path)).mode),
  );
  const merged = edited.filter(({ path, before, after }) => !bytes.contents.has(path) && !sameEntry(before, after));
  if (!bytes.exact) await restoreLineEndings(repo, merged, folder, options);
  await forEachYielding(edited, ({ path, before, after }) =>
    chmodSync(onDisk(folder, path), permissionsAfter(seen.get(path)?.mode ?? 0, before, after)),
  );

  const edits = changes.map(
    ({ path, after }): Edit => ({ path, seen: seen.get(path) ?? ABSENT, source: after && onDisk(folder, path) }),
  );
  // Like git, leave no empty folder behind, except the current one and those above it.
  const current = foldersAbove(toGitPath(`${repo.subfolder}.`));
  const needed = new Set([...current, ...edits.flatMap(({ path, source }) => (source ? foldersAbove(path) : []))]);
  const emptied = new Set(edits.flatMap(({ path, source }) => (source ? [] : foldersAbove(path)))).difference(needed);
  const oldFolders = [...collisions.displaced, ...emptied.values().map((path) => folderAt(repo.top, path))];
  return { edits, oldFolders, newFolders: collisions.missing };
}

async function writeBytes(repo: Repo, { changes, bytes }: DiskCheck, folder: string): Promise<void> {
  const { contents, modes, links } = bytes;
  if (contents.size + modes.length + links.length === 0) return;
  const changeAt = new Map(changes.map((change) => [change.path, change]));
  for (const [path, content] of contents) {
    const [file, mode] = [onDisk(folder, path), changeAt.get(path)?.after?.mode === MODE.executable ? 0o777 : 0o666];
    await mkdir(onDisk(folder, parentOf(path)), { recursive: true });
    // A plain copy would have the permissions of its source in place of git's.
    await writeFile(file, "text" in content ? bytesOf(content.text) : createReadStream(content.copy), { mode });
  }
  await forEachYielding(modes, ({ path, mode }) => {
    const given = changeAt.has(path) ? statOf(onDisk(folder, path)).mode : 0;
    if (isFile(given)) chmodSync(onDisk(folder, path), given & mode);
  });
  await forEachYielding(links, ({ path, id, target }) => {
    const link = onDisk(folder, path);
    if (changeAt.get(path)?.after?.id !== id || !isLink(statOf(link).mode)) return;
    unlinkSync(link);
    symlinkSync(bytesOf(toGitPath(repo.top) + target), link);
  });
}

/** Gives edited files the line endings that they have on disk. One that is too large to read as text keeps git's. */
async function restoreLineEndings(repo: Repo, edited: Change[], folder: string, options: FilterOptions): Promise<void> {
  const read = async (root: string, path: GitPath) => (await readBytes(onDisk(root, path))).toString("latin1");
  const withCrlf: Change[] = [];
  await forEachYielding(edited, async (change) => {
    const [own, next] = [repo.top, folder].map((root) => onDisk(root, change.path));
    if ([own, next].some((file) => statOf(file).size > LARGEST_TEXT_BYTES)) return;
    if ((await readBytes(own)).includes("\r\n") || (await readBytes(next)).includes("\r\n")) withCrlf.push(change);
  });
  if (withCrlf.length === 0) return;
  await withScratch(async (old) => {
    await checkOutBefore(repo, withCrlf, old, options);
    for (const { path } of withCrlf) {
      const [onDiskNow, before, after] = await Promise.all([repo.top, old, folder].map((root) => read(root, path)));
      await writeFile(onDisk(folder, path), keepLineEndings(onDiskNow, before, after), "latin1");
    }
  });
}

/** The file's own permissions, with the executable bits changed only if the change asks for it. */
function permissionsAfter(mode: number, before: Entry | undefined, after: Entry | undefined): number {
  const own = permissionsOf(mode);
  if (before?.mode === after?.mode) return own;
  return after?.mode === MODE.executable ? own | ((own & 0o444) >> 2) : own & ~0o111;
}

const entriesOn = (side: "before" | "after", changes: Change[]): Map<GitPath, Entry> =>
  new Map(changes.flatMap((change) => (change[side] ? [[change.path, change[side]]] : [])));

/**
 * Writes the new side of some changes under `prefix`, by the attributes that will hold afterwards. Git prefers an
 * attributes file on disk to the one in the index, so if one changes, git runs in a folder without the old one.
 */
export async function checkOutUnderNewRules(repo: Repo, changes: Change[], prefix: string, options: FilterOptions) {
  const entries = entriesOn("after", changes);
  const outdated = new Set(
    changes.flatMap(({ path, before }) => (before && nameOf(path) === ATTRIBUTES ? [path] : [])),
  );
  if (outdated.size === 0) return checkOutEntries(repo, entries, { ...options, prefix });
  return withScratch(async (top) => {
    for (const folder of new Set([TOP, ...entries.keys().flatMap(foldersAbove)])) {
      const rules = within(folder, ATTRIBUTES);
      if (outdated.has(rules) || !isFile(lookAt(repo.top, rules).mode)) continue;
      await mkdir(onDisk(top, parentOf(rules)), { recursive: true });
      await copyFile(onDisk(repo.top, rules), onDisk(top, rules));
    }
    const absentRules = new Map(options.absentRules.entries().filter(([path]) => !outdated.has(path)));
    await checkOutEntries({ ...repo, top }, entries, { ...options, absentRules, prefix });
  });
}

/** Writes the old side of some changes under `prefix`. */
export function checkOutBefore(repo: Repo, changes: Change[], prefix: string, options: FilterOptions): Promise<void> {
  return checkOutEntries(repo, entriesOn("before", changes), { ...options, prefix });
}
