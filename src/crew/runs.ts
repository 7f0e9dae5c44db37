import type { CrewSettings } from "../agents/crew-settings.ts";
import { CrewError, type Failure } from "../contract/errors.ts";
import type { LeasedWorktree, Worktree } from "../engine/index.ts";
import { failureOf } from "../text/failures.ts";
import { costReached, openElsewhere, runLost } from "../text/refusals.ts";
import { type Child, mayWrite, type Outcome, requireWorktree } from "./child.ts";
import { OwnWorktree, type Start } from "./own-worktree.ts";
import type { ChildDefinition, Ending } from "./records.ts";
import { endingOf } from "./result.ts";
import { type CrewServices, Run } from "./run.ts";
import type { RunEnvironment, Saved } from "./run-environment.ts";
import { SharedFolder } from "./shared-folder.ts";
import { TargetWorktree } from "./target-worktree.ts";
import { TurnKeeper } from "./turns.ts";

const CLOSING: Failure = { code: "RUNTIME_LOST", message: "This session is closing. Try again once it is reopened." };

function lost({ state }: Child): Outcome {
  return { status: "failed", error: { code: "RUNTIME_LOST", message: runLost(state.question) } };
}

function withKeptMessages({ mailbox }: Child, ending: Ending): Ending {
  return {
    ...ending,
    result: { ...ending.result, keptMessages: mailbox.filter(({ from }) => !from).length || undefined },
  };
}

/** Starts runs, and turns each one's end into a record and news. */
export class Runs {
  /** The id of a process that had the session open first. */
  otherProcess?: number;
  readonly #services: CrewServices;
  readonly #settings: () => CrewSettings;
  #limits?: { turns: TurnKeeper; maxCost?: number };
  #closed = false;

  constructor(services: CrewServices, settings: () => CrewSettings) {
    this.#services = services;
    this.#settings = settings;
  }

  get totalCost(): number {
    return this.#services.roster.all.reduce((sum, child) => sum + child.cost, 0);
  }

  /** Throws if another process has the session open, since two must never write one conversation or one worktree. */
  requireOwnSession(): void {
    if (this.otherProcess === undefined) return;
    throw new CrewError({
      code: "WORKSPACE_BUSY",
      reason: "open-elsewhere",
      message: openElsewhere(this.otherProcess),
    });
  }

  /** Throws if no run may start. */
  requireOpen(): void {
    this.requireOwnSession();
    this.#readLimits();
    const failure = this.#closed ? CLOSING : this.#costFailure();
    if (failure) throw new CrewError({ ...failure, reason: "no-new-runs" });
  }

  /**
   * Takes the lease that a run holds from its admission until its session has closed. The shared folder needs none.
   * Throws unless the worktree exists, or is the child's own and yet to be made.
   */
  lease(worktree: Worktree, definition: ChildDefinition): LeasedWorktree | undefined {
    const { workplace } = definition;
    if (workplace.kind === "shared") return undefined;
    const { roster } = this.#services;
    const owner =
      workplace.kind === "target" ? roster.get(workplace.owner, "WORKSPACE_UNAVAILABLE") : roster.find(worktree.name);
    const use = workplace.kind === "own" || mayWrite(definition) ? "alone" : "shared";
    // The lease comes first, so that a worktree that is still being made is reported as busy.
    const lease = (owner?.worktree ?? worktree).lease({ use, user: worktree.name });
    try {
      if (owner && (workplace.kind === "target" || worktree.state !== "none")) requireWorktree(owner);
      return lease;
    } catch (error) {
      lease.release();
      throw error;
    }
  }

  /** Starts the child's current run, and releases the lease when it ends. */
  start(child: Child, lease: LeasedWorktree | undefined, start: Start): void {
    const limits = { turns: this.#readLimits().turns, onCost: () => this.#enforceMaxCost() };
    const run = new Run(child, this.#environmentOf(child, lease, start), this.#services, limits);
    child.run = run;
    void run.execute().then((ending) => {
      child.run = undefined;
      this.#conclude(child, this.#closed ? withKeptMessages(child, ending) : ending);
      // A message that came too late for this run starts the next, which takes the lease over.
      if (child.mailbox.length > 0 && !this.#closed) this.startNext(child, lease, {});
      else lease?.release();
    });
  }

  startNext(child: Child, lease: LeasedWorktree | undefined, start: Start): void {
    this.#services.roster.change(child, { run: child.nextRun, question: null });
    this.start(child, lease, start);
  }

  /** Saves what a run left when its process ended under it, and gives it a result. */
  async concludeLost(child: Child): Promise<void> {
    const saved = await this.#saveLost(child).catch((error) => ({ failure: failureOf(error) }));
    const recorded = this.#services.host.recordedRun(child.conversation, child.state.run);
    const ending = endingOf(child, { ...lost(child), ...recorded, workedMs: 0 }, saved);
    this.#conclude(child, withKeptMessages(child, ending));
  }

  async #saveLost(child: Child): Promise<Saved> {
    const { workplace } = child.definition;
    if (workplace.kind === "shared") return this.#environmentOf(child, undefined, {}).save(lost(child));
    const { worktree } = workplace.kind === "target" ? this.#services.roster.get(workplace.owner) : child;
    if (worktree.state !== "ready") return {};
    return worktree.withLease((lease) => this.#environmentOf(child, lease, {}).save(lost(child)));
  }

  close(): void {
    this.#closed = true;
    for (const child of this.#services.roster.unfinished) child.run?.stop(lost(child));
  }

  #conclude(child: Child, ending: Ending): void {
    const { roster, news, changes } = this.#services;
    const { cancelledBy, error } = ending.result;
    const wasLost = error?.code === "RUNTIME_LOST";
    // The question of a lost run stays open, for the parent to answer once the session is reopened.
    if (child.state.question !== null && !wasLost) roster.change(child, { question: null });
    roster.record({ kind: "ended", name: child.name, ...ending });
    news.postResult(ending.result, cancelledBy !== "parent" && !wasLost && !child.stopsForRewind);
    changes.announce();
  }

  #environmentOf(child: Child, lease: LeasedWorktree | undefined, start: Start): RunEnvironment {
    const { roster, repository } = this.#services;
    const { workplace } = child.definition;
    if (workplace.kind === "shared" || !lease) return new SharedFolder(child, repository);
    const services = { roster, lease, checkout: repository.checkout };
    if (workplace.kind === "target") return new TargetWorktree(child, roster.get(workplace.owner), services);
    const source = workplace.from && this.#sourceOf(child, workplace.from.name);
    return new OwnWorktree(child, workplace, { ...services, source }, start);
  }

  /** A source whose record is damaged is not on the roster, but its results are still on disk. */
  #sourceOf({ worktree }: Child, name: string): Worktree {
    const { roster, repository, sessionId } = this.#services;
    return roster.find(name)?.worktree ?? repository.worktree({ sessionId, name }, repository.projectOf(worktree));
  }

  #readLimits(): { turns: TurnKeeper; maxCost?: number } {
    if (this.#limits) return this.#limits;
    const { concurrency, maxCost } = this.#settings();
    this.#limits = { turns: new TurnKeeper(concurrency), maxCost };
    return this.#limits;
  }

  #costFailure(): Failure | undefined {
    const maxCost = this.#limits?.maxCost;
    if (maxCost === undefined || this.totalCost < maxCost) return undefined;
    return { code: "LIMIT_EXCEEDED", message: costReached(this.totalCost, maxCost) };
  }

  #enforceMaxCost(): void {
    const error = this.#costFailure();
    if (error) for (const { run } of this.#services.roster.unfinished) run?.stop({ status: "failed", error });
  }
}
