import { devNull } from "node:os";
import { diffTree, diffTrees, parseRawDiff, type Treeish } from "./diff.ts";
import { bytesOf, type GitPath, nulFields, toText } from "./git-path.ts";
import type { Change, CommitId, Entry, TreeId } from "./objects.ts";
import { openStore } from "./open-store.ts";
import { type Repo, requireGit } from "./repo.ts";
import { gitLines, inGitDir, NO_INDEX, runGit } from "./run.ts";

export type Sides = { base: TreeId; ours: TreeId; theirs: TreeId };

export type Conflict = { paths: GitPath[]; message: string };

export type Merge = {
  /** With markers in the files that conflict. */
  tree: TreeId;
  /** Empty for a clean merge. */
  conflicted: GitPath[];
  /** Those of `conflicted` that hold markers. */
  marked: GitPath[];
  /** The conflicts that no markers show. */
  unmarked: Conflict[];
  /** What git calls each side in markers, messages and the names of files that it moved aside. */
  labels: { ours: CommitId; theirs: CommitId };
  sides: Sides;
};

export const hasMergeDrivers = ({ config }: Repo): boolean =>
  config.keys().some((key) => /^merge\..+\.driver$/.test(key));

/** The merge that `git merge` would make, with no index and no working tree. Without `drivers`, it goes line by line. */
export async function mergeTrees(repo: Repo, sides: Sides, { drivers = true } = {}): Promise<Merge> {
  requireGit(repo, 38, "merge");
  const store = await openStore(repo);
  // Naming the base directly needs git 2.40, so both sides get a commit on top of it.
  const base = await store.writeCommit({ tree: sides.base, parents: [], message: "base\n" });
  const [ours, theirs] = await Promise.all(
    (["ours", "theirs"] as const).map((side) =>
      store.writeCommit({ tree: sides[side], parents: [base], message: `${side}\n` }),
    ),
  );
  // Drivers are chosen by attributes files, and the git directory has none.
  const location = drivers ? repo : inGitDir(repo.commonDir, repo.scratch);
  const { stdout, exitCode } = await runGit(
    location,
    ["merge-tree", "--write-tree", "-z", "--name-only", ours, theirs],
    {
      index: NO_INDEX,
      expectedExits: [0, 1],
      config: {
        "merge.conflictStyle": "merge",
        ...(!drivers && { "core.attributesFile": devNull, "merge.default": "text" }),
      },
    },
  );
  const [tree, ...fields] = nulFields(stdout);
  const merge = { tree: tree as TreeId, ...readConflicts(fields), labels: { ours, theirs }, sides };
  if (!tree || (exitCode === 1) !== merge.conflicted.length > 0)
    throw new Error("Cannot read git merge-tree's answer.");
  return merge;
}

/** The conflicted files, an empty field, and then for each message: a count, that many paths, a type and a text. */
function readConflicts(fields: string[]): Pick<Merge, "conflicted" | "marked" | "unmarked"> {
  const end = Math.max(0, fields.indexOf(""));
  const files = fields.slice(0, end) as GitPath[];
  const contents = new Set<GitPath>();
  const unmarked: Conflict[] = [];
  for (let at = end + 1; at < fields.length; at += Number(fields[at]) + 3) {
    const typeAt = at + 1 + Number(fields[at]);
    const paths = fields.slice(at + 1, typeAt) as GitPath[];
    const type = fields[typeAt];
    if (type === "CONFLICT (contents)") contents.add(paths[0]);
    else if (type.startsWith("CONFLICT")) unmarked.push({ paths, message: toText(fields[typeAt + 1]).trim() });
  }
  for (const { paths } of unmarked) for (const path of paths) contents.delete(path);
  // Some conflicts between renamed folders belong to no file.
  const conflicted = files.length > 0 ? files : unmarked.flatMap(({ paths }) => paths);
  return { conflicted, marked: [...contents], unmarked };
}

/** The paths that conflict. Git names a file that it would move aside after one of the two sides. */
export function conflictedPaths({ conflicted, labels }: Merge): GitPath[] {
  const aside = new RegExp(`~(${labels.ours}|${labels.theirs})(_\\d+)?$`);
  return conflicted.map((path) => path.replace(aside, "") as GitPath);
}

/** Merges into `ours` what changed from `base` to `theirs`. `undefined` if they conflict, or are binary. */
export async function mergeFiles(
  folder: string,
  names: { base: string; ours: string; theirs: string },
): Promise<Buffer | undefined> {
  const args = ["merge-file", "--stdout", "--quiet", names.ours, names.base, names.theirs];
  // The exit code is the number of conflicts.
  const expectedExits = Array.from({ length: 256 }, (_, code) => code);
  const { stdout, exitCode } = await runGit({ top: folder, gitDir: devNull }, args, { expectedExits });
  return exitCode === 0 ? stdout : undefined;
}

export async function editTree(repo: Repo, tree: TreeId, changes: Change[]): Promise<TreeId> {
  return changes.length === 0 ? tree : (await openStore(repo)).editTree({ tree }, changes);
}

/** `tree`, with these paths as `source` has them. */
export async function withPathsFrom(
  repo: Repo,
  tree: TreeId,
  source: TreeId,
  paths: ReadonlySet<GitPath>,
): Promise<TreeId> {
  const changes = paths.size === 0 ? [] : await diffTrees(repo, tree, source);
  return editTree(
    repo,
    tree,
    changes.filter(({ path }) => paths.has(path)),
  );
}

/** The changed files, and the changed folders that hold them. */
export type Difference = { files: Change[]; folders: Change[] };

const FOLDER_MODE = 0o40000;

export async function differenceOf(repo: Repo, from: Treeish, to: Treeish): Promise<Difference> {
  const changes = from === to ? [] : parseRawDiff((await diffTree(repo, from, to, ["--raw", "-z", "-t"])).stdout);
  const isFolder = (entry: Entry | undefined): boolean => entry?.mode === FOLDER_MODE;
  const { files = [], folders = [] } = Object.groupBy(changes, ({ before, after }) =>
    isFolder(before ?? after) ? "folders" : "files",
  );
  return { files, folders };
}

/** Whether two differences touch the same paths. If not, a merge would only put them side by side. */
export function overlap(one: Difference, other: Difference): boolean {
  // A folder that is gone may have been renamed, and a merge would send the other side's new files after it.
  const claimed = ({ files, folders }: Difference): GitPath[] =>
    [...files, ...folders.filter(({ after }) => !after)].map(({ path }) => path);
  const reaches = (side: Difference, paths: Set<GitPath>): boolean =>
    [side.files, side.folders].some((changes) => changes.some(({ path }) => paths.has(path)));
  return reaches(one, new Set(claimed(other))) || reaches(other, new Set(claimed(one)));
}

/** What conflict markers call their sides. The checkout's comes first, in every file and in every answer. */
export const MARKER_NAMES = { ours: "checkout", theirs: "result" } as const;

/** Puts the names of the sides in place of git's labels. For the default names, the checkout must be `ours`. */
export function withMarkerNames(
  text: string,
  { ours, theirs }: Merge["labels"],
  names: Record<"ours" | "theirs", string> = MARKER_NAMES,
): string {
  return text.replaceAll(ours, () => names.ours).replaceAll(theirs, () => names.theirs);
}

/**
 * The tree of a merge whose `ours` is a child's work, with named markers and the checkout's side first. The child's
 * side has to be `ours`, since git keeps that one where it cannot merge.
 */
export async function withNamedMarkers(repo: Repo, { tree, marked, sides }: Merge): Promise<TreeId> {
  if (marked.length === 0) return tree;
  const turned = await mergeTrees(repo, { base: sides.base, ours: sides.theirs, theirs: sides.ours });
  const paths = new Set(marked).intersection(new Set(turned.marked));
  const named: Change[] = [];
  for (const { path, before, after } of await diffTrees(repo, tree, turned.tree)) {
    if (!before || !after || !paths.has(path)) continue;
    const text = (await runGit(repo, ["cat-file", "blob", after.id], { index: NO_INDEX })).stdout.toString("latin1");
    // A link, or a file that a merge driver gave up on, has no markers.
    if (!text.includes(turned.labels.ours)) continue;
    const input = bytesOf(withMarkerNames(text, turned.labels));
    const [id] = await gitLines(repo, ["hash-object", "-w", "--no-filters", "--stdin"], { input, index: NO_INDEX });
    named.push({ path, before, after: { mode: before.mode, id } });
  }
  return editTree(repo, tree, named);
}

/** The files to which `to` adds a conflict marker with one of these labels. */
export async function findMarkers(repo: Repo, from: Treeish, to: Treeish, labels: string[]): Promise<GitPath[]> {
  if (labels.length === 0) return [];
  // A formatter of Markdown puts spaces into a closing marker.
  const search = ["--name-only", "-z", "--text", "--pickaxe-regex", `-S(<<<|>>>|> > >) (${labels.join("|")})`];
  return nulFields((await diffTree(repo, from, to, search)).stdout) as GitPath[];
}
