import { existsSync, readdirSync, readFileSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { EngineError, failedFor } from "../errors.ts";
import { allOrThrow } from "../system/async.ts";
import { isFolder, stampOf, statOf } from "../system/file-stats.ts";
import { type Config, isOn, readConfig, userFolder } from "./config.ts";
import type { CommitId, ObjectFormat } from "./objects.ts";
import { gitLines, type ScratchObjects } from "./run.ts";

/** A working tree and its repository, as they were at the start of one operation. */
export type Repo = {
  top: string;
  gitDir: string;
  commonDir: string;
  /** The git directory that filters run with. It is the checkout's for a worktree too, since keys are kept there. */
  filterDir: string;
  /** Where it was opened, from `top`: empty, or ending in a slash. */
  subfolder: string;
  format: ObjectFormat;
  /** `undefined` before the first commit. */
  head: CommitId | undefined;
  config: Config;
  configFiles: string[];
  gitVersion: string;
  /** The attributes file of git's installation. A git before 2.42 does not name it. */
  systemAttributes: string | undefined;
  /** Whether a file that is marked skip-worktree and absent is still part of the tree. */
  sparse: boolean;
  /** False on a file system that shows every file as executable. */
  keepsModes: boolean;
  /** Set while the objects that are written are to be thrown away. */
  scratch?: ScratchObjects;
};

/** The git on the `PATH`. */
type Installation = Pick<Repo, "gitVersion" | "systemAttributes">;

const OLDEST_MINOR = 34;

/** Refuses a git older than `2.<minor>`. */
export function requireGit({ gitVersion }: Installation, minor: number, neededFor: "worktree" | "merge"): void {
  const [major, found] = gitVersion.split(".").map((part) => Number.parseInt(part, 10));
  if (major > 2 || (major === 2 && found >= minor)) return;
  throw new EngineError({ reason: "old-git", neededFor, minor, found: gitVersion });
}

async function findInstallation(): Promise<Installation> {
  const [[line = ""], [systemAttributes]] = await Promise.all([
    gitLines({ top: "/" }, ["version"]).catch((cause) => {
      throw failedFor(cause, "no-git") ? new EngineError({ reason: "no-git" }, { cause }) : cause;
    }),
    gitLines({ top: "/" }, ["var", "GIT_ATTR_SYSTEM"]).catch(() => []),
  ]);
  const installation = { gitVersion: /\d+\.\d+\S*/.exec(line)?.[0] ?? "unknown", systemAttributes };
  requireGit(installation, OLDEST_MINOR, "worktree");
  return installation;
}

/** Opens the repository around one folder, and reuses git's answers while `stat` shows that they still hold. */
export class RepoOpener {
  readonly #folder: string;
  /** Only a git that works is remembered, since the user may install one at any time. */
  #git: { PATH: string | undefined; installation: Installation } | undefined;
  #known: { repo: Repo; stamp: string | undefined } | undefined;

  constructor(folder: string) {
    this.#folder = folder;
  }

  async open(): Promise<Repo> {
    const known = this.#known;
    // Taken before git is asked, so that a change in between shows the next time.
    const stamp = known && stampOfRepo(this.#folder, known.repo);
    if (known && stamp !== undefined && stamp === known.stamp) return known.repo;
    const { PATH } = process.env;
    const [installation, repo] = await allOrThrow([
      this.#git && this.#git.PATH === PATH ? this.#git.installation : findInstallation(),
      askGit(this.#folder).catch((error: Error) => error),
    ]);
    if (repo instanceof Error) throw repo;
    this.#git = { PATH, installation };
    this.#known = { repo: { ...repo, ...installation }, stamp };
    return this.#known.repo;
  }
}

const WHERE = ["--show-toplevel", "--git-dir", "--git-common-dir", "--show-prefix", "--show-object-format"];

function clonesIn(folder: string): string[] {
  try {
    // With a `.git` of its own, the folder is a repository that git cannot open.
    const names = readdirSync(folder);
    return names.includes(".git")
      ? []
      : names.filter((name) => name[0] !== "." && existsSync(join(folder, name, ".git")));
  } catch {
    return [];
  }
}

async function askGit(folder: string): Promise<Omit<Repo, keyof Installation>> {
  const args = ["rev-parse", "--path-format=absolute", ...WHERE, "--verify", "--quiet", "HEAD^{commit}"];
  const answers = allOrThrow([gitLines({ top: folder }, args, { expectedExits: [0, 1] }), readConfig(folder)]);
  const [[top, gitDir, commonDir, subfolder, format, head], { config, files }] = await answers.catch(
    (cause: unknown) => {
      throw new EngineError({ reason: "no-repository", folder, clones: clonesIn(folder) }, { cause });
    },
  );
  if (format !== "sha1" && format !== "sha256") {
    throw new EngineError({ reason: "unreadable-location", folder });
  }
  return {
    top,
    gitDir,
    commonDir,
    filterDir: gitDir,
    subfolder,
    format,
    head: head as CommitId | undefined,
    config,
    configFiles: [...files.map((file) => resolve(top, file)), join(commonDir, "config")],
    sparse: isOn(config, "core.sparsecheckout"),
    // core.fileMode=false alone would hide a real chmod. Git never makes HEAD executable, so that shows the file system.
    keepsModes: isOn(config, "core.filemode", true) || (statOf(join(commonDir, "HEAD")).mode & 0o100) === 0,
  };
}

// Starting a process costs about 5 ms. These stamps tell, by a few `stat` calls, that git would answer as before.

/** A text that changes whenever this ref of the common git directory does, however refs are stored. */
function stampOfRef({ commonDir }: Repo, name: string): string {
  return [name, "packed-refs", "reftable/tables.list"].map((file) => stampOf(join(commonDir, file))).join();
}

function symbolicTarget(file: string): string | undefined {
  return statOf(file).mode === 0 ? undefined : /^ref:[ \t]*([^ \t\r\n]+)/.exec(readFileSync(file, "utf8"))?.[1];
}

/**
 * A text that changes whenever git would describe `folder` otherwise than as `repo`, or `undefined` if `stat` cannot
 * tell.
 */
function stampOfRepo(folder: string, repo: Repo): string | undefined {
  const { gitDir, commonDir, top, config, configFiles } = repo;
  // An included file may not exist yet, or may depend on the branch.
  if (config.keys().some((key) => key.startsWith("include"))) return undefined;
  try {
    const branch = symbolicTarget(join(gitDir, "HEAD"));
    // A name that is not UTF-8 was misread, so the wrong file would be watched.
    if (branch?.includes("\ufffd")) return undefined;
    const real = realpathSync(folder);
    if (!`${real}/`.startsWith(`${top}/`) || (branch && symbolicTarget(join(commonDir, branch)))) return undefined;
    const entrances: (string | number)[] = [];
    for (let above = real; above.length >= top.length; above = dirname(above)) {
      const { mode, ino } = statOf(join(above, ".git"));
      entrances.push(isFolder(mode) && above === top ? ino : stampOf(join(above, ".git")));
    }
    const variables = Object.entries(process.env).filter(([name]) => /^(GIT_|(HOME|PATH|XDG_CONFIG_HOME)$)/.test(name));
    const files = [
      ...configFiles,
      process.env.GIT_CONFIG_SYSTEM ?? "/etc/gitconfig",
      process.env.GIT_CONFIG_GLOBAL ?? join(homedir(), ".gitconfig"),
      join(userFolder(), "config"),
      ...["HEAD", "config.worktree", "reftable/tables.list"].map((name) => join(gitDir, name)),
    ];
    return JSON.stringify([real, gitDir, entrances, variables, files.map(stampOf), branch && stampOfRef(repo, branch)]);
  } catch {
    // Git will say what is wrong.
    return undefined;
  }
}
