// A file that names the process which wrote it. Locks and owner files are such files.
import { fstatSync, openSync, readFileSync, writeFileSync } from "node:fs";
import type { Holder } from "../errors.ts";
import { withFile } from "./descriptors.ts";
import { isGone } from "./file-stats.ts";
import { type Liveness, livenessOf, ownIdentity, type ProcessIdentity } from "./process-identity.ts";

const VERSION = 1;
const MAX_BYTES = 4096;
const MAX_PID = 2 ** 31 - 1;

export type Writer =
  | { state: Liveness; pid: number; host: string; token: string; ageMs: number }
  /** Also a version that we do not know. */
  | { state: "damaged"; ageMs: number }
  | { state: "absent" };

export function writeProcessFile(file: string, token: string): void {
  const record = { version: VERSION, token, ...ownIdentity() };
  writeFileSync(file, `${JSON.stringify(record)}\n`, { flag: "wx", mode: 0o600 });
}

/** Throws if the file is there but cannot be read. */
export function writerOf(file: string): Writer {
  try {
    return withFile(openSync(file, "r"), (fd): Writer => {
      const { size, mtimeMs } = fstatSync(fd);
      const ageMs = Date.now() - mtimeMs;
      const record = size <= MAX_BYTES ? parse(readFileSync(fd, "utf8")) : undefined;
      if (!record) return { state: "damaged", ageMs };
      return { state: livenessOf(record), pid: record.pid, host: record.host, token: record.token, ageMs };
    });
  } catch (error) {
    if (isGone(error)) return { state: "absent" };
    throw error;
  }
}

/** `undefined` if the file's writer is known to be gone. */
export function holderOf(file: string, writer = writerOf(file)): Holder | undefined {
  if (writer.state === "absent" || writer.state === "ended") return undefined;
  return writer.state === "damaged"
    ? { file, state: "damaged" }
    : { file, state: writer.state, pid: writer.pid, host: writer.host };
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
