// Decides the bytes of the files that an update would get wrong from their blobs alone: those in which a filter hides
// content from git, and those whose bytes a result keeps. What is hidden on disk is merged, or else is a conflict.
import { type Conversion, type FilterOptions, hashText, readConversions } from "../../git/filters.ts";
import { type GitPath, onDisk } from "../../git/git-path.ts";
import { type Change, type Entry, sameEntry } from "../../git/objects.ts";
import { openStore } from "../../git/open-store.ts";
import type { Repo } from "../../git/repo.ts";
import { forEachYielding } from "../../system/async.ts";
import { isFile } from "../../system/file-stats.ts";
import { digestOf, withScratch } from "../../system/files.ts";
import type { HashedScan } from "../scan/hash-changes.ts";
import type { Content, DiskCheck } from "./disk-check.ts";
import { readText } from "./file-io.ts";
import { keepLineEndings, linesOf, toLf } from "./line-endings.ts";
import { linesBeyond, mergeLines } from "./line-merge.ts";
import { checkOutBefore, checkOutUnderNewRules } from "./materialize.ts";
import { withoutCleared } from "./starting-bytes.ts";
import {
  entryOnDisk,
  isCopyWhole,
  isFileEntry,
  type KeptContent,
  type KeptFile,
  NOTHING_KEPT,
  sameIn,
  withoutIds,
} from "./unstored-bytes.ts";

/** Adds a change from an entry to itself for each of these files that has none, so that its bytes can be written. */
export function withUnchanged(changes: Change[], paths: GitPath[], found: HashedScan): Change[] {
  if (paths.length === 0) return changes;
  const entryOf = entryOnDisk(found);
  const others = [...new Set(paths).difference(new Set(changes.map(({ path }) => path)))];
  const same = others.map((path) => ({ path, before: entryOf(path), after: entryOf(path) }));
  return [...changes, ...same.filter(({ before }) => isFileEntry(before))];
}

export type Sources = {
  kept?: KeptContent;
  /** The child's kept files, applied or not. A file with the bytes of one hides nothing of the user's. */
  earlier?: KeptFile[];
  /** Files whose hidden content is nobody's work. */
  disposable?: (path: GitPath, digest: string | undefined) => boolean;
};

/** `missed` says that the kept bytes are not in the file, or not all of them. */
type Decision = { content?: Content; missed?: boolean } | "conflict";

type File = Change & { kept: KeptFile | undefined; conversion: Conversion | undefined; mayHide: boolean };

/** Folders with the files as git writes them: before the change, after it, and from the blobs of the kept bytes. */
type Folders = { before: string; after: string; result: string };

/** Adds the bytes to write to a disk check. A change from an entry to itself is dropped unless it has some. */
export async function mergeBytes(
  repo: Repo,
  diskCheck: DiskCheck,
  found: HashedScan,
  { kept = NOTHING_KEPT, earlier = [], disposable }: Sources = {},
): Promise<DiskCheck> {
  const { changes, seen } = diskCheck;
  const options = { absentRules: found.scanned.cache.absentRules };
  const isOnDisk = ({ path, before }: Change): boolean => isFileEntry(before) && isFile(seen.get(path)?.mode ?? 0);
  const replaced = changes.filter(isOnDisk).map(({ path }) => path);
  const conversions = await readConversions(repo, replaced, found.scanned.cache);
  const keptAt = new Map(kept.files.map((file) => [file.path, file]));
  const digests = new Set(earlier.map(({ digest }) => digest));
  const decisions = new Map<GitPath, Decision>();
  const open: File[] = [];
  const notWritten: GitPath[] = [];
  for (const change of changes) {
    const { path, after } = change;
    const conversion = conversions.get(path);
    let file = isFileEntry(after) ? keptAt.get(path) : undefined;
    if (!file && !conversion?.lossy) continue;
    const digest = isOnDisk(change) ? await digestOf(onDisk(repo.top, path)) : undefined;
    if (file && file.digest === digest && sameEntry(change.before, after)) continue;
    if (file && !(await isUsable(repo, file, change))) {
      notWritten.push(path);
      file = undefined;
    }
    const isChilds = digests.has(digest as string) && (file !== undefined || !after);
    const mayHide = conversion?.lossy === true && !isChilds && !disposable?.(path, digest);
    if (file && file.id === after?.id && (file.pointer || !digest))
      decisions.set(path, { content: { copy: file.copy } });
    else if (mayHide || (file && !file.pointer)) open.push({ ...change, kept: file, conversion, mayHide });
  }
  if (open.length > 0) {
    await withScratch(async (scratch) => {
      const folders = await checkOutVersions(repo, open, scratch, options);
      await forEachYielding(open, async (file) => decisions.set(file.path, await decide(repo, file, folders)));
    });
  }

  const contents = new Map<GitPath, Content>();
  const conflicts: GitPath[] = [];
  for (const [path, decision] of decisions) {
    if (decision === "conflict") conflicts.push(path);
    else if (decision.content) contents.set(path, decision.content);
    if (decision !== "conflict" && decision.missed) notWritten.push(path);
  }
  return {
    ...diskCheck,
    changes: changes.filter(({ path, before, after }) => !sameEntry(before, after) || contents.has(path)),
    obstacles:
      conflicts.length > 0 ? new Map(diskCheck.obstacles).set("hidden-content", conflicts) : diskCheck.obstacles,
    bytes: { contents, modes: kept.modes, links: kept.links, notWritten },
  };
}

/** Kept bytes merge into another blob only with the help of their own blob, which `git gc` may have deleted. */
async function isUsable(repo: Repo, file: KeptFile, { after }: Change): Promise<boolean> {
  const hasBlob = file.id === after?.id || (await (await openStore(repo)).missing([file.id])).length === 0;
  return hasBlob && isCopyWhole(file);
}

async function checkOutVersions(repo: Repo, files: File[], scratch: string, options: FilterOptions): Promise<Folders> {
  const folders = { before: `${scratch}/before`, after: `${scratch}/after`, result: `${scratch}/result` };
  const results = files.flatMap(({ path, after, kept }) =>
    kept ? { path, before: undefined, after: { mode: (after as Entry).mode, id: kept.id } } : [],
  );
  await checkOutBefore(repo, files, folders.before, options);
  await checkOutUnderNewRules(repo, files, folders.after, options);
  await checkOutUnderNewRules(repo, results, folders.result, options);
  return folders;
}

async function decide(repo: Repo, file: File, folders: Folders): Promise<Decision> {
  const { path, before, after, kept, conversion } = file;
  const read = (root: string) => readText(onDisk(root, path));
  const isAsGitWrites = await sameIn(repo.top, folders.before, path);
  const mayHide = file.mayHide && !isAsGitWrites;
  if (!mayHide && !kept) return {};
  const exact = kept && kept.id === after?.id ? { copy: kept.copy } : undefined;
  const [own, old, next, childs, result] = await Promise.all([
    isFileEntry(before) ? read(repo.top) : "",
    isFileEntry(before) ? read(folders.before) : "",
    isFileEntry(after) ? read(folders.after) : "",
    kept ? readText(kept.copy) : "",
    kept ? read(folders.result) : "",
  ]);
  if (own === undefined || old === undefined || next === undefined || childs === undefined || result === undefined)
    return mayHide ? "conflict" : { content: exact, missed: !exact };

  const { ident, endings } = conversion ?? { ident: false, endings: true };
  const plain = (text: string): string => (ident ? withoutIds : String)(endings ? toLf(text) : text);
  const hidesOwn = mayHide && plain(own) !== plain(old);
  if (hidesOwn && !isFileEntry(after)) return "conflict";
  const onlyEndings = plain(own) === plain(old) && plain(childs) === plain(result);
  if (onlyEndings && sameEntry(before, after) && exact && isAsGitWrites) return { content: exact };
  // An edit leaves the file's own line endings as they are.
  const otherEndings = kept !== undefined && own.includes("\r\n") !== childs.includes("\r\n");
  if (onlyEndings || !(hidesOwn || kept)) return { missed: otherEndings };

  const versions = { stored: plain(result), childs: plain(childs) };
  const usersHidden = linesBeyond(linesOf(plain(old)), linesOf(plain(own)));
  const merged = await mergeHidden({
    own: plain(hidesOwn ? own : old),
    old: plain(old),
    next: plain(next),
    childs: kept?.written ? await withoutCleared(versions, kept.written, usersHidden) : versions.childs,
    result: versions.stored,
  });
  const failed = hidesOwn ? "conflict" : { missed: true };
  if (!merged) return failed;
  const id = (after as Entry).id;
  const withIds = ident ? merged.text.replaceAll("$Id$", () => `$Id: ${id} $`) : merged.text;
  const text = endings ? keepLineEndings(own, toLf(own), withIds) : withIds;
  // The filter must make the intended blob of the merged bytes. Otherwise they would change what git sees.
  const isRight = (exact && text === childs) || (await hashText(repo, path, text)) === id;
  if (!isRight) return failed;
  const missed = merged.missed || otherEndings;
  return text === own && sameEntry(before, after) ? { missed } : { content: { text }, missed };
}

/** `own` is `old` with what is hidden on disk, `childs` is `result` with what the child hid, and `next` is to be written. */
type Texts = Record<"own" | "old" | "next" | "childs" | "result", string>;

async function mergeHidden(texts: Texts): Promise<{ text: string; missed: boolean } | undefined> {
  const { own, old, next, childs, result } = texts;
  const withChilds = childs === result ? next : await mergeLines(result, childs, next, { inOrder: true });
  if (withChilds !== undefined) {
    // The child began with a copy of the file, so its bytes mostly hold the user's hidden lines already.
    const [hidden, brought] = [
      linesBeyond(linesOf(old), linesOf(own)),
      linesBeyond(linesOf(next), linesOf(withChilds)),
    ];
    const holdsOwn = own === old || (hidden.length > 0 && linesBeyond(brought, hidden).length === 0);
    if (holdsOwn) return { text: withChilds, missed: false };
  }
  const withOwn = await mergeLines(old, own, next, { inOrder: true });
  if (withOwn === undefined) return undefined;
  const withBoth =
    withChilds === undefined ? undefined : await mergeLines(next, withOwn, withChilds, { inOrder: false });
  return { text: withBoth ?? withOwn, missed: withBoth === undefined };
}
