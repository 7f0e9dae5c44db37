import { join } from "node:path";
import { statOf } from "../system/file-stats.ts";
import { withScratch } from "../system/files.ts";
import { PLAIN_INDEX } from "./index-file.ts";
import type { TreeId } from "./objects.ts";
import type { Repo } from "./repo.ts";
import { gitLines, runGit } from "./run.ts";

export type PatchStep = { file: string; reverse?: boolean };

/** The tree that these patches make of `start`. Where the blobs that a patch names still exist, it is merged in. */
export function patchedTree(repo: Repo, start: TreeId, steps: PatchStep[]): Promise<TreeId> {
  return withScratch(async (scratch) => {
    const config = { ...PLAIN_INDEX, "core.ignoreCase": "false", "apply.ignoreWhitespace": "no" };
    const options = { index: join(scratch, "index"), config };
    await runGit(repo, ["read-tree", start], options);
    for (const { file, reverse } of steps) {
      const { mode, size } = statOf(file);
      if (mode !== 0 && size === 0) continue;
      const args = ["apply", "--cached", "--3way", "--whitespace=nowarn", ...(reverse ? ["--reverse"] : []), file];
      await runGit(repo, args, options);
    }
    return (await gitLines(repo, ["write-tree", "--missing-ok"], options))[0] as TreeId;
  });
}
