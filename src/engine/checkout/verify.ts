// Has merged results checked before they are written, each time in a worktree that is thrown away afterwards.
import { failedFor } from "../errors.ts";
import type { TreeId } from "../git/objects.ts";
import { updateRecord } from "../results/worktree-record.ts";
import type { OperationOptions } from "../system/async.ts";
import type { ReadyWorktree } from "../worktree/creation/create.ts";
import { reserveWorktrees } from "../worktree/creation/reservation.ts";
import { CONTEXT, type LeasedWorktree, type Worktree } from "../worktree/worktree.ts";

/** A check that is `unfinished`, such as one that was refused or ran out of time, is not tried on fewer results. */
export type Verdict = "passed" | "failed" | "unfinished";

export type Verify = {
  /** Patterns for the ignored paths to copy into the scratch worktree. */
  includes?: string[];
  /** Judges `scratch`, which has the checkout's files with the results of `merged`, if any. What it leaves there is deleted. */
  check(scratch: ReadyWorktree, merged: Worktree[]): Promise<Verdict>;
};

/** Gives the nth of the worktrees that are kept for this purpose. */
export type ScratchWorktrees = (n: number) => Worktree;

/** The checkout's tree after a worktree's result, and those before it. */
export type Stage = { worktree: Worktree; tree: TreeId };

/**
 * Checks the last stage, and gives nothing if it passes. Otherwise `failedWith` is the first stage that does not, unless
 * the checkout fails without any of them.
 */
export async function firstFailing(
  stages: Stage[],
  verify: Verify,
  scratches: ScratchWorktrees,
  { signal, onProgress }: OperationOptions,
): Promise<{ failedWith?: string } | undefined> {
  const judge = async (count: number): Promise<Verdict> => {
    const merged = stages.slice(0, count).map(({ worktree }) => worktree);
    const leased = leaseFree(scratches);
    const child = leased.worktree[CONTEXT];
    try {
      await discard(leased);
      const base = await reserveWorktrees([child], { signal, onProgress });
      const scratch = await leased.create(base, { includes: verify.includes, signal, onProgress });
      if (count > 0) {
        const files = { tree: stages[count - 1].tree, parents: [base.commit], message: "Results to verify\n" };
        await leased.restore(await base.snapshot.store.writeCommit(files));
      }
      await markDisposable(leased);
      return await verify.check(scratch, merged);
    } finally {
      // What cannot be deleted now goes with the next check.
      await discard(leased).catch(() => {});
      leased.release();
      signal?.throwIfAborted();
    }
  };
  const verdict = await judge(stages.length);
  if (verdict === "passed") return undefined;
  if (verdict === "failed" && (await judge(0)) === "failed") return {};
  for (let count = 1; verdict === "failed" && count < stages.length; count++)
    if ((await judge(count)) !== "passed") return { failedWith: stages[count - 1].worktree.address };
  return { failedWith: stages[stages.length - 1].worktree.address };
}

function leaseFree(scratches: ScratchWorktrees): LeasedWorktree {
  for (let n = 1; ; n++) {
    try {
      return scratches(n).lease();
    } catch (error) {
      if (!failedFor(error, "leased")) throw error;
    }
  }
}

/** A worktree that is only reserved holds nobody's work, so it is deleted without a proof, also after a crash. */
async function markDisposable({ worktree }: LeasedWorktree): Promise<void> {
  await worktree.reload();
  if (worktree.state === "ready") await updateRecord(worktree[CONTEXT], { state: "reserved" });
}

async function discard(leased: LeasedWorktree): Promise<void> {
  await markDisposable(leased);
  await leased.cancelReservation();
  await leased.worktree.reload();
}
