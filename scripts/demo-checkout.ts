// The throwaway clone that the demo works in.
import { execFileSync } from "node:child_process";
import { appendFileSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { PiHome } from "./scripted/home.ts";

export type Git = (...args: string[]) => string;

export const INVENTORY = "crew-demo-inventory.txt";
/** Stands for a tool that a package manager installed. */
export const LINTER = "node_modules/crew-demo/lint.sh";
const DRAFT = "crew-demo-draft.txt";
const NOTES = "crew-demo-notes.txt";

export function gitIn(folder: string, env: NodeJS.ProcessEnv): Git {
  const options = { env, encoding: "utf8", stdio: "pipe", maxBuffer: Infinity } as const;
  return (...args) => execFileSync("git", ["-C", folder, ...args], options).trimEnd();
}

/** Reads `source` with the user's own git settings, and writes nothing there. */
export function cloneInto(home: PiHome, source: string): Git {
  const sourceGit = gitIn(source, process.env);
  let gitDir: string;
  try {
    gitDir = sourceGit("rev-parse", "--absolute-git-dir");
  } catch (error) {
    const { stderr, message } = error as { stderr?: string; message: string };
    throw new Error(`Cannot clone ${source} (${stderr?.trim() || message}).\nUsage: npm start [-- <git repository>]`);
  }
  sourceGit("clone", "--quiet", "--no-checkout", "--", gitDir, home.cwd);
  const git = gitIn(home.cwd, home.launch().env);
  git("reset", "--quiet", "--hard");
  // The project's own agents and extensions would need the user's trust.
  rmSync(join(home.cwd, ".pi"), { recursive: true, force: true });
  return git;
}

/** Leaves staged, unstaged, untracked and ignored changes. Returns the tracked text file that it edited. */
export function makeDirty(checkout: string, git: Git): string {
  const put = (name: string, text: string) => writeFileSync(join(checkout, name), text);
  let edited = plainTextFile(git);
  if (!edited) {
    edited = NOTES;
    put(NOTES, "Notes\n\nNone yet.\n");
    git("add", "--force", NOTES);
    git("commit", "--quiet", "--message", "Add notes");
  }
  appendFileSync(join(checkout, edited), "\nAn edit that is not committed.\n");
  put(INVENTORY, "");
  git("add", "--force", INVENTORY);
  put(DRAFT, "Not tracked yet.\n");
  put("crew-demo.secret", "Ignored, so no worker sees it.\n");
  mkdirSync(dirname(join(checkout, LINTER)), { recursive: true });
  put(LINTER, 'git diff --check && echo "No stray white space."\n');
  mkdirSync(join(checkout, ".git", "info"), { recursive: true });
  appendFileSync(join(checkout, ".git", "info", "exclude"), "\n/crew-demo.secret\n/node_modules\n");
  return edited;
}

/** A regular file at the top with LF endings and no attributes, which the scripted edit cannot get wrong. */
function plainTextFile(git: Git): string | undefined {
  const rows = git("ls-files", "--eol", "--", ":(glob)*.md", ":(glob)*.txt", ":(glob)README").split("\n");
  const names = rows.flatMap((row) => /^i\/lf +w\/lf +attr\/(?:text=auto)? *\t(\w[\w.-]*)$/.exec(row)?.[1] ?? []);
  return names.find((name) => name.startsWith("README")) ?? names[0];
}
