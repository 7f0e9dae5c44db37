import { forgetForecasts } from "./checkout/forecast.ts";
import { cacheTreeJob } from "./git/cache-tree-jobs.ts";
import { writeIndexJob } from "./git/index-writer.ts";
import { chooseStore } from "./git/open-store.ts";
import { openRepo } from "./git/repo.ts";
import type { StoreChoice } from "./outcomes.ts";
import { preload, stopIdleThreads } from "./system/threads.ts";
import { copyJob } from "./working-copy/copy/copy-jobs.ts";
import { finishDeleting } from "./working-copy/copy/trash.ts";
import { compareJob } from "./working-copy/scan/compare-jobs.ts";
import { forgetScans } from "./working-copy/scan/scan.ts";
import { watchCheckout } from "./working-copy/watch.ts";

/** Outside a repository, the store that one would get. */
export async function storeInUse(checkout: string): Promise<StoreChoice> {
  return chooseStore(await openRepo(checkout).catch(() => undefined));
}

/** Loads libgit2 and scans the checkout ahead of a snapshot. It writes nothing, and the snapshot reports any failure. */
export function warmUp(checkout: string): void {
  const warm = async (): Promise<void> => {
    // It reads all that a snapshot and a run's own watch will, and the engine remembers that.
    await watchCheckout({ checkout });
    preload([copyJob, cacheTreeJob, writeIndexJob, compareJob]);
    // What git says of a repository can be reused only from the second time that it is asked.
    await storeInUse(checkout);
  };
  warm().catch(() => {});
}

/** For the end of a session: finishes the deletes that are under way, and gives back caches and threads. */
export async function coolDown(): Promise<void> {
  await finishDeleting();
  forgetScans();
  forgetForecasts();
  await stopIdleThreads();
}
