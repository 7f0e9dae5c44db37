import type { Crew } from "../crew/crew.ts";
import { resultDiff } from "../workspace/apply/diff.ts";
import { resolveAddress } from "./address.ts";
import type { Subcommand } from "./subcommand.ts";

/** `text` is raw: escape it for a terminal. */
export async function readDiff(crew: Crew, typed: string): Promise<{ title: string; text: string }> {
  const { address, place } = await resolveAddress(crew, typed);
  const { run, text, truncated, patchPath } = await resultDiff(place);
  const rest = truncated ? `\n[Cut here. The whole patch is ${patchPath}]` : "";
  return { title: `${address}, result ${run}`, text: (text || "This result changes nothing.") + rest };
}

export const diffCommand: Subcommand = async ({ crew, name = "", showDiff }) => {
  const diff = await readDiff(crew, name);
  if (!showDiff) return `${diff.title}\n${diff.text.replace(/\n$/, "")}`;
  await showDiff(diff);
  return undefined;
};
