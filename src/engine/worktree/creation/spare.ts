// A spare is a folder of copies that waits to become a worktree. Nothing in it is trusted: before each use, all that is
// not a true copy of the checkout's file is deleted or written again.
import { lstatSync, mkdirSync, renameSync } from "node:fs";
import { chmod, copyFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { type EntryTable, sameRows } from "../../git/entry-table.ts";
import { type GitPath, onDisk, parentOf, TOP } from "../../git/git-path.ts";
import { indexPath } from "../../git/index-file.ts";
import { PathReader, packPaths } from "../../git/path-list.ts";
import type { Repo } from "../../git/repo.ts";
import type { OperationOptions } from "../../system/async.ts";
import { crashPoint } from "../../system/crash-points.ts";
import { spaceFor } from "../../system/disk-use.ts";
import { exists, isFolder, modeAt, sizeAt, statOf } from "../../system/file-stats.ts";
import { isFolderInUse } from "../../system/folder-users.ts";
import { prune, walk } from "../../working-copy/copy/copier.ts";
import type { Copies } from "../../working-copy/copy/copy-jobs.ts";
import type { NewFolder } from "../../working-copy/copy/prune-jobs.ts";
import { deleteFolder } from "../../working-copy/copy/trash.ts";
import type { StatTable } from "../../working-copy/scan/stat-diff.ts";
import { compareStats, statAll } from "../../working-copy/scan/stats.ts";
import { SpareFolder } from "../place/spare-folder.ts";
import type { Source } from "./blueprint.ts";
import { isFolderIn } from "./dependency-folders.ts";
import { type CopiedFiles, copyFiles } from "./fill.ts";
import { copyDependencies, type DependencyCopies } from "./includes.ts";

/** What was copied into a worktree and can serve the next one. */
export type Contents = { files: Copies; dependencies: DependencyCopies };

/** For how long after a preparation only its folders are looked at again, if the checkout has stayed the same. */
const PREPARED_FOR_MS = 60_000;
/** So few files are always looked at again, which takes about as long as git needs to register the worktree. */
const FEW_FILES = 5000;

const wantedOf = ({ list, sources }: Copies): StatTable => ({ list, stats: sources });

function moveFolder(path: GitPath, from: string, to: string): void {
  mkdirSync(onDisk(to, parentOf(path)), { recursive: true });
  renameSync(onDisk(from, path), onDisk(to, path));
}

/** A folder's stat data changes when a file in it is added, deleted or replaced. */
async function statFolders(top: string, signal: AbortSignal): Promise<StatTable> {
  let folders = [TOP];
  for await (const level of walk(top, [TOP], { signal })) folders = folders.concat(level.folders);
  const list = packPaths(folders);
  return { list, stats: await statAll(top, list, signal) };
}

/** The different batches of copies that these contents consist of. */
export const batchesOf = ({ files, dependencies }: Partial<Contents>): Copies[] => [
  ...new Set([files ?? [], ...(dependencies?.values() ?? [])].flat()),
];

export const spaceOfCopies = (contents: Partial<Contents>): number =>
  batchesOf(contents).reduce((sum, { list, sources }) => sum + spaceFor(list.count, (row) => sizeAt(sources, row)), 0);

export class Spare {
  readonly folder: SpareFolder;
  /** The snapshot's files. The dependency folders lie apart, since the next agent may not want them. */
  readonly #files: string;
  readonly #dependencies: string;
  readonly #index: string;
  readonly #newFolder: NewFolder;
  #contents: Partial<Contents> & Pick<Contents, "dependencies"> = { dependencies: new Map() };
  #prepared?: CopiedFiles & { table: EntryTable; folders: StatTable; at: number };

  /** `records` is the folder in which a later process finds the spares of one that has died. */
  constructor(records: string, root: string) {
    this.folder = SpareFolder.make(records, root);
    [this.#files, this.#dependencies, this.#index] = ["files", "dependencies", "index"].map((name) =>
      join(this.folder.path, name),
    );
    for (const folder of [this.#files, this.#dependencies]) mkdirSync(folder);
    const { mode, uid, gid } = lstatSync(this.#files);
    this.#newFolder = { mode, uid, gid };
  }

  get bytes(): number {
    return spaceOfCopies(this.#contents);
  }

  /** Takes over the folder of a removed worktree. `clean` must follow. */
  adopt(folder: string, contents: Contents): void {
    renameSync(folder, this.#files);
    this.#contents = contents;
    crashPoint("spare:adopted");
  }

  /** Deletes all that the child and the copies of other ignored files added. Throws if a process still uses the folder. */
  async clean(signal: AbortSignal): Promise<void> {
    if (await isFolderInUse(basename(this.folder.path))) throw new Error("A process is using the folder.");
    const { files, dependencies } = this.#contents;
    for (const path of dependencies.keys()) {
      if (isFolderIn(this.#files, path)) moveFolder(path, this.#files, this.#dependencies);
      else dependencies.delete(path);
    }
    if (files) await this.#prune(this.#files, [TOP], wantedOf(files), signal);
    for (const [copies, paths] of Map.groupBy(dependencies.keys(), (path) => dependencies.get(path) as Copies))
      await this.#prune(this.#dependencies, paths, wantedOf(copies), signal);
  }

  /** Does ahead of the call what `update` would do in it, and copies the dependency folders that the spare lacks. */
  async prepare(source: Source, includes: string[] | undefined, signal: AbortSignal): Promise<void> {
    const copied = await this.#update(source, { signal });
    const folders = await statFolders(this.#files, signal);
    const { dependencies } = this.#contents;
    const where = { files: this.#files, target: this.#dependencies, present: new Set(dependencies.keys()) };
    for (const [path, copies] of await copyDependencies(source, where, includes, signal))
      dependencies.set(path, copies);
    this.#prepared = { ...copied, table: source.blueprint.table, folders, at: performance.now() };
    crashPoint("spare:prepared");
  }

  /** Gives the folder the snapshot's files, unless a preparation has just done so. */
  async update(source: Source, options: OperationOptions): Promise<CopiedFiles> {
    const prepared = this.#prepared;
    const isCurrent =
      prepared &&
      prepared.table.count >= FEW_FILES &&
      performance.now() - prepared.at < PREPARED_FOR_MS &&
      sameRows(prepared.table, source.blueprint.table) &&
      exists(this.#index) &&
      (await compareStats(this.#files, prepared.folders, options)).changedRows.length === 0;
    return isCurrent ? prepared : this.#update(source, options);
  }

  async #update(source: Source, options: OperationOptions): Promise<CopiedFiles> {
    const { table } = source.blueprint;
    this.#prepared = undefined;
    await this.#prune(this.#files, [TOP], { list: table, stats: table.stats }, options.signal);
    const destination = { folder: this.#files, indexFile: this.#index, earlier: this.#contents.files };
    const copied = await copyFiles(source, destination, options);
    this.#contents.files = copied.copies;
    return copied;
  }

  /** Puts the updated files in the place of a worktree's empty folder, which goes by way of `trash`. */
  async moveTo(worktree: Repo, trash: string): Promise<void> {
    await copyFile(this.#index, indexPath(worktree));
    await copyFile(join(worktree.top, ".git"), join(this.#files, ".git"));
    await chmod(this.#files, statOf(worktree.top).mode);
    // The folder keeps its `.git` file until it is gone, since that shows after a crash whose it is.
    renameSync(worktree.top, trash);
    crashPoint("spare:moving");
    renameSync(this.#files, worktree.top);
    await deleteFolder(trash);
  }

  /** Moves those of these folders that it has into a worktree, with nothing in them but `wanted`. Gives what they hold. */
  async moveDependencies(paths: GitPath[], wanted: StatTable, top: string, signal?: AbortSignal): Promise<Copies[]> {
    const { dependencies } = this.#contents;
    const rows = new PathReader(wanted.list);
    const held = paths
      .filter((path) => dependencies.has(path) && isFolder(modeAt(wanted.stats, rows.find(path))))
      .filter((path) => isFolderIn(this.#dependencies, path) && !exists(onDisk(top, path)));
    try {
      await this.#prune(this.#dependencies, held, wanted, signal);
    } catch {
      return [];
    }
    for (const path of held) moveFolder(path, this.#dependencies, top);
    return [...new Set(held.map((path) => dependencies.get(path) as Copies))];
  }

  #prune(top: string, folders: GitPath[], wanted: StatTable, signal: AbortSignal | undefined): Promise<void> {
    return prune(top, folders, { wanted, newFolder: this.#newFolder, signal });
  }
}
