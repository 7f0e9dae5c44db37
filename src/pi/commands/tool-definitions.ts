// The parent's tools as Pi registers them. Loaded at start-up, so what they do is handed in.
import type { ToolDefinition } from "@earendil-works/pi-coding-agent";
import { CrewError } from "../../contract/errors.ts";
import { shortened } from "../../text/cut.ts";
import { failureOf } from "../../text/failures.ts";
import { checkedArguments } from "./arguments.ts";
import { TOOLS, type ToolName } from "./schemas.ts";

const REFUSAL_BYTES = 8192;

export const mayWriteFiles = (tools: string[]): boolean => tools.includes("write") || tools.includes("edit");

export function defineCrewTool(name: ToolName, activeTools: () => string[], execute: ToolDefinition["execute"]) {
  const definition: ToolDefinition = {
    name,
    ...TOOLS[name],
    // News that a script received would never reach the model.
    exposure: "model-only",
    prepareArguments(args) {
      try {
        return checkedArguments(name, args);
      } catch (error) {
        throw refusal(error);
      }
    },
    async execute(...call) {
      try {
        if (name === "apply_agent" && !mayWriteFiles(activeTools())) throw readOnly();
        return await execute(...call);
      } catch (error) {
        throw refusal(error);
      }
    },
  };
  if (name !== "apply_agent") return definition;
  // Hidden and not turned off, so that it is back as soon as the parent may write again.
  definition.prepareLoadout = ({ declared }) =>
    mayWriteFiles(declared.map((tool) => tool.name)) ? undefined : { hiddenDeclarations: [name] };
  return definition;
}

function refusal(cause: unknown): Error {
  const { code, message } = failureOf(cause);
  return new Error(`${code}: ${shortened(message, REFUSAL_BYTES)}`, { cause });
}

function readOnly(): CrewError {
  const message = "You have neither write nor edit, so you may not apply work. The user can, with /crew apply.";
  return new CrewError({ code: "TOOL_UNAVAILABLE", reason: "read-only-parent", message });
}
