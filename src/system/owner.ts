// A folder holds one owner file for each process that has it open.
import { randomUUID } from "node:crypto";
import { mkdir, readdir, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { messageOf } from "../contract/errors.ts";
import { writeProcessFile, writerOf } from "./process-file.ts";

const PREFIX = ".owner-";

export type Ownership = { release(): Promise<void> };

export async function becomeOwner(folder: string): Promise<Ownership> {
  await mkdir(folder, { recursive: true, mode: 0o700 });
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

/** Why the folder counts as open, with the way out, or undefined if every owner is known to have ended. */
export async function whyOwned(folder: string): Promise<string | undefined> {
  try {
    for (const name of await readdir(folder)) {
      if (!name.startsWith(PREFIX)) continue;
      const file = join(folder, name);
      const writer = await writerOf(file);
      const wayOut = `If no Pi has that session open, delete ${file}`;
      if (writer.state === "running") return `it is open in Pi process ${writer.pid} (owner file ${file})`;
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
