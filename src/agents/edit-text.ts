// Changes one part of an agent file's text. Printing the parsed document again would reformat the rest.
import { isDeepStrictEqual } from "node:util";
import { CST, isMap, isScalar, Lexer, type Pair, type ParsedNode, stringify } from "yaml";
import { partsOf } from "./agent.ts";
import { type FileParts, invalid, LINE_BREAK, parseYaml, readMapping } from "./config-file.ts";
import { sameField } from "./field-rules.ts";
import type { AgentFile } from "./folders.ts";

export type SettingValue = string | number | string[] | null;

const lineEndingOf = (text: string): string => LINE_BREAK.exec(text)?.[0] ?? "\n";
const endsLine = (text: string): boolean => /(^|[\r\n])$/.test(text);
const joined = ({ opening, yaml, closing, body }: FileParts): string => opening + yaml + closing + body;

export function withInstructions(file: AgentFile, text: string, instructions: string): string {
  const eol = lineEndingOf(text);
  // Without fences, instructions that start with "---" would be read as settings.
  const parts = fenced(partsOf(file, text), eol);
  const gap = endsLine(parts.closing) ? (/^[\r\n]*/.exec(parts.body)?.[0] ?? "") : eol;
  const body = instructions.trim().split(LINE_BREAK).join(eol);
  return joined({ ...parts, body: gap + (body && body + eol) });
}

/** Sets one field. Null takes it out of a `.md`, and is written to a `.yml`, where it clears a lower layer's value. */
export function withSetting(file: AgentFile, text: string, field: string, value: SettingValue): string {
  const eol = lineEndingOf(text);
  const before = file.kind === "definition" ? fenced(partsOf(file, text), eol) : partsOf(file, text);
  const written = value === null && file.kind === "definition" ? undefined : onOneLine(value);
  const expected = Object.entries(readMapping(file.path, before)).filter(([key]) => !sameField(key, field));
  const after = { ...before, yaml: spliceField(inBlockStyle(before.yaml, eol), field, written, eol) };
  // Anchors and merge keys tie fields together, so read the result back.
  try {
    const others = Object.entries(readMapping(file.path, after)).filter(([key]) => !written || !sameField(key, field));
    if (isDeepStrictEqual(others, expected)) return joined(after);
  } catch {}
  throw invalid("entangled", `${file.path}: "${field}" cannot be changed on its own. Edit it by hand.`);
}

function fenced(parts: FileParts, eol: string): FileParts {
  return parts.closing ? parts : { ...parts, opening: `${parts.opening}---${eol}`, closing: `---${eol}` };
}

function onOneLine(value: SettingValue): string {
  const options = { lineWidth: 0, collectionStyle: "flow", flowCollectionPadding: false } as const;
  // Digits are read as text either way, and a typed number should not gain quotes.
  if (typeof value === "string" && /^\d+$/.test(value)) return value;
  const yaml = stringify(value, options).trimEnd();
  return yaml.includes("\n") ? JSON.stringify(value) : yaml;
}

/** Rewrites a mapping such as `{ a: b }` with one line for each field, so that one can be replaced. */
function inBlockStyle(yaml: string, eol: string): string {
  const document = parseYaml(yaml);
  if (!isMap(document.contents) || !document.contents.flow) return yaml;
  if (document.contents.items.length === 0)
    return yaml.slice(0, document.contents.range[0]) + yaml.slice(document.contents.range[1]);
  document.contents.flow = false;
  return document.toString({ lineWidth: 0 }).replaceAll("\n", eol);
}

function spliceField(yaml: string, field: string, written: string | undefined, eol: string): string {
  const { contents } = parseYaml(yaml);
  const pairs: Pair<ParsedNode, ParsedNode | null>[] = isMap(contents) ? contents.items : [];
  const indent = pairs.length > 0 ? (/(?<=^|[\r\n]) *$/.exec(yaml.slice(0, pairs[0].key.range[0]))?.[0] ?? "") : "";
  const pair = pairs.find(({ key }) => isScalar(key) && sameField(String(key.value), field));
  if (!pair) {
    return written === undefined ? yaml : `${yaml}${endsLine(yaml) ? "" : eol}${indent}${field}: ${written}${eol}`;
  }

  const [start, keyEnd] = pair.key.range;
  const old = yaml.slice(start, (pair.value ?? pair.key).range[1]).trimEnd();
  const head =
    yaml.slice(0, start) +
    commentsIn(old)
      .map((comment) => comment + eol + indent)
      .join("");
  const tail = yaml.slice(start + old.length);
  if (written !== undefined) return `${head}${yaml.slice(start, keyEnd)}: ${written}${tail}`;
  const restOfLine = /^[ \t]*(\r\n|\r|\n|$)/.exec(tail)?.[0];
  if (restOfLine === undefined) return head + tail.trimStart();
  return head.slice(0, head.length - indent.length) + tail.slice(restOfLine.length);
}

/** The comments in a piece of YAML. When a value is replaced, its comments move to the lines above it. */
function commentsIn(yaml: string): string[] {
  const tokens = [...new Lexer().lex(yaml)];
  return tokens.filter((token, at) => CST.tokenType(token) === "comment" && tokens[at - 1] !== CST.SCALAR);
}
