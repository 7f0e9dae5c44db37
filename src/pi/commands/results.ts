// Diff, apply, branch and undo, for the parent's tool, the `/crew` command and the screen.
import { CrewError } from "../../contract/errors.ts";
import type { Applied } from "../../contract/results.ts";
import type { Crew } from "../../crew/crew.ts";
import {
  type ApplyOptions,
  type BranchOptions,
  failedFor,
  listPaths,
  type Paths,
  type Worktree,
} from "../../engine/index.ts";
import { diffText, refreshedAloneText, undoneText } from "../../text/applying.ts";
import { branchedText } from "../../text/branching.ts";
import { quoted } from "../../text/cut.ts";
import { groupText } from "../../text/group.ts";
import type { Reader } from "../../text/reader.ts";
import { userApplied, userBranched, userRefreshed, userUndid } from "../../text/user-actions.ts";

/** What a command did, for the user, and whether that is what was asked for. */
export type Answer = { text: string; ok: boolean };

/** Finds the worktree that a command names as `<name>`, or as `<session id>/<name>` for another session's. */
export async function findWorktree(crew: Crew, address: string): Promise<Worktree> {
  if (!address.includes("/")) return ownWorktree(crew, address);
  const [prefix, name] = address.split("/");
  return crew.repository.find(address).catch((error) => {
    if (!failedFor(error, "not-found") || !crew.sessionId.startsWith(prefix)) throw error;
    const message = `${quoted(address)} names this session. Give just the child's name: ${name}`;
    throw new CrewError({ code: "CHILD_NOT_FOUND", reason: "own-session", message });
  });
}

/** A name alone never reaches into another session, but the refusal says how to. */
async function ownWorktree(crew: Crew, name: string): Promise<Worktree> {
  try {
    return crew.worktreeOf(name);
  } catch (error) {
    if ((error as CrewError).code !== "CHILD_NOT_FOUND") throw error;
    const other = await crew.repository.find(name).catch(() => undefined);
    if (!other) throw error;
    const message = `A child named ${quoted(name)} is not in this session. For another session's, give its full name: ${other.address}`;
    throw new CrewError({ code: "CHILD_NOT_FOUND", reason: "other-session", message });
  }
}

/** Reads the patch of a child's latest result, or of its work so far. `text` is raw: escape it for a terminal. */
export async function readDiff(crew: Crew, address: string): Promise<{ title: string; text: string; soFar?: true }> {
  const worktree = await findWorktree(crew, address);
  const diff = await worktree.diff();
  if (diff.savedAs) void crew.refreshForecasts();
  return { ...diffText(worktree.address, diff), soFar: diff.soFar };
}

type ApplyRequest = ApplyOptions & { verify?: boolean };

/** Applies the latest results of these worktrees, in their order, as one. */
export async function applyLatest(
  crew: Crew,
  worktrees: Worktree[],
  reader: Reader,
  request: ApplyRequest,
): Promise<{ text: string; details: Applied }> {
  const verify = request.verify ? crew.verification(worktrees, request.signal) : undefined;
  const options = { ...request, verify, signal: verify?.signal ?? request.signal };
  const operated = worktrees.find(({ own }) => own) ?? worktrees[0];
  const group = await crew.operate(operated, () => crew.repository.checkout.applyAll(worktrees, options));
  const { state, changed, results, verified } = group;
  for (const [n, result] of results.entries()) {
    if (reader === "user" && result.state === "applied") crew.userDid(worktrees[n].name, userApplied(result));
  }
  const children = worktrees.map(({ address, own, state }) => ({ address, canRefresh: own && state === "ready" }));
  const [{ address: name, commit, evidence }, last] = [results[0], results[results.length - 1]];
  const left = joinedPaths(results.map((result) => result.left));
  const details: Applied = {
    ...{ name, commit, state, changed, conflicts: last.conflicts, ...evidence },
    reviewedBy: evidence.reviews.map((review) => review.name),
    merged: !verified && results.some(({ merged }) => merged),
    ...(verify &&
      (verified || state === "check_failed") && { checkPassed: verified || (verify.failed ? false : null) }),
    ...(verify && { verify: { passed: verified, runs: verify.runs } }),
    ...(children.length > 1 && { with: children.slice(1).map(({ address }) => address) }),
    ...(children.length > 1 && state === "conflict" && { failedWith: last.address }),
    ...(group.failedWith && { failedWith: group.failedWith }),
    ...(last.rivals.length > 0 && { conflictsWith: last.rivals.map(({ address }) => address) }),
    ...(left.paths.length > 0 && { left }),
  };
  return { text: groupText(group, { reader, children, checks: verify?.runs }), details };
}

function joinedPaths(lists: Paths[]): Paths {
  const { paths, omitted } = listPaths(lists.flatMap((list) => list.paths));
  return { paths, omitted: lists.reduce((sum, list) => sum + list.omitted, omitted) };
}

export const isRefused = ({ state }: Applied): boolean => state === "conflict" || state === "check_failed";

/** Finds them in turn, so that a refusal is about the first unknown name. */
export async function findWorktrees(crew: Crew, addresses: string[]): Promise<Worktree[]> {
  const worktrees: Worktree[] = [];
  for (const address of addresses) worktrees.push(await findWorktree(crew, address));
  return worktrees;
}

export async function applyForUser(crew: Crew, names: string | string[], request: ApplyRequest = {}): Promise<Answer> {
  const { text, details } = await applyLatest(crew, await findWorktrees(crew, [names].flat()), "user", request);
  return { text, ok: !isRefused(details) };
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

export async function refreshForUser(crew: Crew, name: string): Promise<Answer> {
  const { run, ...refreshed } = await crew.refresh(name);
  const ok = refreshed.conflicts.paths.length === 0;
  if (ok) crew.userDid(name, userRefreshed(name, run));
  return { text: refreshedAloneText(name, refreshed, run), ok };
}

export async function undoForUser(crew: Crew, address: string): Promise<Answer> {
  const worktree = await findWorktree(crew, address);
  const undone = await crew.operate(worktree, () => crew.repository.checkout.undo(worktree));
  if (undone.state === "undone") crew.userDid(worktree.name, userUndid(worktree.address, undone.run, undone.restored));
  return { text: undoneText(worktree.address, undone, crew.sessionId), ok: undone.state === "undone" };
}
