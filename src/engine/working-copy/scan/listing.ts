// What a folder holds beyond its table's files, with git's verdict on each name.
import type { IgnoreRules } from "../../git/check-ignore.ts";
import { type GitPath, onDisk } from "../../git/git-path.ts";
import { type FileStat, settle, statOf, toRemember } from "../../system/file-stats.ts";
import type { FolderContent } from "./list-jobs.ts";

export type Listing = Pick<FolderContent, "folder" | "row" | "gone" | "goneFolders"> & {
  /** Each ignore and attributes file, with its stat data when git read it. */
  rules: [GitPath, FileStat][];
  /** The untracked subfolders that git would enter. */
  folders: GitPath[];
  files: GitPath[];
  ignored: GitPath[];
  foreign: GitPath[];
};

const LISTS = { file: "files", folder: "folders", refused: "foreign" } as const;
/** A longer list would stall the event loop while it is written out for git. */
const NAMES_A_QUESTION = 8192;

export async function judgeNames(root: string, contents: FolderContent[], areIgnored: IgnoreRules): Promise<Listing[]> {
  // Git reads these after their stat data is taken, so wait until no later write could hide behind it.
  const stats = new Map(contents.flatMap(({ rules }) => rules).map((rule) => [rule, statOf(onDisk(root, rule))]));
  const askedAt = await settle(stats.values().reduce((newest, { ctimeMs }) => Math.max(newest, ctimeMs), 0));

  const listings = contents.map(
    ({ folder, row, gone, goneFolders, rules, foreign }): Listing => ({
      folder,
      row,
      gone,
      goneFolders,
      folders: [],
      files: [],
      ignored: [],
      rules: rules.map((rule) => [rule, toRemember(stats.get(rule) as FileStat, askedAt)]),
      foreign: foreign ? [folder] : [],
    }),
  );
  const unknown = contents.flatMap((content, n) => content.unknown.map((entry) => [listings[n], entry] as const));
  for (let from = 0; from < unknown.length; from += NAMES_A_QUESTION) {
    const names = unknown.slice(from, from + NAMES_A_QUESTION);
    const ignored = await areIgnored(names.map(([, { path }]) => path));
    for (const [n, [listing, { path, kind }]] of names.entries()) {
      // A rule such as ".*" must not turn a repository inside a tracked folder into something to set aside unasked.
      listing[ignored[n] && kind !== "refused" ? "ignored" : LISTS[kind]].push(path);
    }
  }
  return listings;
}
