// Diff, apply, branch and undo, for the parent's tool, the `/crew` command and the screen.
import { CrewError } from "../../contract/errors.ts";
import type { Applied } from "../../contract/results.ts";
import type { Crew } from "../../crew/crew.ts";
import { type ApplyOptions, type BranchOptions, failedFor, type Worktree } from "../../engine/index.ts";
import { appliedText, diffText, undoneText } from "../../text/applying.ts";
import { branchedText } from "../../text/branching.ts";
import { quoted } from "../../text/cut.ts";
import type { Reader } from "../../text/reader.ts";
import { userApplied, userBranched, userUndid } from "../../text/user-actions.ts";

/** What a command did, for the user, and whether that is what was asked for. */
export type Answer = { text: string; ok: boolean };

/** Finds the worktree that a command names as `<name>`, or as `<session id>/<name>` for another session's. */
export async function findWorktree(crew: Crew, address: string): Promise<Worktree> {
  if (!address.includes("/")) return crew.worktreeOf(address);
  const [prefix, name] = address.split("/");
  return crew.repository.find(address).catch((error) => {
    if (!failedFor(error, "not-found") || !crew.sessionId.startsWith(prefix)) throw error;
    const message = `${quoted(address)} names this session. Give just the child's name: ${name}`;
    throw new CrewError({ code: "CHILD_NOT_FOUND", reason: "own-session", message });
  });
}

/** Reads the patch of a child's latest result. `text` is raw: escape it for a terminal. */
export async function readDiff(crew: Crew, address: string): Promise<{ title: string; text: string }> {
  const worktree = await findWorktree(crew, address);
  const diff = await worktree.diff();
  if (diff.savedAs) void crew.refreshForecasts();
  return diffText(worktree.address, diff);
}

export async function applyLatest(
  crew: Crew,
  worktree: Worktree,
  reader: Reader,
  options: ApplyOptions,
): Promise<{ text: string; details: Applied }> {
  const { address } = worktree;
  const outcome = await crew.operate(worktree, () => crew.repository.checkout.apply(worktree, options));
  const { run, commit, state, changed, conflicts, merged, evidence } = outcome;
  if (reader === "user" && state === "applied") crew.userDid(worktree.name, userApplied(address, run, changed));
  const reviewedBy = evidence.reviews.map(({ name }) => name);
  return {
    text: appliedText(outcome, { address, reader, canRefresh: worktree.own && worktree.state === "ready" }),
    details: { name: address, commit, state, changed, conflicts, ...evidence, reviewedBy, merged },
  };
}

export async function applyForUser(crew: Crew, address: string, here = false): Promise<Answer> {
  const { text, details } = await applyLatest(crew, await findWorktree(crew, address), "user", { here });
  return { text, ok: details.state !== "conflict" };
}

export async function branchLatest(
  crew: Crew,
  worktree: Worktree,
  reader: Reader,
  branch: string,
  options: BranchOptions = {},
): Promise<{ text: string; details: Applied }> {
  const { address } = worktree;
  const outcome = await crew.operate(worktree, () => crew.repository.checkout.branch(worktree, branch, options));
  const { run, commit, commits, state, changed, conflicts, merged, evidence } = outcome;
  if (reader === "user" && state === "branched") crew.userDid(worktree.name, userBranched(address, run, branch));
  const reviewedBy = evidence.reviews.map(({ name }) => name);
  return {
    text: branchedText(outcome, { address, reader }),
    details: { name: address, commit, state, changed, conflicts, ...evidence, reviewedBy, merged, branch, commits },
  };
}

/** The branch is named after the child unless `branch` is given. */
export async function branchForUser(crew: Crew, address: string, branch?: string): Promise<Answer> {
  const worktree = await findWorktree(crew, address);
  const { text, details } = await branchLatest(crew, worktree, "user", branch ?? worktree.name);
  return { text, ok: details.state !== "conflict" };
}

export async function undoForUser(crew: Crew, address: string): Promise<Answer> {
  const worktree = await findWorktree(crew, address);
  const undone = await crew.operate(worktree, () => crew.repository.checkout.undo(worktree));
  if (undone.state === "undone") crew.userDid(worktree.name, userUndid(worktree.address, undone.run, undone.restored));
  return { text: undoneText(worktree.address, undone, crew.sessionId), ok: undone.state === "undone" };
}
