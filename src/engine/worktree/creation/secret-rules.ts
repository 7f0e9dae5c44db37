// Has a child's own git ignore the secrets that were copied in, so that its `git add --all` does not store them.
// Every ignore file that git reads by itself is either the project's or shared with the checkout.
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { userRuleFiles } from "../../git/config.ts";
import { bytesOf, type GitPath } from "../../git/git-path.ts";
import type { Repo } from "../../git/repo.ts";

/** One with `onlyFor` applies only to the commands that match it. */
export type GitSetting = { key: string; value: string; onlyFor?: RegExp };

const configFile = ({ gitDir }: Repo): string => join(gitDir, "secrets.config");

/** A line break cannot be spelt in a pattern, so a wildcard stands for it. */
export const asPattern = (path: string): string => path.replace(/[\\*?[ ]/g, "\\$&").replace(/[\r\n]/g, "?");

/** The lines to add to an ignore file, of one character for each byte. */
export const ignoreRulesFor = (secrets: GitPath[]): string =>
  ["", ...secrets.map((path) => `/${asPattern(path)}`), ""].join("\n");

export async function writeSecretRules(worktree: Repo, secrets: GitPath[]): Promise<void> {
  const rules = join(worktree.gitDir, "secrets.ignore");
  // The new file takes the place of the user's own, which git too passes over if it cannot be read.
  const own = await readFile(userRuleFiles(worktree.config, worktree.top).ignore, "latin1").catch(() => "");
  await writeFile(rules, bytesOf(own + ignoreRulesFor(secrets)));
  await writeFile(configFile(worktree), `[core]\n\texcludesFile = "${rules.replace(/["\\]/g, "\\$&")}"\n`);
}

/** The setting that has git read one more config file, only in the git directories that match a pattern. */
export function includeIn(gitDirs: string, file: string): GitSetting {
  return { key: `includeIf.gitdir:${gitDirs}.path`, value: file };
}

export const secretRulesSetting = (worktree: Repo): GitSetting =>
  includeIn(asPattern(worktree.gitDir), configFile(worktree));
