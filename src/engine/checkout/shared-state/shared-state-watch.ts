// Compares what all worktrees share around each command of one run.
import { rm } from "node:fs/promises";
import { join } from "node:path";
import PQueue from "p-queue";
import * as v from "valibot";
import { messageOf } from "../../errors.ts";
import { plumbingStore } from "../../git/plumbing-store.ts";
import { keepObjects, refsContaining } from "../../git/refs.ts";
import type { Repo } from "../../git/repo.ts";
import { gitLines, inGitDir } from "../../git/run.ts";
import { SHARED_KINDS, type SharedChange, type SharedKind, type SharedReport } from "../../outcomes.ts";
import type { WorktreeContext } from "../../results/context.ts";
import { readRecord } from "../../results/worktree-record.ts";
import { replacedFolder, replacedRefs, sharedChangesPath } from "../../storage.ts";
import { writeWhole } from "../../system/files.ts";
import { readJsonRecord } from "../../system/json-record.ts";
import { worktreePath } from "../../worktree/place/locate.ts";
import { describe } from "./describe.ts";
import {
  branchOfSetting,
  type Difference,
  differenceSchema,
  differences,
  joined,
  withRenamesWhole,
} from "./difference.ts";
import { attributeSettingsAndHooks, pointsIntoWorktree, putBack } from "./harmful.ts";
import type { Items, SharedStateReader } from "./reader.ts";
import { attributeRefs } from "./ref-origins.ts";

/** `owner` has the worktree that the child works in. Without one, it works in the checkout. */
type WatchedRun = { child: WorktreeContext; run: number; owner?: WorktreeContext };

const VERSION = 2;
const schema = v.object({ changes: v.array(differenceSchema) });

const isRef = ({ kind }: Difference): boolean => kind === "branch" || kind === "tag" || kind === "stash";

const gitDirOf = (repo: Repo, registration: string | undefined): string =>
  registration ? join(repo.commonDir, "worktrees", registration) : repo.gitDir;

async function branchOf(repo: Repo, registration: string | undefined): Promise<string | undefined> {
  const location = { top: repo.commonDir, gitDir: gitDirOf(repo, registration) };
  return (await gitLines(location, ["symbolic-ref", "--quiet", "HEAD"], { expectedExits: [0, 1, 128] }))[0];
}

/**
 * `git push -u`, `git switch` and editors add settings to a branch, and they go when its name does. Only those of a
 * branch in `ownRefs` count.
 */
function isUpstreamOfOther(change: Difference, ownRefs: Set<string>, found: Difference[]): boolean {
  const branch = branchOfSetting(change);
  if (!branch || ownRefs.has(branch)) return false;
  return change.before === undefined || found.some(({ name, after }) => name === branch && after === undefined);
}

/** More history harms nobody. */
const isUnshallowing = ({ kind, after }: Difference): boolean => kind === "shallow" && after === undefined;

async function existing<Id extends string>(repo: Repo, ids: Id[]): Promise<Id[]> {
  const missing = new Set(await plumbingStore({ ...repo, ...inGitDir(repo.commonDir) }).missing(ids));
  return ids.filter((id) => !missing.has(id));
}

/** The object that taking a change back needs. */
function objectOf(change: Difference): string[] {
  return change.before === undefined || !isRef(change) ? [] : [change.kind === "stash" ? change.name : change.before];
}

/**
 * A change counts if it is known to come from the child's worktree, or if it happens during one of the child's commands
 * and nothing shows it to be someone else's. No method rejects: what fails is part of the report.
 */
export class SharedStateWatch {
  /** Resolves once the first reading is made, so that any later change shows. */
  readonly started: Promise<void>;
  readonly #reader: SharedStateReader;
  readonly #run: WatchedRun;
  readonly #turns = new PQueue({ concurrency: 1 });
  readonly #seen = new Map<SharedKind, Items>();
  readonly #problems = new Map<SharedReport["problems"][number]["about"], string>();
  readonly #putBack: Difference[] = [];
  #repo?: Repo;
  #seenAt = 0;
  #commands = 0;
  #changes: Difference[] = [];
  #keptObjects = "";

  constructor(reader: SharedStateReader, run: WatchedRun) {
    this.#reader = reader;
    this.#run = run;
    void this.#turns.add(async () => {
      try {
        this.#repo = await run.child.checkout.open();
        // A run that was lost with its process has left its changes on record.
        const stored = await readJsonRecord(sharedChangesPath(run.child, run.run), { version: VERSION, schema });
        this.#changes = stored?.changes ?? [];
      } catch (error) {
        this.#problems.set("everything", messageOf(error));
      }
    });
    this.started = this.#step((repo) => this.#compare(repo));
  }

  /** Call it before a command, and what it gives after that command. Commands may overlap. */
  readonly aroundCommand = async (): Promise<() => Promise<void>> => {
    const compareThenCount = (change: number) =>
      this.#step((repo) => this.#compare(repo).finally(() => (this.#commands += change)));
    await compareThenCount(1);
    return () => compareThenCount(-1);
  };

  /** Puts back `core.bare`, and each setting and hook that points into the worktree. Git may not work until then. */
  putBackHarmful(): Promise<void> {
    return this.#step(async (repo) => {
      await this.#compare(repo);
      // A hook goes back before the installer's copy of it is deleted.
      const harmful = this.#changes.filter(({ harmful }) => harmful).sort((a, b) => a.name.length - b.name.length);
      for (const change of harmful) {
        if (!this.#canGoBack(change) || !(await putBack(repo, change))) continue;
        this.#putBack.push(change);
        this.#changes = this.#changes.filter((other) => other !== change);
        await this.#read(repo);
      }
    });
  }

  #canGoBack(change: Difference): boolean {
    const now = this.#valueOf(change);
    if (pointsIntoWorktree(this.#run.child, change, now)) return true;
    if (change.kind !== "hook") return now === change.after;
    // This is an installer's copy of the user's hook, and the only one until that hook is back.
    const hooks = [...(this.#seen.get("hook") ?? [])];
    return now !== undefined && hooks.some(([path, hook]) => hook === now && change.name.startsWith(`${path}.`));
  }

  /** Ends the watch. Gives nothing if nothing changed and nothing failed. */
  async finish(): Promise<SharedReport | undefined> {
    await this.putBackHarmful();
    let changes: SharedChange[] = [];
    await this.#step(async (repo) => {
      changes = await this.#report(repo);
    });
    const problems = [...this.#problems].map(([about, error]) => ({ about, error }));
    if (changes.length + problems.length === 0) return undefined;
    const { child, owner } = this.#run;
    const gitDir = this.#repo?.commonDir ?? child.checkout.folder;
    return { gitDir, ...(owner && { worktreePath: worktreePath(owner) }), changes, problems };
  }

  #step(work: (repo: Repo) => Promise<unknown>): Promise<void> {
    return this.#turns.add(async () => {
      if (this.#repo) await work(this.#repo).catch((error) => this.#problems.set("everything", messageOf(error)));
    });
  }

  #valueOf({ kind, name }: Difference): string | undefined {
    return this.#seen.get(kind)?.get(name);
  }

  /** How the state differs from the last reading. A kind that cannot be read keeps its last. */
  async #read(repo: Repo): Promise<Difference[]> {
    this.#seenAt = Date.now();
    const read = async (kind: SharedKind): Promise<Difference[]> => {
      try {
        const [was, is] = [this.#seen.get(kind), await this.#reader.read(repo, kind)];
        this.#seen.set(kind, is);
        return await differences(kind, was ?? is, is);
      } catch (error) {
        this.#problems.set(kind, messageOf(error));
        return [];
      }
    };
    return (await Promise.all(SHARED_KINDS.map(read))).flat();
  }

  async #compare(repo: Repo): Promise<void> {
    const sinceMs = this.#seenAt;
    const found = await this.#read(repo);
    if (found.length === 0) return;
    const { child, run, owner } = this.#run;
    const registration = owner && (await readRecord(owner))?.registration;
    const gitDir = gitDirOf(repo, registration);
    const refs = await attributeRefs(repo, gitDir, sinceMs, found.filter(isRef));
    const ownRefs = new Set([...this.#changes, ...refs].map(({ name }) => name));
    const others = found.filter(
      (change) => !isRef(change) && !isUpstreamOfOther(change, ownRefs, found) && !isUnshallowing(change),
    );
    const counted = [
      // In the checkout, the child leaves the same traces as the user.
      ...refs.map((change) => (registration ? change : { ...change, byChild: false })),
      ...attributeSettingsAndHooks(repo, this.#run, this.#reader.displaced, others),
    ].filter(({ kind, byChild }) => this.#commands > 0 || (byChild && kind !== "setting"));
    if (counted.length === 0) return;
    this.#changes = joined([...this.#changes, ...counted]);
    await this.#keep(repo, this.#changes);
    await writeWhole(sharedChangesPath(child, run), JSON.stringify({ version: VERSION, changes: this.#changes }));
  }

  /** Holds the old objects under refs at once, since the child's next command may be `git gc`. */
  async #keep(repo: Repo, changes: Difference[]): Promise<void> {
    const ids = [...new Set(changes.flatMap(objectOf))];
    if (ids.join() === this.#keptObjects) return;
    await keepObjects(inGitDir(repo.commonDir), replacedRefs(this.#run.child, this.#run.run), ids);
    this.#keptObjects = ids.join();
  }

  async #report(repo: Repo): Promise<SharedChange[]> {
    const { child, run, owner } = this.#run;
    const standing = this.#changes.filter((change) => this.#valueOf(change) !== change.before);
    await this.#keep(repo, standing);
    // A new branch goes before a deleted one comes back, since "a/b" stands in the way of "a".
    const isNew = ({ before }: Difference): number => Number(before === undefined);
    const stands = (change: Difference): boolean => this.#valueOf(change) === change.after;
    const all = [...this.#putBack, ...withRenamesWhole(standing, stands).sort((a, b) => isNew(b) - isNew(a))];
    const isLiveRef = ({ kind, after }: Difference) => (kind === "branch" || kind === "tag") && after !== undefined;
    const liveRefs = standing.filter(isLiveRef).map(({ name }) => name);
    const record = owner && liveRefs.length > 0 ? await readRecord(owner) : undefined;
    const bases = record ? [record, ...record.results] : [];
    const snapshots = bases.filter(({ base, position }) => position && base !== position.head).map(({ base }) => base);
    const surroundings = {
      folder: replacedFolder(child, run),
      holdSnapshots: await refsContaining(
        inGitDir(repo.commonDir),
        liveRefs,
        await existing(repo, [...new Set(snapshots)]),
      ),
      checkedOut: record && (await branchOf(repo, record.registration)),
    };
    const wasPutBack = new Set(this.#putBack);
    const present = new Set(await existing(repo, standing.flatMap(objectOf)));
    const stateOf = (change: Difference): SharedChange["state"] => {
      if (wasPutBack.has(change)) return "put-back";
      if (!objectOf(change).every((id) => present.has(id))) return "lost";
      return stands(change) ? "stands" : "changed-again";
    };
    const changes: SharedChange[] = [];
    for (const change of all) changes.push(await describe(surroundings, change, stateOf(change)));
    await rm(sharedChangesPath(child, run), { force: true });
    return changes;
  }
}
