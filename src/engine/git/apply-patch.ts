import { createReadStream } from "node:fs";
import { join } from "node:path";
import { statOf } from "../system/file-stats.ts";
import { withScratch } from "../system/files.ts";
import { type GitPath, nulFields } from "./git-path.ts";
import { PLAIN_INDEX } from "./index-file.ts";
import type { TreeId } from "./objects.ts";
import type { Repo } from "./repo.ts";
import { type GitOptions, gitLines, runGit } from "./run.ts";

type PatchStep = { file: string; reverse?: boolean };
type Patched = { tree: TreeId; misfits?: never } | { tree?: never; misfits: GitPath[] };

/** The tree that these patches make of `start`. Where the blobs that a patch names still exist, it is merged in. */
export function patchedTree(repo: Repo, start: TreeId, steps: PatchStep[]): Promise<Patched> {
  return withScratch(async (scratch) => {
    const config = { ...PLAIN_INDEX, "core.ignoreCase": "false", "apply.ignoreWhitespace": "no" };
    const options = { index: join(scratch, "index"), config };
    await runGit(repo, ["read-tree", start], options);
    for (const { file, reverse } of steps) {
      const { mode, size } = statOf(file);
      if (mode !== 0 && size === 0) continue;
      const args = ["apply", "--cached", "--3way", "--whitespace=nowarn", ...(reverse ? ["--reverse"] : []), file];
      const { exitCode } = await runGit(repo, args, { ...options, expectedExits: [0, 1] });
      if (exitCode !== 0) return { misfits: await findMisfits(repo, { file, reverse }, options) };
    }
    return { tree: (await gitLines(repo, ["write-tree", "--missing-ok"], options))[0] as TreeId };
  });
}

/**
 * The files that a patch does not fit. Git leaves a conflict in the index where it had the blobs to merge. Otherwise it
 * names the files only in prose, so these are the ones that are no longer what the patch starts from.
 */
async function findMisfits(repo: Repo, step: PatchStep, options: GitOptions): Promise<GitPath[]> {
  const ids = new Map<GitPath, string>();
  const unmerged = new Set<GitPath>();
  for (const line of nulFields((await runGit(repo, ["ls-files", "--stage", "-z"], options)).stdout)) {
    const [, id, stage] = line.split(/[ \t]/, 3);
    const path = line.slice(line.indexOf("\t") + 1) as GitPath;
    ids.set(path, id);
    if (stage !== "0") unmerged.add(path);
  }
  if (unmerged.size > 0) return [...unmerged];

  const counts = nulFields((await runGit(repo, ["apply", "--numstat", "-z", step.file], options)).stdout);
  const paths = counts.map((line) => line.replace(/^[\d-]+\t[\d-]+\t/, "") as GitPath);
  const starts = await startingIds(step);
  const moved = paths.filter((path, at) => starts[at] !== undefined && starts[at] !== (ids.get(path) ?? ""));
  return [...new Set(moved.length > 0 ? moved : paths)];
}

/** For each file of a patch: the blob that it starts from, "" for none, or `undefined` where only the mode changes. */
async function startingIds({ file, reverse }: PatchStep): Promise<(string | undefined)[]> {
  const starts: (string | undefined)[] = [];
  for await (const line of linesOf(createReadStream(file, "latin1"))) {
    if (line.startsWith("diff --git ")) starts.push(undefined);
    const ids = /^index (\w+)\.\.(\w+)/.exec(line);
    if (ids) starts[starts.length - 1] = ids[reverse ? 2 : 1].replace(/^0+$/, "");
  }
  return starts;
}

/**
 * Splits at line feeds only. `readline` also splits at a carriage return, so a file's content could pass for a line of
 * the patch.
 */
export async function* linesOf(chunks: AsyncIterable<string>): AsyncGenerator<string> {
  let unfinished = "";
  for await (const chunk of chunks) {
    const lines = chunk.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() ?? "";
    yield* lines;
  }
  if (unfinished) yield unfinished;
}
