// Commits a child's changes on the user's `HEAD`, as a new branch. A result's own commit cannot serve as one: it builds
// on a snapshot, which holds the user's uncommitted work. No file, index or `HEAD` is read or written.
import { EngineError, explained } from "../errors.ts";
import {
  commitAsUser,
  createBranch,
  FROM_RESULT_ENTRY,
  requireFreeBranch,
  requireIdentity,
  type UsersCommit,
} from "../git/branches.ts";
import { type Commit, readCommits } from "../git/commits.ts";
import { diffTrees } from "../git/diff.ts";
import { type GitPath, listGitPaths, toText } from "../git/git-path.ts";
import { conflictedPaths, mergeTrees } from "../git/merge.ts";
import { AUTHOR, type CommitId, EMPTY_TREE, type TreeId } from "../git/objects.ts";
import { openStore } from "../git/open-store.ts";
import type { Repo } from "../git/repo.ts";
import { type Branching, type CommitSummary, listPaths } from "../outcomes.ts";
import type { WorktreeContext } from "../results/context.ts";
import { type PendingResult, readPendingResult } from "../results/pending.ts";
import { summarize } from "../results/summary.ts";
import { patchPath } from "../storage.ts";
import { allOrThrow, type OperationOptions } from "../system/async.ts";
import { taskOf } from "../worktree/work/capture.ts";
import { barred, markersLeft } from "./barriers.ts";
import { UncommittedWork } from "./uncommitted.ts";

export type BranchOptions = OperationOptions & { dryRun?: boolean };

/** A commit for the branch. Its changes are those from `start` to `tree`, which include all earlier steps. */
type Step = UsersCommit & { start: TreeId; isOwnCommit: boolean };

const SUBJECT_LENGTH = 72;

/** Makes the branch. Answers `conflict` for changes that cannot be had without the user's uncommitted work. */
export async function branchResult(
  repo: Repo,
  child: WorktreeContext,
  branch: string,
  options: BranchOptions,
): Promise<Branching> {
  try {
    const [, pending] = await allOrThrow([requireFreeBranch(repo, branch), readPendingResult(repo, child)]);
    requireIdentity(repo);
    return await makeBranch(repo, pending, branch, options);
  } catch (error) {
    options.signal?.throwIfAborted();
    throw explained(error, "branch", child.address);
  }
}

async function makeBranch(
  repo: Repo,
  pending: PendingResult,
  branch: string,
  options: BranchOptions,
): Promise<Branching> {
  const { child, result, record, applied, trees } = pending;
  const { run, base, position } = result;
  if (!trees) throw new EngineError({ reason: "base-gone", address: child.address, file: patchPath(child, run) });
  // What was applied earlier is the child's work too, even where a refresh has since made it part of the base.
  const start = (applied[0] ?? trees).from;
  const barrier = result.unsettled ?? (await markersLeft(repo, { from: start, to: trees.to }, record));
  if (barrier) throw barred(child, barrier);

  const store = await openStore(repo);
  const empty = EMPTY_TREE[repo.format];
  const [[head = empty], [began]] = await allOrThrow([
    store.treesOf(repo.head ? [repo.head] : []),
    store.treesOf(position?.head ? [position.head] : []),
  ]);
  // Where git no longer has the commit that the child began on, all that `HEAD` lacks counts as uncommitted.
  const committed = position && !position.head ? empty : (began ?? head);
  const onHead = async (from: TreeId, tree: TreeId): Promise<{ tree: TreeId; conflicts: GitPath[] }> => {
    if (from === head) return { tree, conflicts: [] };
    // A merge driver could drop one side, or keep the user's lines beside the child's.
    const merge = await mergeTrees(repo, { base: from, ours: head, theirs: tree }, { drivers: false });
    return { tree: merge.tree, conflicts: conflictedPaths(merge) };
  };
  const [{ tree, conflicts }, uncommitted, history] = await allOrThrow([
    onHead(start, trees.to),
    UncommittedWork.read(repo, committed, start, head),
    // Without the result's commit, which `git gc` may have taken, the changes become one commit.
    readCommits(repo, result.commit, [base, repo.head ?? []].flat()).catch(() => new Map<CommitId, Commit>()),
  ]);
  const none = listPaths([]);
  const answer = { branch, run, commit: result.commit, commits: [], folded: 0, merged: tree !== trees.to };
  const [changes, copies] =
    conflicts.length > 0 ? [] : await allOrThrow([diffTrees(repo, head, tree), uncommitted.foundIn(tree)]);
  if (!changes || !copies || copies.size > 0) {
    const copied = [...(copies ?? [])].map(([path, line]) => ({ path: toText(path), line: line && toText(line) }));
    const paths = listGitPaths([...conflicts, ...(copies?.keys() ?? [])]);
    const shown = copied.filter(({ path }) => paths.paths.includes(path));
    const withUncommitted = copied.length > 0 || conflicts.some((path) => uncommitted.paths.has(path));
    return { ...answer, state: "conflict", changed: none, conflicts: paths, copied: shown, withUncommitted };
  }
  if (changes.length === 0) return { ...answer, state: "already_applied", changed: none, conflicts: none };

  const steps = await stepsOf(repo, history, pending, start, uncommitted);
  const planned: UsersCommit[] = [];
  // The messages of the child's commits that cannot stand alone. Their changes go into the next commit.
  let held: string[] = [];
  let folded = 0;
  for (const step of steps) {
    const merged = step === steps.at(-1) ? { tree, conflicts } : await onHead(step.start, step.tree);
    const isSound =
      merged.conflicts.length === 0 && (merged.tree === tree || (await uncommitted.foundIn(merged.tree)).size === 0);
    if (!isSound) {
      if (step.isOwnCommit) held.push(step.message);
    } else if (merged.tree !== (planned.at(-1)?.tree ?? head)) {
      folded += held.length;
      const messages = held.length > 0 && !step.isOwnCommit ? held : [...held, step.message];
      planned.push({ ...step, tree: merged.tree, message: messages.join("\n") });
      held = [];
    }
  }

  const [[summary], commits] = await allOrThrow([
    summarize(repo, [{ from: head, to: tree, changes }]),
    options.dryRun ? [] : writeCommits(repo, planned, options.signal),
  ]);
  const made = { ...answer, changed: listGitPaths(changes.map(({ path }) => path)), conflicts: none, summary, folded };
  if (options.dryRun) return { ...made, state: "would_apply" };
  const commit = commits[commits.length - 1].id as CommitId;
  options.signal?.throwIfAborted();
  await createBranch(repo, branch, commit, `${FROM_RESULT_ENTRY} ${run} of ${child.name}`);
  return { ...made, state: "branched", commit, commits };
}

/** The child's own commits, oldest first, and last the result. A stacked result also has those that it builds on. */
async function stepsOf(
  repo: Repo,
  history: Map<CommitId, Commit>,
  { child, result, trees }: PendingResult,
  start: TreeId,
  uncommitted: UncommittedWork,
): Promise<Step[]> {
  const last = trees?.to ?? result.tree;
  const line: Commit[] = [];
  let below: CommitId | undefined = result.commit;
  for (let commit = history.get(below); commit; commit = below && history.get(below)) {
    line.unshift(commit);
    // The last parent of a result leads to the child's `HEAD`.
    below = commit.parents.at(commit.author.email === AUTHOR.email ? -1 : 0);
  }
  const isOnBase = below === result.base;
  const [bottom = EMPTY_TREE[repo.format]] = isOnBase
    ? [start]
    : await (await openStore(repo)).treesOf(below ? [below] : []);
  const ownPaths = async () => new Set((await diffTrees(repo, start, last)).map(({ path }) => path));
  const mayChange = isOnBase ? undefined : (await ownPaths()).difference(uncommitted.paths);

  const steps: Step[] = [];
  let isPastResult = false;
  for (const { id, tree, author, committer, date, message } of line) {
    if (author.email !== AUTHOR.email) {
      // Off its base, a commit may be another branch's, or hold the user's work, as it does after `git reset --soft`.
      const changes = mayChange && !isPastResult ? await diffTrees(repo, bottom, tree) : [];
      if (changes.some(({ path }) => !mayChange?.has(path))) continue;
      const isPicked = author.email !== committer.email;
      steps.push({
        start: isPastResult ? start : bottom,
        tree,
        message,
        date,
        author: isPicked ? author : undefined,
        isOwnCommit: true,
      });
    } else if (id !== result.commit && taskOf(message) !== undefined) {
      isPastResult = true;
      steps.push({ start, tree, message: messageFor(message, child.name), isOwnCommit: false });
    }
  }
  const message = messageFor(history.get(result.commit)?.message ?? "", child.name);
  return [...steps, { start, tree: last, message, isOwnCommit: false }];
}

/** The start of a result's task. The rest of it instructs a child, and does not describe a change. */
function messageFor(resultMessage: string, name: string): string {
  const [sentence] = (taskOf(resultMessage) || `Add the changes of ${name}`).split(/\n|(?<=\S{4})\.(?:\s|$)/);
  const characters = [...sentence.trim()];
  const cut = characters.slice(0, SUBJECT_LENGTH).join("");
  return `${characters.length > SUBJECT_LENGTH ? `${cut.replace(/\s+\S*$|.$/u, "")}…` : cut}\n`;
}

async function writeCommits(repo: Repo, planned: UsersCommit[], signal?: AbortSignal): Promise<CommitSummary[]> {
  const commits: CommitSummary[] = [];
  let parent = repo.head;
  for (const commit of planned) {
    parent = await commitAsUser(repo, commit, parent, signal);
    commits.push({ id: parent, subject: commit.message.split("\n", 1)[0] });
  }
  return commits;
}
