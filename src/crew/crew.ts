import type { CrewSettings } from "../agents/crew-settings.ts";
import { CrewError } from "../contract/errors.ts";
import { LIMITS } from "../contract/limits.ts";
import {
  type Cancelled,
  type Canceller,
  type News,
  NO_USAGE,
  type Pending,
  type Report,
  type Sent,
  type Task,
  type Told,
} from "../contract/results.ts";
import type { ChildView, Rewind, StepView } from "../contract/views.ts";
import {
  type Clock,
  listPaths,
  type OperationOptions,
  type Repository,
  type Worktree,
  type WorktreeEvent,
} from "../engine/index.ts";
import { newsText } from "../text/report.ts";
import { snapshotInUse } from "../text/shared-state.ts";
import { userTold } from "../text/user-actions.ts";
import { Admission, type ResolvedAgent } from "./admission.ts";
import { ChangeNotifier } from "./change-notifier.ts";
import { requireOwner } from "./child.ts";
import type { ChildHost, Conversation } from "./child-port.ts";
import { invalid, requireBudget, requireText } from "./input.ts";
import { NewsQueue } from "./news-queue.ts";
import type { CrewRecord, History, Mail } from "./records.ts";
import { refreshIdle } from "./refresh.ts";
import { restore } from "./restore.ts";
import { writeResult } from "./result.ts";
import { listSteps, rewindChild } from "./rewind.ts";
import { Roster } from "./roster.ts";
import type { CrewServices } from "./run.ts";
import { Runs } from "./runs.ts";
import { Verification } from "./verify.ts";
import { type WaitRequest, Waits } from "./waits.ts";

type CrewOptions = {
  /** The crew closes it at its shutdown. */
  repository: Repository;
  sessionId: string;
  host: ChildHost;
  clock: Clock;
  /** Called before the first run. While it throws, no run starts, and the rest of the crew works. */
  settings(): CrewSettings;
  /** Stores a record in the parent session. */
  journal(record: CrewRecord): void;
};

type Instruction = { name: string; message: string; budgetMinutes?: number; refresh?: boolean; interrupt?: boolean };

/** The children of one parent session. */
export class Crew {
  readonly repository: Repository;
  readonly sessionId: string;
  readonly #roster: Roster;
  readonly #changes: ChangeNotifier;
  readonly #news = new NewsQueue(({ name, run }) => {
    const child = this.#roster.find(name);
    return child?.state.run === run ? this.repository.checkout.statusOf(child.worktree).forecast : undefined;
  });
  readonly #waits: Waits;
  readonly #runs: Runs;
  readonly #closing = new AbortController();
  /** Admissions, removals and the like, which a shutdown waits for. */
  readonly #tracked = new Set<Promise<unknown>>();
  readonly #services: CrewServices;
  readonly #admission: Admission;

  constructor({ repository, sessionId, host, clock, settings, journal }: CrewOptions) {
    this.repository = repository;
    this.sessionId = sessionId;
    this.#roster = new Roster(repository.checkout, journal);
    this.#changes = new ChangeNotifier(clock);
    this.#waits = new Waits(this.#roster, this.#news, this.#changes);
    this.#services = {
      repository,
      sessionId,
      host,
      clock,
      roster: this.#roster,
      news: this.#news,
      changes: this.#changes,
      rateLimits: new Map(),
    };
    this.#runs = new Runs(this.#services, settings);
    this.#admission = new Admission(this.#services, this.#runs);
    repository.subscribe((event) => {
      if (event?.kind === "saved") this.#noteSaved(event);
      this.#changes.announce();
    });
  }

  children(): ChildView[] {
    return this.#roster.views();
  }

  /** The worktrees that this session has made, whether they still exist or not. */
  worktrees(): Worktree[] {
    return this.#roster.worktrees.filter(({ state }) => state !== "none");
  }

  get totalCost(): number {
    return this.#runs.totalCost;
  }

  subscribe(listener: () => void): () => void {
    return this.#changes.subscribe(listener);
  }

  /** Gives a child's own worktree, and throws if it was given none. */
  worktreeOf(name: string): Worktree {
    const child = this.#roster.get(name);
    requireOwner(child);
    return child.worktree;
  }

  /** Lets go of the snapshot that is kept for a child in the shared folder. Gives its commit, if there was one. */
  async dropSnapshot(name: string): Promise<string | undefined> {
    const child = this.#roster.find(name);
    if (child?.definition.workplace.kind !== "shared") return undefined;
    if (child.run) throw new CrewError({ code: "WORKSPACE_BUSY", reason: "at-work", message: snapshotInUse(name) });
    const { checkout } = this.repository;
    // Outside a repository there is none.
    if (!(await checkout.keptSnapshot(child.worktree).catch(() => undefined))) return undefined;
    return this.operate(child.worktree, () => checkout.dropSnapshot(child.worktree));
  }

  conversationOf(name: string): Conversation {
    return this.#roster.get(name).conversation;
  }

  /** Admits every task or none, and returns the children's names. `resolveAgent` throws for an agent that cannot start. */
  spawn(tasks: Task[], resolveAgent: (task: Task) => ResolvedAgent, options: OperationOptions = {}): Promise<string[]> {
    const signal = AbortSignal.any([this.#closing.signal, ...(options.signal ? [options.signal] : [])]);
    return this.#track(this.#admission.admit(tasks, resolveAgent, { ...options, signal }));
  }

  wait(request: WaitRequest, signal?: AbortSignal): Promise<Report> {
    return this.#waits.wait(request, signal);
  }

  pending(): Pending[] {
    return this.#roster.pending();
  }

  /** Ends every wait. The children keep running. */
  steer(): void {
    this.#waits.steer();
  }

  get news(): NewsQueue["state"] {
    return this.#news.state;
  }

  /** Whether a result of this child has yet to reach the parent. */
  hasUndeliveredResult(name: string): boolean {
    return this.#news.has("result", (each) => each === name);
  }

  /** The next batch for a parent that is not waiting. */
  takeNews(): News {
    return this.#news.take({ results: [], questions: [], messages: [], pending: this.pending() }, newsText);
  }

  /** Resolves when there is news that wakes the parent, or when every child has ended or waits for an answer. */
  async untilNewsOrStandstill(): Promise<void> {
    await this.#changes.until(
      () => this.news === "waking" || this.#roster.unfinished.every(({ run }) => run?.stage === "asking"),
    );
  }

  /** Sends the parent's message, which answers the child's question if it has one. */
  send(instruction: Instruction): Sent {
    const { name, run, delivery } = this.#post(instruction);
    return { name, run, delivery };
  }

  /** Sends the user's message, and tells the parent of it. A child that asked the parent stays paused. */
  tell(name: string, message: string, interrupt = false): Told {
    const told = this.#post({ name, message, interrupt }, "user");
    this.userDid(name, userTold(told, message));
    return told;
  }

  #post({ name, message, budgetMinutes, refresh, interrupt }: Instruction, from?: Mail["from"]): Told {
    const child = this.#roster.get(name);
    requireText("message", message, LIMITS.messageBytes);
    requireBudget(budgetMinutes);
    const { run, definition } = child;
    if (refresh && definition.workplace.kind !== "own") {
      throw invalid("refresh", `${name} has no worktree of its own to refresh. Send the message without refresh.`);
    }
    if (refresh && run) {
      const message = `${name} has not finished, so its worktree cannot be refreshed. Wait for its result first.`;
      throw new CrewError({ code: "WORKSPACE_BUSY", reason: "refresh-while-running", message });
    }
    this.#runs.requireOpen();

    const asks = run ? run.stage === "asking" : child.state.question !== null;
    if (asks && from) {
      this.#roster.record({ kind: "mailed", name, text: message, from });
      return { name, run: child.state.run, delivery: "queued", awaitsAnswer: true };
    }
    const lease = run ? undefined : this.#runs.lease(child.worktree, definition);
    const stage = run?.stage ?? "over";
    if (budgetMinutes !== undefined && (stage === "over" || stage === "unstarted")) {
      this.#roster.change(child, { budgetMinutes });
    }
    this.#roster.record({ kind: "mailed", name, text: message, from });
    if (!run) this.#runs.startNext(child, lease, { refresh });
    else if (asks) run.resume();
    else if (interrupt && run.interrupt()) return { name, run: run.number, delivery: "queued", interrupted: true };

    if (asks) return { name, run: child.state.run, delivery: "answered" };
    if (!run) return { name, run: child.state.run, delivery: "started" };
    return { name, run: run.number + (stage === "over" ? 1 : 0), delivery: "queued" };
  }

  /** Moves an idle worker onto the checkout without a run, if that merges cleanly. */
  refresh(name: string): ReturnType<typeof refreshIdle> {
    return this.operate(this.worktreeOf(name), () => refreshIdle(this.#roster.get(name), this.#roster));
  }

  /** Resolves once a child's run has its base, or has failed to get it. */
  async untilBased(name: string): Promise<void> {
    await Promise.allSettled([this.#roster.find(name)?.run?.based]);
  }

  async cancel(name: string, cancelledBy: Canceller): Promise<Cancelled> {
    const child = this.#roster.get(name);
    const { run } = child;
    const wasChecking = run?.stage === "over" && run.activity.state === "running";
    run?.stop({ status: "cancelled", cancelledBy });
    const ended = await this.#changes.until(() => (run && child.run === run ? undefined : child.latest), {
      ms: LIMITS.cancelWaitMs,
    });
    const checkStopped = wasChecking && ended?.artifacts?.check?.exitCode === null;
    return {
      name,
      run: ended?.run ?? child.state.run,
      status: ended?.status ?? "stopping",
      ...(checkStopped && { checkStopped }),
    };
  }

  cancelAll(cancelledBy: Canceller): Promise<Cancelled[]> {
    return Promise.all(this.#roster.unfinished.map(({ name }) => this.cancel(name, cancelledBy)));
  }

  steps(name: string): Promise<StepView[]> {
    return listSteps(this.#roster.get(name));
  }

  /** Stops a worker, and puts its worktree and its conversation back to just after the step with this number. */
  async rewind(name: string, step: string): Promise<Rewind> {
    const child = this.#roster.get(name);
    return this.operate(child.worktree, () => rewindChild(child, step, this.#services));
  }

  /** Runs an apply, undo or removal on a worktree of any session. A shutdown waits for it, and the forecasts follow it. */
  async operate<T>(worktree: Worktree, work: () => Promise<T>): Promise<T> {
    if (worktree.own) this.#runs.requireOwnSession();
    return this.#track(work()).finally(() => void this.refreshForecasts({ missingOnly: true }));
  }

  /** The `verify` for an apply of these worktrees. A shutdown stops it. Throws if none of their agents has a check. */
  verification(worktrees: Worktree[], signal?: AbortSignal): Verification {
    return new Verification(
      this.#services,
      worktrees,
      AbortSignal.any([this.#closing.signal, ...(signal ? [signal] : [])]),
    );
  }

  /** Tells the parent what the user did to a child of any session. `deed` completes "The user ...". */
  userDid(name: string, deed: string): void {
    this.#roster.userDid(name, deed);
  }

  /** Records the result that the engine made of edits by hand in an idle worktree. It keeps the last run's status. */
  #noteSaved({ worktree, run, result: captured }: Extract<WorktreeEvent, { kind: "saved" }>): void {
    const child = this.#roster.find(worktree.name);
    if (child?.worktree !== worktree || this.#runs.otherProcess !== undefined) return;
    const artifacts = { ...captured, sourceChanges: listPaths([]) };
    const text = "The worktree changed after the last run, and was saved as this result.";
    const { status = "completed", error, cancelledBy } = child.latest ?? {};
    const result = writeResult(child, run, text, { status, error, cancelledBy, usage: NO_USAGE, artifacts });
    this.#roster.record({ kind: "amended", name: child.name, result });
  }

  /** Works out again whether each ended worker's result is applied, and whether it would conflict. Never rejects. */
  refreshForecasts({ missingOnly = false } = {}): Promise<void> {
    const idle = this.#roster.worktrees.filter(({ name }) => !this.#roster.get(name).run);
    return this.#track(this.repository.checkout.refreshStatus(idle, { missingOnly, signal: this.#closing.signal }));
  }

  /** Makes the forecasts for worktrees of other sessions, each against the checkout alone. */
  async forecastOthers(
    worktrees: Worktree[],
    { missingOnly = false, signal = this.#closing.signal }: { missingOnly?: boolean; signal?: AbortSignal } = {},
  ): Promise<void> {
    const { checkout } = this.repository;
    for (const worktree of worktrees) {
      if (signal.aborted || this.#closing.signal.aborted) return;
      if (!worktree.recordedWork || (missingOnly && checkout.statusOf(worktree).forecast)) continue;
      await this.#track(checkout.forecast(worktree)).catch(() => {});
    }
  }

  /** Brings back a reopened session's children. Returns warnings for the user. None of its news wakes the parent. */
  restore(history: History): Promise<string[]> {
    return restore(history, this.#services, this.#runs);
  }

  /** Stops every run, saves its work and records it as lost. */
  async shutdown(): Promise<void> {
    this.#closing.abort();
    this.#runs.close();
    await this.#changes.until(() => this.#roster.unfinished.length === 0);
    await Promise.allSettled(this.#tracked);
    await this.repository.close();
  }

  #track<T>(work: Promise<T>): Promise<T> {
    this.#tracked.add(work);
    return work.finally(() => this.#tracked.delete(work));
  }
}
