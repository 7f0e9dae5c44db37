// Tells the files that a package manager put into a dependency folder from those that were written there since.
import { existsSync, lstatSync, readFileSync } from "node:fs";
import { posix } from "node:path";
import { type GitPath, nameOf, onDisk, parentOf, TOP, upwardsFrom, within } from "../../git/git-path.ts";
import { forEachYielding } from "../../system/async.ts";
import { type FileStat, isFile, statOf } from "../../system/file-stats.ts";

/** Whether a file is as an install left it. */
type IsInstalled = (path: GitPath, stat: FileStat) => boolean;

/** The file that makes a folder a Python virtual environment. */
export const ENVIRONMENT_SETTINGS = "pyvenv.cfg";

export const isEnvironment = (root: string, folder: GitPath): boolean =>
  existsSync(onDisk(root, within(folder, ENVIRONMENT_SETTINGS)));

/** What npm, pnpm and Yarn write in `node_modules` at the end of an install. The newest one counts. */
const INSTALL_RECORDS = [
  ".package-lock.json",
  ".modules.yaml",
  ".pnpm/lock.yaml",
  ".pnpm-workspace-state.json",
  ".pnpm-workspace-state-v1.json",
  ".yarn-integrity",
  ".yarn-state.yml",
];
/** What tools keep directly in `node_modules`, and make again when it is missing. */
const NODE_CACHE = /(^|\/)node_modules\/\.(bin|cache|tmp|vite[^/]*|astro|prisma)\//;

/** The files that make a folder a virtual environment before any package is in it. */
const ENVIRONMENT_FILE = new RegExp(
  [
    /^(pyvenv\.cfg|\.gitignore|\.lock|CACHEDIR\.TAG)$/,
    /^bin\/((de)?activate(_this)?(\.\w+)?|Activate\.ps1|pydoc\.bat|(python|pypy)[\d.]*t?)$/,
    /\/site-packages\/(_virtualenv\.(py|pth)|[^/]+\.virtualenv)$/,
  ]
    .map(({ source }) => source)
    .join("|"),
);

function writtenAfter(time: number, file: string | Buffer, { ctimeMs, mtimeMs }: FileStat): boolean {
  // pnpm and uv link files from a store. Each further link, from any project, moves the change time.
  return ctimeMs > time && (mtimeMs > time || lstatSync(file, { throwIfNoEntry: false })?.nlink === 1);
}

/** `filledAt` is when the folder was last filled in another way, such as by a copy, or else 0. */
export function installedModules(root: string, folder: GitPath, filledAt: number): IsInstalled {
  const recordedIn = (project: GitPath): number =>
    Math.max(...INSTALL_RECORDS.map((name) => statOf(onDisk(root, within(project, `node_modules/${name}`))).ctimeMs));
  // The packages of a workspace share the record at its top.
  const recorded = [...upwardsFrom(parentOf(folder)), TOP].map(recordedIn).find(Boolean) ?? 0;
  const time = Math.max(recorded, filledAt);
  return (path, stat) => NODE_CACHE.test(path) || !writtenAfter(time, onDisk(root, path), stat);
}

/**
 * Each Python package lists its files in a `RECORD`, which is written last. `files` are all in the environment, and
 * `copiedAt` is when it was copied, or else 0.
 */
export async function installedPackages(
  root: string,
  folder: GitPath,
  files: GitPath[],
  copiedAt: number,
): Promise<IsInstalled> {
  const changedAt = (name: string): number => statOf(onDisk(root, within(folder, name))).ctimeMs;
  // Making an environment anew writes both. Otherwise a change to one of its own files is an edit.
  const isCopy = Math.min(changedAt(ENVIRONMENT_SETTINGS), changedAt("bin/activate") || Infinity) <= copiedAt;
  // virtualenv writes its settings after the packages that it starts with.
  const madeAt = isCopy ? copiedAt : changedAt(ENVIRONMENT_SETTINGS);
  const times = new Map<string, number>();
  await forEachYielding(files, (record) => {
    if (nameOf(record) !== "RECORD" || !parentOf(record).endsWith(".dist-info")) return;
    const { mode, ctimeMs } = statOf(onDisk(root, record));
    if (!isFile(mode) || ctimeMs <= copiedAt) return;
    for (const [, quoted, plain] of readFileSync(onDisk(root, record), "latin1").matchAll(/^(?:"(.*)"|([^,\n]*)),/gm)) {
      const path = posix.join(parentOf(parentOf(record)), plain ?? quoted.replaceAll('""', '"'));
      times.set(path, Math.max(times.get(path) ?? madeAt, ctimeMs));
    }
  });
  return (path, stat) => {
    const time = times.get(path);
    if (time !== undefined) return !writtenAfter(time, onDisk(root, path), stat);
    const name = path.slice(folder.length + 1);
    // uv takes its lock also to run a command.
    return stat.ctimeMs <= copiedAt || (isCopy ? name === ".lock" : ENVIRONMENT_FILE.test(name));
  };
}
