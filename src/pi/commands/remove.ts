import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import PQueue from "p-queue";
import { CrewError } from "../../contract/errors.ts";
import type { Crew } from "../../crew/crew.ts";
import type { LeasedWorktree, OperationOptions, Removal, RemoveOptions, Worktree } from "../../engine/index.ts";
import { failureOf } from "../../text/failures.ts";
import type { Reader } from "../../text/reader.ts";
import { discardedText, type Refused, removalText } from "../../text/removal.ts";
import { snapshotRemoved } from "../../text/shared-state.ts";
import { userRemoved } from "../../text/user-actions.ts";
import { type Answer, findWorktree } from "./results.ts";
import { listStored, refused } from "./stored.ts";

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

export async function removeOne(
  crew: Crew,
  address: string,
  options: RemoveOptions,
  effort: OperationOptions = {},
): Promise<Removal | Refused> {
  return (await removeEach(crew, [await findWorktree(crew, address)], "user", { ...options, ...effort }))[0];
}

async function chosen(crew: Crew, address: string | undefined, leftovers: boolean): Promise<Worktree[]> {
  if (address !== undefined) return [await findWorktree(crew, address)];
  return (await listStored(crew, "own")).flatMap(({ kind, worktree }) =>
    (kind === "leftovers") === leftovers ? worktree : [],
  );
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
export async function removeWorktrees(crew: Crew, options: RemoveOptions, effort?: OperationOptions): Promise<Answer> {
  return removeAll(crew, await chosen(crew, undefined, false), { ...options, ...effort });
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
  return discardAll(crew, await chosen(crew, address, true));
}

/** Does `/crew remove`. Without a name, a flag reaches every worktree of the session, so the user is asked first. */
export async function removeForUser(
  crew: Crew,
  ctx: ExtensionContext,
  name: string | undefined,
  { salvage = false, leftovers = false },
): Promise<string> {
  if (salvage && leftovers) {
    const message = "--leftovers would delete what --salvage sets aside. Give one of them at a time.";
    throw new CrewError({ code: "INVALID_INPUT", reason: "both-flags", message });
  }
  const snapshot = name !== undefined && !leftovers && (await crew.dropSnapshot(name));
  if (snapshot) return snapshotRemoved(name, snapshot);
  const worktrees = await chosen(crew, name, leftovers);
  if (name === undefined && (salvage || leftovers) && worktrees.length > 0) {
    const names = worktrees.map(({ address }) => address).join(", ");
    if (!ctx.hasUI) {
      const message = `Without a name, --${salvage ? "salvage" : "leftovers"} needs a confirmation, and this mode cannot ask for one. Name one of: ${names}`;
      throw new CrewError({ code: "INVALID_INPUT", reason: "cannot-confirm", message });
    }
    const confirmed = leftovers
      ? await ctx.ui.confirm("Delete leftovers?", `The files set aside from ${names} have no other copy.`)
      : await ctx.ui.confirm(
          "Salvage and remove?",
          `The unsaved work of ${names} is saved under refs/pi-crews-salvage/ first.`,
        );
    if (!confirmed) return "Nothing was removed.";
  }
  return (await (leftovers ? discardAll(crew, worktrees) : removeAll(crew, worktrees, { salvage }))).text;
}
