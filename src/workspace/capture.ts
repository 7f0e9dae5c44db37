import { listPaths, type Paths } from "../contract/paths.ts";
import type { Captured } from "../contract/worktrees.ts";
import { listCommits } from "../git/commits.ts";
import { countLines, diffTrees } from "../git/diff.ts";
import { toText } from "../git/git-path.ts";
import type { Change, CommitId, TreeId } from "../git/objects.ts";
import { openStore } from "../git/open-store.ts";
import { allEnded } from "../system/effort.ts";
import { reached } from "../system/steps.ts";
import { asWorkspaceError } from "./failure.ts";
import { bundlePath, type Place, patchPath, resultRef } from "./places.ts";
import { saveBundle, savePatch } from "./result-files.ts";
import { describePaths, ignoredWork } from "./worktree/ignored.ts";
import { type Attached, attach } from "./worktree/registration.ts";
import { saveWorktree } from "./worktree/worktree-reading.ts";
import { writeRecord } from "./worktree-record.ts";

type RunFacts = { run: number; agent: string; task: string };

const SUBJECT_LENGTH = 60;

function commitMessage({ name, sessionId }: Place, { run, agent, task }: RunFacts): string {
  const text = task
    .toWellFormed()
    .replace(/(?![\n\t])\p{Cc}/gu, "")
    .trim();
  const firstLine = [...text.split("\n")[0]];
  const subject = firstLine.slice(0, SUBJECT_LENGTH).join("") + (firstLine.length > SUBJECT_LENGTH ? "…" : "");
  const trailers = `Child: ${name}\nAgent: ${agent}\nRun: ${run}\nSession: ${sessionId}`;
  return `${name}, run ${run}: ${subject}\n\n${subject === text ? "" : `${text}\n\n`}${trailers}\n`;
}

const pathsOf = (changes: Change[]): Paths => listPaths(changes.map(({ path }) => toText(path)));

/** What differs from the base, or from the commit `since`. Makes no ref and no patch. */
export async function worktreeChanges(place: Place, since?: string): Promise<{ tree: TreeId; changed: Paths }> {
  const attached = await attach(place);
  const found = await saveWorktree(attached, await openStore(attached.worktree));
  const { tree } = found;
  return {
    tree,
    changed: pathsOf(since ? await diffTrees(attached.worktree, since as CommitId, tree) : found.changes),
  };
}

/** Saves a worktree as a commit on its base, a patch and a ref. The same run again replaces its result. */
export async function captureResult(place: Place, facts: RunFacts, onScanned?: () => void): Promise<Captured> {
  try {
    return await capture(place, await attach(place), facts, onScanned);
  } catch (error) {
    throw asWorkspaceError(error, `Could not save the work of ${place.name}, which is still in its worktree`);
  }
}

async function capture(place: Place, attached: Attached, facts: RunFacts, onScanned?: () => void): Promise<Captured> {
  const { worktree, record } = attached;
  const { base, origin } = record;
  const { run } = facts;
  const ownHead = worktree.head && worktree.head !== base ? [worktree.head] : [];
  const store = await openStore(worktree);
  const found = await saveWorktree(attached, store, { onScanned });
  const { tree } = found;
  reached("capture:hashed");
  const commit = await store.writeCommit({ tree, parents: [base, ...ownHead], message: commitMessage(place, facts) });
  reached("capture:committed");

  const changed = pathsOf(found.changes);
  const [patchDigest, files, commits, ignored] = await allEnded([
    savePatch(worktree, patchPath(place, run), base, commit),
    countLines(worktree, base, commit, changed.paths),
    listCommits(worktree, ownHead, [base, ...record.results.map((result) => result.base)]),
    ignoredWork(found.reading, record.included),
  ]);
  const bundleDigest =
    commits.length > 0 ? await saveBundle(worktree, bundlePath(place, run), origin, ownHead[0]) : undefined;
  reached("capture:written");

  const earlier = record.results.filter((result) => result.run !== run);
  await writeRecord(place, {
    ...record,
    results: [...earlier, { run, commit, tree, base, patchDigest, bundleDigest }],
  });
  reached("capture:recorded");
  await store.createRef(resultRef(place, run), commit, { replace: earlier.length < record.results.length });
  reached("capture:held");

  const notInPatch = [...ignored, ...found.heldBack, ...found.foreign, ...found.submodules];
  return {
    worktreePath: worktree.top,
    baseCommit: base,
    commit,
    tree,
    ref: resultRef(place, run),
    patchPath: patchPath(place, run),
    changed,
    files: files.filter(({ path }) => changed.paths.includes(path)),
    commits,
    notInPatch: await describePaths(worktree.top, notInPatch),
  };
}
