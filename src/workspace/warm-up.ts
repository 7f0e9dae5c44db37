import type { StoreChoice } from "../contract/worktrees.ts";
import { chooseStore } from "../git/open-store.ts";
import { openRepo } from "../git/repo.ts";
import { readCheckout } from "./snapshot.ts";

/** Outside a repository, the store that one would get. */
export async function storeInUse(checkout: string): Promise<StoreChoice> {
  return chooseStore(await openRepo(checkout).catch(() => undefined));
}

/** Loads libgit2 and scans the checkout ahead of a snapshot. It writes nothing, and the snapshot reports any failure. */
export function warmUp(checkout: string): void {
  openRepo(checkout)
    .then((repo) => Promise.all([chooseStore(repo), readCheckout(repo)]))
    .catch(() => {});
}
