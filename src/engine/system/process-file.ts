// A file that names the process which wrote it. Locks and owner files are such files.
import { open, writeFile } from "node:fs/promises";
import { unlessGone } from "./files.ts";
import { type Liveness, livenessOf, ownIdentity, type ProcessIdentity } from "./process-identity.ts";

const VERSION = 1;
const MAX_BYTES = 4096;
const MAX_PID = 2 ** 31 - 1;

export type Writer =
  | { state: Liveness; pid: number; host: string; token: string; ageMs: number }
  /** Also a version that we do not know. */
  | { state: "damaged"; ageMs: number }
  | { state: "absent" };

export async function writeProcessFile(file: string, token: string): Promise<void> {
  const record = { version: VERSION, token, ...(await ownIdentity()) };
  await writeFile(file, `${JSON.stringify(record)}\n`, { flag: "wx", mode: 0o600 });
}

/** Rejects if the file is there but cannot be read. */
export async function writerOf(file: string): Promise<Writer> {
  const handle = await unlessGone(open(file));
  if (!handle) return { state: "absent" };
  try {
    const { size, mtimeMs } = await handle.stat();
    const ageMs = Date.now() - mtimeMs;
    const record = size <= MAX_BYTES ? parse(await handle.readFile("utf8")) : undefined;
    if (!record) return { state: "damaged", ageMs };
    return { state: await livenessOf(record), pid: record.pid, host: record.host, token: record.token, ageMs };
  } finally {
    await handle.close();
  }
}

function parse(text: string): (ProcessIdentity & { token: string }) | undefined {
  try {
    const record = JSON.parse(text);
    const texts = [record.token, record.host, record.started, record.pidNamespace, record.boot];
    const validPid = Number.isInteger(record.pid) && record.pid > 0 && record.pid <= MAX_PID;
    return record.version === VERSION && validPid && texts.every((value) => typeof value === "string")
      ? record
      : undefined;
  } catch {
    return undefined;
  }
}
