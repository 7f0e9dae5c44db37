import { CrewError, failureOf } from "../../contract/errors.ts";
import type { Crew } from "../../crew/crew.ts";
import type { Removal } from "../../engine/outcomes.ts";
import { type Place, sessionOf } from "../../engine/storage.ts";
import { discardLeftovers } from "../../engine/worktree/removal/disk-items.ts";
import { removeWorktree } from "../../engine/worktree/removal/removal.ts";
import { unappliedWork } from "../../engine/worktree/removal/unapplied.ts";
import { whileClosed } from "../../engine/worktree/session.ts";
import { removalText } from "../../text/removal.ts";
import { formatBytes } from "../../text/terminal.ts";
import { type Addressee, type Answer, resolveAddress } from "./address.ts";
import { listStored, type Stored } from "./stored.ts";
import type { Subcommand } from "./subcommand.ts";

type Effort = NonNullable<Parameters<typeof removeWorktree>[2]>;
type RemoveOptions = { salvage?: boolean };

/** Takes this session's claim at once, so that no child starts in a worktree whose removal waits for its turn. */
function withSoleUse<T>(
  crew: Crew,
  { own, place }: Addressee,
  signal: AbortSignal | undefined,
  work: (place: Place) => Promise<T>,
): Promise<T> {
  return own ? crew.withWorktree(place.name, "alone", work) : whileClosed(sessionOf(place), signal, () => work(place));
}

/** One after the other, since a proof takes every core. */
function removeEach(
  crew: Crew,
  addressees: Addressee[],
  { salvage }: RemoveOptions,
  effort: Effort,
): Promise<Removal[]> {
  let line: Promise<unknown> = Promise.resolve();
  return Promise.all(
    addressees.map((addressee) => {
      const turn = line;
      const removal = withSoleUse(crew, addressee, effort.signal, async (place) => {
        await turn;
        const removal = await removeWorktree(place, { own: addressee.own, salvage }, effort);
        return removal.outcome === "removed" ? { ...removal, ...(await unappliedWork(place)) } : removal;
      }).catch((error): Removal => ({ outcome: "refused", failure: failureOf(error, "WORKSPACE_UNAVAILABLE") }));
      line = Promise.all([turn, removal]);
      return removal;
    }),
  );
}

export async function removeOne(
  crew: Crew,
  address: string,
  options: RemoveOptions,
  effort: Effort = {},
): Promise<Removal> {
  return (await removeEach(crew, [await resolveAddress(crew, address)], options, effort))[0];
}

async function chosen(crew: Crew, address: string | undefined, leftovers: boolean): Promise<Addressee[]> {
  if (address !== undefined) return [await resolveAddress(crew, address)];
  return (await listStored(crew, "own")).filter(({ kind }: Stored) => (kind === "leftovers") === leftovers);
}

async function removeAll(
  crew: Crew,
  addressees: Addressee[],
  options: RemoveOptions,
  effort: Effort = {},
): Promise<Answer> {
  const removals = await removeEach(crew, addressees, options, effort);
  return {
    text:
      removals.map((removal, n) => removalText(addressees[n].address, removal)).join("\n") ||
      "This session has no worktree to remove.",
    ok: removals.every(({ outcome }) => outcome === "removed"),
  };
}

/** Every worktree of this session that can go. */
export async function removeWorktrees(crew: Crew, options: RemoveOptions, effort?: Effort): Promise<Answer> {
  return removeAll(crew, await chosen(crew, undefined, false), options, effort);
}

async function discardAll(crew: Crew, addressees: Addressee[]): Promise<Answer> {
  const lines: string[] = [];
  let ok = true;
  for (const addressee of addressees) {
    const { address } = addressee;
    try {
      const bytes = await withSoleUse(crew, addressee, undefined, discardLeftovers);
      lines.push(
        bytes === undefined
          ? `${address} has no leftovers`
          : `deleted the leftovers of ${address} (${formatBytes(bytes)})`,
      );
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

export const removeCommand: Subcommand = async ({ crew, ctx, name, flags }) => {
  const [salvage, leftovers] = [flags.has("--salvage"), flags.has("--leftovers")];
  if (salvage && leftovers) {
    const message = "--leftovers would delete what --salvage sets aside. Give one of them at a time.";
    throw new CrewError({ code: "INVALID_INPUT", reason: "both-flags", message });
  }
  const addressees = await chosen(crew, name, leftovers);
  if (name === undefined && flags.size > 0 && addressees.length > 0) {
    const names = addressees.map(({ address }) => address).join(", ");
    if (!ctx.hasUI) {
      const message = `Without a name, ${[...flags][0]} needs a confirmation, and this mode cannot ask for one. Name one of: ${names}`;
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
  return (await (leftovers ? discardAll(crew, addressees) : removeAll(crew, addressees, { salvage }))).text;
};
