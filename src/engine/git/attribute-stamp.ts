// Tells, by a few `stat` calls, that git would give a path the same attributes as before.
import type { PathLike } from "node:fs";
import { join } from "node:path";
import { NO_FILE, stampOf } from "../system/file-stats.ts";
import { userRuleFiles } from "./config.ts";
import { type GitPath, onDisk, parentOf, TOP, within } from "./git-path.ts";
import type { Repo } from "./repo.ts";

/** Git expands these, where we would watch a file of that very name. */
const EXPANDED = /^(~[^/]|%\(|:\()/;

/** The stamp of a path for which there is no attributes file at all. */
export const NO_RULES = "";

function stampIfPresent(file: PathLike): string {
  const stamp = stampOf(file);
  return stamp === NO_FILE ? NO_RULES : `${file} ${stamp},`;
}

/** The attributes files that apply from outside the working tree. */
export function outerAttributeFiles({ config, top, commonDir, systemAttributes }: Repo): string[] {
  const files = [userRuleFiles(config, top).attributes, join(commonDir, "info", "attributes")];
  return systemAttributes ? [systemAttributes, ...files] : files;
}

/** Each stamp covers every file that has a say for the path. It is `undefined` where not all of those are known. */
export function attributeStamps(repo: Repo): (path: GitPath) => string | undefined {
  const { config, top, systemAttributes } = repo;
  if (!systemAttributes || config.has("attr.tree") || EXPANDED.test(config.get("core.attributesfile") ?? ""))
    return () => undefined;
  const stamps = new Map<GitPath, string>();
  const stampOfFolder = (folder: GitPath): string => {
    if (!stamps.has(folder)) {
      const above =
        folder === TOP ? outerAttributeFiles(repo).map(stampIfPresent).join("") : stampOfFolder(parentOf(folder));
      stamps.set(folder, above + stampIfPresent(onDisk(top, within(folder, ".gitattributes"))));
    }
    return stamps.get(folder) as string;
  };
  return (path) => stampOfFolder(parentOf(path));
}
