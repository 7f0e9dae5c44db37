import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { devNull } from "node:os";
import { setImmediate } from "node:timers/promises";
import PQueue from "p-queue";
import { EngineError } from "../errors.ts";
import { processWide } from "../system/process-wide.ts";
import { AUTHOR } from "./objects.ts";

/** New objects go to `folder`, and those of `beside` can still be read. */
export type ScratchObjects = { folder: string; beside: string };

/** Without `gitDir`, git looks for a repository from `top` upwards. */
export type GitLocation = { top: string; gitDir?: string; scratch?: ScratchObjects };

/** Runs git in a git directory, where it works although the working tree is gone or `core.bare` hides it. */
export const inGitDir = (gitDir: string, scratch?: ScratchObjects): GitLocation => ({ top: gitDir, gitDir, scratch });

export type GitOptions = {
  input?: Buffer | string;
  /** Settings that override the user's. */
  config?: Record<string, string>;
  /** An index file to use in place of the repository's. */
  index?: string;
  /** A variable that is `undefined` here is not set. */
  env?: Record<string, string | undefined>;
  expectedExits?: number[];
  /** An open file that takes the output. */
  outputFd?: number;
  signal?: AbortSignal;
};

export type GitOutput = { stdout: Buffer; exitCode: number };

/** An index that does not exist, and so is empty: it spares commands that have no use for one from loading it. */
export const NO_INDEX = "/nonexistent/pi-crews-index";

/** The variables that say where the user's settings and programs are. Any other GIT_ variable could redirect a command. */
const KEPT_VARIABLES =
  /^GIT_(CONFIG_(GLOBAL|SYSTEM|NOSYSTEM|KEY_\d+|VALUE_\d+)|EXEC_PATH|CEILING_DIRECTORIES|DISCOVERY_ACROSS_FILESYSTEM|ASKPASS|SSH.*|SSL_.*)$/;

const ALWAYS: Record<string, string> = {
  "core.hooksPath": devNull,
  // Newer gits also take hooks from the settings. These are the events that our commands raise.
  "hook.reference-transaction.enabled": "false",
  "hook.post-index-change.enabled": "false",
  // The monitor is a hook too. It and the untracked cache let git answer without looking at the disk.
  "core.fsmonitor": "",
  "core.untrackedCache": "false",
  "core.splitIndex": "false",
  "core.packedRefsTimeout": "20000",
  "core.filesRefLockTimeout": "5000",
  "gc.auto": "0",
  "maintenance.auto": "false",
};

function environment(location: GitLocation, { config, index, env }: GitOptions): NodeJS.ProcessEnv {
  const inherited = Object.entries(process.env).filter(
    ([name]) => !name.startsWith("GIT_") || KEPT_VARIABLES.test(name),
  );
  const settings = Object.entries({ ...ALWAYS, ...config });
  // The user's own settings in these variables, such as a container's `safe.directory`, come before ours.
  const first = Number(process.env.GIT_CONFIG_COUNT) || 0;
  return {
    ...Object.fromEntries(inherited),
    ...(location.gitDir && { GIT_DIR: location.gitDir, GIT_WORK_TREE: location.top }),
    ...(location.scratch && {
      GIT_OBJECT_DIRECTORY: location.scratch.folder,
      // The quotes keep a colon from splitting the path.
      GIT_ALTERNATE_OBJECT_DIRECTORIES: `"${location.scratch.beside.replace(/["\\]/g, "\\$&")}"`,
    }),
    ...(index && { GIT_INDEX_FILE: index }),
    ...Object.fromEntries(
      settings.flatMap(([key, value], n) => [
        [`GIT_CONFIG_KEY_${first + n}`, key],
        [`GIT_CONFIG_VALUE_${first + n}`, value],
      ]),
    ),
    GIT_CONFIG_COUNT: String(first + settings.length),
    GIT_OPTIONAL_LOCKS: "0",
    GIT_NO_REPLACE_OBJECTS: "1",
    GIT_TERMINAL_PROMPT: "0",
    GIT_FLUSH: "0",
    GIT_AUTHOR_NAME: AUTHOR.name,
    GIT_AUTHOR_EMAIL: AUTHOR.email,
    GIT_COMMITTER_NAME: AUTHOR.name,
    GIT_COMMITTER_EMAIL: AUTHOR.email,
    ...env,
  };
}

/** Starts git for a caller that talks to it while it runs. `ended` rejects on any exit that was not expected. */
export function startGit(
  location: GitLocation,
  args: string[],
  options: GitOptions = {},
): { git: ChildProcess; ended: Promise<number> } {
  options.signal?.throwIfAborted();
  const git = spawn("git", args, {
    cwd: location.top,
    env: environment(location, options),
    stdio: ["pipe", options.outputFd ?? "pipe", "pipe"],
  });
  // A git that stops reading has failed, and its exit says why.
  git.stdin?.on("error", () => {});
  return { git, ended: waitForExit(git, location, args, options) };
}

async function waitForExit(
  git: ChildProcess,
  location: GitLocation,
  args: string[],
  options: GitOptions,
): Promise<number> {
  const { signal, expectedExits = [0] } = options;
  let complaint = "";
  git.stderr?.setEncoding("utf8").on("data", (text: string) => {
    complaint = (complaint + text).slice(-2000);
  });
  const stop = (): void => {
    git.kill();
    // A filter that git started may hold these open.
    git.stdout?.destroy();
    git.stderr?.destroy();
  };
  signal?.addEventListener("abort", stop);
  const [exitCode, killedBy] = await once(git, "close")
    .catch((cause: Error) => {
      throw new EngineError({ reason: "no-git", folder: location.top }, { cause });
    })
    .finally(() => signal?.removeEventListener("abort", stop));
  signal?.throwIfAborted();
  if (expectedExits.includes(exitCode)) return exitCode;
  throw new EngineError({
    reason: "git-failed",
    args,
    folder: location.top,
    exitCode,
    signal: killedBy,
    stderr: complaint.trim(),
  });
}

const starts = processWide("git-starts", () => new PQueue({ concurrency: 1 }));

/** Runs git with no hooks, no optional locks, and no inherited variable that could point it elsewhere. */
export async function runGit(location: GitLocation, args: string[], options: GitOptions = {}): Promise<GitOutput> {
  // Starting a process blocks for milliseconds, so several workers' processes in a row would freeze the screen.
  await starts.add(() => setImmediate());
  const { git, ended } = startGit(location, args, options);
  const chunks: Buffer[] = [];
  git.stdout?.on("data", (chunk: Buffer) => chunks.push(chunk));
  git.stdin?.end(options.input);
  const exitCode = await ended;
  return { stdout: Buffer.concat(chunks), exitCode };
}

export async function gitLines(location: GitLocation, args: string[], options?: GitOptions): Promise<string[]> {
  const { stdout } = await runGit(location, args, options);
  return stdout.toString().split("\n").slice(0, -1);
}

export const asLines = (items: readonly string[]): string => items.map((item) => `${item}\n`).join("");
