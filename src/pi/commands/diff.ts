import type { Crew } from "../../crew/crew.ts";
import { resultDiff } from "../../engine/results/diff.ts";
import { unfinishedIn } from "../../engine/results/evidence.ts";
import { unfinishedLines } from "../../text/evidence.ts";
import { evidenceOf, resolveAddress } from "./address.ts";
import { saveLatest } from "./latest.ts";
import type { Subcommand } from "./subcommand.ts";

/** `text` is raw: escape it for a terminal. */
export async function readDiff(crew: Crew, typed: string): Promise<{ title: string; text: string }> {
  const addressee = await resolveAddress(crew, typed);
  const { address, place } = addressee;
  const saved = await saveLatest(crew, addressee);
  const { run, text, truncated, patchPath } = await resultDiff(place);
  const rest = truncated ? `\n[Cut here. The whole patch is ${patchPath}]` : "";
  const caveats = unfinishedLines(unfinishedIn(await evidenceOf(crew, addressee), place.name, run));
  const body = (text || "This result changes nothing.") + rest;
  return { title: `${address}, result ${run}`, text: [...saved, ...caveats, body].join("\n") };
}

export const diffCommand: Subcommand = async ({ crew, name = "", showDiff }) => {
  const diff = await readDiff(crew, name);
  if (!showDiff) return `${diff.title}\n${diff.text.replace(/\n$/, "")}`;
  await showDiff(diff);
  return undefined;
};
