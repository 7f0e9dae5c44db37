import { LIMITS } from "../../contract/limits.ts";
import type { Applied } from "../../contract/results.ts";
import type { Crew } from "../../crew/crew.ts";
import { shortened } from "../../text/cut.ts";
import { removalText } from "../../text/removal.ts";
import { resolveAddress } from "./address.ts";
import { applyLatest } from "./apply.ts";
import { removeOne } from "./remove.ts";

type ApplyParameters = { name: string; dryRun?: boolean; remove?: boolean };

export async function applyAgent(
  crew: Crew,
  { name, dryRun, remove }: ApplyParameters,
  signal?: AbortSignal,
): Promise<{ text: string; details: Applied }> {
  const addressee = await resolveAddress(crew, name);
  const { text, details } = await applyLatest(crew, addressee, { reader: "model", dryRun, signal });
  if (!remove) return { text, details };
  if (dryRun || details.state === "conflict") return { text: `${text}\nThe worktree was not removed.`, details };
  const { address } = addressee;
  const removal = removalText(
    address,
    await crew.removeForParent(address, () => removeOne(crew, address, {}, { signal })),
  );
  return { text: `${text}\n${shortened(removal, LIMITS.resultBytes)}`, details: { ...details, removal } };
}
