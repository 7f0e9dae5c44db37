import type { Crew } from "../../crew/crew.ts";
import type { StoreChoice } from "../../engine/outcomes.ts";
import { storeInUse } from "../../engine/repository.ts";

/** Undefined if no store works. Only a worktree needs one, and asking for that says why. */
export function objectStore(crew: Crew): Promise<StoreChoice | undefined> {
  return storeInUse(crew.session.checkout).catch(() => undefined);
}
