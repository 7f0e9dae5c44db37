import { basename, resolve } from "node:path";
import { Checkout } from "./checkout/checkout.ts";
import { EngineError } from "./errors.ts";
import { cacheTreeJob } from "./git/cache-tree-jobs.ts";
import { writeIndexJob } from "./git/index-writer.ts";
import { chooseStore } from "./git/open-store.ts";
import type { StoreChoice, WorktreeId } from "./outcomes.ts";
import { addressesInRefs, findChildren } from "./results/children.ts";
import { Differences } from "./results/differences.ts";
import {
  type ChildFolder,
  childFolder,
  defaultAgentDir,
  locksFolder,
  NAME_PATTERN,
  projectFolder,
  projectName,
  projectOf,
  SESSION_PATTERN,
  sessionFolderOf,
  sparesFolder,
} from "./storage.ts";
import { preload, stopIdleThreads } from "./system/threads.ts";
import { copyJob } from "./working-copy/copy/copy-jobs.ts";
import { Trash } from "./working-copy/copy/trash.ts";
import { compareJob } from "./working-copy/scan/compare-jobs.ts";
import { WorkingCopy } from "./working-copy/working-copy.ts";
import type { CreateOptions } from "./worktree/creation/create.ts";
import { type PrepareOptions, Spares, type WithSpares } from "./worktree/creation/spares.ts";
import { type InventoryEntry, takeInventory } from "./worktree/inventory.ts";
import { worktreePath } from "./worktree/place/locate.ts";
import { type DiskItem, diskItemsOf } from "./worktree/removal/disk-items.ts";
import { Session } from "./worktree/session.ts";
import { CONTEXT, Worktree, type WorktreeEvent } from "./worktree/worktree.ts";

export type RepositoryOptions = {
  /** The folder that holds the records, under `crews/`. By default `PI_CODING_AGENT_DIR`, or `~/.pi/agent`. */
  agentDir?: string;
  /** The caller's own session. Its worktrees go by their names alone. */
  sessionId?: string;
  /** The folder for new worktrees, by default `<checkout>.worktrees`. A function is asked before each snapshot for them. */
  worktreeRoot?: string | (() => string | undefined);
  /** How many folders of a large repository are kept to serve as the next worktrees. None by default. */
  spares?: number | (() => number);
};

/** A worktree that has records, and what it still takes up. */
export type Listing = { worktree: Worktree; items: DiskItem[] };

/** One git repository with the worktrees of all its sessions. It owns every cache and background job, until `close()`. */
export class Repository {
  readonly folder: string;
  readonly sessionId: string | undefined;
  readonly checkout: Checkout;
  readonly #agentDir: string;
  readonly #project: string;
  readonly #worktreeRoot: () => string | undefined;
  readonly #files: WorkingCopy;
  readonly #spares: Spares;
  readonly #trash = new Trash();
  /** Worktrees and sessions, each by the folder of its records. */
  readonly #worktrees = new Map<string, Worktree>();
  readonly #sessions = new Map<string, Session>();
  readonly #listeners = new Set<(event?: WorktreeEvent) => void>();

  /** Throws unless `folder` lies in a git repository. */
  static async open(folder: string, options?: RepositoryOptions): Promise<Repository> {
    const repository = new Repository(folder, options);
    await repository.top();
    return repository;
  }

  /** Touches nothing, for a caller that may never need git. Each operation that does says if there is no repository. */
  constructor(
    folder: string,
    { agentDir = defaultAgentDir(), sessionId, worktreeRoot, spares = 0 }: RepositoryOptions = {},
  ) {
    this.folder = resolve(folder);
    this.sessionId = sessionId;
    this.#agentDir = agentDir;
    this.#project = projectFolder(agentDir, projectName(folder));
    this.#worktreeRoot = typeof worktreeRoot === "function" ? worktreeRoot : () => worktreeRoot;
    this.#files = new WorkingCopy(() => this.folder, locksFolder(agentDir));
    const scratches = (n: number) => this.worktree({ sessionId: "verify", name: `scratch-${n}` });
    this.checkout = new Checkout(this.#files, scratches, () => this.#emit());
    this.#spares = new Spares({
      records: sparesFolder(agentDir),
      checkout: this.#files,
      limit: typeof spares === "function" ? spares : () => spares,
      worktreeRoot: this.#worktreeRoot,
    });
  }

  /** The top of the checkout. */
  async top(): Promise<string> {
    return (await this.#files.open()).top;
  }

  /** Calls `listener` when a worktree's state, work or forecast may have changed. Gives the function that ends that. */
  subscribe(listener: (event?: WorktreeEvent) => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  #emit(event?: WorktreeEvent): void {
    for (const listener of this.#listeners) listener(event);
  }

  /** The worktree of this id, which need not exist yet. `project` names the records of a folder that has since moved. */
  worktree(id: WorktreeId, project?: string): Worktree {
    if (!NAME_PATTERN.test(id.name)) throw new EngineError({ reason: "bad-name", name: id.name });
    // Looser than `SESSION_PATTERN`: a session whose id can be no part of a ref still has records.
    if (/^\.|[/\0]|^$/.test(id.sessionId)) throw new EngineError({ reason: "bad-session", sessionId: id.sessionId });
    return this.#worktreeIn(childFolder(project ? projectFolder(this.#agentDir, project) : this.#project, id));
  }

  /** The `project` under which `worktree()` finds this one again. */
  projectOf(worktree: Worktree): string {
    return basename(projectOf(worktree));
  }

  #worktreeIn(child: ChildFolder): Worktree {
    const known = this.#worktrees.get(child.folder);
    if (known) return known;
    const { locks } = this.#files;
    const sessionFolder = sessionFolderOf(child);
    const session = this.#sessions.get(sessionFolder) ?? new Session(sessionFolder, child.sessionId, locks);
    this.#sessions.set(sessionFolder, session);
    const own = child.sessionId === this.sessionId;
    const address = own ? child.name : `${child.sessionId}/${child.name}`;
    const files = new WorkingCopy(() => worktreePath(context), locks);
    const context: WithSpares = {
      ...child,
      own,
      address,
      checkout: this.#files,
      files,
      differences: new Differences(),
      trash: this.#trash,
      spares: this.#spares,
      worktreeRoot: this.#worktreeRoot,
    };
    const worktree = new Worktree(context, session, (event) => this.#emit(event));
    this.#worktrees.set(child.folder, worktree);
    return worktree;
  }

  /** Makes a worktree from the checkout as it is on disk. */
  async createWorktree(id: WorktreeId, options?: CreateOptions): Promise<Worktree> {
    if (!SESSION_PATTERN.test(id.sessionId)) throw new EngineError({ reason: "bad-session", sessionId: id.sessionId });
    const worktree = this.worktree(id);
    await worktree.withLease(async (leased) => leased.create(await this.checkout.reserve([leased], options), options));
    return worktree;
  }

  /** Every child of every session, oldest session first. It measures nothing and proves nothing. */
  async list(): Promise<(Listing & { salvageRefs: string[] })[]> {
    return (await findChildren(this.folder, this.#project)).map(({ child, hasRefs, salvageRefs }) => {
      const worktree = this.#worktreeIn(child);
      return { worktree, items: diskItemsOf(worktree[CONTEXT], hasRefs), salvageRefs };
    });
  }

  /** Every worktree that has left something, with its latest result and its salvage. It reads each one's records. */
  async inventory(): Promise<InventoryEntry[]> {
    return takeInventory(await findChildren(this.folder, this.#project), (child) => this.#worktreeIn(child));
  }

  /** What these worktrees still take up. It asks git only where a folder is gone without a finished removal. */
  async itemsOf(worktrees: Worktree[]): Promise<Listing[]> {
    const isLeft = (worktree: Worktree) =>
      worktree.state !== "removed" && !diskItemsOf(worktree[CONTEXT], false).some(({ kind }) => kind === "worktree");
    const inRefs = worktrees.some(isLeft) ? await addressesInRefs(this.folder) : new Set();
    return worktrees.map((worktree) => ({
      worktree,
      items: diskItemsOf(worktree[CONTEXT], inRefs.has(`${worktree.sessionId}/${worktree.name}`)),
    }));
  }

  /** The one worktree of another session that `<name>` or `<session id>/<name>` stands for. The beginning of the id is enough. */
  async find(address: string): Promise<Worktree> {
    const [name, prefix = "", ...more] = address.split("/").reverse();
    if (!NAME_PATTERN.test(name) || more.length > 0 || address.startsWith("/"))
      throw new EngineError({ reason: "bad-address", address });
    const named = (await this.list()).filter(
      ({ worktree }) =>
        worktree.name === name && !worktree.own && worktree.sessionId.toLowerCase().startsWith(prefix.toLowerCase()),
    );
    // A name alone means the worktree that exists, however many removed ones had that name before.
    const preferred = named.filter(({ worktree, items }) =>
      prefix ? worktree.sessionId === prefix : items.some(({ kind }) => kind !== "leftovers"),
    );
    const matches = (preferred.length > 0 ? preferred : named).map(({ worktree }) => worktree);
    if (matches.length === 1) return matches[0];
    if (matches.length === 0) throw new EngineError({ reason: "not-found", address });
    throw new EngineError({ reason: "ambiguous", address, matches: matches.map((worktree) => worktree.address) });
  }

  /** Which object store is in use. Outside a repository, the one that a repository would get. */
  async objectStore(): Promise<StoreChoice> {
    return chooseStore(await this.#files.open().catch(() => undefined));
  }

  /** Loads libgit2 and scans the checkout ahead of a snapshot. It writes nothing, and the snapshot reports any failure. */
  async warmUp(): Promise<void> {
    await this.checkout.warmUp();
    preload([copyJob, cacheTreeJob, writeIndexJob, compareJob]);
    // What git says of a repository can be reused only from the second time that it is asked.
    await this.objectStore().catch(() => {});
  }

  /** Gets a spare ready for a worktree that is about to be made. Each call prepares another, up to `spares`. Never rejects. */
  prepareSpare(options: PrepareOptions = {}): Promise<void> {
    return this.#spares.prepare(options);
  }

  /** How many spares there are, and the size of their files. */
  get spares(): { count: number; bytes: number } {
    return this.#spares.use;
  }

  /** Closes the claimed sessions, and gives back caches and threads. A long delete goes on in a process of its own. */
  async close(): Promise<void> {
    await Promise.all([this.#spares.close(), this.#trash.close()]);
    for (const files of [this.#files, ...this.#worktrees.values().map((worktree) => worktree[CONTEXT].files)])
      files.scan.forget();
    await stopIdleThreads();
    await Promise.all(this.#sessions.values().map((session) => session.release()));
  }
}
