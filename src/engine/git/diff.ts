import { devNull } from "node:os";
import type { ChangeTotals, FileChange } from "../outcomes.ts";
import { type GitPath, nulFields, toText } from "./git-path.ts";
import type { Change, CommitId, Entry, TreeId } from "./objects.ts";
import type { Repo } from "./repo.ts";
import { asLines, type GitOptions, type GitOutput, inGitDir, NO_INDEX, runGit } from "./run.ts";

export type Treeish = CommitId | TreeId;

const EVERY_PATH = ["--no-renames", "--ignore-submodules=none"];
const RAW_LINE = /^:([0-7]{6}) ([0-7]{6}) ([0-9a-f]{40,64}) ([0-9a-f]{40,64}) [A-Z]$/;

export function parseRawDiff(output: Buffer): Change[] {
  const fields = nulFields(output);
  const side = (mode: string, id: string): Entry | undefined =>
    mode === "000000" ? undefined : { mode: Number.parseInt(mode, 8), id };
  const changes: Change[] = [];
  for (let at = 0; at < fields.length; at += 2) {
    const [, modeBefore, modeAfter, idBefore, idAfter] = RAW_LINE.exec(fields[at]) ?? [];
    const path = fields[at + 1] as GitPath;
    if (!idAfter || !path) throw new Error(`Cannot read this line of a git diff: ${JSON.stringify(fields[at])}`);
    changes.push({ path, before: side(modeBefore, idBefore), after: side(modeAfter, idAfter) });
  }
  if (output.length > 0 && output.at(-1) !== 0) throw new Error("Cannot read a git diff: it was cut short.");
  return changes;
}

/** Where the index differs from a tree. An unmerged path has no `after`. */
export async function diffIndex(repo: Repo, tree: Treeish, signal?: AbortSignal): Promise<Change[]> {
  const args = ["diff-index", "--cached", "--raw", "-z", "--ita-visible-in-index", ...EVERY_PATH, tree, "--"];
  // The index alone is read, so this works when the working tree is gone.
  return parseRawDiff((await runGit(inGitDir(repo.gitDir), args, { signal })).stdout);
}

/**
 * Runs `git diff-tree` so that the same two trees always give the same bytes, whatever the settings and attributes
 * files say. `paths` go as arguments, since this command reads none from standard input, so they must be few.
 */
export function diffTree(
  repo: Repo,
  from: Treeish,
  to: Treeish,
  format: string[],
  { outputFd, paths = [] }: { outputFd?: number; paths?: string[] } = {},
): Promise<GitOutput> {
  return runDiffTree(repo, [...format, from, to, "--", ...paths], { outputFd });
}

function runDiffTree(repo: Repo, rest: string[], options: Pick<GitOptions, "input" | "outputFd">): Promise<GitOutput> {
  const args = [
    "--literal-pathspecs",
    "diff-tree",
    "-r",
    "--no-ext-diff",
    "--no-textconv",
    "--no-color",
    "--indent-heuristic",
    ...EVERY_PATH,
  ];
  return runGit(inGitDir(repo.commonDir, repo.scratch), [...args, ...rest], {
    ...options,
    index: NO_INDEX,
    env: { GIT_ATTR_NOSYSTEM: "1" },
    config: {
      "core.attributesFile": devNull,
      "core.quotePath": "true",
      "core.compression": "1",
      "core.looseCompression": "1",
      "core.bigFileThreshold": "512m",
      "diff.suppressBlankEmpty": "false",
    },
  });
}

export async function diffTrees(repo: Repo, from: Treeish, to: Treeish): Promise<Change[]> {
  return from === to ? [] : parseRawDiff((await diffTree(repo, from, to, ["--raw", "-z"])).stdout);
}

/** Streams a patch that `git apply --binary` takes into an open file. */
export async function writePatch(repo: Repo, from: Treeish, to: Treeish, outputFd: number): Promise<void> {
  await diffTree(repo, from, to, ["--patch", "--binary", "--full-index"], { outputFd });
}

export type TreePair = { from: TreeId; to: TreeId };

/** Git repeats each pair on a line of its own, before that pair's files. */
const NUMSTAT_ITEM = /[0-9a-f]+ [0-9a-f]+\n|([\d-]+)\t([\d-]+)\t([^\0]*)\0/gy;

/** The lines that differ within each pair of trees, in all files or in `paths`. One process counts them all. */
export async function countLines(repo: Repo, pairs: TreePair[], paths?: string[]): Promise<FileChange[][]> {
  if (pairs.every(({ from, to }) => from === to)) return pairs.map(() => []);
  const input = asLines(pairs.map(({ from, to }) => `${from} ${to}`));
  const { stdout } = await runDiffTree(repo, ["--numstat", "-z", "--stdin", "--", ...(paths ?? [])], { input });
  const count = (field: string): number | null => (field === "-" ? null : Number(field));
  const counted: FileChange[][] = [];
  for (const [, added, removed, path] of stdout.toString("latin1").matchAll(NUMSTAT_ITEM)) {
    if (path === undefined) counted.push([]);
    else counted.at(-1)?.push({ path: toText(path), added: count(added), removed: count(removed) });
  }
  if (counted.length !== pairs.length) throw new Error("git diff-tree did not answer for every pair of trees.");
  return counted;
}

export async function countBetween(repo: Repo, pairs: TreePair[]): Promise<ChangeTotals[]> {
  return (await countLines(repo, pairs)).map((files) => {
    const sum = (side: "added" | "removed"): number => files.reduce((lines, file) => lines + (file[side] ?? 0), 0);
    return { files: files.length, added: sum("added"), removed: sum("removed") };
  });
}

/** The new path of each file that was renamed between two trees, by its old one. */
export async function findRenames(repo: Repo, from: Treeish, to: Treeish): Promise<Map<GitPath, GitPath>> {
  const format = ["--find-renames", "--diff-filter=R", "--name-status", "-z"];
  const fields = nulFields((await diffTree(repo, from, to, format)).stdout) as GitPath[];
  return new Map(fields.flatMap((_, at) => (at % 3 === 0 ? [[fields[at + 1], fields[at + 2]]] : [])));
}
