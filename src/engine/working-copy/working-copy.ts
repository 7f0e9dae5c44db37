import { createHash } from "node:crypto";
import { join } from "node:path";
import type { Repo } from "../git/repo.ts";
import { locksFolder, type Place } from "../storage.ts";
import { withFileLock } from "../system/lock.ts";

/** Applies and undos run one after the other, and a snapshot never sees half of one. */
export function withCheckoutLock<T>(
  checkout: Repo,
  place: Place,
  signal: AbortSignal | undefined,
  work: () => Promise<T>,
): Promise<T> {
  const name = `checkout-${createHash("sha256").update(checkout.top).digest("hex").slice(0, 32)}.lock`;
  return withFileLock(join(locksFolder(place), name), signal, work, { activity: "applying a result to this checkout" });
}
