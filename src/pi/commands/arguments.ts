import { validateToolArguments } from "@earendil-works/pi-ai";
import { invalid } from "../../crew/input.ts";
import { messageOf } from "../../engine/startup.ts";
import { quoted, shortened } from "../../text/cut.ts";
import { TOOLS, type ToolName } from "./schemas.ts";

type Shape = { type?: string; properties?: Record<string, Shape>; required?: readonly string[]; items?: Shape };

const PROBLEM_BYTES = 600;

/** Checks a call here and not in Pi, so that a refusal has a code and does not repeat every argument. */
export function checkedArguments(name: ToolName, written: unknown): unknown {
  const tool = { name, ...TOOLS[name] };
  const args = withoutEmpties(written ?? {}, tool.parameters as Shape, "The call") as Record<string, never>;
  try {
    return validateToolArguments(tool, { type: "toolCall", id: "", name, arguments: args });
  } catch (error) {
    const problems = [
      ...messageOf(error)
        .split("\n\n")[0]
        .matchAll(/^ +- (.*)$/gm),
    ].map(([, problem]) => problem);
    throw invalid("shape", `${shortened(problems.join("; "), PROBLEM_BYTES)}. Correct the arguments and call again.`);
  }
}

/** Drops the `""`, `null`, `[]` and budget of 0 that models send for parameters that they do not mean to set. */
function withoutEmpties(given: unknown, shape: Shape, label: string): unknown {
  const { properties, required = [], items } = shape;
  const value = decoded(given, shape, label);
  if (Array.isArray(value)) {
    return items ? value.filter(isSet).map((item, n) => withoutEmpties(item, items, `${label}[${n}]`)) : value;
  }
  if (!properties || typeof value !== "object" || value === null) return value;
  const entries = Object.entries(value).flatMap(([key, written]) => {
    if (Object.hasOwn(properties, key)) {
      if (key === "budgetMinutes" && (written === 0 || written === "0")) return [];
      const field = withoutEmpties(written, properties[key], key);
      return isSet(field) || (field !== null && required.includes(key)) ? [[key, field]] : [];
    }
    // Ignoring a misspelt `target` would run the child in the user's checkout.
    if (!isSet(written)) return [];
    throw invalid(
      "unknown-parameter",
      `There is no parameter ${quoted(key)}. Use ${Object.keys(properties).join(", ")}.`,
    );
  });
  return Object.fromEntries(entries);
}

/** Models also send an array or an object as a string of JSON. */
function decoded(value: unknown, { type }: Shape, label: string): unknown {
  if (typeof value !== "string" || !isSet(value) || (type !== "array" && type !== "object")) return value;
  try {
    return JSON.parse(value);
  } catch (error) {
    const problem = `${label} is a string, and not valid JSON (${shortened(messageOf(error), PROBLEM_BYTES)})`;
    throw invalid("json-string", `${problem}. Send it as an ${type}, not as a string, and call again.`);
  }
}

function isSet(value: unknown): boolean {
  return value !== "" && value !== null && value !== undefined && !(Array.isArray(value) && value.length === 0);
}
