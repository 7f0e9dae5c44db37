// Decides which folders a repository keeps as spares, and hands them out.
import { renameSync } from "node:fs";
import { join } from "node:path";
import type { WorktreeContext } from "../../results/context.ts";
import { freeSpace } from "../../system/disk-use.ts";
import type { WorkingCopy } from "../../working-copy/working-copy.ts";
import { chooseRoot } from "../place/root.ts";
import { SpareFolder } from "../place/spare-folder.ts";
import { blueprintOf, type Source, spaceOfFiles } from "./blueprint.ts";
import { countDependencies } from "./dependency-folders.ts";
import { batchesOf, type Contents, Spare, spaceOfCopies } from "./spare.ts";

/** Below this, with dependencies counted, a new folder is filled about as soon as a spare is checked. */
const FEWEST_FILES = 5000;

/** `since` is a `performance.now()`. A spare that has been prepared since then is not prepared again. */
export type PrepareOptions = { includes?: string[]; since?: number };

/** A spare, or the place of one that is being made. `work` ends when all that was asked of it has, and never rejects. */
type Slot = { spare?: Spare; work: Promise<void>; stop: AbortController; preparedSince: number };

type Settings = { records: string; checkout: WorkingCopy; limit(): number; worktreeRoot(): string | undefined };

export type WithSpares = WorktreeContext & { spares: Spares };

export class Spares {
  readonly #settings: Settings;
  readonly #slots = new Set<Slot>();
  /** What was copied into each worktree that this process made, by the folder of their records. */
  readonly #contents = new Map<string, Contents>();
  /** Spares that are being deleted. */
  readonly #leaving = new Set<Promise<void>>();
  #source?: { since: number; taken: Promise<Source | undefined> };
  #closed = false;

  constructor(settings: Settings) {
    this.#settings = settings;
  }

  get use(): { count: number; bytes: number } {
    const spares = [...this.#slots].flatMap(({ spare }) => spare ?? []);
    return { count: spares.length, bytes: spares.reduce((sum, { bytes }) => sum + bytes, 0) };
  }

  /** Settings that cannot be read are reported by the call that needs them. */
  get #limit(): number {
    try {
      return this.#closed ? 0 : this.#settings.limit();
    } catch {
      return 0;
    }
  }

  /** Notes what a new worktree holds, from now on in the hands of its child, so that it can become a spare. */
  remember(child: { folder: string }, contents: Contents): void {
    const batches = batchesOf(contents);
    if (this.#limit === 0 || batches.reduce((sum, { list }) => sum + list.count, 0) < FEWEST_FILES) return;
    for (const copies of batches) copies.usedFrom = Date.now();
    this.#contents.set(child.folder, contents);
  }

  /** Makes a spare of a removed worktree's folder. False if it is to be deleted. */
  keep(child: { folder: string }, { trash, root }: { trash: string; root?: string }): boolean {
    const contents = this.#contents.get(child.folder);
    this.#contents.delete(child.folder);
    if (!contents || !root || this.#slots.size >= this.#limit) return false;
    let spare: Spare | undefined;
    try {
      spare = new Spare(this.#settings.records, root);
      spare.adopt(trash, contents);
    } catch {
      if (spare) this.discard(spare);
      return false;
    }
    void this.#next(this.#newSlot(spare), async (signal) => {
      if ((await freeSpace(root)) < spaceOfCopies(contents)) throw new Error("The disk is short.");
      await spare.clean(signal);
    });
    return true;
  }

  /** Brings one spare up to the checkout, or makes one. It never fails: the worktree is then made without it. */
  prepare({ includes, since = performance.now() }: PrepareOptions): Promise<void> {
    const known = [...this.#slots].find(({ preparedSince }) => preparedSince < since);
    // The slot is there at once, so that a call which comes before the copy has begun waits for it.
    const slot = known ?? (this.#slots.size < this.#limit ? this.#newSlot() : undefined);
    if (!slot) return Promise.resolve();
    slot.preparedSince = since;
    return this.#next(slot, async (signal) => {
      if (this.#source?.since !== since) this.#source = { since, taken: this.#takeSource(since, includes) };
      const source = await this.#source.taken;
      if (!source && slot.spare) return;
      if (!source) throw new Error("The checkout is small.");
      const { scanned } = source.snapshot;
      const root = chooseRoot(scanned.repo, this.#settings.worktreeRoot());
      if (!slot.spare && (await freeSpace(root)) < 2 * spaceOfFiles(scanned)) throw new Error("The disk is short.");
      signal.throwIfAborted();
      slot.spare ??= new Spare(this.#settings.records, root);
      await slot.spare.prepare(source, includes, signal);
    });
  }

  async #takeSource(since: number, includes: string[] | undefined): Promise<Source | undefined> {
    const { checkout } = this.#settings;
    const repo = await checkout.open();
    const { cache, layout } = await checkout.scan.read({ repo, reference: repo.head }, { since });
    const lacking = FEWEST_FILES - cache.table.count - layout.untracked.count;
    const wantsDependencies = lacking > 0 && includes?.length !== 0;
    if (lacking > (wantsDependencies ? await countDependencies(repo.top, layout.ignored, lacking) : 0))
      return undefined;
    const snapshot = await checkout.snapshot(repo, { since });
    return { snapshot, blueprint: await blueprintOf(snapshot) };
  }

  /** Hands over the spare that was prepared last, once it is ready. The caller ends it with `discard`. */
  async take(root: string | undefined, signal?: AbortSignal): Promise<Spare | undefined> {
    const [slot] = [...this.#slots].sort((a, b) => b.preparedSince - a.preparedSince);
    if (!slot) return undefined;
    this.#slots.delete(slot);
    const stop = (): void => slot.stop.abort();
    signal?.addEventListener("abort", stop);
    await slot.work;
    signal?.removeEventListener("abort", stop);
    if (slot.spare && slot.spare.folder.root === root) return slot.spare;
    if (slot.spare) this.discard(slot.spare);
    return signal?.aborted ? undefined : this.take(root, signal);
  }

  /** Deletes a spare, or what is left of one, in the background. */
  discard({ folder }: Spare): void {
    const deleted = folder.delete({ background: true }).finally(() => this.#leaving.delete(deleted));
    this.#leaving.add(deleted);
  }

  /** Leaves a removed worktree's folder to a process that outlives this one. As a spare, it is on record until it is gone. */
  deleteDetached(trash: string, root: string): void {
    const folder = SpareFolder.make(this.#settings.records, root);
    try {
      renameSync(trash, join(folder.path, "files"));
    } finally {
      folder.deleteDetached();
    }
  }

  /** Deletes all spares, and waits until their space is free. */
  async giveUp(): Promise<void> {
    for (const spare of await this.#stopAll()) this.discard(spare);
    await Promise.all(this.#leaving);
  }

  /** Has all spares deleted, without waiting for that. */
  async close(): Promise<void> {
    this.#closed = true;
    this.#contents.clear();
    this.#source = undefined;
    for (const { folder } of await this.#stopAll()) folder.deleteDetached();
    await Promise.all(this.#leaving);
  }

  async #stopAll(): Promise<Spare[]> {
    const slots = [...this.#slots];
    this.#slots.clear();
    for (const { stop } of slots) stop.abort();
    await Promise.all(slots.map(({ work }) => work));
    return slots.flatMap(({ spare }) => spare ?? []);
  }

  #newSlot(spare?: Spare): Slot {
    const slot = { spare, work: Promise.resolve(), stop: new AbortController(), preparedSince: -1 };
    this.#slots.add(slot);
    return slot;
  }

  /** Runs `step` after the slot's earlier ones. If it fails, the spare is dropped. */
  #next(slot: Slot, step: (signal: AbortSignal) => Promise<void>): Promise<void> {
    const { signal } = slot.stop;
    slot.work = slot.work
      .then(() => (signal.aborted ? undefined : step(signal)))
      .catch(() => {
        const { spare } = slot;
        slot.spare = undefined;
        slot.stop.abort();
        this.#slots.delete(slot);
        if (spare && this.#closed) spare.folder.deleteDetached();
        else if (spare) this.discard(spare);
      });
    return slot.work;
  }
}
