import type { StoreChoice } from "../contract/worktrees.ts";
import { chooseStore } from "../git/open-store.ts";
import { openRepo } from "../git/repo.ts";
import { stopIdleThreads } from "../system/threads.ts";
import { forgetForecasts } from "./apply/forecast.ts";
import { forgetScans } from "./scan/scan.ts";
import { readCheckout } from "./snapshot.ts";
import { finishDeleting } from "./worktree/trash.ts";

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

/** For the end of a session: finishes the deletes that are under way, and gives back caches and threads. */
export async function coolDown(): Promise<void> {
  await finishDeleting();
  forgetScans();
  forgetForecasts();
  await stopIdleThreads();
}
