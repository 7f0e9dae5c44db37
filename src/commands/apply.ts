import type { Applied } from "../contract/results.ts";
import type { Crew } from "../crew/crew.ts";
import { type ApplyContext, landingText, undoneText } from "../text/applying.ts";
import { evidenceLines } from "../text/evidence.ts";
import { userApplied, userUndid } from "../text/user-actions.ts";
import { applyResult } from "../workspace/apply/apply.ts";
import { undoApply } from "../workspace/apply/undo.ts";
import { evidenceOn } from "../workspace/evidence.ts";
import { patchPath } from "../workspace/places.ts";
import { type Addressee, type Answer, evidenceOf, resolveAddress, withResult } from "./address.ts";
import type { Subcommand } from "./subcommand.ts";

type Request = { reader: ApplyContext["reader"]; dryRun?: boolean; signal?: AbortSignal };

export async function applyLatest(
  crew: Crew,
  addressee: Addressee,
  { reader, dryRun, signal }: Request,
): Promise<{ text: string; details: Applied }> {
  const { address, place, own } = addressee;
  const landing = await withResult(crew, addressee, () => applyResult(place, { address, dryRun }, { signal }));
  const { commit, state, changed, conflicts, merged } = landing;
  if (!own && state === "applied") crew.refreshForecasts();
  if (reader === "user" && state === "applied") crew.userDid(place.name, userApplied(address, landing.run, changed));
  const found = evidenceOn(await evidenceOf(crew, addressee), place.name, landing);
  const evidence = { ...found, reviewedBy: found.reviews.map(({ name }) => name) };
  const canRefresh = own && crew.children().some((child) => child.name === place.name && child.worktreePath);
  const context = { ...evidence, address, reader, canRefresh, patchPath: patchPath(place, landing.run) };
  return {
    text: [landingText(landing, context), ...evidenceLines(evidence)].join("\n"),
    details: { name: address, commit, state, changed, conflicts, ...evidence, merged },
  };
}

export async function applyForUser(crew: Crew, address: string): Promise<Answer> {
  const { text, details } = await applyLatest(crew, await resolveAddress(crew, address), { reader: "user" });
  return { text, ok: details.state !== "conflict" };
}

export async function undoForUser(crew: Crew, address: string): Promise<Answer> {
  const addressee = await resolveAddress(crew, address);
  const undone = await withResult(crew, addressee, () => undoApply(addressee.place));
  if (undone.state === "undone") {
    crew.refreshForecasts();
    crew.userDid(addressee.place.name, userUndid(addressee.address, undone.run, undone.restored));
  }
  return { text: undoneText(addressee.address, undone), ok: undone.state === "undone" };
}

export const applyCommand: Subcommand = async ({ crew, name = "" }) => (await applyForUser(crew, name)).text;
export const undoCommand: Subcommand = async ({ crew, name = "" }) => (await undoForUser(crew, name)).text;
