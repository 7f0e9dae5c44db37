// Finds the untracked files of a checkout that a snapshot must not, or cannot, store.
import { openSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { isShared } from "../../git/config.ts";
import { type GitPath, nameOf, onDisk, parentOf, TOP } from "../../git/git-path.ts";
import { PathReader, packPaths } from "../../git/path-list.ts";
import type { Repo } from "../../git/repo.ts";
import { forEachYielding } from "../../system/async.ts";
import { READ_ONLY_THAT_FILE, withFile } from "../../system/descriptors.ts";
import { isFile, modeAt, newStatRows, putStat, sameStat, statAt, statOf } from "../../system/file-stats.ts";
import { withScratch } from "../../system/files.ts";
import type { ScanResult } from "./scan.ts";

const SECRET_NAME = new RegExp(
  [
    /^\.env(rc$|[._-])|\.env$/,
    /^id_(rsa|dsa|ecdsa|ed25519)([-_][^.]*)?$|\.(pem|key|p8|p12|pfx|ppk|jks|keystore)$/,
    /^[._]netrc$|^\.(npmrc|pypirc|pgpass|htpasswd|git-credentials|dockercfg)$|^kubeconfig$|\.tfvars$/,
    /^\.?(credentials|secrets?)(\.(json|ya?ml|toml|ini))?$|^(client_secret|service[-_]account).*\.json$/,
  ]
    .map(({ source }) => source)
    .join("|"),
  "i",
);
const EXAMPLE_NAME = /(^|[._-])(example|sample|template|tmpl|dist|defaults?|schema)($|[._-])/i;

const isNamedLikeSecret = (name: string): boolean =>
  SECRET_NAME.test(name) && (name.endsWith(".local") || !EXAMPLE_NAME.test(name));

/** The permission bits that let the group and others read a file. */
const READERS = 0o044;

/** The bits of `READERS` for those who may enter this folder. */
const readersThrough = (folder: string | Buffer): number => (statOf(folder).mode << 2) & READERS;

/** Who can read a new file. `process.umask()` would clear the mask for a moment, while other threads make files. */
function readersOfNewFiles(): Promise<number> {
  return withScratch(async (scratch) => {
    await writeFile(join(scratch, "new"), "");
    return statOf(join(scratch, "new")).mode & READERS;
  });
}

/** The untracked files that are named like a secret, or that fewer people can read than could read their blob. */
export async function findSecrets({ repo, layout, untrackedStats }: ScanResult): Promise<GitPath[]> {
  if (layout.untracked.count === 0) return [];
  const paths = new PathReader(layout.untracked);
  const ofObjects = readersThrough(`${repo.commonDir}/`) & readersThrough(`${repo.commonDir}/objects/`);
  const ofFolders = new Map([[TOP, READERS]]);
  const readersIn = (folder: GitPath): number => {
    const readers = ofFolders.get(folder) ?? readersIn(parentOf(folder)) & readersThrough(onDisk(repo.top, folder));
    ofFolders.set(folder, readers);
    return readers;
  };

  const named: GitPath[] = [];
  const narrower: { path: GitPath; shutOut: number }[] = [];
  await forEachYielding(Array(paths.count).keys(), (row) => {
    const [path, mode] = [paths.at(row), modeAt(untrackedStats, row)];
    if (!isFile(mode) || layout.otherCase.has(path)) return;
    const shutOut = ofObjects & ~(mode & readersIn(parentOf(path)));
    if (isNamedLikeSecret(nameOf(path))) named.push(path);
    else if (shutOut) narrower.push({ path, shutOut });
  });
  // A new object is as private as any new file, unless git is told to share it.
  const ofBlobs = narrower.length === 0 || isShared(repo.config) ? READERS : await readersOfNewFiles();
  return named.concat(narrower.flatMap(({ path, shutOut }) => (shutOut & ofBlobs ? path : []))).sort();
}

export function canRead({ top }: Repo, path: GitPath): boolean {
  try {
    return withFile(openSync(onDisk(top, path), READ_ONLY_THAT_FILE), () => true);
  } catch {
    return false;
  }
}

/** The untracked files that cannot be read, or that have changed since the scan. */
export async function findUnreadable({ repo, layout, untrackedStats }: ScanResult): Promise<GitPath[]> {
  const paths = new PathReader(layout.untracked);
  const found: GitPath[] = [];
  await forEachYielding(Array(paths.count).keys(), (row) => {
    const [path, seen] = [paths.at(row), statAt(untrackedStats, row)];
    if (!sameStat(seen, statOf(onDisk(repo.top, path))) || (isFile(seen.mode) && !canRead(repo, path)))
      found.push(path);
  });
  return found;
}

/** The scan as it would be if these untracked files were not there. */
export async function withoutUntracked(scanned: ScanResult, absent: ReadonlySet<GitPath>): Promise<ScanResult> {
  if (absent.size === 0) return scanned;
  const paths = new PathReader(scanned.layout.untracked);
  const kept: GitPath[] = [];
  const rows: number[] = [];
  await forEachYielding(Array(paths.count).keys(), (row) => {
    const path = paths.at(row);
    if (!absent.has(path)) putStat(rows, kept.push(path) - 1, statAt(scanned.untrackedStats, row));
  });
  const stats = newStatRows(kept.length);
  stats.set(rows);
  return { ...scanned, layout: { ...scanned.layout, untracked: packPaths(kept) }, untrackedStats: stats };
}
