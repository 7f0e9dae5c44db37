// Between a file and its blob stand filters and line-ending rules. Only git applies them as git does.
import { isOn, requireFilters } from "./config.ts";
import { entryAt } from "./entry-table.ts";
import { type GitPath, nulFields, nulTerminated, toText } from "./git-path.ts";
import { type AbsentRules, PLAIN_INDEX, readIndex, withRulesIndex, withScratchIndex } from "./index-file.ts";
import type { Entry, ObjectId } from "./objects.ts";
import { PathReader } from "./path-list.ts";
import type { Repo } from "./repo.ts";
import { type GitOptions, type GitPlace, runGit } from "./run.ts";

export type FilterOptions = { absentRules: AbsentRules; signal?: AbortSignal };

const CONVERTING = new Set(["text", "eol", "crlf", "ident", "filter", "working-tree-encoding"]);

const filterPlace = (repo: Repo): GitPlace => ({ top: repo.top, gitDir: repo.filterDir });

/** Each attribute that is given for a path, by name: "set", "unset" or its value. */
export async function readAttributes(
  repo: Repo,
  paths: GitPath[],
  options: Pick<GitOptions, "index" | "signal"> & { fromIndexOnly?: boolean },
): Promise<Map<GitPath, Record<string, string>>> {
  const args = ["check-attr", "--stdin", "-z", "--all", ...(options.fromIndexOnly ? ["--cached"] : [])];
  const fields = nulFields((await runGit(repo, args, { ...options, input: nulTerminated(paths) })).stdout);
  const attributes = new Map<GitPath, Record<string, string>>();
  for (let at = 0; at < fields.length; at += 3) {
    const [path, name, value] = [fields[at] as GitPath, fields[at + 1], fields[at + 2]];
    if (CONVERTING.has(name)) attributes.set(path, { ...attributes.get(path), [name]: value });
  }
  return attributes;
}

/** Those of the files whose blob may differ from their bytes. */
export async function findConverted(repo: Repo, paths: GitPath[], options: FilterOptions): Promise<Set<GitPath>> {
  if (paths.length === 0 || isOn(repo.config, "core.autocrlf")) return new Set(paths);
  const { absentRules, signal } = options;
  const attributes = await withRulesIndex(repo, absentRules, (index) => readAttributes(repo, paths, { index, signal }));
  return new Set(paths.filter((path) => Object.values(attributes.get(path) ?? {}).some((value) => value !== "unset")));
}

/**
 * The ids that `git add` would give these paths. It takes each one's previous entry, because git leaves the line
 * endings alone in a file that was stored with CRLF.
 */
export async function hashAsGitAdd(
  repo: Repo,
  files: { path: GitPath; previous: Entry | undefined }[],
  { absentRules, signal, write }: FilterOptions & { write: boolean },
): Promise<ObjectId[]> {
  if (files.length === 0) return [];
  const previous = new Map(files.flatMap(({ path, previous }) => (previous ? [[path, previous]] : [])));
  const table = await withScratchIndex(repo, previous, absentRules, async (index) => {
    await runGit(filterPlace(repo), ["update-index", "--add", ...(write ? [] : ["--info-only"]), "-z", "--stdin"], {
      index,
      signal,
      input: nulTerminated(files.map(({ path }) => path)),
      config: {
        ...PLAIN_INDEX,
        ...requireFilters(repo.config, "clean"),
        "core.safecrlf": "false",
        "core.ignoreCase": "false",
      },
    });
    return readIndex(repo, { file: index });
  });
  const paths = new PathReader(table);
  return files.map(({ path }) => {
    const row = paths.find(path);
    if (row < 0) throw new Error(`Git will not store ${toText(path)}. Rename it, or add it to .gitignore.`);
    return entryAt(table, row).id;
  });
}

/** Writes these entries as `git checkout` would, into the working tree or under `prefix`. */
export async function checkOutEntries(
  repo: Repo,
  entries: ReadonlyMap<GitPath, Entry>,
  { absentRules, signal, prefix }: FilterOptions & { prefix?: string },
): Promise<void> {
  if (entries.size === 0) return;
  await withScratchIndex(repo, entries, absentRules, (index) =>
    runGit(
      filterPlace(repo),
      ["checkout-index", "--force", ...(prefix ? [`--prefix=${prefix}/`] : []), "-z", "--stdin"],
      {
        index,
        signal,
        input: nulTerminated([...entries.keys()]),
        config: { ...PLAIN_INDEX, ...requireFilters(repo.config, "smudge") },
      },
    ),
  );
}
