import { CrewError } from "../../contract/errors.ts";
import { readTextIfPresent } from "./files.ts";

type RecordFormat = { version: number; isValid: (record: Record<string, unknown>) => boolean };

/** A stored JSON object that carries its format's version, or `undefined` if there is no such file. Earlier versions lack only optional fields. */
export async function readJsonRecord<T>(file: string, format: RecordFormat): Promise<T | undefined> {
  const text = await readTextIfPresent(file);
  if (text === undefined) return undefined;
  let record: Record<string, unknown> | undefined;
  try {
    record = JSON.parse(text);
    const known =
      Number.isInteger(record?.version) && Number(record?.version) > 0 && Number(record?.version) <= format.version;
    if (record && known && format.isValid(record)) return record as T;
  } catch {
    // Reported below, like any other damage.
  }
  const newer = typeof record?.version === "number" && record.version > format.version;
  throw new CrewError({
    code: "WORKSPACE_UNAVAILABLE",
    reason: newer ? "newer-record" : "damaged-record",
    message: newer
      ? `${file} was written by a newer pi-crews. Upgrade pi-crews to use it.`
      : `${file} is damaged, so nothing was changed. Restore it from a backup, or move it away and try again.`,
  });
}
