// Finds the files of a result that a user means by some names of files and folders.
import { isAbsolute, posix } from "node:path";
import { EngineError } from "../errors.ts";
import { diffTrees, findRenames } from "../git/diff.ts";
import { type GitPath, isUnder, toGitPath, toText, upwardsFrom } from "../git/git-path.ts";
import { differenceOf, withPathsFrom } from "../git/merge.ts";
import type { TreeId } from "../git/objects.ts";
import type { Repo } from "../git/repo.ts";
import { allOrThrow } from "../system/async.ts";
import type { PendingResult } from "./pending.ts";
import { onlyBytesOf } from "./pending-bytes.ts";

/** Gives each result the selection that `names` stand for. Throws if a name matches no file of any of them. */
export async function select(
  repo: Repo,
  pendings: PendingResult[],
  names: string[],
  subfolder?: string,
): Promise<PendingResult[]> {
  const touchedBy = await allOrThrow(pendings.map((pending) => touchedFiles(repo, pending)));
  const all = touchedBy.flat();
  const places = {
    roots: [repo.top, ...pendings.map(({ child }) => child.files.folder)],
    current: subfolder ?? repo.subfolder,
    starts: subfolder === undefined ? ["", repo.subfolder] : [subfolder, ""],
  };
  const matches = names.map((name) => {
    const found = filesNamed(name, all, places);
    // An agent's file completion writes `@` before a path.
    return found.length === 0 && name.startsWith("@") ? filesNamed(name.slice(1), all, places) : found;
  });
  const unmatched = names.filter((_, n) => matches[n].length === 0);
  if (names.length === 0 || unmatched.length > 0) {
    const addresses = pendings.map(({ child }) => child.address);
    throw new EngineError({ reason: "untouched-paths", addresses, paths: unmatched, touched: all.map(toText) });
  }
  const named = new Set(matches.flat());
  return pendings.map((pending, n) => {
    const touched = touchedBy[n];
    const unapplied = [...(pending.difference?.files ?? []).map(({ path }) => path), ...pending.bytes.unapplied];
    const chosen = withNamesakes(named.intersection(new Set(touched)), touched);
    return { ...pending, selection: { chosen, touched, unapplied } };
  });
}

async function touchedFiles(repo: Repo, { child, applied, trees, difference, bytes }: PendingResult) {
  if (!trees || !difference) throw new EngineError({ reason: "only-whole", address: child.address });
  const before = applied.length > 0 ? await diffTrees(repo, applied[0].from, trees.from) : [];
  return [...new Set([...[...before, ...difference.files].map(({ path }) => path), ...bytes.paths])];
}

/** An absolute name counts from one of `roots`, one like `./a` from `current`, and any other from the first of `starts` that fits. */
type Places = { roots: string[]; current: string; starts: string[] };

function filesNamed(name: string, files: GitPath[], { roots, current, ...places }: Places): GitPath[] {
  const starts = /^\.\.?(\/|$)/.test(name) ? [current] : places.starts;
  const readings = isAbsolute(name)
    ? roots.map((root) => posix.relative(root, name) || ".")
    : starts.map((start) => posix.join(start, name).replace(/\/$/, ""));
  for (const reading of name === "" ? [] : readings) {
    const folder = new Set([toGitPath(reading)]);
    // A name that is not UTF-8 can only be given as it is shown.
    const found = files.filter((file) => reading === "." || isUnder(file, folder) || toText(file) === reading);
    if (found.length > 0) return found;
  }
  return [];
}

/** No tree can have a file and a folder of one name, so the one comes only as the other goes. */
function withNamesakes(chosen: Set<GitPath>, touched: GitPath[]): Set<GitPath> {
  const outermost = new Set(chosen.values().flatMap(upwardsFrom)).intersection(new Set(touched));
  return new Set(touched.filter((path) => isUnder(path, outermost)));
}

/**
 * The result as if it changed only the selected files. A file that it renames and that `checkout` has edited comes
 * under both its names, since the edit could not follow it otherwise.
 */
export async function narrowed(repo: Repo, pending: PendingResult, checkout: TreeId): Promise<PendingResult> {
  const { selection, trees, difference } = pending;
  if (!selection || !trees || !difference) return pending;
  let { chosen } = selection;
  if (difference.files.some(({ after }) => !after) && difference.files.some(({ before }) => !before)) {
    const [renames, edits] = await allOrThrow([
      findRenames(repo, trees.from, trees.to),
      diffTrees(repo, trees.from, checkout),
    ]);
    const pairs = edits.flatMap(({ path }) => (renames.has(path) ? [[path, renames.get(path) as GitPath]] : []));
    for (let size = -1; size < chosen.size; ) {
      size = chosen.size;
      const partners = pairs.filter((pair) => pair.some((path) => chosen.has(path))).flat();
      chosen = withNamesakes(chosen.union(new Set(partners)), selection.touched);
    }
  }
  const to = await withPathsFrom(repo, trees.from, trees.to, chosen);
  return {
    ...pending,
    selection: { ...selection, chosen },
    trees: { from: trees.from, to },
    difference: await differenceOf(repo, trees.from, to),
    bytes: onlyBytesOf(pending.bytes, chosen),
  };
}
