import { mkdir, symlink, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { exists } from "../system/file-stats.ts";
import { readTextIfPresent, withScratch } from "../system/files.ts";
import { type CommitId, isNullId } from "./objects.ts";
import type { Repo } from "./repo.ts";
import { asLines, gitLines, inGitDir, runGit } from "./run.ts";

/** The commits in a reflog. `unreadable` says why there may have been more. */
export type Reflog = { commits: CommitId[]; unreadable?: string };

const MISSING = { commits: [], unreadable: "its reflog is missing" };

/**
 * Gives the old and the new commit of every entry. `git reflog` shows only the new, and passes over a line that it
 * cannot read.
 */
export function parseReflog(text: string): Reflog {
  const commits = new Set<CommitId>();
  let unreadable: string | undefined;
  for (const [n, line] of text.split("\n").entries()) {
    const sides = /^([0-9a-f]{40}|[0-9a-f]{64}) ([0-9a-f]{40}|[0-9a-f]{64}) /.exec(line)?.slice(1);
    if (!sides && line.trim() !== "") unreadable ??= `line ${n + 1} of its reflog is damaged`;
    for (const id of sides ?? []) if (!isNullId(id)) commits.add(id as CommitId);
  }
  return { commits: [...commits], unreadable };
}

/** Every commit that a linked worktree's `HEAD` is known to have named. */
export async function readHeadReflog(worktree: Repo): Promise<Reflog> {
  if (exists(join(worktree.gitDir, "reftable"))) return readFromReftable(worktree);
  const text = await readTextIfPresent(join(worktree.gitDir, "logs", "HEAD"));
  return text === undefined ? MISSING : parseReflog(text);
}

/** `rev-list --reflog` gives both sides, but of every ref. So it runs in a repository that has this worktree's tables alone. */
function readFromReftable({ gitDir, commonDir, format }: Repo): Promise<Reflog> {
  return withScratch(async (scratch) => {
    const config = `[core]\nrepositoryFormatVersion = 1\n[extensions]\nrefStorage = reftable\nobjectFormat = ${format}\n`;
    await Promise.all([
      writeFile(join(scratch, "config"), config),
      writeFile(join(scratch, "HEAD"), "ref: refs/heads/.invalid\n"),
      mkdir(join(scratch, "refs")),
      symlink(join(gitDir, "reftable"), join(scratch, "reftable")),
    ]);
    const location = inGitDir(scratch);
    const env = { GIT_OBJECT_DIRECTORY: join(commonDir, "objects") };
    const { exitCode } = await runGit(location, ["reflog", "exists", "HEAD"], { env, expectedExits: [0, 1] });
    if (exitCode !== 0) return MISSING;
    return {
      commits: (await gitLines(location, ["rev-list", "--no-walk", "--reflog", "--stdin"], { env })) as CommitId[],
    };
  });
}

/** One reflog entry. `action` is git's message, such as "checkout: moving from a to b", which is never translated. */
export type ReflogEntry = { commit: CommitId; atMs: number; action: string };

/** How `HEAD` came to be where it is, oldest first. */
export async function readHeadMoves({ gitDir }: Pick<Repo, "gitDir">): Promise<ReflogEntry[]> {
  return (await readRefMoves(gitDir, ["HEAD"])).get("HEAD") ?? [];
}

/** The same for each of these refs that has a reflog. */
export async function readRefMoves(gitDir: string, refs: string[]): Promise<Map<string, ReflogEntry[]>> {
  const moves = new Map(refs.map((ref): [string, ReflogEntry[]] => [ref, []]));
  if (refs.length === 0) return moves;
  const format = ["--no-show-signature", "--date=unix", "--format=%H %gD %gs"];
  const args = ["log", "--walk-reflogs", ...format, "--ignore-missing", "--stdin", "--"];
  for (const line of (await gitLines(inGitDir(gitDir), args, { input: asLines(refs) })).reverse()) {
    const [, commit, ref, seconds, action] = /^(\w+) (\S*)@\{(\d+)\} ?(.*)$/s.exec(line) ?? [];
    moves.get(ref)?.push({ commit: commit as CommitId, atMs: Number(seconds) * 1000, action });
  }
  return moves;
}
