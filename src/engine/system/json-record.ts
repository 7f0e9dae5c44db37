import { EngineError } from "../errors.ts";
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
  throw new EngineError({ reason: newer ? "newer-record" : "damaged-record", file });
}
