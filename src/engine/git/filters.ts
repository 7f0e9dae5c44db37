// Filters and line-ending rules make a file differ from its blob. Only git applies them exactly, so git is run for
// those.
import { join } from "node:path";
import { forEachYielding } from "../system/async.ts";
import { NO_FILE, stampOf } from "../system/file-stats.ts";
import { isOn, requireFilters, userRuleFiles } from "./config.ts";
import { entryAt } from "./entry-table.ts";
import { bytesOf, type GitPath, nulFields, nulTerminated, onDisk, parentOf, TOP, toText, within } from "./git-path.ts";
import { type AbsentRules, PLAIN_INDEX, readIndex, withRulesIndex, withScratchIndex } from "./index-file.ts";
import type { Entry, ObjectId } from "./objects.ts";
import { PathReader } from "./path-list.ts";
import type { Repo } from "./repo.ts";
import { type GitLocation, type GitOptions, runGit } from "./run.ts";

export type FilterOptions = { absentRules: AbsentRules; signal?: AbortSignal };

const CONVERTING = new Set(["text", "eol", "crlf", "ident", "filter", "working-tree-encoding"]);

const filterLocation = (repo: Repo): GitLocation => ({ top: repo.top, gitDir: repo.filterDir });

/** The attributes that can make git convert each path, by name: "set", "unset" or its value. */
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

/** The attributes files that apply from outside the working tree. */
export function outerAttributeFiles({ config, top, commonDir, systemAttributes }: Repo): string[] {
  const files = [userRuleFiles(config, top).attributes, join(commonDir, "info", "attributes")];
  return systemAttributes ? [systemAttributes, ...files] : files;
}

/** Git expands a path that starts like this, so the setting does not tell which file it reads. */
const EXPANDED = /^(~[^/]|%\(|:\()/;

/** The paths that an attributes file may cover. Git need not be started for the others, which in most repositories is all. */
export async function mayHaveAttributes(repo: Repo, paths: GitPath[], absentRules: AbsentRules): Promise<GitPath[]> {
  const { config, top, systemAttributes } = repo;
  const mayExist = (file: string | Buffer): boolean => stampOf(file) !== NO_FILE;
  const unknown =
    !systemAttributes || config.has("attr.tree") || EXPANDED.test(config.get("core.attributesfile") ?? "");
  if (paths.length === 0 || unknown || absentRules.size > 0 || outerAttributeFiles(repo).some(mayExist)) return paths;
  const folders = new Map<GitPath, boolean>();
  const isCovered = (folder: GitPath): boolean => {
    const covered =
      folders.get(folder) ??
      ((folder !== TOP && isCovered(parentOf(folder))) || mayExist(onDisk(top, within(folder, ".gitattributes"))));
    folders.set(folder, covered);
    return covered;
  };
  const found: GitPath[] = [];
  await forEachYielding(paths, (path) => isCovered(parentOf(path)) && found.push(path));
  return found;
}

/** `readAttributes` by the rules of the working tree. It starts no process if no attributes file applies. */
async function attributesOf(
  repo: Repo,
  paths: GitPath[],
  { absentRules, signal }: FilterOptions,
): ReturnType<typeof readAttributes> {
  const asked = await mayHaveAttributes(repo, paths, absentRules);
  if (asked.length === 0) return new Map();
  return withRulesIndex(repo, absentRules, (index) => readAttributes(repo, asked, { index, signal }));
}

/** The files whose blob may differ from their bytes. */
export async function findConverted(repo: Repo, paths: GitPath[], options: FilterOptions): Promise<Set<GitPath>> {
  if (isOn(repo.config, "core.autocrlf")) return new Set(paths);
  const attributes = await attributesOf(repo, paths, options);
  return new Set(paths.filter((path) => Object.values(attributes.get(path) ?? {}).some((value) => value !== "unset")));
}

/**
 * How a file and its blob can differ. With `lossy` the blob may lack content, with `pointer` it only names the content,
 * with `ident` git fills in `$Id$`, and with `endings` it converts line endings or the encoding.
 */
export type Conversion = { lossy: boolean; pointer: boolean; ident: boolean; endings: boolean };

/** Filters that give back every byte, so that no plain text of theirs need be copied to compare it. */
const LOSSLESS_FILTERS = /^(lfs|git-crypt(-.+)?)$/;

/** How git converts each of these paths. A path that it leaves as it is has no entry. */
export async function readConversions(
  repo: Repo,
  paths: GitPath[],
  options: FilterOptions,
): Promise<Map<GitPath, Conversion>> {
  // Git before 2.42 does not tell where its own attributes file is. That must not cost every repository a process.
  const systemAttributes = repo.systemAttributes ?? "/etc/gitattributes";
  const attributes = await attributesOf({ ...repo, systemAttributes }, paths, options);
  const autocrlf = isOn(repo.config, "core.autocrlf");
  const conversions = new Map<GitPath, Conversion>();
  for (const path of autocrlf ? paths : attributes.keys()) {
    const { filter, ident: id, ...rules } = attributes.get(path) ?? {};
    const filtered = ["clean", "smudge", "process"].some((step) => repo.config.get(`filter.${filter}.${step}`));
    const ident = id === "set";
    const endings = Object.values(rules).some((value) => value !== "unset") || (autocrlf && rules.text !== "unset");
    const lossy = ident || (filtered && !LOSSLESS_FILTERS.test(filter));
    if (filtered || ident || endings)
      conversions.set(path, { lossy, pointer: filtered && filter === "lfs", ident, endings });
  }
  return conversions;
}

/** The id that a file with this text, of one character per byte, would get at `path`. `undefined` if its filter refuses it. */
export async function hashText(repo: Repo, path: GitPath, text: string): Promise<ObjectId | undefined> {
  const { stdout, exitCode } = await runGit(
    filterLocation(repo),
    ["hash-object", "--stdin", `--path=${toText(path)}`],
    {
      input: bytesOf(text),
      expectedExits: [0, 128],
      config: { ...requireFilters(repo.config, "clean"), "core.safecrlf": "false" },
    },
  );
  return exitCode === 0 ? stdout.toString().trim() : undefined;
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
    await runGit(filterLocation(repo), ["update-index", "--add", ...(write ? [] : ["--info-only"]), "-z", "--stdin"], {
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
    return readIndex(repo, index);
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
      filterLocation(repo),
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
