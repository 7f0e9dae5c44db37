// Reads a mapping by a table of rules: one rule for each known field.
import { invalid, quote } from "./config-file.ts";

type FieldRule<T> = {
  /** Completes "Expected ...". */
  expected: string;
  /** Converts the written value. Undefined if it is not what is expected. */
  read(value: unknown): T | undefined;
  /** An unknown field this few edits away is taken for a typo, since ignoring it could do harm. */
  typoEdits?: number;
};

export type FieldRules<Values> = { [Field in keyof Values]-?: FieldRule<NonNullable<Values[Field]>> };

/** The fields that one file sets. Null clears the value of a lower layer. */
export type Overrides<Values> = { [Field in keyof Values]?: Values[Field] | null };

export const sameField = (a: string, b: string): boolean => a.toLowerCase() === b.toLowerCase();

export function readFields<Values>(path: string, mapping: object, rules: FieldRules<Values>): Overrides<Values> {
  const known: [string, FieldRule<unknown>][] = Object.entries(rules);
  const values: Record<string, unknown> = {};
  for (const [key, written] of Object.entries(mapping)) {
    const [field, rule] = known.find(([name]) => sameField(name, key)) ?? [];
    if (!field || !rule) {
      const meant = known.find(([name, { typoEdits = 0 }]) =>
        isWithinEdits(key.toLowerCase(), name.toLowerCase(), typoEdits),
      );
      if (meant) throw invalid("misspelt", `${path}: unknown field ${quote(key)}. Did you mean "${meant[0]}"?`);
      continue;
    }
    if (field in values) throw invalid("repeated", `${path}: "${field}" is set twice. Keep one.`);
    values[field] = readValue(rule, written);
    if (values[field] === undefined) {
      throw invalid("value", `${path}: "${field}" is ${quote(written)}. Expected ${rule.expected}.`);
    }
  }
  return values as Overrides<Values>;
}

export function readValue<T>(rule: FieldRule<T>, written: unknown): T | null | undefined {
  const value = typeof written === "string" ? written.trim() : written;
  return value === null || value === "" ? null : rule.read(value);
}

/** Whether so many edits turn `a` into `b`. An edit adds, drops or changes a letter, or swaps two neighbours. */
function isWithinEdits(a: string, b: string, edits: number): boolean {
  if (a === b) return true;
  if (edits === 0 || Math.abs(a.length - b.length) > edits) return false;
  if (a[0] === b[0]) return isWithinEdits(a.slice(1), b.slice(1), edits);
  const after = (inA: number, inB: number) => isWithinEdits(a.slice(inA), b.slice(inB), edits - 1);
  return after(1, 0) || after(0, 1) || after(1, 1) || (a[0] === b[1] && a[1] === b[0] && after(2, 2));
}

export function textRule<T>(expected: string, read: (text: string) => T | undefined): FieldRule<T> {
  return { expected, read: (value) => (typeof value === "string" ? read(value) : undefined) };
}

export function wholeNumberRule(max: number, min = 1): FieldRule<number> {
  return textRule(`a whole number from ${min} to ${max}`, (text) => {
    // "1.000" is a thousand in many countries, so it is not read as 1.
    const number = /^\+?\d+(\.00?)?$/.test(text) ? Number(text) : -1;
    return number >= min && number <= max ? number : undefined;
  });
}

export function choiceRule<T extends string>(
  choices: readonly T[],
  expected = `one of ${choices.join(", ")}`,
): FieldRule<T> {
  return textRule(expected, (text) => choices.find((choice) => choice === text.toLowerCase()));
}

/** A YAML list, or one string with commas. */
export function listRule(expected: string, readItem: (text: string) => string | undefined): FieldRule<string[]> {
  return {
    expected,
    read(value) {
      // A comma between braces belongs to a glob.
      const written = typeof value === "string" ? value.split(/,(?![^{]*\})/) : value;
      if (!Array.isArray(written) || !written.every((item) => item === null || typeof item === "string"))
        return undefined;
      const items = written.flatMap((item) => (item?.trim() ? [readItem(item.trim())] : []));
      return items.every((item) => item !== undefined) ? [...new Set(items)] : undefined;
    },
  };
}
