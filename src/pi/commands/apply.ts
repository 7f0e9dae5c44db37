import { Barred } from "../../contract/applying.ts";
import { CrewError } from "../../contract/errors.ts";
import type { Applied } from "../../contract/results.ts";
import type { Crew } from "../../crew/crew.ts";
import { applyResult } from "../../engine/checkout/apply.ts";
import { undoApply } from "../../engine/checkout/undo.ts";
import { evidenceOn } from "../../engine/results/evidence.ts";
import { patchPath } from "../../engine/storage.ts";
import { type ApplyContext, landingText, undoneText } from "../../text/applying.ts";
import { barrierText } from "../../text/changes.ts";
import { evidenceLines } from "../../text/evidence.ts";
import { userApplied, userUndid } from "../../text/user-actions.ts";
import { type Addressee, type Answer, evidenceOf, resolveAddress, withResult } from "./address.ts";
import { saveLatest } from "./latest.ts";
import type { Subcommand } from "./subcommand.ts";

type Request = { reader: ApplyContext["reader"]; dryRun?: boolean; here?: boolean; signal?: AbortSignal };

export async function applyLatest(
  crew: Crew,
  addressee: Addressee,
  { reader, dryRun, here, signal }: Request,
): Promise<{ text: string; details: Applied }> {
  const { address, place, own } = addressee;
  const saved = await saveLatest(crew, addressee);
  const canRefresh = own && crew.children().some((child) => child.name === place.name && child.worktreePath);
  const landing = await withResult(crew, addressee, () =>
    applyResult(place, { address, dryRun, here }, { signal }),
  ).catch((cause) => {
    if (!(cause instanceof Barred)) throw cause;
    const message = `Nothing was written: ${barrierText(cause.barrier, { address, reader, canRefresh })}`;
    throw new CrewError({ code: cause.code, reason: cause.reason, message, cause });
  });
  const { commit, state, changed, conflicts, merged } = landing;
  if (state === "applied") crew.refreshForecasts();
  if (reader === "user" && state === "applied") crew.userDid(place.name, userApplied(address, landing.run, changed));
  const found = evidenceOn(await evidenceOf(crew, addressee), place.name, landing);
  const evidence = { ...found, reviewedBy: found.reviews.map(({ name }) => name) };
  const context = { ...evidence, address, reader, canRefresh, patchPath: patchPath(place, landing.run) };
  return {
    text: [...saved, landingText(landing, context), ...evidenceLines(evidence)].join("\n"),
    details: { name: address, commit, state, changed, conflicts, ...evidence, merged },
  };
}

export async function applyForUser(crew: Crew, address: string, here = false): Promise<Answer> {
  const { text, details } = await applyLatest(crew, await resolveAddress(crew, address), { reader: "user", here });
  return { text, ok: details.state !== "conflict" };
}

export async function undoForUser(crew: Crew, address: string): Promise<Answer> {
  const addressee = await resolveAddress(crew, address);
  const undone = await withResult(crew, addressee, () => undoApply(addressee.place));
  if (undone.state === "undone") {
    crew.refreshForecasts({ appliedToo: true });
    crew.userDid(addressee.place.name, userUndid(addressee.address, undone.run, undone.restored));
  }
  return { text: undoneText(addressee.address, undone, crew.session.sessionId), ok: undone.state === "undone" };
}

export const applyCommand: Subcommand = async ({ crew, name = "", flags }) =>
  (await applyForUser(crew, name, flags.has("--here"))).text;
export const undoCommand: Subcommand = async ({ crew, name = "" }) => (await undoForUser(crew, name)).text;
