// While an apply or an undo writes, a file in the project's folder names the child and the process. Every start of Pi
// reads that one folder, so this module loads no more than it needs for that.
import { readdir, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { ChildAddress } from "../../contract/applying.ts";
import { applyingFolder, childPlace, type Place, projectOf, sessionOf, sessionPlace } from "../storage.ts";
import { makePrivateFolder } from "../system/files.ts";
import { writeProcessFile, writerOf } from "../system/process-file.ts";

const signPath = (place: Place): string =>
  join(applyingFolder(projectOf(sessionOf(place))), `${place.sessionId}.${place.name}`);

export async function putUpSign(place: Place): Promise<void> {
  await makePrivateFolder(dirname(signPath(place)));
  await takeDownSign(place);
  await writeProcessFile(signPath(place), place.name);
}

export const takeDownSign = (place: Place): Promise<void> => rm(signPath(place), { force: true });

/** The children, of any session, whose result the checkout may hold only in part. */
export async function interruptedApplies(project: string): Promise<ChildAddress[]> {
  const interrupted: ChildAddress[] = [];
  for (const sign of await readdir(applyingFolder(project)).catch(() => [])) {
    const [, sessionId, name] = /^(.+)\.([^.]+)$/.exec(sign) ?? [];
    if (!name) continue;
    const place = childPlace(sessionPlace("", project, sessionId), name);
    // What cannot be read is reported: undo then says what is wrong with it.
    if (await wasInterrupted(place).catch(() => true)) interrupted.push({ sessionId, name });
  }
  return interrupted;
}

async function wasInterrupted(place: Place): Promise<boolean> {
  const { state } = await writerOf(signPath(place));
  if (state === "running" || state === "absent") return false;
  const { readApplyRecord } = await import("./apply-record.ts");
  return (await readApplyRecord(place)).applications.at(-1)?.whole === false;
}
