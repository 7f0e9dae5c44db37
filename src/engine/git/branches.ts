// Commits and branches in the user's name. All else that the engine writes is authored by pi-crews.
import { EngineError, failedFor } from "../errors.ts";
import { allOrThrow } from "../system/async.ts";
import { isOn } from "./config.ts";
import type { CommitId, TreeId } from "./objects.ts";
import { positionOf } from "./position.ts";
import type { Repo } from "./repo.ts";
import { gitLines, runGit } from "./run.ts";

export type Person = { name: string; email: string };
export type UsersCommit = { tree: TreeId; message: string; author?: Person; date?: string };

const IDENTITY_VARIABLES = ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"];

const usersVariables = () => Object.fromEntries(IDENTITY_VARIABLES.map((name) => [name, process.env[name]]));

/** Throws unless the user has told git who they are. Git would else guess an address from the host's name. */
export function requireIdentity(repo: Repo): void {
  const has = (field: "name" | "email", role: string) =>
    process.env[`GIT_${role}_${field}`.toUpperCase()] ??
    (repo.config.get(`${role}.${field}`) || repo.config.get(`user.${field}`));
  const isKnown = (role: string) => has("name", role)?.trim() && (has("email", role) ?? process.env.EMAIL)?.trim();
  if (!["author", "committer"].every(isKnown)) throw new EngineError({ reason: "no-identity" });
}

/** Throws unless a branch of this name can be made. */
export async function requireFreeBranch(repo: Repo, branch: string): Promise<void> {
  // As refs these are valid, but git's commands would read them as an option or as another ref.
  if (/^(-|refs\/|HEAD$|@$)|\p{Cc}/u.test(branch) || !branch.isWellFormed())
    throw new EngineError({ reason: "bad-branch", branch });
  const [{ exitCode }, existing, position] = await allOrThrow([
    runGit(repo, ["check-ref-format", `refs/heads/${branch}`], { expectedExits: [0, 1] }),
    gitLines(repo, ["for-each-ref", "--format=%(refname:lstrip=2)", `refs/heads/${branch.split("/")[0]}`]),
    positionOf(repo),
  ]);
  if (exitCode !== 0) throw new EngineError({ reason: "bad-branch", branch });
  // Before the first commit the current branch has no ref, and making one would move `HEAD`.
  const taken = [...existing, position.branch ?? []]
    .flat()
    .find((other) => `${other}/`.startsWith(`${branch}/`) || branch.startsWith(`${other}/`));
  if (taken) throw new EngineError({ reason: "branch-taken", branch, taken });
}

/** Writes a commit as `git commit` would, with the user's identity and signature, but runs no hook. */
export async function commitAsUser(
  repo: Repo,
  { tree, message, author, date }: UsersCommit,
  parent: CommitId | undefined,
  signal?: AbortSignal,
): Promise<CommitId> {
  const signs = isOn(repo.config, "commit.gpgsign");
  const args = ["commit-tree", signs ? "--gpg-sign" : "--no-gpg-sign", ...(parent ? ["-p", parent] : []), tree];
  const env = {
    ...usersVariables(),
    ...(author && { GIT_AUTHOR_NAME: author.name, GIT_AUTHOR_EMAIL: author.email }),
    GIT_AUTHOR_DATE: date,
  };
  const options = { input: message, env, signal, config: { "i18n.commitEncoding": "UTF-8" } };
  const [commit] = await gitLines(repo, args, options).catch((cause) => {
    throw signs && failedFor(cause, "git-failed") ? new EngineError({ reason: "not-signed" }, { cause }) : cause;
  });
  return commit as CommitId;
}

/** How the reflog of a branch that was made from a result begins. */
export const FROM_RESULT_ENTRY = "branch: Created from result";

/** Fails if the branch exists. `why` goes into its reflog. */
export async function createBranch(repo: Repo, branch: string, commit: CommitId, why: string): Promise<void> {
  await runGit(repo, ["update-ref", "--no-deref", "-m", why, "-z", "--stdin"], {
    input: `create refs/heads/${branch}\0${commit}\0`,
    env: usersVariables(),
    config: { "core.fsync": "reference" },
  });
}
