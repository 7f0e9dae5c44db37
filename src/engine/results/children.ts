// Finds the children of every session: those with a folder of records for this repository, and those with refs in it.
import { readdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import { listRefs } from "../git/refs.ts";
import { BASE_REFS, type ChildFolder, childFolder, NAME_PATTERN, RESULT_REFS } from "../storage.ts";
import { exists } from "../system/file-stats.ts";
import { unlessGone } from "../system/files.ts";

export type FoundChild = { child: ChildFolder; hasRefs: boolean };

async function foldersIn(folder: string): Promise<string[]> {
  const entries = (await unlessGone(readdir(folder, { withFileTypes: true }))) ?? [];
  return entries.filter((entry) => entry.isDirectory() && !entry.name.startsWith(".")).map(({ name }) => name);
}

/** The children that have refs, as `<session id>/<name>`. A folder that is no repository has none. */
export async function addressesInRefs(checkout: string): Promise<Set<string>> {
  const refs = await listRefs({ top: checkout }, [RESULT_REFS, BASE_REFS]).catch(() => []);
  return new Set(refs.map(({ name }) => name.split("/").slice(2, 4).join("/")));
}

/**
 * Takes one git process, and one folder read for each session. Sorted by session id, and so by age. Work that began in
 * another folder of the repository has its records under that folder's name, and is found by its refs.
 */
export async function findChildren(checkout: string, ...projects: string[]): Promise<FoundChild[]> {
  const homes = new Map<string, string>();
  const listSession = async (project: string, sessionId: string): Promise<void> => {
    // The children of a session that cannot be read are still found by their refs.
    for (const name of await foldersIn(join(project, sessionId)).catch(() => []))
      homes.set(`${sessionId}/${name}`, project);
  };
  const listProject = async (project: string) =>
    Promise.all((await foldersIn(project)).map((id) => listSession(project, id)));
  const [inRefs] = await Promise.all([addressesInRefs(checkout), ...projects.map(listProject)]);

  let everyProject: string[] | undefined;
  const found: FoundChild[] = [];
  for (const address of [...inRefs.union(homes)].sort()) {
    const [sessionId, name = ""] = address.split("/");
    if (!NAME_PATTERN.test(name)) continue;
    let home = homes.get(address);
    if (!home) {
      everyProject ??= await projectsBeside(projects[0]);
      home = everyProject.find((other) => exists(join(other, sessionId, name))) ?? projects[0];
    }
    found.push({ child: childFolder(home, { sessionId, name }), hasRefs: inRefs.has(address) });
  }
  return found;
}

export async function projectsBeside(project: string): Promise<string[]> {
  return (await foldersIn(dirname(project))).map((name) => join(dirname(project), name));
}
