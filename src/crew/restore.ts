import { messageOf } from "../contract/errors.ts";
import { recoverWorktree } from "../workspace/recovery.ts";
import { workState } from "../workspace/work-state.ts";
import type { Child } from "./child.ts";
import type { CrewRecord } from "./records.ts";
import type { Roster } from "./roster.ts";

type Admitted = Extract<CrewRecord, { kind: "admitted" }>;

/** A child that worked in a worktree which this session does not hold is left out: it could not claim it. */
export function replay(records: CrewRecord[], roster: Roster, childOf: (record: Admitted) => Child): void {
  for (const record of records) {
    if (record.kind !== "admitted") {
      roster.find(record.name)?.absorb(record);
      continue;
    }
    const { workplace } = record.charter;
    if (workplace.kind !== "target" || roster.find(workplace.owner)) roster.add(childOf(record));
  }
}

/** Reads from disk what became of a worker's worktree and its work. Returns what went wrong, if anything did. */
export async function readWorktreeState(child: Child): Promise<string | undefined> {
  try {
    child.worktree = await recoverWorktree(child.place);
    child.work = await workState(child.place);
    return undefined;
  } catch (error) {
    // Assumed to be there, so that it is opened and reports its own error, and is never made a second time.
    if (child.worktree === "none") child.worktree = "ready";
    return `Cannot read the state of ${child.name}'s worktree: ${messageOf(error)}`;
  }
}
