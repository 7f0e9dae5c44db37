// Saves under refs/pi-crews-salvage all that a proof found and git can hold.
import { join } from "node:path";
import { type GitPath, nulFields } from "../../git/git-path.ts";
import { type Change, type CommitId, isObjectId, type ObjectId } from "../../git/objects.ts";
import { plumbingStore } from "../../git/plumbing-store.ts";
import { listRefs } from "../../git/refs.ts";
import { asLines, inGitDir, runGit } from "../../git/run.ts";
import type { WorktreeContext } from "../../results/context.ts";
import { salvageRefs } from "../../storage.ts";
import { readTextIfPresent } from "../../system/files.ts";
import { stagedChanges, unmergedPaths } from "../../working-copy/scan/indexed.ts";
import type { Proof, ProofInput } from "./proof.ts";
import { saveSubmodules } from "./salvage-submodules.ts";

/** Takes a proof that wrote its blobs. Gives the refs that it made. */
export async function salvage(child: WorktreeContext, subject: ProofInput, proof: Proof): Promise<string[]> {
  const { checkout, worktree, record, store } = subject;
  const prefix = salvageRefs(child);
  const earlier = await listRefs(checkout, [prefix]);
  const saved = new Map<string, ObjectId>();
  const saveTree = async (name: string, on: CommitId | undefined, changes: Change[]): Promise<void> => {
    // What an interrupted salvage saved under this name stays in the history.
    const before = earlier.filter((ref) => ref.name === `${prefix}/${name}`).map(({ id }) => id as CommitId);
    const message = `Salvaged ${name} of ${child.name}\n\nSession: ${child.sessionId}\n`;
    saved.set(
      name,
      await store.writeCommit({ tree: await store.editTree(on, changes), parents: [record.base, ...before], message }),
    );
  };

  // Even when the folder is gone: without a record, nothing else would hold the commit that it stood on.
  await saveTree("files", record.base, proof.files?.changes ?? []);
  const staged = stagedChanges(proof.indexed).filter(({ before, after }) => before || after);
  if (staged.length > 0) await saveTree("index", record.base, staged);
  if (unmergedPaths(proof.indexed).length > 0) await saveTree("conflicts", undefined, await conflictSides(subject));
  for (const commit of [...proof.strays, ...(await rebaseState(worktree.gitDir))])
    saved.set(`commits/${commit}`, commit);
  for (const { name, id } of subject.ownRefs) saved.set(name, id);

  // Git flushes a pack and its refs to the disk, whoever wrote the objects first. libgit2 flushes nothing.
  const input = asLines([...saved.values(), ...(record.origin ? [`^${record.origin}`] : [])]);
  await runGit(checkout, ["pack-objects", "--revs", "--quiet", join(checkout.commonDir, "objects", "pack", "pack")], {
    input,
  });
  for (const [name, id] of saved) await plumbingStore(checkout).createRef(`${prefix}/${name}`, id, { replace: true });
  await saveSubmodules(worktree, child, proof.submodules);
  return [...saved.keys()].map((name) => `${prefix}/${name}`);
}

/** Each side of each unmerged path, in the folders `base`, `ours` and `theirs`. */
async function conflictSides({ worktree: { gitDir } }: ProofInput): Promise<Change[]> {
  const { stdout } = await runGit(inGitDir(gitDir), ["ls-files", "--unmerged", "-z"]);
  return nulFields(stdout).map((line) => {
    const [mode, id, stage] = line.slice(0, line.indexOf("\t")).split(" ");
    const path = `${["base", "ours", "theirs"][Number(stage) - 1]}/${line.slice(line.indexOf("\t") + 1)}` as GitPath;
    return { path, before: undefined, after: { mode: Number.parseInt(mode, 8), id } };
  });
}

/** A rebase keeps uncommitted work that it stashed, and where it started, in files of its own. */
async function rebaseState(gitDir: string): Promise<ObjectId[]> {
  const files = ["rebase-merge", "rebase-apply"].flatMap((folder) =>
    ["autostash", "orig-head"].map((name) => join(gitDir, folder, name)),
  );
  const texts = await Promise.all(files.map(readTextIfPresent));
  return texts.map((text) => text?.trim() ?? "").filter(isObjectId);
}
