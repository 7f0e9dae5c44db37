import { CrewError } from "../contract/errors.ts";
import { LIMITS } from "../contract/limits.ts";
import { toText } from "../git/git-path.ts";
import type { ObjectStore } from "../git/object-store.ts";
import type { CommitId, TreeId } from "../git/objects.ts";
import { openStore } from "../git/open-store.ts";
import type { Repo } from "../git/repo.ts";
import { allEnded, type Effort } from "../system/effort.ts";
import { reached } from "../system/steps.ts";
import { type Identified, readAndIdentify, withTree } from "./scan/identify.ts";
import { type Bulk, findOversize } from "./scan/oversize.ts";
import { type Reading, type ReadOptions, scanOf } from "./scan/scan.ts";

/** A checkout as it is on disk, as a commit. No ref holds it yet. */
export type Snapshot = Identified & { commit: CommitId; tree: TreeId; store: ObjectStore };

export function readCheckout(repo: Repo, options?: ReadOptions): Promise<Reading> {
  return scanOf(repo.top).read({ repo, reference: repo.head }, options);
}

/** `admit` may refuse the checkout by throwing, before anything is hashed. */
export async function takeSnapshot(
  repo: Repo,
  effort: Effort & ReadOptions & { admit?: (reading: Reading) => Promise<void> } = {},
): Promise<Snapshot> {
  const readAdmitted = async (since?: number): Promise<Reading> => {
    const reading = await readCheckout(repo, { signal: effort.signal, since });
    refuseOversize(await findOversize(reading));
    await effort.admit?.(reading);
    return reading;
  };
  const [store, first] = await allEnded([openStore(repo), readAdmitted(effort.since)]);
  const readings = [first];
  reached("snapshot:scanned");
  const read = async (): Promise<Reading> => readings.pop() ?? readAdmitted();
  const saved = await withTree(store, () => readAndIdentify(read, { ...effort, store }));
  reached("snapshot:hashed");
  effort.signal?.throwIfAborted();
  const { tree, changes } = saved;
  const parents = repo.head ? [repo.head] : [];
  const commit =
    repo.head && changes.length === 0
      ? repo.head
      : await store.writeCommit({ tree, parents, message: "Snapshot of the checkout, with its uncommitted work\n" });
  reached("snapshot:committed");
  return { ...saved, commit, store };
}

export const mebibytes = (bytes: number): string => `${Math.ceil(bytes / 2 ** 20).toLocaleString("en")} MiB`;

function refuseOversize(oversize: Bulk[]): void {
  if (oversize.length === 0) return;
  const largest = oversize
    .slice(0, 5)
    .map(
      ({ path, bytes, files }) =>
        `${JSON.stringify(toText(path))} (${files > 1 ? `${files} files, ` : ""}${mebibytes(bytes)})`,
    );
  const limits = `${mebibytes(LIMITS.untrackedFileBytes)} a file, and ${mebibytes(LIMITS.untrackedBytes)} or ${LIMITS.untrackedFiles.toLocaleString("en")} files in all`;
  const message = `The checkout has more untracked content than a snapshot takes (${limits}). The largest: ${largest.join(", ")}. Add them to .gitignore or .git/info/exclude, then try again.`;
  throw new CrewError({ code: "LIMIT_EXCEEDED", reason: "untracked-too-large", message });
}
