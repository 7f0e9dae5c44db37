// Fills a worktree's submodules as the checkout has them. Each gets a repository of its own in the worktree's git
// directory, where git would put it, so that no git command there reaches the checkout's.
import { appendFile, mkdir } from "node:fs/promises";
import { join, relative } from "node:path";
import { connect, copyHead, copyHistory, initLike } from "../../git/copy-repository.ts";
import { entryAt, submoduleRows } from "../../git/entry-table.ts";
import { type GitPath, isText, nulTerminated, toText } from "../../git/git-path.ts";
import { type CommitId, ID_BYTES } from "../../git/objects.ts";
import { PathReader } from "../../git/path-list.ts";
import { type Repo, RepoOpener } from "../../git/repo.ts";
import { runGit } from "../../git/run.ts";
import type { OperationOptions } from "../../system/async.ts";
import { exists, isFolder } from "../../system/file-stats.ts";
import { mapInLanes } from "../../system/pool.ts";
import { Scan } from "../../working-copy/scan/scan.ts";
import { seenMode } from "../../working-copy/scan/stat-diff.ts";
import { type Snapshot, type SnapshotOptions, takeSnapshot } from "../../working-copy/snapshot.ts";
import { modulesFolder, type SubmoduleStart, stagedLine, writeStart } from "../work/submodule-start.ts";
import { blueprintOf, type Source } from "./blueprint.ts";
import { fill } from "./fill.ts";
import { type CopiedIncludes, copyIncludes } from "./includes.ts";
import { ignoreRulesFor } from "./secret-rules.ts";

/** One of the checkout's submodules as it is on disk. `name` is the place of its git directory under `modules`. */
export type SubmoduleBase = Source & {
  path: GitPath;
  name: string;
  submodules: SubmoduleBase[];
};

/** Keeps a submodule's snapshot from a `git gc` in the worktree. */
const START_REF = "refs/pi-crews-base/start";

/** Takes a snapshot of each submodule that is set up. A working tree without one costs no process and no `stat`. */
export async function snapshotSubmodules(
  { scanned: { repo: around, cache, tracked } }: Snapshot,
  { signal, admit }: SnapshotOptions,
): Promise<SubmoduleBase[]> {
  const paths = new PathReader(cache.table);
  const setUp = submoduleRows(cache.table)
    .flatMap((row) => (isFolder(seenMode(tracked, row)) ? paths.at(row) : []))
    .filter((path) => isText(path) && exists(join(around.top, toText(path), ".git")));
  const take = async (path: GitPath): Promise<SubmoduleBase[]> => {
    const folder = join(around.top, toText(path));
    const repo = await new RepoOpener(folder).open();
    if (repo.top !== folder || !repo.head) return [];
    const snapshot = await takeSnapshot(new Scan(), repo, { signal, admit });
    const inModules = relative(modulesFolder(around), repo.gitDir);
    const name = inModules.startsWith("../") ? toText(path) : inModules;
    const submodules = await snapshotSubmodules(snapshot, { signal, admit });
    return [{ path, name, snapshot, blueprint: await blueprintOf(snapshot), submodules }];
  };
  return (await mapInLanes(setUp, take, signal)).flat();
}

/** What a child and its parent are told of the copies. */
type Notes = Omit<CopiedIncludes, "included" | "dependencies">;

/** Joins the notes of several working trees, whose paths get `prefix` in front. */
export function joinNotes(all: Notes[], prefix = ""): Notes {
  const of = (kind: keyof Notes): string[] => all.flatMap((notes) => notes[kind].map((path) => prefix + path));
  return {
    secrets: of("secrets"),
    leftOut: of("leftOut"),
    notCopied: of("notCopied"),
    didNotFit: of("didNotFit"),
    missingDependencies: of("missingDependencies"),
  };
}

/** Takes a working tree in which these submodules are empty folders. `includes` are as for `copyIncludes`. */
export async function fillSubmodules(
  around: Repo,
  submodules: SubmoduleBase[],
  includes: string[] | undefined,
  { signal }: OperationOptions,
): Promise<Notes> {
  return joinNotes(await mapInLanes(submodules, (each) => fillSubmodule(around, each, includes, signal), signal));
}

/** The patterns that reach into a folder, as seen from there. */
function patternsIn(folder: string, patterns: string[] | undefined): string[] | undefined {
  return patterns?.flatMap((written) => {
    const pattern = written.replace(/^(\.\/)+/, "");
    if (pattern.startsWith(`${folder}/`)) return pattern.slice(folder.length + 1) || [];
    return /^(\*\*\/|node_modules\/?$)/.test(pattern) ? pattern : [];
  });
}

async function fillSubmodule(
  around: Repo,
  submodule: SubmoduleBase,
  includes: string[] | undefined,
  signal: AbortSignal | undefined,
): Promise<Notes> {
  const { path, name, snapshot } = submodule;
  const { secrets } = snapshot;
  const source = snapshot.scanned.repo;
  const [top, gitDir] = [join(around.top, toText(path)), join(modulesFolder(around), name)];
  const repo = { ...source, top, gitDir, commonDir: gitDir, filterDir: gitDir, sparse: true };
  await initLike(source, repo);
  const tips = await copyHistory(source, gitDir, signal);
  await copyHead(source, repo);
  await connect(repo);
  const registeredAt = Date.now();
  await fill(repo, submodule, { signal });
  const patterns = patternsIn(toText(path), includes);
  const nested = await fillSubmodules(repo, submodule.submodules, patterns, { signal });
  const { included, dependencies: _, ...notes } = await copyIncludes(submodule, top, patterns, { signal });
  if (secrets.length > 0) {
    await mkdir(join(gitDir, "info"), { recursive: true });
    await appendFile(join(gitDir, "info", "exclude"), ignoreRulesFor(secrets), "latin1");
  }
  await recordStart(repo, submodule, { tips, included, registeredAt });
  return joinNotes([notes, nested], `${toText(path)}/`);
}

/** Takes a submodule whose files and index hold the snapshot. Makes the index the user's, and records it all. */
export async function recordStart(
  repo: Repo,
  { path, snapshot }: SubmoduleBase,
  known: Pick<SubmoduleStart, "tips" | "included" | "registeredAt">,
): Promise<void> {
  const { commit: base, edits, scanned } = snapshot;
  const head = scanned.repo.head as CommitId;
  const { table } = scanned.cache;
  const rows = new PathReader(table);
  const indexed = [...edits.keys()].map((path) => {
    const row = rows.find(path);
    return { path, after: row < 0 ? undefined : entryAt(table, row) };
  });
  if (indexed.length > 0) {
    const nullId = "00".repeat(ID_BYTES[repo.format]);
    const input = nulTerminated(indexed.map((entry) => stagedLine(entry, nullId)));
    await runGit(repo, ["update-index", "-z", "--index-info"], { input });
  }
  // This fails if a `git gc` in the checkout has taken the snapshot since.
  if (base !== head) await runGit(repo, ["update-ref", START_REF, base]);
  const staged = indexed.flatMap((entry) => (entry.after ? stagedLine(entry) : []));
  const tips = [...new Set([...known.tips, head, base])];
  await writeStart(repo.gitDir, { ...known, path, head, base, tips, staged, filledAt: Date.now() });
}
