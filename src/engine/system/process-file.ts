// A file that names the process which wrote it. Locks and owner files are such files.
import { fstatSync, openSync, readFileSync, writeFileSync } from "node:fs";
import * as v from "valibot";
import type { Holder } from "../errors.ts";
import { withFile } from "./descriptors.ts";
import { isGone } from "./file-stats.ts";
import { IDENTITY_SCHEMA, type Liveness, livenessOf, ownIdentity } from "./process-identity.ts";

const VERSION = 2;
const MAX_BYTES = 4096;

/** Version 1 lacks `machine`. */
const PROCESS_FILE_SCHEMA = v.object({
  version: v.picklist([1, VERSION]),
  token: v.string(),
  ...IDENTITY_SCHEMA.entries,
});

export type Writer =
  | { state: Liveness; pid: number; host: string; token: string; ageMs: number }
  /** A file of an unknown version counts as damaged too. */
  | { state: "damaged"; ageMs: number }
  | { state: "absent" };

export function writeProcessFile(file: string, token: string): void {
  const record = { version: VERSION, token, ...ownIdentity() };
  writeFileSync(file, `${JSON.stringify(record)}\n`, { flag: "wx", mode: 0o600 });
}

/** The process that wrote a file, and whether it still runs. Throws if the file is there but cannot be read. */
export function writerOf(file: string): Writer {
  try {
    return withFile(openSync(file, "r"), (fd): Writer => {
      const { size, mtimeMs } = fstatSync(fd);
      const ageMs = Date.now() - mtimeMs;
      const text = size <= MAX_BYTES ? readFileSync(fd, "utf8") : "";
      const { success, output: record } = v.safeParse(v.pipe(v.string(), v.parseJson(), PROCESS_FILE_SCHEMA), text);
      if (!success) return { state: "damaged", ageMs };
      return { state: livenessOf(record), pid: record.pid, host: record.host, token: record.token, ageMs };
    });
  } catch (error) {
    if (isGone(error)) return { state: "absent" };
    throw error;
  }
}

/** The file's writer as an error names it, or `undefined` if that process is known to be gone. */
export function holderOf(file: string, writer = writerOf(file)): Holder | undefined {
  if (writer.state === "absent" || writer.state === "ended") return undefined;
  return writer.state === "damaged"
    ? { file, state: "damaged" }
    : { file, state: writer.state, pid: writer.pid, host: writer.host };
}
