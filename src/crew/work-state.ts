// What is known about a worker's saved work: whether it has reached the checkout, and whether it would merge.
import { failureOf, messageOf } from "../contract/errors.ts";
import type { Artifacts } from "../contract/results.ts";
import { forecast } from "../engine/checkout/forecast.ts";
import type { Captured } from "../engine/outcomes.ts";
import { workState } from "../engine/results/work-state.ts";
import { worktreePath } from "../engine/storage.ts";
import { captureResult } from "../engine/worktree/work/capture.ts";
import { notSaved } from "../text/refusals.ts";
import type { Child } from "./child.ts";
import type { Roster } from "./roster.ts";
import type { Saved } from "./workplace.ts";

export const awaitsApply = (child: Child): boolean => child.work === "unapplied" && child.worktree === "ready";

/** Saves the owner's worktree as its result `run`, in the name of the child that made the changes. */
export async function capture(
  owner: Child,
  run: number,
  { author = owner, onScanned }: { author?: Child; onScanned?: () => void } = {},
): Promise<Captured> {
  const { agent, task } = author.charter;
  const captured = await captureResult(owner.place, { run, agent, task }, onScanned);
  owner.work = await workState(owner.place);
  return captured;
}

/** Comes before a child writes anything for result `run`, so that after a crash no session takes that work for finished. */
export function noteBegun({ evidence }: Child, run: number, author: Child): void {
  evidence.setEnding(run, { by: author.name, how: "unknown" });
  evidence.write();
}

export function captureFailed(owner: Child, error: unknown): Saved {
  return { failure: { code: failureOf(error).code, message: notSaved(worktreePath(owner.place), messageOf(error)) } };
}

/** Puts into a child's forecast, if it has one, whether its result conflicts with that of `other`. */
export function noteConflict(child: Child, other: string, conflicts: boolean): void {
  if (!child.forecast) return;
  const rest = child.forecast.conflictsWith.filter((name) => name !== other);
  child.forecast = { ...child.forecast, conflictsWith: conflicts ? [...rest, other] : rest };
}

/** A forecast that cannot be made is reported as such, and fails nothing. */
export async function updateForecast(
  child: Child,
  roster: Roster,
  since = performance.now(),
): Promise<Pick<Artifacts, "merge" | "mergeError">> {
  const others = roster.all.filter((other) => other !== child && awaitsApply(other));
  try {
    const merge = await forecast(
      child.place,
      others.map((other) => other.place),
      since,
    );
    if (roster.checkoutChangedAt > since) return await updateForecast(child, roster);
    child.forecast = merge;
    if (merge.state !== "empty") child.work = "unapplied";
    else if (child.work === "unapplied") child.work = "applied";
    // A conflict between two results is mutual, so the other side learns of it without a merge of its own.
    for (const other of others) noteConflict(other, child.name, merge.conflictsWith.includes(other.name));
    return { merge };
  } catch (error) {
    child.forecast = undefined;
    return { mergeError: messageOf(error) };
  }
}
