// Finds the files that a child wrote and that git would not give back byte for byte: a filter or a line-ending rule
// changes them, or their blob is only a pointer.

import { join } from "node:path";
import * as v from "valibot";
import { entryAt } from "../../git/entry-table.ts";
import { type Conversion, checkOutEntries, readConversions } from "../../git/filters.ts";
import { type GitPath, onDisk } from "../../git/git-path.ts";
import { type Entry, MODE } from "../../git/objects.ts";
import { PathReader } from "../../git/path-list.ts";
import type { Repo } from "../../git/repo.ts";
import { count, objectId, safePath } from "../../git/schemas.ts";
import { forEachYielding } from "../../system/async.ts";
import { ABSENT, ctimeAt, type FileStat, ROW, statAt, statOf } from "../../system/file-stats.ts";
import { digestOf, withScratch } from "../../system/files.ts";
import type { HashedScan } from "../scan/hash-changes.ts";
import type { ScanResult } from "../scan/scan.ts";
import { seenAt } from "../scan/stat-diff.ts";
import { readText, sameContent, versionAt } from "./file-io.ts";
import { startingFolder } from "./starting-bytes.ts";

/** `id` is the blob that git makes of the bytes, and `digest` their SHA-256. A `pointer` blob only names them. */
const unstored = v.object({
  path: safePath,
  id: objectId,
  digest: v.string(),
  pointer: v.boolean(),
  /** The spans of lines that the worktree did not begin with. Unset where its first bytes are not known. */
  written: v.optional(v.array(v.tuple([count, count]))),
});
export type Unstored = v.InferOutput<typeof unstored>;

export const isFileEntry = (entry: Entry | undefined): entry is Entry =>
  entry?.mode === MODE.file || entry?.mode === MODE.executable;

/** Looks up what git makes of the file at a path. */
export function entryOnDisk({ scanned, edits }: HashedScan): (path: GitPath) => Entry | undefined {
  const { table } = scanned.cache;
  const paths = new PathReader(table);
  return (path) => {
    if (edits.has(path)) return edits.get(path)?.entry;
    const row = paths.find(path);
    return row < 0 ? undefined : entryAt(table, row);
  };
}

/** Looks up a path's stat data as the scan saw it. */
export function statOnDisk({ tracked, layout, untrackedStats }: ScanResult): (path: GitPath) => FileStat {
  const [indexed, untracked] = [new PathReader(tracked.list), new PathReader(layout.untracked)];
  return (path) => {
    const [row, otherRow] = [indexed.find(path), untracked.find(path)];
    if (otherRow >= 0) return statAt(untrackedStats, otherRow);
    return row < 0 ? ABSENT : seenAt(tracked, row);
  };
}

/** Only a submodule has `registeredAt` on record. Git's entry for a worktree tells it. */
type FillTimes = { filledAt?: number; registeredAt?: number };

const mtimeAt = (rows: Float64Array, row: number): number => rows[row * ROW + 2];

/**
 * The tracked files that may no longer be the copies which the worktree began with. The index alone cannot tell, since
 * `git status` renews its stat data, and neither can `filledAt`, which a refresh renews. But every copy has a
 * modification time from before the worktree was registered.
 */
export function writtenFiles({ repo, tracked }: ScanResult, times: FillTimes): GitPath[] {
  const { filledAt = Infinity, registeredAt = statOf(join(repo.gitDir, "commondir")).mtimeMs } = times;
  const { list, slots, stats } = tracked;
  const paths = new PathReader(list);
  const written: GitPath[] = [];
  for (let row = 0; row < list.count; row++)
    if (slots[row] !== 0 || ctimeAt(stats, row) > filledAt || mtimeAt(stats, row) >= registeredAt)
      written.push(paths.at(row));
  return written;
}

/** Git fills in `$Id$` anew at each checkout, so an id there is nobody's work. */
export const withoutIds = (text: string): string => text.replace(/\$Id: [0-9a-f]{40,64} \$/g, () => "$Id$");

/** `copies` has the digests of the files that look written, but only hold bytes of the user's. */
export type Findings = { files: Unstored[]; copies: string[] };

type Options = {
  /** What earlier results found. It stays true when the checkout's files change. */
  earlier?: Findings;
  /** Files whose blob may not be stored. */
  skipped?: ReadonlySet<GitPath>;
  signal?: AbortSignal;
};

/** A file in which git sees no change is no work if it has the bytes that it began with, or those of the checkout. */
export async function findUnstored(
  { checkout, record }: { checkout: Repo; record: FillTimes },
  found: HashedScan,
  options: Options,
): Promise<Findings> {
  const { earlier, skipped, signal } = options;
  const [known, knownCopies] = [new Set(earlier?.files.map(({ path }) => path)), new Set(earlier?.copies)];
  const { scanned, changes, withheld } = found;
  const { repo, cache } = scanned;
  const changed = new Map(changes.map((change) => [change.path, change]));
  const written = [...new Set([...changed.keys(), ...writtenFiles(scanned, record), ...known])];
  const conversions = await readConversions(repo, written, { ...cache, signal });
  const entryOf = entryOnDisk(found);
  const pointers = new Map<GitPath, Entry>();
  const others = new Map<GitPath, Entry>();
  await forEachYielding(conversions, ([path, { pointer, lossy, endings }]) => {
    const entry = entryOf(path);
    if (withheld.has(path) || skipped?.has(path) || !isFileEntry(entry) || !versionAt(repo.top, path)) return;
    if (pointer && changed.has(path) && changed.get(path)?.before?.id !== entry.id) pointers.set(path, entry);
    else if (!pointer && (lossy || endings)) others.set(path, entry);
  });

  const findings: Findings = { files: [], copies: [] };
  const add = async (path: GitPath, { id }: Entry): Promise<void> => {
    const digest = await digestOf(onDisk(repo.top, path));
    if (!digest) return;
    const mayBeCopy = !changed.has(path) && !known.has(path);
    const isAsIn = (root: string) => sameIn(repo.top, root, path);
    if (mayBeCopy && (knownCopies.has(digest) || (await isAsIn(startingFolder(repo))) || (await isAsIn(checkout.top))))
      findings.copies.push(digest);
    else findings.files.push({ path, id, digest, pointer: pointers.has(path) });
  };
  for (const [path, entry] of pointers) await add(path, entry);
  if (others.size === 0) return findings;
  await withScratch(async (fromGit) => {
    await checkOutEntries(repo, others, { absentRules: cache.absentRules, signal, prefix: fromGit });
    await forEachYielding(others, async ([path, entry]) => {
      if (!(await isAsGitWrites(repo.top, fromGit, path, conversions.get(path)))) await add(path, entry);
    });
  });
  return findings;
}

export const sameIn = (one: string, other: string, path: GitPath): Promise<boolean> =>
  sameContent(versionAt(one, path), versionAt(other, path));

async function isAsGitWrites(top: string, fromGit: string, path: GitPath, conversion?: Conversion): Promise<boolean> {
  if (await sameIn(top, fromGit, path)) return true;
  if (!conversion?.ident) return false;
  const [own, git] = await Promise.all([top, fromGit].map((root) => readText(onDisk(root, path))));
  return own !== undefined && git !== undefined && withoutIds(own) === withoutIds(git);
}

/** What a result's commit cannot say about its files, as it is stored beside the patch. */
export const keptList = v.object({
  files: v.array(unstored),
  copies: v.array(v.string()),
  /** New files with fewer permissions than git would give them. */
  modes: v.array(v.object({ path: safePath, mode: count })),
  /** Absolute links into the worktree. `target` is the rest after the worktree's folder: empty, or from a slash on. */
  links: v.array(v.object({ path: safePath, id: objectId, target: v.pipe(v.string(), v.regex(/^(\/|$)/)) })),
});

export type KeptList = v.InferOutput<typeof keptList>;
export type KeptFile = Unstored & { copy: string | Buffer };
export type KeptContent = Omit<KeptList, "files"> & { files: KeptFile[] };

export const NOTHING_KEPT: KeptContent = { files: [], copies: [], modes: [], links: [] };

export const isCopyWhole = async ({ copy, digest }: KeptFile): Promise<boolean> => digest === (await digestOf(copy));
