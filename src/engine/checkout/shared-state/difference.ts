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
  /** The earlier name of a branch that is new under this one. */
  renamedFrom: v.optional(v.string()),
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

/** The branch that a setting such as `branch.main.remote` belongs to. */
export function branchOfSetting({ kind, name }: Difference): string | undefined {
  const branch = kind === "setting" ? /^branch\.(.+)\.[^.]+$/s.exec(name)?.[1] : undefined;
  return branch && `refs/heads/${branch}`;
}

/**
 * Leaves a renamed branch as one change, without its old name's deletion and the settings that moved with it. Only a
 * rename back also brings along the `HEAD` that is on it. `stands` says whether a change is still as it was made.
 */
export function withRenamesWhole(changes: Difference[], stands: (change: Difference) => boolean): Difference[] {
  const deleted = new Map(
    changes.filter((each) => !each.after && stands(each)).map((each) => [each.name, each.before]),
  );
  const renames = new Set(
    changes.filter((each) => each.renamedFrom && deleted.get(each.renamedFrom) === each.after && stands(each)),
  );
  const names = new Set([...renames].flatMap(({ name, renamedFrom }) => [name, renamedFrom]));
  return changes.flatMap((change) => {
    if (renames.has(change)) return change;
    return names.has(branchOfSetting(change) ?? change.name) ? [] : { ...change, renamedFrom: undefined };
  });
}
