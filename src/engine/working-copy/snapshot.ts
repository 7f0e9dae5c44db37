import { EngineError } from "../errors.ts";
import { type GitPath, onDisk, toText } from "../git/git-path.ts";
import type { ObjectStore } from "../git/object-store.ts";
import type { CommitId, TreeId } from "../git/objects.ts";
import { openStore } from "../git/open-store.ts";
import type { Repo } from "../git/repo.ts";
import { allOrThrow, forEachYielding, type OperationOptions } from "../system/async.ts";
import { crashPoint } from "../system/crash-points.ts";
import { exists } from "../system/file-stats.ts";
import { type HashedScan, scanAndHash, withTree } from "./scan/hash-changes.ts";
import { findOversize, type OversizePath, UNTRACKED_LIMITS } from "./scan/oversize.ts";
import type { ReadOptions, Scan, ScanResult } from "./scan/scan.ts";
import { canRead, findSecrets, findUnreadable, withoutUntracked } from "./scan/secrets.ts";

/** The untracked files that a snapshot lacks. Its scan lacks them too. */
type UnstoredPaths = {
  /** Those that are private, or named like a secret. */
  secrets: GitPath[];
  /** Those that cannot be read, or keep changing. */
  leftOut: GitPath[];
};

/** A checkout as it is on disk, as a tree. The same files give the same objects, however often they are stored. */
export type StoredTree = HashedScan & UnstoredPaths & { tree: TreeId; store: ObjectStore };

/** That tree as a commit. No ref holds it yet. */
export type Snapshot = StoredTree & { commit: CommitId };

export type SnapshotOptions = OperationOptions &
  ReadOptions & {
    /** May refuse the checkout by throwing, before anything is hashed. */
    admit?: (scanned: ScanResult) => Promise<void>;
    /** Paths to store although they look secret. */
    alsoStore?: ReadonlySet<GitPath>;
  };

export async function takeSnapshot(scan: Scan, repo: Repo, options?: SnapshotOptions): Promise<Snapshot> {
  return commitOnHead(repo, await storeTree(scan, repo, options));
}

/** Stores a working tree's files as a tree. Refuses with "untracked-too-large". It takes no lock. */
export async function storeTree(scan: Scan, repo: Repo, options: SnapshotOptions = {}): Promise<StoredTree> {
  const readAdmitted = async (since?: number): Promise<ScanResult> => {
    const scanned = await scan.read({ repo, reference: repo.head }, { signal: options.signal, since });
    refuseOversize(await findOversize(scanned));
    await options.admit?.(scanned);
    return scanned;
  };
  const [store, first] = await allOrThrow([openStore(repo), readAdmitted(options.since)]);
  const scans = [first];
  crashPoint("snapshot:scanned");
  const read = async (): Promise<ScanResult> => scans.pop() ?? readAdmitted();
  const saved = await withTree(store, () => storeFiles(repo, read, { ...options, store }));
  crashPoint("snapshot:hashed");
  options.signal?.throwIfAborted();
  return { ...saved, store };
}

export async function commitOnHead(repo: Repo, stored: StoredTree): Promise<Snapshot> {
  const { tree, changes, store } = stored;
  const parents = repo.head ? [repo.head] : [];
  const commit =
    repo.head && changes.length === 0
      ? repo.head
      : await store.writeCommit({ tree, parents, message: "Snapshot of the checkout, with its uncommitted work\n" });
  crashPoint("snapshot:committed");
  return { ...stored, commit };
}

/** How many times a snapshot leaves out more files and tries again, before a failure is taken to have another cause. */
const ROUNDS = 3;

/** Stores all but the secrets. After a failure it goes on without the untracked files that may have caused it. */
async function storeFiles(
  repo: Repo,
  read: () => Promise<ScanResult>,
  options: SnapshotOptions & { store: ObjectStore },
): Promise<HashedScan & UnstoredPaths> {
  const unreadable = new Set<GitPath>();
  let last: { whole: ScanResult; storable: ScanResult; secrets: GitPath[] } | undefined;
  const sort = async (whole: ScanResult): Promise<ScanResult> => {
    const secrets = (await findSecrets(whole)).filter((path) => !options.alsoStore?.has(path));
    await forEachYielding(secrets, (path) => canRead(repo, path) || unreadable.add(path));
    last = { whole, secrets, storable: await withoutUntracked(whole, unreadable.union(new Set(secrets))) };
    return last.storable;
  };
  for (let round = 0; ; round++) {
    // A new scan could hold new short-lived files, so the one that failed is tried first.
    const scans = last ? [last.whole] : [];
    try {
      const hashed = await scanAndHash(async () => sort(scans.pop() ?? (await read())), options);
      return {
        ...hashed,
        secrets: last?.secrets.filter((path) => !unreadable.has(path)) ?? [],
        leftOut: [...unreadable].filter((path) => exists(onDisk(repo.top, path))).sort(),
      };
    } catch (error) {
      const causes = last && round < ROUNDS && !options.signal?.aborted ? await findUnreadable(last.storable) : [];
      if (causes.length === 0) throw error;
      for (const path of causes) unreadable.add(path);
    }
  }
}

function refuseOversize(oversize: OversizePath[]): void {
  const largest = oversize.map((each) => ({ ...each, path: toText(each.path) }));
  if (largest.length > 0) throw new EngineError({ reason: "untracked-too-large", limits: UNTRACKED_LIMITS, largest });
}
