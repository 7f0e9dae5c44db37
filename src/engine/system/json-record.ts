import * as v from "valibot";
import { EngineError } from "../errors.ts";
import { readTextIfPresent } from "./files.ts";

/** Each earlier version lacks only optional fields, so one schema reads them all. */
type RecordFormat<T> = { version: number; schema: v.GenericSchema<unknown, T> };

const Versioned = v.looseObject({ version: v.pipe(v.number(), v.integer(), v.minValue(1)) });

/** A stored JSON object that carries its format's version, or `undefined` if there is no such file. */
export async function readJsonRecord<T>(file: string, format: RecordFormat<T>): Promise<T | undefined> {
  const text = await readTextIfPresent(file);
  if (text === undefined) return undefined;
  const { success, output } = v.safeParse(v.pipe(v.string(), v.parseJson(), Versioned), text);
  if (success && output.version > format.version) throw new EngineError({ reason: "newer-record", file });
  const record = v.safeParse(format.schema, output);
  if (success && record.success) return record.output;
  throw new EngineError({ reason: "damaged-record", file });
}
