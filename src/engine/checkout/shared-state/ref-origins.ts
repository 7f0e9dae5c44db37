// Tells from which worktree a change to a branch, a tag or the stash came. Git records no such thing, but each worktree
// has its own `HEAD` reflog and `FETCH_HEAD`, and most commands that write a ref leave a trace in one of them.
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { FROM_RESULT_ENTRY } from "../../git/branches.ts";
import { type ReflogEntry, readHeadMoves, readRefMoves } from "../../git/reflog.ts";
import type { Repo } from "../../git/repo.ts";
import { asLines, gitLines, inGitDir } from "../../git/run.ts";
import { statOf } from "../../system/file-stats.ts";
import { readTextIfPresent, unlessGone } from "../../system/files.ts";
import type { Difference } from "./difference.ts";

/** A reflog has whole seconds, and one command writes its entries a moment apart. */
const SLACK_MS = 2000;
const DETACHED = "(no branch)";
const RENAME = /^Branch: renamed (\S+) to /;

const shortName = (ref: string): string => ref.replace(/^refs\/(heads|tags)\//, "");
const branchLeftBy = ({ action }: ReflogEntry): string | undefined =>
  /^checkout: moving from (\S+) to /.exec(action)?.[1];

/** What one worktree's own files say of the time since `sinceMs`. Each is read at most once, and only if needed. */
class Traces {
  readonly gitDir: string;
  readonly #sinceMs: number;
  #moves?: Promise<(ReflogEntry & { from?: string })[]>;
  #fetched?: Promise<Set<string>>;
  #head?: Promise<string[]>;

  constructor(gitDir: string, sinceMs: number) {
    this.gitDir = gitDir;
    this.#sinceMs = sinceMs - SLACK_MS;
  }

  #wrote(...files: string[]): boolean {
    return files.some((file) => statOf(join(this.gitDir, file)).ctimeMs >= this.#sinceMs);
  }

  /** The moves of its `HEAD`, oldest first, each with the commit that it left. */
  moves(): Promise<(ReflogEntry & { from?: string })[]> {
    const read = async () => (this.#wrote("logs/HEAD", "reftable/tables.list") ? readHeadMoves(this) : []);
    this.#moves ??= read().then((all) =>
      this.#withoutOthersRenames(
        all.map((move, n) => ({ ...move, from: all[n - 1]?.commit })).filter(({ atMs }) => atMs >= this.#sinceMs),
      ),
    );
    return this.#moves;
  }

  /**
   * The rename of a branch is logged for the `HEAD` that is on it, wherever it was made. Only one that was made here also
   * logs a move to no commit, which `git log` hides. Reftable logs both alike.
   */
  async #withoutOthersRenames<Move extends ReflogEntry>(moves: Move[]): Promise<Move[]> {
    if (!moves.some(({ action }) => RENAME.test(action))) return moves;
    const log = (await readTextIfPresent(join(this.gitDir, "logs/HEAD"))) ?? "";
    const own = new Set(
      log.matchAll(/^\w+ 0+ .* (\d+) \S+\t(.*)$/gm).map(([, seconds, action]) => `${seconds} ${action}`),
    );
    const isOwn = ({ atMs, action }: Move) => [0, 1].some((late) => own.has(`${atMs / 1000 - late} ${action}`));
    return moves.filter((move) => !RENAME.test(move.action) || isOwn(move));
  }

  get hasFetched(): boolean {
    return this.#wrote("FETCH_HEAD");
  }

  /** Whether its latest fetch brought this object: as this tag, or as any branch. */
  async fetched(id: string | undefined, tag = ""): Promise<boolean> {
    const read = async () => (this.hasFetched && (await readTextIfPresent(join(this.gitDir, "FETCH_HEAD")))) || "";
    this.#fetched ??= read().then(
      (text) => new Set(text.matchAll(/^(\w+)\t.*\t(?:tag '(\S+)' of )?/gm).map(([, id, tag = ""]) => `${id} ${tag}`)),
    );
    return (await this.#fetched).has(`${id} ${tag}`);
  }

  /** Whether this entry of a branch's reflog was written by a command in this worktree. */
  async made(ref: string, { commit, atMs, action }: ReflogEntry): Promise<boolean> {
    if (/^(fetch|pull)\b/.test(action) && (await this.fetched(commit))) return true;
    const isTwin = (move: ReflogEntry): boolean =>
      move.action === action ||
      (action.startsWith("branch: Created from") && move.action.endsWith(` to ${shortName(ref)}`)) ||
      (action.includes("(finish): ") && move.action.endsWith(`(finish): returning to ${ref}`));
    const moves = await this.moves();
    return moves.some((move) => move.commit === commit && Math.abs(move.atMs - atMs) <= SLACK_MS && isTwin(move));
  }

  /** Whether its `HEAD` has been at this commit on this branch, as a stash's subject names it. */
  async stoodAt(commit: string, branch: string | undefined): Promise<boolean> {
    const args = ["rev-parse", "HEAD", "--symbolic-full-name", "HEAD"];
    this.#head ??= gitLines(inGitDir(this.gitDir), args, { expectedExits: [0, 128] });
    const [[head, ref = ""], moves] = await Promise.all([this.#head, this.moves()]);
    let on = ref === "HEAD" ? DETACHED : shortName(ref);
    if (head === commit && on === branch) return true;
    for (const move of moves.toReversed()) {
      const left = branchLeftBy(move);
      if (left) on = left === move.from ? DETACHED : left;
      if (move.from === commit && on === branch) return true;
    }
    return false;
  }
}

async function some(all: Traces[], holds: (traces: Traces) => Promise<boolean>): Promise<boolean> {
  for (const traces of all) if (await holds(traces)) return true;
  return false;
}

/** The traces of the child's worktree, and those of all others. */
type Worktrees = { own: Traces; others: Traces[] };

/**
 * Leaves out the changes that came from another worktree than that of `gitDir`, and marks those that came from it. A
 * branch that moved several times gives one difference for each step.
 */
export async function attributeRefs(
  repo: Repo,
  gitDir: string,
  sinceMs: number,
  found: Difference[],
): Promise<Difference[]> {
  if (found.length === 0) return [];
  const linked = join(repo.commonDir, "worktrees");
  const all = [repo.commonDir, ...((await unlessGone(readdir(linked))) ?? []).map((name) => join(linked, name))];
  const others = all.filter((other) => other !== gitDir).map((other) => new Traces(other, sinceMs));
  const worktrees = { own: new Traces(gitDir, sinceMs), others };
  const branches = found.filter(({ kind, after }) => kind === "branch" && after).map(({ name }) => name);
  const reflogs = await readRefMoves(repo.commonDir, branches);
  const kept: Difference[] = [];
  for (const change of found) {
    if (change.kind === "stash") kept.push(...(await ofStash(repo, worktrees, change)));
    else if (change.kind === "tag") kept.push(...(await ofTag(worktrees, change)));
    else if (change.after) kept.push(...(await ofBranch(worktrees, change, reflogs.get(change.name) ?? [])));
    else kept.push(...(await ofDeletedBranch(worktrees, change)));
  }
  return withoutTagsOfEarlierFetch(worktrees, kept);
}

/**
 * Each fetch overwrites `FETCH_HEAD`, so after `git fetch; git pull` the new tags are no longer in it. They are known by
 * their commits, which a remote has. A child would tag its own `HEAD`.
 */
async function withoutTagsOfEarlierFetch({ own, others }: Worktrees, changes: Difference[]): Promise<Difference[]> {
  const added = changes.filter(({ kind, before }) => kind === "tag" && before === undefined);
  if (added.length === 0 || !others.some(({ hasFetched }) => hasFetched)) return changes;
  const lines = (args: string[], input?: Buffer | string) => gitLines(inGitDir(own.gitDir), args, { input });
  try {
    const atHead = new Set(await lines(["for-each-ref", "--points-at=HEAD", "--format=%(refname)", "refs/tags"]));
    const tags = new Set(added.map(({ name }) => name).filter((name) => !atHead.has(name)));
    const unpublished = await lines(["rev-list", "--max-count=1", "--stdin", "--not", "--remotes"], asLines([...tags]));
    return unpublished.length > 0 ? changes : changes.filter(({ name }) => !tags.has(name));
  } catch {
    return changes;
  }
}

async function ofBranch({ own, others }: Worktrees, change: Difference, reflog: ReflogEntry[]): Promise<Difference[]> {
  const { name, after } = change;
  const upToNow = reflog.slice(0, reflog.findLastIndex(({ commit }) => commit === after) + 1);
  // A renamed branch brings the reflog of its old name along.
  const renamed = upToNow.findLastIndex(({ action }) => /^Branch: (renamed|copied) /.test(action));
  const steps = upToNow.slice(Math.max(renamed, upToNow.findLastIndex(({ commit }) => commit === change.before) + 1));
  if (steps.length === 0) return [change];
  const kept: Difference[] = [];
  for (const [n, step] of steps.entries()) {
    if (step.action.startsWith(FROM_RESULT_ENTRY)) continue;
    const made = (traces: Traces) => traces.made(name, step);
    const [byChild, byOther] = [await made(own), await some(others, made)];
    const before = n > 0 ? steps[n - 1].commit : change.before;
    const renamedFrom = before ? undefined : RENAME.exec(step.action)?.[1];
    if (byChild || !byOther)
      kept.push({ ...change, renamedFrom, before, after: step.commit, byChild: byChild && !byOther });
  }
  return kept;
}

/** The reflog went with the branch. A worktree that has just left it still tells where it stood last. */
async function ofDeletedBranch({ others }: Worktrees, change: Difference): Promise<Difference[]> {
  const moves = (await Promise.all(others.map((traces) => traces.moves()))).flat();
  if (moves.some(({ action }) => action.startsWith(`Branch: renamed ${change.name} to `))) return [];
  const left = moves.findLastIndex((move) => branchLeftBy(move) === shortName(change.name));
  const arrived = moves.slice(0, Math.max(0, left)).findLastIndex(branchLeftBy);
  const wentOn = moves.slice(arrived + 1, Math.max(0, left)).some(({ from }) => from === change.before);
  return [wentOn ? { ...change, before: moves[left].from } : change];
}

/** A new tag that the child fetched is no more its doing than one that the user fetched. */
async function ofTag({ own, others }: Worktrees, change: Difference): Promise<Difference[]> {
  const fetched = (traces: Traces) => traces.fetched(change.after, shortName(change.name));
  return (await some(change.before ? others : [own, ...others], fetched)) ? [] : [change];
}

/** A new entry names the commit and the branch that it was made on. Nothing tells who dropped one. */
async function ofStash(repo: Repo, { own, others }: Worktrees, change: Difference): Promise<Difference[]> {
  if (change.after === undefined) return [change];
  const args = ["rev-list", "--no-walk", "--no-commit-header", "--format=%P%n%s", change.name];
  const [parents, subject = ""] = await gitLines(inGitDir(repo.commonDir), args);
  const branch = /^(?:WIP on|On) (\(no branch\)|[^ :]+):/.exec(subject)?.[1];
  const stoodThere = (traces: Traces) => traces.stoodAt(parents.split(" ")[0], branch);
  const [byChild, byOther] = [await stoodThere(own), await some(others, stoodThere)];
  return byChild || !byOther ? [{ ...change, byChild: byChild && !byOther }] : [];
}
