import { randomUUID } from "node:crypto";
import type { CrewSettings } from "../agents/crew-settings.ts";
import { CrewError } from "../contract/errors.ts";
import { LIMITS } from "../contract/limits.ts";
import { listPaths } from "../contract/paths.ts";
import type { Cancelled, Canceller, News, Pending, Report, Sent, Task } from "../contract/results.ts";
import { NO_USAGE } from "../contract/results.ts";
import type { ChildView } from "../contract/views.ts";
import { coolDown } from "../engine/repository.ts";
import type { EvidenceByRun } from "../engine/results/evidence.ts";
import type { Place, SessionPlace } from "../engine/storage.ts";
import { type Clock, systemClock } from "../engine/system/clock.ts";
import type { Effort } from "../engine/system/effort.ts";
import { processWide } from "../engine/system/process-wide.ts";
import { captureChanges } from "../engine/worktree/work/capture.ts";
import { newsText } from "../text/report.ts";
import { userActionText, userRemoved } from "../text/user-actions.ts";
import { type Hire, requireOwner } from "./admission.ts";
import { Changes } from "./changes.ts";
import { type Child, claimsOf } from "./child.ts";
import type { ChildHost, Conversation } from "./child-port.ts";
import type { Claim } from "./claims.ts";
import { invalid, requireBudget, requireText } from "./input.ts";
import { NewsQueue } from "./news-queue.ts";
import type { CrewRecord, History } from "./records.ts";
import { type Parts, Recruiter } from "./recruiter.ts";
import { readWorktreeState, restore } from "./restore.ts";
import { writeResult } from "./result.ts";
import { Roster } from "./roster.ts";
import { Runs } from "./runs.ts";
import { SessionFolders } from "./session-folders.ts";
import { type WaitRequest, Waits } from "./waits.ts";
import { awaitsApply, noteConflict, updateForecast } from "./work-state.ts";

type CrewOptions = {
  session: SessionPlace;
  host: ChildHost;
  clock?: Clock;
  /** Called before the first run. While it throws, no run starts, and the rest of the crew works. */
  settings(): CrewSettings;
  /** Stores a record in the parent session. */
  journal(record: CrewRecord): void;
};

type Instruction = { name: string; message: string; budgetMinutes?: number; refresh?: boolean };

/** The children of one parent session. */
export class Crew {
  readonly session: SessionPlace;
  readonly #roster: Roster;
  readonly #changes: Changes;
  readonly #news = new NewsQueue();
  readonly #waits: Waits;
  readonly #runs: Runs;
  readonly #closing = new AbortController();
  /** Admissions, removals and the like, which a shutdown waits for. */
  readonly #chores = new Set<Promise<unknown>>();
  readonly #parts: Parts;
  readonly #recruiter: Recruiter;
  readonly #journal: CrewOptions["journal"];
  /** The children whose worktree the parent is removing. Any other removal is the user's. */
  readonly #removalsByParent = new Set<string>();
  #forecasting = Promise.resolve();
  /** Applied workers whose changes may have gone from the checkout. */
  readonly #inDoubt = new Set<Child>();

  constructor({ session, host, clock = processWide("clock", () => systemClock), settings, journal }: CrewOptions) {
    this.session = session;
    this.#journal = journal;
    this.#roster = new Roster(journal);
    this.#changes = new Changes(clock);
    this.#waits = new Waits(this.#roster, this.#news, this.#changes);
    this.#runs = new Runs({ host, clock, roster: this.#roster, news: this.#news, changes: this.#changes }, settings);
    this.#parts = { session, host, roster: this.#roster, runs: this.#runs, folders: new SessionFolders() };
    this.#recruiter = new Recruiter(this.#parts);
  }

  children(): ChildView[] {
    return this.#roster.all.map((child) => child.view());
  }

  /** The children that have or had a worktree of their own. */
  workers(): Pick<Child, "place" | "worktree">[] {
    return this.#roster.all.filter((child) => child.worktree !== "none");
  }

  get totalCost(): number {
    return this.#runs.totalCost;
  }

  subscribe(listener: () => void): () => void {
    return this.#changes.subscribe(listener);
  }

  placeOf(name: string): Place {
    return this.#roster.get(name).place;
  }

  conversationOf(name: string): Conversation {
    return this.#roster.get(name).conversation;
  }

  /** Admits every task or none, and returns the children's names. `hire` throws for an agent that cannot start. */
  spawn(tasks: Task[], hire: (task: Task) => Hire, effort: Effort = {}): Promise<string[]> {
    const signal = AbortSignal.any([this.#closing.signal, ...(effort.signal ? [effort.signal] : [])]);
    return this.#chore(this.#recruiter.admit(tasks, hire, { ...effort, signal }));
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

  send({ name, message, budgetMinutes, refresh }: Instruction): Sent {
    const child = this.#roster.get(name);
    requireText("message", message, LIMITS.messageBytes);
    requireBudget(budgetMinutes);
    const { run, charter } = child;
    if (refresh && charter.workplace.kind !== "own") {
      throw invalid("refresh", `${name} has no worktree of its own to refresh. Send the message without refresh.`);
    }
    if (refresh && run) {
      const message = `${name} has not finished, so its worktree cannot be refreshed. Wait for its result first.`;
      throw new CrewError({ code: "WORKSPACE_BUSY", reason: "refresh-while-running", message });
    }
    this.#runs.requireOpen();

    const claims = run ? [] : claimsOf(name, charter);
    // A worker that ended before its worktree was made gets one now.
    const needed = claims.map(({ owner }) => owner).filter((owner) => owner !== name || child.worktree !== "none");
    this.#runs.claim(claims, needed);
    const stage = run?.stage ?? "over";
    const answers = stage === "asking" || (!run && child.facts.question !== null);
    if (budgetMinutes !== undefined && (stage === "over" || stage === "unstarted")) {
      this.#roster.change(child, { budgetMinutes });
    }
    this.#roster.record({ kind: "mailed", name, text: message });
    if (!run) this.#runs.startNext(child, claims, { refresh });
    else if (answers) run.resume();

    if (answers) return { name, run: child.facts.run, delivery: "answered" };
    if (!run) return { name, run: child.facts.run, delivery: "started" };
    return { name, run: run.number + (stage === "over" ? 1 : 0), delivery: "queued" };
  }

  /** Resolves once a child's run has its base, or has failed to get it. */
  async untilBased(name: string): Promise<void> {
    await Promise.allSettled([this.#roster.find(name)?.run?.based]);
  }

  async cancel(name: string, cancelledBy: Canceller): Promise<Cancelled> {
    const child = this.#roster.get(name);
    const { run } = child;
    run?.stop({ status: "cancelled", cancelledBy });
    const ended = await this.#changes.until(() => (run && child.run === run ? undefined : child.latest), {
      ms: LIMITS.cancelWaitMs,
    });
    return { name, run: ended?.run ?? child.facts.run, status: ended?.status ?? "stopping" };
  }

  cancelAll(cancelledBy: Canceller): Promise<Cancelled[]> {
    return Promise.all(this.#roster.unfinished.map(({ name }) => this.cancel(name, cancelledBy)));
  }

  /** Holds a worker's worktree, even one that is gone, while `work` runs. Then reads what became of it. */
  async withWorktree<T>(name: string, use: Claim["use"], work: (place: Place) => Promise<T>): Promise<T> {
    const child = this.#roster.get(name);
    requireOwner(child);
    this.#runs.requireOwnSession();
    const claims = [{ owner: name, use }];
    this.#runs.claims.take(claims);
    try {
      return await this.#chore(work(child.place));
    } finally {
      const before = { work: child.work, worktree: child.worktree };
      await readWorktreeState(child);
      this.#runs.claims.release(claims);
      const moved = before.worktree !== child.worktree;
      if (moved && child.worktree === "removed" && !this.#removalsByParent.has(name)) {
        this.userDid(name, userRemoved(name, child.work));
      }
      if (before.work !== child.work || (moved && awaitsApply(child))) this.refreshForecasts();
      else if (moved) this.#dropFromForecasts(child);
    }
  }

  /** Runs a removal that the parent asked for, and so need not be told of. */
  async removeForParent<T>(name: string, remove: () => Promise<T>): Promise<T> {
    this.#removalsByParent.add(name);
    return remove().finally(() => this.#removalsByParent.delete(name));
  }

  /** Tells the parent what the user did to a child of any session. `deed` completes "The user ...". */
  userDid(name: string, deed: string): void {
    this.#journal({ kind: "acted", name, id: randomUUID(), text: userActionText(deed) });
  }

  /** Saves what has changed in a worker's worktree as its next result, unless a child is at work in it. */
  async saveChanges(name: string): Promise<{ run: number } | undefined> {
    const child = this.#roster.get(name);
    if (child.worktree !== "ready" || this.#runs.otherProcess !== undefined || this.#runs.claims.isHeld(name))
      return undefined;
    return this.withWorktree(name, "alone", async (place) => {
      const captured = await captureChanges(place, child.facts.run);
      if (!captured) return undefined;
      const { run, ...rest } = captured;
      const artifacts = { ...rest, sourceChanges: listPaths([]) };
      const text = "The worktree changed after the last run, and was saved as this result.";
      const { status = "completed", error, cancelledBy } = child.latest ?? {};
      const result = writeResult(child, run, text, { status, error, cancelledBy, usage: NO_USAGE, artifacts });
      this.#roster.record({ kind: "amended", name, result });
      this.refreshForecasts();
      return { run };
    });
  }

  /** For when the checkout has changed. The views follow in the background. `appliedToo`: it may have lost changes. */
  refreshForecasts({ appliedToo = false } = {}): void {
    if (appliedToo) for (const child of this.#roster.all) if (child.work === "applied") this.#inDoubt.add(child);
    this.#roster.checkoutChangedAt = performance.now();
    for (const child of this.#roster.all) child.forecast = undefined;
    this.#changes.announce();
    // One round after the other, so that a forecast for an older checkout never has the last word.
    const round: Promise<void> = this.#chore(
      this.#forecasting.then(() => this.#forecastAll(() => this.#forecasting === round)),
    );
    this.#forecasting = round;
  }

  /** A removal leaves the checkout as it is, so all else in the forecasts still holds. */
  #dropFromForecasts(removed: Child): void {
    const drop = (): void => {
      removed.forecast = undefined;
      for (const child of this.#roster.all) noteConflict(child, removed.name, false);
      this.#changes.announce();
    };
    drop();
    // A round that is under way may name it again.
    void this.#forecasting.then(drop);
  }

  async #forecastAll(isLatest: () => boolean): Promise<void> {
    const since = performance.now();
    for (const child of this.#roster.all) {
      if (this.#closing.signal.aborted || !isLatest()) return;
      const inDoubt = this.#inDoubt.delete(child) && child.worktree === "ready";
      if (child.run || !(inDoubt || awaitsApply(child))) continue;
      await updateForecast(child, this.#roster, since);
      this.#changes.announce();
    }
  }

  /** What this session knows of a worker's runs, checks and reviews. */
  evidenceOf(name: string): EvidenceByRun {
    return this.#roster.get(name).evidence.byRun;
  }

  /** Brings back a reopened session's children. Returns warnings for the user. None of its news wakes the parent. */
  restore(history: History): Promise<string[]> {
    return restore(history, this.#parts, this.#news);
  }

  /** Stops every run, saves its work and records it as lost. */
  async shutdown(): Promise<void> {
    this.#closing.abort();
    this.#runs.close();
    await this.#changes.until(() => this.#roster.unfinished.length === 0);
    await Promise.allSettled(this.#chores);
    await coolDown();
    await this.#parts.folders.release();
  }

  #chore<T>(chore: Promise<T>): Promise<T> {
    this.#chores.add(chore);
    return chore.finally(() => this.#chores.delete(chore));
  }
}
