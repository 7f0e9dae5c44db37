// Every start of the agent runs this, so it loads the rest only if there is a spare on record.
import { readdir } from "node:fs/promises";
import { sparesFolder } from "../../storage.ts";

/** Starts to delete the spares of processes that have died. It never fails: the next start tries again. */
export async function deleteLeftSpares(agentDir: string): Promise<void> {
  const records = sparesFolder(agentDir);
  try {
    if ((await readdir(records)).length > 0) (await import("./spare-folder.ts")).SpareFolder.sweep(records);
  } catch {}
}
