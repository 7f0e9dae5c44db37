// Finds the children of every session: those with a folder of records for this repository, and those with refs in it.
import { readdir } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { listRefs } from "../git/refs.ts";
import { gitLines } from "../git/run.ts";
import {
  BASE_REFS,
  type ChildFolder,
  childFolder,
  NAME_PATTERN,
  projectName,
  RESULT_REFS,
  SALVAGE_REFS,
} from "../storage.ts";
import { exists } from "../system/file-stats.ts";
import { unlessGone } from "../system/files.ts";
import { readRecord } from "./worktree-record.ts";

/** `hasRefs` is about the refs that go with a worktree. Those of a salvage stay after it. */
export type FoundChild = { child: ChildFolder; hasRefs: boolean; salvageRefs: string[] };

async function foldersIn(folder: string): Promise<string[]> {
  const entries = (await unlessGone(readdir(folder, { withFileTypes: true }))) ?? [];
  return entries.filter((entry) => entry.isDirectory() && !entry.name.startsWith(".")).map(({ name }) => name);
}

/** The names of refs, by `<session id>/<name>`. A folder that is no repository has none. */
async function refsByAddress(checkout: string, prefixes: string[]): Promise<Map<string, string[]>> {
  const names = (await listRefs({ top: checkout }, prefixes).catch(() => [])).map(({ name }) => name);
  return Map.groupBy(names, (name) => name.split("/").slice(2, 4).join("/"));
}

/** The children that have a base or a result in a ref, as `<session id>/<name>`. */
export async function addressesInRefs(checkout: string): Promise<Set<string>> {
  return new Set((await refsByAddress(checkout, [RESULT_REFS, BASE_REFS])).keys());
}

async function childrenIn(project: string): Promise<ChildFolder[]> {
  const inSession = async (sessionId: string): Promise<ChildFolder[]> => {
    // The children of a session that cannot be read are still found by their refs.
    const names = await foldersIn(join(project, sessionId)).catch(() => []);
    return names.map((name) => childFolder(project, { sessionId, name }));
  };
  return (await Promise.all((await foldersIn(project)).map(inSession))).flat();
}

/** The children that began in another folder of this checkout. Their records lie under that folder's name. */
async function childrenOfOtherFolders(checkout: string, projects: string[]): Promise<ChildFolder[]> {
  if (projects.length === 0) return [];
  const [top] = await gitLines({ top: checkout }, ["rev-parse", "--show-toplevel"]).catch(() => []);
  if (!top) return [];
  const found: ChildFolder[] = [];
  // The name of `app/docs` is also that of `app-docs`, so each child's record decides.
  for (const project of projects.filter((each) => basename(each).startsWith(projectName(top).slice(0, -1)))) {
    for (const child of await childrenIn(project).catch(() => [])) {
      if ((await readRecord(child).catch(() => undefined))?.checkout === top) found.push(child);
    }
  }
  return found;
}

/** Sorted by session id, and so by age. Work that began in another checkout of the repository is found by its refs. */
export async function findChildren(checkout: string, project: string): Promise<FoundChild[]> {
  const others = (await foldersIn(dirname(project)))
    .map((name) => join(dirname(project), name))
    .filter((other) => other !== project);
  const [refs, ...inFolders] = await Promise.all([
    refsByAddress(checkout, [RESULT_REFS, BASE_REFS, SALVAGE_REFS]),
    childrenOfOtherFolders(checkout, others),
    childrenIn(project),
  ]);
  const known = new Map(inFolders.flat().map((child) => [`${child.sessionId}/${child.name}`, child]));

  return [...new Set([...refs.keys(), ...known.keys()])].sort().flatMap((address) => {
    const [sessionId, name = ""] = address.split("/");
    if (!NAME_PATTERN.test(name)) return [];
    const child =
      known.get(address) ??
      childFolder(others.find((other) => exists(join(other, address))) ?? project, { sessionId, name });
    const all = refs.get(address) ?? [];
    const salvageRefs = all.filter((ref) => ref.startsWith(`${SALVAGE_REFS}/`));
    return { child, hasRefs: all.length > salvageRefs.length, salvageRefs };
  });
}
