// From a file's bytes to its YAML fields, for agent files and crews.yml alike.
import { isUtf8 } from "node:buffer";
import { readFileSync, statSync } from "node:fs";
import { inspect } from "node:util";
import { type Document, parseDocument } from "yaml";
import { CrewError } from "../contract/errors.ts";
import { messageOf } from "../engine/startup.ts";

const MAX_FILE_KIB = 256;

export const LINE_BREAK = /\r\n|\r|\n/;

export function invalid(reason: string, message: string, cause?: unknown): CrewError {
  return new CrewError({ code: "CONFIG_INVALID", reason, message, cause });
}

export function readText(path: string): string {
  const reading = <T>(read: () => T): T => {
    try {
      return read();
    } catch (cause) {
      throw invalid("unreadable", `Cannot read ${path} (${messageOf(cause)}). Fix or remove it.`, cause);
    }
  };
  const stats = reading(() => statSync(path));
  // Reading a named pipe would hold Pi for ever.
  if (!stats.isFile()) throw invalid("unreadable", `${path} is not a regular file. Rename or remove it.`);
  refuseOversized(path, stats.size);
  return textOf(
    path,
    reading(() => readFileSync(path)),
  );
}

/** Decodes a file. It keeps a byte-order mark, so that an edit can leave every other byte as it is. */
export function textOf(path: string, bytes: Buffer): string {
  refuseOversized(path, bytes.length);
  if (!isUtf8(bytes)) throw invalid("encoding", `${path} is not UTF-8 text. Save it as UTF-8.`);
  if (bytes.includes(0)) throw invalid("encoding", `${path} holds a NUL byte. Remove it, and save the file as UTF-8.`);
  return bytes.toString();
}

function refuseOversized(path: string, size: number): void {
  if (size > MAX_FILE_KIB * 1024)
    throw invalid("too-large", `${path} may not be over ${MAX_FILE_KIB} KiB. Shorten it.`);
}

/** A file's text is these four parts in order. Without fences, `opening` is at most a byte-order mark. */
export type FileParts = { opening: string; yaml: string; closing: string; body: string };

const OPENING = /^\s*---[ \t]*(?:\r\n|\r|\n|$)/;
const CLOSING = /(?<=^|[\r\n])---[ \t]*(?:\r\n|\r|\n|$)/;

function splitAtFences(text: string): FileParts | "unclosed" | undefined {
  const opening = OPENING.exec(text)?.[0];
  if (opening === undefined) return undefined;
  const rest = text.slice(opening.length);
  const closing = CLOSING.exec(rest);
  if (!closing) return "unclosed";
  const body = rest.slice(closing.index + closing[0].length);
  return { opening, yaml: rest.slice(0, closing.index), closing: closing[0], body };
}

const markOf = (text: string): string => (text.startsWith("\uFEFF") ? "\uFEFF" : "");

export function splitMarkdown(path: string, text: string): FileParts {
  const parts = splitAtFences(text);
  if (parts === "unclosed") throw invalid("unclosed", `${path}: the settings have no closing "---" line. Add one.`);
  const opening = markOf(text);
  return parts ?? { opening, yaml: "", closing: "", body: text.slice(opening.length) };
}

/** Splits a `.yml` file. It may lie between "---" lines, as the settings of a `.md` do. */
export function splitYaml(text: string): FileParts {
  const parts = splitAtFences(text);
  if (typeof parts === "object" && parts.body.trim() === "") return parts;
  const opening = markOf(text);
  return { opening, yaml: text.slice(opening.length), closing: "", body: "" };
}

/** Every scalar but null stays text, so that `model: 4.10` keeps its zero and `"45"` is the same as `45`. */
export function parseYaml(yaml: string): Document.Parsed {
  // Each replacement keeps the length, and so every offset. No-break spaces come with text pasted from a web page.
  const plain = yaml.replace(/\r(?!\n)/g, "\n").replaceAll("\u00A0", " ");
  const scalars = { schema: "failsafe", customTags: ["null" as const] };
  return parseDocument(plain, { ...scalars, merge: true, logLevel: "error", prettyErrors: false });
}

const SYNTAX = 'Write each setting once, as "field: value", and quote a value that holds ": " or starts with a symbol.';

export function readMapping(path: string, { opening, yaml }: FileParts): Record<string, unknown> {
  const refusal = (offset: number, problem: string) => {
    const lines = (text: string) => text.split(LINE_BREAK);
    const number = lines(opening + yaml.slice(0, offset)).length;
    return invalid("yaml", `${path}, line ${number} (${quote(lines(opening + yaml)[number - 1].trim())}): ${problem}`);
  };
  // The parser accepts these, and inside a field's name they would turn it into an unknown field.
  const hidden = yaml.search(/(?![\t\r\n])\p{Cc}/u);
  if (hidden >= 0) throw refusal(hidden, "it holds a control character, such as a colour code. Remove that.");

  const document = parseYaml(yaml);
  const [error] = document.errors;
  if (error) {
    const [offset] = error.pos;
    if (yaml.startsWith("```", offset)) throw refusal(offset, "a code fence is not YAML. Remove the ``` lines.");
    if (error.code === "MULTIPLE_DOCS") throw refusal(offset, "only settings belong here. Put instructions in a .md.");
    throw refusal(offset, `this is not valid YAML (${error.message}). ${SYNTAX}`);
  }
  let mapping: unknown;
  try {
    mapping = document.toJS() ?? {};
  } catch (cause) {
    throw invalid("yaml", `${path} is not valid YAML: ${messageOf(cause)}. Quote a value that starts with "*".`, cause);
  }
  if (typeof mapping === "object" && !Array.isArray(mapping)) return mapping as Record<string, unknown>;
  throw invalid(
    "not-a-mapping",
    `${path} holds ${quote(mapping)}. Write each setting as "field: value" on its own line.`,
  );
}

/** A value as a message shows it: on one line, and short. */
export function quote(value: unknown): string {
  if (typeof value !== "string")
    return inspect(value, { breakLength: Infinity, maxArrayLength: 8, maxStringLength: 40, depth: 1 });
  return JSON.stringify(value.length > 80 ? `${value.slice(0, 80)}…` : value);
}
