// The worktrees and leftovers of this session and of others, for the `/crew` screen and report.
import type { Crew } from "../../crew/crew.ts";
import type { DiskItem } from "../../engine/index.ts";
import { diskUse, type Kept, type StoreChoice, type Worktree, type WorktreeId } from "../../engine/index.ts";
import { errorText, failureOf, sessionOpenText } from "../../text/failures.ts";
import type { Refused } from "../../text/removal.ts";

export type Stored = DiskItem & WorktreeId & { worktree: Worktree; address: string; own: boolean };

/** Lists what is on disk. It is quick, as it neither measures sizes nor reads files. */
export async function listStored(crew: Crew, whose: "own" | "others"): Promise<Stored[]> {
  const { repository } = crew;
  const listings =
    whose === "own"
      ? await repository.itemsOf(crew.worktrees())
      : (await repository.list()).filter(({ worktree }) => !worktree.own);
  return listings.flatMap(({ worktree, items }) => {
    const { sessionId, name, address, own } = worktree;
    return items.map((item) => ({ ...item, worktree, sessionId, name, address, own }));
  });
}

export const measure = ({ path }: Stored, signal?: AbortSignal): Promise<number> => diskUse(path, signal);

export const refused = (error: unknown): Refused => ({
  outcome: "refused",
  failure: failureOf(error, "WORKSPACE_UNAVAILABLE"),
});

/** Says why a removal would keep the worktree, or gives undefined. This reads every file of the worktree. */
export function whyKept({ worktree }: Stored, signal?: AbortSignal): Promise<Kept | Refused | undefined> {
  return worktree.whyKept({ signal }).catch((error) => (signal?.aborted ? Promise.reject(error) : refused(error)));
}

/** Gives the object store in use, or undefined if none works. Spawning a worker then says why. */
export function objectStore(crew: Crew): Promise<StoreChoice | undefined> {
  return crew.repository.objectStore().catch(() => undefined);
}

export async function otherSessionsReport(crew: Crew): Promise<string[]> {
  const describe = ({ address, kind, path, worktree }: Stored): string => {
    if (kind === "leftovers") return `  ${address}: leftovers in ${path}`;
    const { holder } = worktree.session;
    const open = holder && sessionOpenText(holder);
    return `  ${address}: ${kind === "refs" ? "folder gone, refs remain" : path}${open ? `\n    In use. ${open}` : ""}`;
  };
  try {
    const lines = (await listStored(crew, "others")).map(describe);
    if (lines.length === 0) return [];
    return ["Worktrees of other sessions (/crew diff, apply and remove take <session id>/<name>):", ...lines];
  } catch (error) {
    return [`Worktrees of other sessions cannot be listed: ${errorText(error)}`];
  }
}

export async function otherAddresses(crew: Crew): Promise<string[]> {
  const stored = await listStored(crew, "others").catch(() => []);
  return [...new Set(stored.map(({ address }) => address))];
}
