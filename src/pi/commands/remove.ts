import PQueue from "p-queue";
import type { Confirm, Confirmation } from "../../contract/views.ts";
import type { Crew } from "../../crew/crew.ts";
import { invalid } from "../../crew/input.ts";
import type { LeasedWorktree, OperationOptions, Removal, RemoveOptions, Worktree } from "../../engine/index.ts";
import { failureOf } from "../../text/failures.ts";
import type { Reader } from "../../text/reader.ts";
import { discardedText, type Refused, removalText } from "../../text/removal.ts";
import { snapshotRemoved } from "../../text/shared-state.ts";
import { userRemoved } from "../../text/user-actions.ts";
import { type Answer, findWorktree } from "./results.ts";
import { finishedElsewhere, listOwn, refused } from "./stored.ts";

/** Removes worktrees one at a time, since a proof takes every core. All are leased first, so no child starts in one. */
export function removeEach(
  crew: Crew,
  worktrees: Worktree[],
  by: Reader,
  options: RemoveOptions,
): Promise<(Removal | Refused)[]> {
  const turns = new PQueue({ concurrency: 1 });
  const remove = async (lease: LeasedWorktree): Promise<Removal> => {
    const { worktree } = lease;
    const existed = !worktree.own || worktree.state === "ready";
    const removal = await turns.add(() => crew.repository.checkout.remove(lease, options));
    if (by === "user" && existed && removal.outcome === "removed")
      crew.userDid(worktree.name, userRemoved(worktree.address, removal));
    return removal;
  };
  return Promise.all(
    worktrees.map((worktree) => crew.operate(worktree, () => worktree.withLease(remove)).catch(refused)),
  );
}

export async function removeOne(crew: Crew, address: string, options: RemoveOptions): Promise<Removal | Refused> {
  return (await removeEach(crew, [await findWorktree(crew, address)], "user", options))[0];
}

/** The worktree at `address`. Without one, those of this session that are on disk, or that have `leftovers`. */
async function worktreesMeant(crew: Crew, address: string | undefined, leftovers: boolean): Promise<Worktree[]> {
  if (address !== undefined) return [await findWorktree(crew, address)];
  return (await listOwn(crew)).flatMap(({ kind, worktree }) => ((kind === "leftovers") === leftovers ? worktree : []));
}

async function removeAll(crew: Crew, worktrees: Worktree[], options: RemoveOptions): Promise<Answer> {
  const removals = await removeEach(crew, worktrees, "user", options);
  return {
    text:
      removals.map((removal, n) => removalText(worktrees[n].address, removal)).join("\n") ||
      "This session has no worktree to remove.",
    ok: removals.every(({ outcome }) => outcome === "removed"),
  };
}

/** Removes every worktree of this session in which nothing would be lost. */
export async function removeWorktrees(crew: Crew, options: OperationOptions): Promise<Answer> {
  return removeAll(crew, await worktreesMeant(crew, undefined, false), options);
}

const NO_OTHERS = "No closed session has a worktree whose work is applied or empty.";

/** Removes the worktrees of closed sessions whose work is applied or empty, if nothing would be lost. */
export async function removeOthers(crew: Crew, options: OperationOptions): Promise<Answer> {
  const worktrees = await finishedElsewhere(crew);
  return worktrees.length > 0 ? removeAll(crew, worktrees, options) : { text: NO_OTHERS, ok: true };
}

async function discardAll(crew: Crew, worktrees: Worktree[]): Promise<Answer> {
  const lines: string[] = [];
  let ok = true;
  for (const worktree of worktrees) {
    const { address } = worktree;
    try {
      const bytes = await crew.operate(worktree, () => worktree.withLease((lease) => lease.discardLeftovers()));
      lines.push(discardedText(address, bytes));
    } catch (error) {
      const { code, message } = failureOf(error, "WORKSPACE_UNAVAILABLE");
      lines.push(`kept the leftovers of ${address}: ${code}: ${message}`);
      ok = false;
    }
  }
  return { text: lines.join("\n") || "This session has no leftovers.", ok };
}

export async function deleteLeftovers(crew: Crew, address: string): Promise<Answer> {
  return discardAll(crew, await worktreesMeant(crew, address, true));
}

const FLAGS = ["salvage", "leftovers", "others"] as const;

/** What the user is asked when a flag reaches several worktrees. Their list follows the text. */
const QUESTIONS: Record<(typeof FLAGS)[number], Confirmation> = {
  salvage: {
    title: "Salvage and remove?",
    text: "The unsaved work of these is saved under refs/pi-crews-salvage/ first:",
    verb: "salvage and remove",
  },
  leftovers: { title: "Delete leftovers?", text: "The files set aside from these have no other copy:", verb: "delete" },
  others: {
    title: "Remove worktrees of other sessions?",
    text: "These have no result that your files lack. One that holds unsaved work is kept, and patches stay:",
    verb: "remove",
  },
};

/** Does `/crew remove`. Without a name, a flag reaches several worktrees, so the user is asked first. */
export async function removeForUser(
  crew: Crew,
  name: string | undefined,
  flags: Record<string, boolean>,
  confirm: Confirm | undefined,
): Promise<string> {
  const { salvage = false, leftovers = false, others = false } = flags;
  if (salvage && leftovers) {
    throw invalid("both-flags", "--leftovers would delete what --salvage sets aside. Give one of them at a time.");
  }
  if (others && (salvage || leftovers || name !== undefined)) {
    throw invalid(
      "others-alone",
      "--others takes no name and no other option. For one worktree, give <session id>/<name> in its place.",
    );
  }
  // A salvage promises to lose nothing, and a snapshot may hold the only copy of what its child overwrote.
  const snapshot = name !== undefined && !leftovers && !salvage && (await crew.dropSnapshot(name));
  if (snapshot) return snapshotRemoved(name, snapshot);
  const worktrees = await (others ? finishedElsewhere(crew) : worktreesMeant(crew, name, leftovers));
  if (others && worktrees.length === 0) return NO_OTHERS;
  const flag = FLAGS.find((each) => flags[each]);
  if (flag && name === undefined && worktrees.length > 0) {
    const names = worktrees.map(({ address }) => address);
    if (!confirm) {
      const problem = `Without a name, --${flag} needs a confirmation, and this mode cannot ask for one.`;
      throw invalid(
        "cannot-confirm",
        `${problem} Name one of${others ? " these in its place" : ""}: ${names.join(", ")}`,
      );
    }
    const question = QUESTIONS[flag];
    if (!(await confirm({ ...question, text: `${question.text}\n  ${names.join(others ? "\n  " : ", ")}` })))
      return "Nothing was removed.";
  }
  return (await (leftovers ? discardAll(crew, worktrees) : removeAll(crew, worktrees, { salvage }))).text;
}
