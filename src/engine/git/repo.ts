import { join, resolve } from "node:path";
import { CrewError, messageOf } from "../../contract/errors.ts";
import { statOf } from "../system/file-stats.ts";
import { type Config, isOn, readConfig } from "./config.ts";
import type { CommitId, ObjectFormat } from "./objects.ts";
import { stampOfRepo } from "./repo-stamp.ts";
import { gitLines } from "./run.ts";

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
  /** The attributes file of git's installation. A git before 2.42 does not name it. */
  systemAttributes: string | undefined;
  /** Whether a file that is marked skip-worktree and absent is still part of the tree. */
  sparse: boolean;
  /** False on a file system that shows every file as executable. */
  keepsModes: boolean;
};

const versions = new Map<string | undefined, Promise<string>>();

/** Refuses a git older than `2.<minor>`, saying what needs the newer one. */
export async function requireGit(minor: number, purpose: string): Promise<void> {
  const { PATH } = process.env;
  const asked = versions.get(PATH) ?? gitLines({ top: "/" }, ["version"]).then(([line = ""]) => line);
  versions.set(PATH, asked);
  try {
    const [version = "unknown", major, found] = /(\d+)\.(\d+)\S*/.exec(await asked) ?? [];
    if (Number(major) > 2 || (Number(major) === 2 && Number(found) >= minor)) return;
    const message = `${purpose} needs git 2.${minor} or later, and the one on the PATH is ${version}. Upgrade git.`;
    throw new CrewError({ code: "WORKSPACE_UNAVAILABLE", reason: "old-git", message });
  } catch (error) {
    // The user may install one without restarting Pi.
    versions.delete(PATH);
    if (!(error instanceof CrewError && error.reason === "no-git")) throw error;
    const message = `${purpose} needs git 2.${minor} or later, and none is on the PATH. Install git.`;
    throw new CrewError({ code: "WORKSPACE_UNAVAILABLE", reason: "no-git", message, cause: error });
  }
}

const systemFiles = new Map<string | undefined, Promise<string | undefined>>();

function systemAttributesFile(): Promise<string | undefined> {
  const { PATH } = process.env;
  const asked =
    systemFiles.get(PATH) ??
    gitLines({ top: "/" }, ["var", "GIT_ATTR_SYSTEM"]).then(
      ([file]) => file,
      () => undefined,
    );
  systemFiles.set(PATH, asked);
  return asked;
}

const WHERE = ["--show-toplevel", "--git-dir", "--git-common-dir", "--show-prefix", "--show-object-format"];

const opened = new Map<string, { repo: Repo; stamp: string | undefined }>();

export async function openRepo(folder: string): Promise<Repo> {
  const known = opened.get(folder);
  // Taken before git is asked, so that a change in between shows the next time.
  const stamp = known && stampOfRepo(folder, known.repo);
  if (known && stamp !== undefined && stamp === known.stamp) return known.repo;
  const repo = await askGit(folder);
  opened.set(folder, { repo, stamp });
  return repo;
}

async function askGit(folder: string): Promise<Repo> {
  const args = ["rev-parse", "--path-format=absolute", ...WHERE, "--verify", "--quiet", "HEAD^{commit}"];
  const answers = Promise.all([gitLines({ top: folder }, args, { expectedExits: [0, 1] }), readConfig(folder)]);
  const [systemAttributes] = await Promise.all([
    systemAttributesFile(),
    requireGit(34, "A worktree"),
    Promise.allSettled([answers]),
  ]);
  const [[top, gitDir, commonDir, subfolder, format, head], { config, files }] = await answers.catch(
    (cause: unknown) => {
      const message = `A worktree needs a git repository, and ${folder} cannot be opened as one. Run "git init" there, or use an agent without "isolation: worktree". (${messageOf(cause)})`;
      throw new CrewError({ code: "WORKSPACE_UNAVAILABLE", reason: "no-repository", message, cause });
    },
  );
  if (format !== "sha1" && format !== "sha256") {
    const message = `Cannot read git's description of ${JSON.stringify(folder)}. If a folder name on that path holds a line break, rename it.`;
    throw new CrewError({ code: "WORKSPACE_UNAVAILABLE", reason: "unreadable-location", message });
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
    systemAttributes,
    sparse: isOn(config, "core.sparsecheckout"),
    // core.fileMode=false alone would hide a real chmod. Git never makes HEAD executable, so that shows the file system.
    keepsModes: isOn(config, "core.filemode", true) || (statOf(join(commonDir, "HEAD")).mode & 0o100) === 0,
  };
}
