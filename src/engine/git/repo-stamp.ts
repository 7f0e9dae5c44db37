// Starting a process costs Pi about 5 ms. These stamps tell, by a few `stat` calls, that git would answer as before.
import { readFileSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { isFolder, stampOf, statOf } from "../system/file-stats.ts";
import { userFolder } from "./config.ts";
import type { Repo } from "./repo.ts";

/** Changes whenever this shared ref does, however refs are stored. */
export function stampOfRef({ commonDir }: Repo, name: string): string {
  return [name, "packed-refs", "reftable/tables.list"].map((file) => stampOf(join(commonDir, file))).join();
}

function symbolicTarget(file: string): string | undefined {
  return statOf(file).mode === 0 ? undefined : /^ref:[ \t]*([^ \t\r\n]+)/.exec(readFileSync(file, "utf8"))?.[1];
}

/** Covers all that opening `folder` gave when it gave `repo`. `undefined` where a stamp cannot. */
export function stampOfRepo(folder: string, repo: Repo): string | undefined {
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
