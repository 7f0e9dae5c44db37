// Keeps the user's uncommitted work under a child's base ref while that child works in the checkout itself.
import { explained } from "../errors.ts";
import { type GitPath, listGitPaths } from "../git/git-path.ts";
import type { CommitId } from "../git/objects.ts";
import { deleteRefs, listRefs } from "../git/refs.ts";
import type { Repo } from "../git/repo.ts";
import type { Paths } from "../outcomes.ts";
import type { WorktreeContext } from "../results/context.ts";
import { baseRef } from "../storage.ts";
import type { OperationOptions } from "../system/async.ts";
import type { Snapshot } from "../working-copy/snapshot.ts";
import { Watch } from "../working-copy/watch.ts";
import { hideRecordsFrom } from "../worktree/creation/reservation.ts";

/** Of the files that changed, `holds` are in the snapshot, and `lacks` existed but were ignored, secret or unreadable. */
export type KeptSnapshot = { commit: string; top: string; holds: Paths; lacks: Paths };

/** Each part is unset if there is nothing to say of it. */
export type CheckoutRunEnd = {
  sourceChanges?: Paths | { error: unknown };
  snapshot?: KeptSnapshot | { error: unknown };
};

/** `earlier` is what the ref held from the child's earlier runs. */
type Taken = { repo: Repo; snapshot: Snapshot; held: CommitId; earlier?: CommitId };

const MESSAGE = "Snapshot of the checkout, and the snapshots before it\n";
const NONE = listGitPaths([]);

async function heldBy(child: WorktreeContext, repo: Repo): Promise<CommitId | undefined> {
  return (await listRefs(repo, [baseRef(child)]))[0]?.id as CommitId | undefined;
}

/** One run of a child in the checkout. Neither of its steps rejects. */
export class CheckoutRun {
  /** Resolves once the child may begin. */
  readonly started: Promise<unknown>;
  readonly #child: WorktreeContext;
  readonly #watch: Watch;
  readonly #taken: Promise<Taken>;

  constructor(child: WorktreeContext, options: OperationOptions) {
    // The watch and the snapshot share one scan.
    const since = performance.now();
    this.#child = child;
    this.#watch = new Watch(child.checkout);
    this.#taken = this.#watch.started.then(() => this.#take({ signal: options.signal, since }));
    this.started = Promise.allSettled([this.#taken]);
  }

  async #take(options: OperationOptions & { since: number }): Promise<Taken> {
    const child = this.#child;
    const { checkout } = child;
    const repo = await checkout.open();
    await hideRecordsFrom(repo, child);
    const [snapshot, earlier] = await Promise.all([
      checkout.withLock(repo, options.signal, () => checkout.snapshot(repo, options)),
      heldBy(child, repo),
    ]);
    const { commit, tree, store } = snapshot;
    // An earlier snapshot may be the only copy of what an earlier run destroyed.
    const held =
      earlier && earlier !== commit
        ? await store.writeCommit({ tree, parents: [commit, earlier], message: MESSAGE })
        : commit;
    await store.createRef(baseRef(child), held, { replace: true });
    return { repo, snapshot, held, earlier };
  }

  /** Drops the snapshot if no file changed. */
  async finish(): Promise<CheckoutRunEnd> {
    await this.started;
    const { sourceChanges } = await this.#watch.finish();
    const isQuiet = "paths" in sourceChanges && sourceChanges.paths.length === 0;
    let taken: Taken;
    try {
      taken = await this.#taken;
    } catch (error) {
      const snapshot = { error: explained(error, "snapshot", this.#child.checkout.folder) };
      return isQuiet ? { snapshot } : { sourceChanges, snapshot };
    }
    const { repo, snapshot, held, earlier } = taken;
    if (isQuiet) {
      const name = baseRef(this.#child);
      // A ref that cannot be dropped only takes up room, until the child is removed.
      await (earlier
        ? snapshot.store.createRef(name, earlier, { replace: true })
        : deleteRefs(repo, [{ name, id: held }])
      ).catch(() => {});
      return {};
    }
    const { ignored, foreign } = snapshot.scanned.layout;
    const unstored = new Set<GitPath>([...ignored, ...foreign, ...snapshot.secrets, ...snapshot.leftOut]);
    const { holds = [], lacks = [] } = Object.groupBy(this.#watch.replaced, (path) =>
      unstored.has(path) ? "lacks" : "holds",
    );
    const kept = { commit: snapshot.commit, top: repo.top, holds: listGitPaths(holds), lacks: listGitPaths(lacks) };
    return { sourceChanges, snapshot: kept };
  }
}

/** The snapshot that a child's ref holds, for a run that was lost with its process. */
export async function findKeptSnapshot(child: WorktreeContext): Promise<KeptSnapshot | undefined> {
  const repo = await child.checkout.open();
  const commit = await heldBy(child, repo);
  return commit && { commit, top: repo.top, holds: NONE, lacks: NONE };
}

/** Gives the commit that the ref held, if there was one. */
export async function dropKeptSnapshot(child: WorktreeContext): Promise<string | undefined> {
  const repo = await child.checkout.open();
  const id = await heldBy(child, repo);
  if (id) await deleteRefs(repo, [{ name: baseRef(child), id }]);
  return id;
}
