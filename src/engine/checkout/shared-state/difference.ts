// How shared state differs between two readings, and how the differences of one run add up.
import * as v from "valibot";
import { SHARED_KINDS, type SharedKind } from "../../outcomes.ts";
import { forEachYielding } from "../../system/async.ts";
import type { Items } from "./reader.ts";

export const differenceSchema = v.object({
  kind: v.picklist(SHARED_KINDS),
  name: v.string(),
  /** The values are those of `Items`. One is unset where the item does not exist. */
  before: v.optional(v.string()),
  after: v.optional(v.string()),
  /** Whether it is known to come from the child's worktree. */
  byChild: v.optional(v.boolean()),
  /** Whether it would break the user's own git, at the latest once the worktree is gone. */
  harmful: v.optional(v.boolean()),
});

export type Difference = v.InferOutput<typeof differenceSchema>;

export const keyOf = ({ kind, name }: Difference): string => `${kind} ${name}`;

export async function differences(kind: SharedKind, was: Items, is: Items): Promise<Difference[]> {
  const found: Difference[] = [];
  if (was === is) return found;
  await forEachYielding(was, ([name, before]) => {
    if (is.get(name) !== before) found.push({ kind, name, before, after: is.get(name) });
  });
  await forEachYielding(is, ([name, after]) => {
    if (!was.has(name)) found.push({ kind, name, after });
  });
  return found;
}

/** Joins the steps of each item that follow on from one another, and drops those that end where they began. */
export function joined(steps: Difference[]): Difference[] {
  return [...Map.groupBy(steps, keyOf).values()].flatMap((ofItem) => {
    const kept: Difference[] = [];
    for (const step of ofItem) {
      const previous = kept.at(-1);
      // What is put back must hold no step that may be the user's. A harmful step can begin where an earlier one did.
      const followsOn = step.harmful
        ? previous?.harmful && [previous.before, previous.after].includes(step.before)
        : previous?.after === step.before;
      const last = followsOn ? kept.pop() : undefined;
      const whole = last ? { ...step, before: last.before, byChild: last.byChild && step.byChild } : step;
      if (whole.before !== whole.after) kept.push(whole);
    }
    return kept;
  });
}
