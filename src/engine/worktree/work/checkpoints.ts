// Saves a worktree's files, index and `HEAD` after each step of a child, in the time that its model takes to answer.
import { countBetween } from "../../git/diff.ts";
import { INTENT_TO_ADD } from "../../git/entry-table.ts";
import { isUnder } from "../../git/git-path.ts";
import type { CommitId, TreeId } from "../../git/objects.ts";
import { positionOf } from "../../git/position.ts";
import { deleteRefs } from "../../git/refs.ts";
import type { ChangeTotals } from "../../outcomes.ts";
import { addCheckpoint, type Checkpoint, readCheckpoints } from "../../results/checkpoint-log.ts";
import type { WorktreeContext } from "../../results/context.ts";
import { saveKept } from "../../results/kept-files.ts";
import { stepsRef } from "../../storage.ts";
import { allOrThrow } from "../../system/async.ts";
import { crashPoint } from "../../system/crash-points.ts";
import { flaggedPaths, stagedChanges, unmergedPaths } from "../../working-copy/scan/indexed.ts";
import { readWork, type Work, wasPruned } from "./capture.ts";
import { openReadyWorktree } from "./registration.ts";

/** A larger untracked file is left alone, since a build could write a new one at every step. */
const UNTRACKED_FILE_BYTES = 10 * 2 ** 20;

/** The model's request goes out first. If the run ends meanwhile, its capture serves as the checkpoint too. */
const DELAY_MS = 100;

/** The checkpoints of one lease. One that fails leaves a gap, and fails nothing else. */
export class Checkpoints {
  #totals: ChangeTotals | undefined;
  readonly #onCounted: () => void;
  readonly #child: WorktreeContext;
  /** The steps whose state is still the worktree's, and has not been read yet. */
  #due: { steps: string[]; timer: NodeJS.Timeout } | undefined;
  #reading: Promise<unknown> = Promise.resolve();
  /** The latest checkpoint of this lease, or `undefined` if that failed. It never rejects. */
  #latest: Promise<Checkpoint | undefined> | undefined;
  #counting: Promise<unknown> = Promise.resolve();
  #toCount: TreeId | undefined;

  constructor(child: WorktreeContext, onCounted: () => void) {
    this.#child = child;
    this.#onCounted = onCounted;
  }

  /** What the child had changed in all at the latest checkpoint that has been counted. */
  get totals(): ChangeTotals | undefined {
    return this.#totals;
  }

  /** Notes that a step has ended, under a name of the caller's choice. One that cannot have written costs no scan. */
  stepEnded(step: string, { mayHaveWritten = true } = {}): void {
    if (this.#due) this.#due.steps.push(step);
    else if (mayHaveWritten || !this.#latest)
      this.#due = { steps: [step], timer: setTimeout(() => void this.settle(), DELAY_MS) };
    else
      this.#next(async (latest) => {
        if (latest) await addCheckpoint(this.#child, { ...latest, steps: [step] });
        return latest;
      });
  }

  /** Resolves once the steps so far are saved, so that the next may write. */
  async settle(): Promise<void> {
    const steps = this.#takeDue();
    if (steps) {
      const reading = Promise.resolve(this.#latest).then(() => readState(this.#child));
      this.#reading = reading.catch(() => {});
      this.#next(async (previous) => {
        const work = await reading;
        this.#count(work);
        return saveCheckpoint(this.#child, work, { steps, previous });
      });
    }
    await this.#latest;
  }

  /** Saves the steps so far before the engine itself changes the worktree. No later step can share their checkpoint. */
  async beforeMove(): Promise<void> {
    await this.settle();
    this.#latest = undefined;
  }

  /** Runs a capture, whose reading also serves the steps that are due. It waits for a reading under way, to reuse its hashes. */
  async during<T>(run: number, capture: (alongside: (work: Work) => Promise<unknown>) => Promise<T>): Promise<T> {
    const steps = this.#takeDue();
    await this.#reading;
    return capture(async (work) => {
      const due = steps?.splice(0) ?? [];
      if (due.length > 0) this.#next((previous) => saveCheckpoint(this.#child, work, { steps: due, previous, run }));
      await this.#latest;
    });
  }

  /** Gives up the steps that are due. */
  stop(): void {
    this.#takeDue();
    this.#totals = this.#toCount = undefined;
  }

  #takeDue(): string[] | undefined {
    const due = this.#due;
    clearTimeout(due?.timer);
    this.#due = undefined;
    return due?.steps;
  }

  #next(save: (latest: Checkpoint | undefined) => Promise<Checkpoint | undefined>): void {
    this.#latest = Promise.resolve(this.#latest)
      .then(save)
      .catch(() => undefined);
  }

  /** No step waits for this, since counting reads every changed file again. */
  #count({ opened: { worktree, record }, store, tree }: Work): void {
    if (tree === this.#toCount) return;
    this.#toCount = tree;
    const count = async (): Promise<void> => {
      if (tree !== this.#toCount) return;
      const [from] = await store.treesOf([record.base]);
      const [totals] = await countBetween(worktree, [{ from: from as TreeId, to: tree }]);
      if (!this.#toCount) return;
      this.#totals = totals;
      this.#onCounted();
    };
    this.#counting = this.#counting.then(count).catch(() => {});
  }
}

export async function readState(child: WorktreeContext): Promise<Work> {
  return readWork(await openReadyWorktree(child), { untrackedFileBytes: UNTRACKED_FILE_BYTES });
}

/** `run` is the result that is being made of the same reading. */
type SaveOptions = { steps: string[]; previous?: Checkpoint; run?: number };

export async function saveCheckpoint(child: WorktreeContext, work: Work, options: SaveOptions): Promise<Checkpoint> {
  const { opened, store, found, unsettled, departure } = work;
  const { worktree, record } = opened;
  const { base, filledAt } = record;
  const [previous, index, { head, branch }] = await allOrThrow([
    options.previous ?? lastHeld(child, work),
    saveIndex(work),
    positionOf(worktree),
  ]);
  const parents = [...new Set([previous?.commit ?? base, head ?? base, index])];
  const message = `${child.name}: ${options.steps.length > 0 ? "checkpoint" : "the state that a rewind left"}\n`;
  const commit = await store.writeCommit({ tree: found.tree, parents, message });
  const hold = async (): Promise<void> => {
    await store.createRef(stepsRef(child), commit, { replace: true });
    if (!(await wasPruned(store, [commit, found.tree, index], found.changes))) return;
    // A ref to a missing object would fail every `git gc` and `git fetch`.
    if (previous) await store.createRef(stepsRef(child), previous.commit, { replace: true });
    else await deleteRefs(worktree, [{ name: stepsRef(child), id: commit }]);
    throw new Error("git gc deleted the checkpoint while it was being saved");
  };
  await allOrThrow([hold(), options.run ?? saveKept(child, opened, found, commit, previous?.keptBy)]);
  crashPoint("checkpoint:held");

  const operation = unsettled?.kind === "worktree-operation" ? unsettled.operation : undefined;
  const checkpoint: Checkpoint = {
    steps: options.steps,
    commit,
    files: found.tree,
    work: work.tree,
    head,
    branch,
    index,
    intended: flaggedPaths(found.scanned.cache, INTENT_TO_ADD),
    leftAlone: [...found.heldBack, ...found.foreign],
    keptBy: options.run ?? commit,
    halfway: operation ?? (unsettled?.kind === "worktree-unmerged" ? "conflict" : head ? undefined : "orphan"),
    departure,
    base,
    filledAt,
    afterRun: record.results.at(-1)?.run ?? 0,
  };
  await addCheckpoint(child, checkpoint);
  return checkpoint;
}

/** The latest checkpoint, unless someone has deleted the ref and `git gc` the commit. */
async function lastHeld(child: WorktreeContext, { store }: Work): Promise<Checkpoint | undefined> {
  const last = (await readCheckpoints(child)).at(-1);
  return last && (await store.missing([last.commit])).length === 0 ? last : undefined;
}

/** Stores the index as a commit. A secret that the child staged stays out, as it does of the files. */
async function saveIndex({ opened: { record }, store, found }: Work): Promise<CommitId> {
  const { cache, alsoIgnored = new Set() } = found.scanned;
  const unmerged = new Set(unmergedPaths(cache));
  const staged = stagedChanges(cache).filter(
    ({ path, before }) => !unmerged.has(path) && !found.withheld.has(path) && (before || !isUnder(path, alsoIgnored)),
  );
  if (staged.length === 0) return record.base;
  const tree = await store.editTree(record.base, staged);
  return store.writeCommit({ tree, parents: [record.base], message: "The index of a checkpoint\n" });
}
