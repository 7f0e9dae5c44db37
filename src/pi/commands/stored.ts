// The worktrees, leftovers and salvaged work of this session and of others, for the `/crew` screen and commands.
import { conversationFolder } from "../../crew/admission.ts";
import type { Crew } from "../../crew/crew.ts";
import {
  type DiskItem,
  diskUse,
  type Kept,
  type Listing,
  type StoreChoice,
  type WorkState,
  type Worktree,
  type WorktreeId,
} from "../../engine/index.ts";
import { errorText, failureOf } from "../../text/failures.ts";
import { otherSessionsLines, type Salvage, salvageLines } from "../../text/other-sessions.ts";
import type { Refused } from "../../text/removal.ts";
import { recordedTask } from "../conversation.ts";

/** `unrecorded` says that its records are missing or cannot be read, so nothing is known of its results. */
export type Stored = DiskItem &
  WorktreeId & { worktree: Worktree; address: string; own: boolean; unrecorded?: boolean };

function storedIn(listings: Listing[]): Stored[] {
  return listings.flatMap(({ worktree, items }) => {
    const { sessionId, name, address, own } = worktree;
    return items.map((item) => ({ ...item, worktree, sessionId, name, address, own }));
  });
}

/** Lists what this session has on disk. It is quick, as it neither measures sizes nor reads files. */
export async function listOwn(crew: Crew): Promise<Stored[]> {
  return storedIn(await crew.repository.itemsOf(crew.worktrees()));
}

/** Lists what other sessions have on disk, newest first, and reads their records. `salvage` is that of all sessions. */
export async function listOthers(crew: Crew): Promise<{ stored: Stored[]; salvage: Salvage[] }> {
  const listings = (await crew.repository.list()).reverse();
  const stored = storedIn(listings.filter(({ worktree }) => !worktree.own));
  for (const item of stored.filter(isWorktree)) {
    const { worktree } = item;
    item.unrecorded = await worktree.reload().then(
      () => worktree.state === "none",
      () => true,
    );
  }
  const salvaged = listings.filter(({ salvageRefs }) => salvageRefs.length > 0);
  return { stored, salvage: salvaged.map(({ worktree, salvageRefs: refs }) => ({ address: worktree.address, refs })) };
}

export const isWorktree = ({ kind }: Stored): boolean => kind !== "leftovers";

export const workOf = ({ repository }: Crew, worktree: Worktree): WorkState | undefined =>
  repository.checkout.statusOf(worktree).work;

export const taskOf = ({ worktree }: Stored): Promise<string | undefined> => recordedTask(conversationFolder(worktree));

export async function mayBeUnfinished({ worktree }: Stored): Promise<boolean> {
  return (await worktree.results.unfinished().catch(() => [])).length > 0;
}

async function inClosedSessions(crew: Crew): Promise<Worktree[]> {
  const { stored } = await listOthers(crew);
  return stored
    .filter(isWorktree)
    .flatMap(({ worktree, unrecorded }) => (unrecorded || worktree.session.holder ? [] : worktree));
}

/** The worktrees of closed sessions whose latest result was never applied. */
export async function unappliedElsewhere(crew: Crew): Promise<Worktree[]> {
  const recorded = (await inClosedSessions(crew)).filter(({ recordedWork }) => recordedWork === "unapplied");
  // The records miss a patch that the user applied by hand, so the files decide.
  await crew.forecastOthers(recorded);
  return recorded.filter((worktree) => workOf(crew, worktree) === "unapplied");
}

/** The worktrees of closed sessions that have no result which the checkout's files lack. */
export async function finishedElsewhere(crew: Crew): Promise<Worktree[]> {
  const closed = await inClosedSessions(crew);
  await crew.forecastOthers(closed);
  return closed.filter((worktree) => workOf(crew, worktree) !== "unapplied");
}

export const measure = ({ path }: Stored, signal?: AbortSignal): Promise<number> => diskUse(path, signal);

export const refused = (error: unknown): Refused => ({
  outcome: "refused",
  failure: failureOf(error, "WORKSPACE_UNAVAILABLE"),
});

/** Says why a removal would keep the worktree, or gives undefined. This reads every file of the worktree. */
export function whyKept({ worktree }: Stored, signal?: AbortSignal): Promise<Kept | Refused | undefined> {
  return worktree.whyKept({ signal }).catch(refused);
}

/** Gives the object store in use, or undefined if none works. Spawning a worker then says why. */
export function objectStore(crew: Crew): Promise<StoreChoice | undefined> {
  return crew.repository.objectStore().catch(() => undefined);
}

export async function otherSessionsReport(crew: Crew): Promise<string[]> {
  try {
    const { stored, salvage } = await listOthers(crew);
    await crew.forecastOthers(stored.filter(isWorktree).map(({ worktree }) => worktree));
    const described = [];
    for (const item of stored) {
      const { worktree } = item;
      const [task, bytes] = await Promise.all([taskOf(item), measure(item).catch(() => undefined)]);
      const { changedAt, session } = worktree;
      described.push({ ...item, task, bytes, changedAt, work: workOf(crew, worktree), holder: session.holder });
    }
    return [...otherSessionsLines(described), ...salvageLines(salvage)];
  } catch (error) {
    return [`Worktrees of other sessions cannot be listed: ${errorText(error)}`];
  }
}

export async function otherAddresses(crew: Crew): Promise<string[]> {
  const listings = await crew.repository.list().catch(() => []);
  return listings.flatMap(({ worktree, items }) => (!worktree.own && items.length > 0 ? worktree.address : []));
}
