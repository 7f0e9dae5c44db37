// Has git write the two sides of some changes into a folder of ours, with its filters and line-ending rules.
import { copyFile, mkdir } from "node:fs/promises";
import { checkOutEntries, type FilterOptions } from "../../git/filters.ts";
import { type GitPath, nameOf, onDisk, parentOf, TOP, within } from "../../git/git-path.ts";
import type { Change, Entry } from "../../git/objects.ts";
import type { Repo } from "../../git/repo.ts";
import { isFile } from "../../system/file-stats.ts";
import { withScratch } from "../../system/files.ts";
import { foldersAbove, lookAt } from "./write.ts";

const ATTRIBUTES = ".gitattributes";

const entriesOn = (side: "before" | "after", changes: Change[]): Map<GitPath, Entry> =>
  new Map(changes.flatMap((change) => (change[side] ? [[change.path, change[side]]] : [])));

/** Git prefers an attributes file on disk to the one in the index. So where one changes, it must not see the old one. */
export async function checkOutUnderNewRules(repo: Repo, changes: Change[], prefix: string, options: FilterOptions) {
  const entries = entriesOn("after", changes);
  const outdated = new Set(
    changes.flatMap(({ path, before }) => (before && nameOf(path) === ATTRIBUTES ? [path] : [])),
  );
  if (outdated.size === 0) return checkOutEntries(repo, entries, { ...options, prefix });
  return withScratch(async (top) => {
    for (const folder of new Set([TOP, ...entries.keys().flatMap(foldersAbove)])) {
      const rules = within(folder, ATTRIBUTES);
      if (outdated.has(rules) || !isFile(lookAt(repo.top, rules).mode)) continue;
      await mkdir(onDisk(top, parentOf(rules)), { recursive: true });
      await copyFile(onDisk(repo.top, rules), onDisk(top, rules));
    }
    const absentRules = new Map(options.absentRules.entries().filter(([path]) => !outdated.has(path)));
    await checkOutEntries({ ...repo, top }, entries, { ...options, absentRules, prefix });
  });
}

export function checkOutBefore(repo: Repo, changes: Change[], prefix: string, options: FilterOptions): Promise<void> {
  return checkOutEntries(repo, entriesOn("before", changes), { ...options, prefix });
}
