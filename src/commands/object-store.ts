import type { StoreChoice } from "../contract/worktrees.ts";
import type { Crew } from "../crew/crew.ts";
import { storeInUse } from "../workspace/warm-up.ts";

/** Undefined if no store works. Only a worktree needs one, and asking for that says why. */
export function objectStore(crew: Crew): Promise<StoreChoice | undefined> {
  return storeInUse(crew.session.checkout).catch(() => undefined);
}
