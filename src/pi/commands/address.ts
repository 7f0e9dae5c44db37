// A command names a child as `<name>`, or as `<session id>/<name>` for another session's.
import { CrewError } from "../../contract/errors.ts";
import { NAME_PATTERN } from "../../contract/limits.ts";
import type { Crew } from "../../crew/crew.ts";
import { findOtherChild } from "../../engine/results/children.ts";
import { type EvidenceByRun, readEvidence } from "../../engine/results/evidence.ts";
import type { Place } from "../../engine/storage.ts";
import { quoted } from "../../text/cut.ts";

/** `address` is spelt out in full, as messages give it. */
export type Addressee = { address: string; place: Place; own: boolean };

/** What a command did, for the user, and whether that is what was asked for. */
export type Answer = { text: string; ok: boolean };

export const addressOf = (place: Place): string => `${place.sessionId}/${place.name}`;

export async function resolveAddress(crew: Crew, address: string): Promise<Addressee> {
  if (!address.includes("/")) return { address, place: crew.placeOf(address), own: true };
  const [prefix, name, ...more] = address.split("/");
  if (!prefix || !NAME_PATTERN.test(name) || more.length > 0) {
    const message = `${quoted(address)} is neither a child's name nor <session id>/<name>. /crew lists both.`;
    throw new CrewError({ code: "INVALID_INPUT", reason: "bad-address", message });
  }
  const place = await findOtherChild(crew.session, prefix, name);
  if (place) return { address: addressOf(place), place, own: false };
  const message = crew.session.sessionId.startsWith(prefix)
    ? `${quoted(address)} names this session. Give just the child's name: ${name}`
    : `No other session of this project matches ${quoted(address)}. /crew lists their worktrees.`;
  throw new CrewError({ code: "CHILD_NOT_FOUND", reason: "no-such-session", message });
}

/** Keeps this session's child from running while its result is in use. Its reviewers may go on. */
export function withResult<T>(crew: Crew, { own, place }: Addressee, work: () => Promise<T>): Promise<T> {
  return own ? crew.withWorktree(place.name, "shared", work) : work();
}

export async function evidenceOf(crew: Crew, { own, place }: Addressee): Promise<EvidenceByRun> {
  return own ? crew.evidenceOf(place.name) : readEvidence(place);
}
