import type { StoreChoice } from "../contract/worktrees.ts";
import type { Crew } from "../crew/crew.ts";
import { storeInUse } from "../workspace/warm-up.ts";

/** Undefined if git cannot open the project. Only a worktree needs it to, and asking for one says why. */
export function objectStore(crew: Crew): Promise<StoreChoice | undefined> {
  return storeInUse(crew.session.checkout).catch(() => undefined);
}
