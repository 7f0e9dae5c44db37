// Finds the children of other sessions: those with a folder under this project, and those with refs in this repository.
import { readdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import { CrewError } from "../../contract/errors.ts";
import { NAME_PATTERN } from "../../contract/limits.ts";
import { listRefs } from "../git/refs.ts";
import {
  BASE_REFS,
  childPlace,
  type Place,
  projectOf,
  RESULT_REFS,
  type SessionPlace,
  sessionPlace,
} from "../storage.ts";
import { exists } from "../system/file-stats.ts";
import { unlessGone } from "../system/files.ts";

export type Found = { place: Place; hasRefs: boolean };

async function foldersIn(folder: string): Promise<string[]> {
  const entries = (await unlessGone(readdir(folder, { withFileTypes: true }))) ?? [];
  return entries.filter((entry) => entry.isDirectory() && !entry.name.startsWith(".")).map(({ name }) => name);
}

/** The children that have refs, as `<session id>/<name>`. A folder that is no repository has none. */
export async function addressesInRefs(checkout: string): Promise<Set<string>> {
  const refs = await listRefs({ top: checkout }, [RESULT_REFS, BASE_REFS]).catch(() => []);
  return new Set(refs.map(({ name }) => name.split("/").slice(2, 4).join("/")));
}

/** One git process, and one folder read for each session. Sorted by session id, and so by age. */
export async function findChildren(own: SessionPlace): Promise<Found[]> {
  const project = projectOf(own);
  const [inRefs, here] = await Promise.all([addressesInRefs(own.checkout), foldersIn(project)]);
  const addresses = new Set(inRefs);
  await Promise.all(
    here.map(async (sessionId) => {
      // The children of a session that cannot be read are still found by their refs.
      for (const name of await foldersIn(join(project, sessionId)).catch(() => []))
        addresses.add(`${sessionId}/${name}`);
    }),
  );

  let projects: string[] | undefined;
  const found: Found[] = [];
  for (const address of [...addresses].sort()) {
    const [sessionId, name = ""] = address.split("/");
    if (!NAME_PATTERN.test(name)) continue;
    let home = project;
    if (!here.includes(sessionId)) {
      // A Pi that started in another folder of this repository keeps its records, and its owner files, under that name.
      projects ??= (await foldersIn(dirname(project))).map((other) => join(dirname(project), other));
      home = projects.find((other) => exists(join(other, sessionId, name))) ?? project;
    }
    found.push({ place: childPlace(sessionPlace(own.checkout, home, sessionId), name), hasRefs: inRefs.has(address) });
  }
  return found;
}

export async function findOtherChildren(own: SessionPlace): Promise<Found[]> {
  return (await findChildren(own)).filter(({ place }) => place.sessionId !== own.sessionId);
}

/** The one child that `<session id or its beginning>/<name>` stands for. */
export async function findOtherChild(own: SessionPlace, prefix: string, name: string): Promise<Place | undefined> {
  const matches = (await findOtherChildren(own))
    .map(({ place }) => place)
    .filter((place) => place.name === name && place.sessionId.toLowerCase().startsWith(prefix.toLowerCase()));
  const exact = matches.find(({ sessionId }) => sessionId === prefix);
  if (exact || matches.length <= 1) return exact ?? matches[0];
  const some = matches.slice(0, 5).map(({ sessionId }) => sessionId);
  const message = `${matches.length} sessions that begin with ${prefix} have a child ${name}, such as ${some.join(", ")}. Give more of the id.`;
  throw new CrewError({ code: "INVALID_INPUT", reason: "ambiguous-session", message });
}
