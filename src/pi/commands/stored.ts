// The worktrees and leftovers of this session and of others, for the `/crew` screen and report.
import { messageOf } from "../../contract/errors.ts";
import type { Crew } from "../../crew/crew.ts";
import type { Kept } from "../../engine/outcomes.ts";
import { addressesInRefs, findOtherChildren } from "../../engine/results/children.ts";
import { type Place, sessionOf } from "../../engine/storage.ts";
import { type Holding, holdingsOf, sizeOf } from "../../engine/worktree/removal/disk-items.ts";
import { judgeRemoval } from "../../engine/worktree/removal/removal.ts";
import { whyOpen } from "../../engine/worktree/session.ts";
import { type Addressee, addressOf } from "./address.ts";

export type Stored = Holding & Addressee & Pick<Place, "sessionId" | "name">;

function storedOf(addressee: Addressee, hasRefs: boolean): Stored[] {
  const { sessionId, name } = addressee.place;
  return holdingsOf(addressee.place, hasRefs).map((holding) => ({ ...holding, ...addressee, sessionId, name }));
}

/** Quick: it measures nothing and proves nothing. */
export async function listStored(crew: Crew, whose: "own" | "others"): Promise<Stored[]> {
  if (whose === "others") {
    const found = await findOtherChildren(crew.session);
    return found.flatMap(({ place, hasRefs }) => storedOf({ address: addressOf(place), place, own: false }, hasRefs));
  }
  const workers = crew.workers();
  // Listing refs takes a process, and they matter only where a folder is gone without a finished removal.
  const mayBeLeft = workers.some(
    ({ place, worktree }) =>
      worktree !== "removed" && !holdingsOf(place, false).some(({ kind }) => kind === "worktree"),
  );
  const inRefs = mayBeLeft ? await addressesInRefs(crew.session.checkout) : new Set();
  return workers.flatMap(({ place }) =>
    storedOf({ address: place.name, place, own: true }, inRefs.has(addressOf(place))),
  );
}

export const measure = (stored: Stored, signal?: AbortSignal): Promise<number> => sizeOf(stored, signal);

/** `undefined` if it could be removed now. This reads every file of the worktree. */
export async function whyKept({ place, own }: Stored, signal?: AbortSignal): Promise<Kept | undefined> {
  const message = own ? undefined : await whyOpen(sessionOf(place));
  if (message) return { outcome: "refused", failure: { code: "WORKSPACE_BUSY", message } };
  const verdict = await judgeRemoval(place, { own }, { signal });
  return verdict.outcome === "removable" ? undefined : verdict;
}

export async function otherSessionsReport(crew: Crew): Promise<string[]> {
  const describe = async ({ address, kind, path, place }: Stored): Promise<string> => {
    if (kind === "leftovers") return `  ${address}: leftovers in ${path}`;
    const open = await whyOpen(sessionOf(place));
    return `  ${address}: ${kind === "refs" ? "folder gone, refs remain" : path}${open ? `\n    In use. ${open}` : ""}`;
  };
  try {
    const lines = await Promise.all((await listStored(crew, "others")).map(describe));
    if (lines.length === 0) return [];
    return ["Worktrees of other sessions (/crew diff, apply and remove take <session id>/<name>):", ...lines];
  } catch (error) {
    return [`Worktrees of other sessions cannot be listed: ${messageOf(error)}`];
  }
}

export async function otherAddresses(crew: Crew): Promise<string[]> {
  const stored = await listStored(crew, "others").catch(() => []);
  return [...new Set(stored.map(({ address }) => address))];
}
