// The files that hold a result once its ref is gone: the patch, and a bundle of the child's own commits.
import { type Treeish, writePatch } from "../git/diff.ts";
import type { CommitId } from "../git/objects.ts";
import type { Repo } from "../git/repo.ts";
import { asLines, runGit } from "../git/run.ts";
import { digestOf, writeWhole } from "../system/files.ts";

export async function savePatch(repo: Repo, file: string, base: Treeish, commit: Treeish): Promise<string | undefined> {
  await writeWhole(file, ({ fd }) => writePatch(repo, base, commit, fd));
  return digestOf(file);
}

/** It needs only the user's own commit `origin`, so it still opens when the snapshot is gone. `git bundle` would want a ref. */
export async function saveBundle(
  repo: Repo,
  file: string,
  origin: CommitId | undefined,
  head: CommitId,
  filesCommit?: CommitId,
): Promise<string | undefined> {
  const signature = repo.format === "sha1" ? ["# v2 git bundle"] : ["# v3 git bundle", `@object-format=${repo.format}`];
  await writeWhole(file, async (draft) => {
    await draft.writeFile(
      asLines([
        ...signature,
        ...(origin ? [`-${origin} `] : []),
        `${head} HEAD`,
        ...(filesCommit ? [`${filesCommit} refs/files`] : []),
        "",
      ]),
    );
    const input = asLines([filesCommit ?? head, ...(origin ? [`^${origin}`] : [])]);
    await runGit(repo, ["pack-objects", "--revs", "--stdout", "--quiet"], { input, outputFd: draft.fd });
  });
  return digestOf(file);
}
