// A folder holds one owner file for each process that has it open.
import { randomUUID } from "node:crypto";
import { readdir, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { messageOf } from "../../contract/errors.ts";
import { makePrivateFolder, unlessGone } from "./files.ts";
import { type Writer, writeProcessFile, writerOf } from "./process-file.ts";

const PREFIX = ".owner-";

export type Ownership = { release(): Promise<void> };

export async function becomeOwner(folder: string): Promise<Ownership> {
  await makePrivateFolder(folder);
  const token = randomUUID();
  const file = join(folder, PREFIX + token);
  // Written under another name first: a crash must not leave half a file, which would count as an owner for ever.
  const draft = join(folder, `.draft-${token}`);
  try {
    await writeProcessFile(draft, token);
    await rename(draft, file);
  } catch (error) {
    await rm(draft, { force: true });
    throw error;
  }
  return { release: () => rm(file, { force: true }) };
}

async function ownersOf(folder: string): Promise<{ file: string; writer: Writer }[]> {
  const names = (await unlessGone(readdir(folder))) ?? [];
  const files = names.filter((name) => name.startsWith(PREFIX)).map((name) => join(folder, name));
  return Promise.all(files.map(async (file) => ({ file, writer: await writerOf(file) })));
}

/** Why the folder counts as open, with the way out, or undefined if every owner is known to have ended. */
export async function whyOwned(folder: string): Promise<string | undefined> {
  try {
    for (const { file, writer } of await ownersOf(folder)) {
      const wayOut = `If no Pi has that session open, delete ${file}`;
      if (writer.state === "running") {
        return `it belongs to Pi process ${writer.pid} (owner file ${file}). Remove the worktree there, or quit that Pi`;
      }
      if (writer.state === "damaged") return `its owner file is damaged or from another version. ${wayOut}`;
      if (writer.state === "unreachable") {
        return `process ${writer.pid} on ${writer.host} opened it, and cannot be checked from here. ${wayOut}`;
      }
    }
    return undefined;
  } catch (error) {
    return `its owner files cannot be read (${messageOf(error)})`;
  }
}

/** The id of a process that is known to own the folder and to be running. */
export async function runningOwner(folder: string): Promise<number | undefined> {
  for (const { writer } of await ownersOf(folder).catch(() => [])) if (writer.state === "running") return writer.pid;
  return undefined;
}
