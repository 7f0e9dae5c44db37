import { CrewError } from "../contract/errors.ts";
import { LIMITS } from "../contract/limits.ts";
import { NO_USAGE, type Usage } from "../contract/results.ts";
import type { Activity, RunningTool } from "../contract/views.ts";
import type { Clock, Progress, ReadyWorktree, Repository } from "../engine/index.ts";
import { GO_ON, INTERRUPTED, mailText, wrapUpNotice } from "../text/child-notices.ts";
import { childInstructions } from "../text/child-rules.ts";
import { failureOf } from "../text/failures.ts";
import { noWholeReport, outOfTime } from "../text/refusals.ts";
import { Budget, wrapUpMinutes } from "./budget.ts";
import type { ChangeNotifier } from "./change-notifier.ts";
import { type Child, type CurrentRun, mayWrite, type Outcome } from "./child.ts";
import type { ChildEvent, ChildHooks, ChildHost, ChildSession, ChildSpec } from "./child-port.ts";
import { requireCount, requireText } from "./input.ts";
import type { NewsQueue } from "./news-queue.ts";
import { type RateLimits, RequestPacer } from "./rate-limits.ts";
import type { Ending, Mail } from "./records.ts";
import { endingOf, RunText } from "./result.ts";
import type { Roster } from "./roster.ts";
import type { PreparedEnvironment, RunEnvironment, Shell } from "./run-environment.ts";
import { SessionActivity } from "./session-activity.ts";
import type { TurnKeeper } from "./turns.ts";

/** What the parts of one crew share. */
export type CrewServices = {
  repository: Repository;
  sessionId: string;
  host: ChildHost;
  clock: Clock;
  roster: Roster;
  news: NewsQueue;
  changes: ChangeNotifier;
  rateLimits: RateLimits;
};

/** The limits of `crews.yml`, which hold over all runs. `onCost` is called whenever a run has spent more. */
type Limits = { turns: TurnKeeper; onCost(): void };

/** Where a run stands. Whether it holds a turn is for the `TurnKeeper` to say. */
type RunState =
  | { kind: "unstarted" | "preparing" }
  /** The `setup` command runs, outside the budget. */
  | { kind: "setting-up" }
  /** `question` was asked in the step in progress, and is put to the parent when that step ends. */
  | { kind: "working"; question?: string }
  | { kind: "asking"; question: string }
  /** The conversation is over. In `checking` the `check` command runs, and in `finishing` the work is saved. */
  | { kind: "checking" | "stopping" | "finishing"; outcome: Outcome };

const COMPLETED: Outcome = { status: "completed" };

/** Nobody decided against the messages of a lost run, so they wait for the child to be continued. */
const dropsMail = ({ error }: Outcome): boolean => error?.code !== "RUNTIME_LOST";

/** One run of a child, from the line for its first turn until its work is saved. */
export class Run implements CurrentRun {
  readonly number: number;
  usage: Usage = NO_USAGE;
  based?: Promise<void>;
  readonly #child: Child;
  readonly #environment: RunEnvironment;
  readonly #services: CrewServices;
  readonly #limits: Limits;
  readonly #sessionActivity: SessionActivity;
  readonly #pacer: RequestPacer;
  readonly #stop = new AbortController();
  /** Stops only the step in progress, for the wrap-up notice or a message that cannot wait. */
  #step = new AbortController();
  #state: RunState = { kind: "unstarted" };
  /** Set until the workplace is ready, which may be after the conversation has begun. */
  #preparation?: { progress?: Progress } = {};
  /** Resolves when a worktree that is made beside the conversation is ready, or has been taken back. */
  #worktreeMade?: Promise<unknown>;
  #budget?: Budget;
  #session?: ChildSession;
  /** What the crew itself has to tell the child with its next prompt. */
  #notes: string[] = [];
  readonly #written = new RunText();
  #requestsToGoOn = 0;
  #wrappedUp?: true;
  readonly #dropped: Mail[] = [];
  readonly #said = { messages: 0, questions: 0 };

  constructor(child: Child, environment: RunEnvironment, services: CrewServices, limits: Limits) {
    this.number = child.state.run;
    this.#child = child;
    this.#environment = environment;
    this.#services = services;
    this.#limits = limits;
    this.#sessionActivity = new SessionActivity(services.clock);
    this.#pacer = new RequestPacer(services.rateLimits, services.clock, () => this.#changed());
  }

  get workedMs(): number {
    return this.#budget?.workedMs ?? 0;
  }

  get tools(): RunningTool[] {
    return this.#sessionActivity.tools;
  }

  get stage(): CurrentRun["stage"] {
    const { kind } = this.#state;
    if (this.#outcome) return "over";
    return kind === "asking" || kind === "unstarted" ? kind : "under-way";
  }

  get activity(): Activity {
    const state = this.#state;
    if (state.kind === "asking") return { state: "asking", question: state.question };
    if (state.kind === "finishing" || state.kind === "stopping") return { state: "finishing" };
    if (!this.#hasTurn) return { state: "queued" };
    if (this.#preparation) return { state: "preparing", progress: this.#preparation.progress };
    return this.#pacer.activity ?? this.#sessionActivity.current;
  }

  get #outcome(): Outcome | undefined {
    return "outcome" in this.#state ? this.#state.outcome : undefined;
  }

  /** The question of the step in progress, if it asked one. */
  get #question(): string | undefined {
    return this.#state.kind === "working" ? this.#state.question : undefined;
  }

  get #hasTurn(): boolean {
    return this.#limits.turns.holds(this.#child.name);
  }

  resume(): void {
    this.#services.roster.change(this.#child, { question: null });
    this.#limits.turns.record({ kind: "join", child: this.#child.name, line: "answered" });
    this.#enter({ kind: "working" });
  }

  interrupt(): boolean {
    const isInStep = this.#state.kind === "working" && this.#hasTurn && this.#session !== undefined;
    if (isInStep) this.#step.abort(INTERRUPTED);
    return isInStep;
  }

  stop(outcome: Outcome): void {
    const { name } = this.#child;
    if (dropsMail(outcome)) this.#dropped.push(...this.#services.roster.takeMail(this.#child));
    this.#enter({ kind: "stopping", outcome });
    this.#stop.abort();
    // A child that is working keeps its turn until its step has really stopped.
    if (!this.#hasTurn) this.#limits.turns.record({ kind: "leave", child: name });
    this.#changed();
  }

  /** Does the whole run, and gives what the session must record of its end. Never rejects. */
  async execute(): Promise<Ending> {
    try {
      await this.#work().finally(() => this.#worktreeMade);
    } catch (error) {
      this.#fail(error);
    }
    this.#limits.turns.record({ kind: "leave", child: this.#child.name });
    this.#services.news.dropQuestions(this.#child.name);
    const ended = this.#outcome ?? COMPLETED;
    this.#state = { kind: "finishing", outcome: ended };
    this.#changed();
    await this.#session?.close();
    this.usage = this.#session?.usage() ?? this.usage;
    const outcome = { ...ended, wrappedUp: this.#wrappedUp };
    const saved = await this.#environment.save(outcome);
    const droppedFrom = (sender: Mail["from"]) =>
      this.#dropped.filter(({ from }) => from === sender).length || undefined;
    const dropped = { droppedMessages: droppedFrom(undefined), droppedUserMessages: droppedFrom("user") };
    const { usage, workedMs } = this;
    const finished = { ...outcome, text: this.#written.text, usage, workedMs, ...dropped };
    return endingOf(this.#child, finished, saved);
  }

  #fail(error: unknown): undefined {
    if (!this.#outcome) this.stop({ status: "failed", error: failureOf(error) });
  }

  async #work(): Promise<void> {
    this.#limits.turns.record({ kind: "join", child: this.#child.name, line: "unstarted" });
    const onProgress = (progress: Progress): void => {
      this.#preparation &&= { progress };
      this.#changed();
    };
    const options = { signal: this.#stop.signal, onProgress };
    this.based = this.#environment.takeBase?.(options);
    if (this.based) await this.based;
    const wasQueued = !this.#hasTurn;
    await this.#awaitTurn();
    this.#startBudget();
    this.#preparation = {};
    this.#enter({ kind: "preparing" });
    const prepared = await this.#environment.prepare({ ...options, wasQueued });
    const spec = this.#specOf(prepared);
    this.#worktreeMade = spec.pending?.ready;
    if (!spec.pending) this.#preparation = undefined;
    this.#stop.signal.throwIfAborted();
    this.#enter({ kind: "working" });
    const session = await this.#services.host.open(spec, this.#hooks(), this.#stop.signal);
    this.#session = session;
    this.#notes.unshift(...prepared.notes, ...(session.isBriefed() ? [] : [this.#child.definition.task]));
    this.#enter({ kind: "setting-up" });
    await this.#environment.beforeWork?.(this.#shell(session));
    this.#enter({ kind: "working" });
    await this.#converse(session);
    await this.#environment.afterWork?.(this.#shell(session));
  }

  #startBudget(): void {
    const minutes = this.#child.state.budgetMinutes;
    this.#budget = new Budget(minutes, this.#services.clock, {
      onWrapUp: () => {
        this.#notes.push(wrapUpNotice(wrapUpMinutes(minutes)));
        this.#wrappedUp = true;
        this.#step.abort();
      },
      onSpent: () =>
        this.stop({ status: "timed_out", error: { code: "EXECUTION_TIMEOUT", message: outOfTime(minutes) } }),
    });
  }

  #specOf({ cwd, worktree, pending, aroundCommand, checkpoints }: PreparedEnvironment): ChildSpec {
    const { name, definition, conversation, state } = this.#child;
    const briefing = {
      name,
      role: definition.role,
      budgetMinutes: state.budgetMinutes,
      owner: definition.workplace.kind === "target" ? definition.workplace.owner : undefined,
      writes: mayWrite(definition),
      from: definition.workplace.kind === "own" ? definition.workplace.from?.name : undefined,
      siblings: this.#services.roster.unfinished.map((child) => child.name).filter((other) => other !== name),
    };
    const about = (worktree: PreparedEnvironment["worktree"]) => ({
      worktree,
      instructions: childInstructions({ ...briefing, worktree }),
    });
    const onReady = (made: ReadyWorktree) => {
      this.#preparation = undefined;
      this.#changed();
      return about(made);
    };
    return {
      ...definition.profile,
      ...about(worktree),
      name,
      run: this.number,
      cwd,
      aroundCommand,
      checkpoints,
      conversation,
      pending: pending && { ...pending, ready: pending.ready.then(onReady, (error) => this.#fail(error)) },
    };
  }

  async #converse(session: ChildSession): Promise<void> {
    this.#stop.signal.throwIfAborted();
    while (!this.#outcome) {
      this.#step = new AbortController();
      const [notes, mail] = [this.#notes.splice(0), this.#services.roster.takeMail(this.#child)];
      const text = [...notes, ...mail.map(mailText)].join("\n\n");
      const end = await session.prompt(text, AbortSignal.any([this.#stop.signal, this.#step.signal]));
      this.#written.add(end);
      if (end.kind === "stopped" && end.unsent) this.#putBack(notes, mail);
      else if (end.kind === "stopped" && this.#step.signal.reason === INTERRUPTED) this.#notes.push(INTERRUPTED);
      this.#stop.signal.throwIfAborted();
      if (end.kind === "failed") throw new CrewError({ ...end.failure, reason: "prompt-failed" });
      if (end.kind === "cut" || end.kind === "empty") this.#askToGoOn(end.kind);

      if (this.#question !== undefined) await this.#awaitAnswer(this.#question);
      else if (end.kind !== "settled" || this.#child.mailbox.length > 0) await this.#offerTurn();
      else this.#enter({ kind: "checking", outcome: COMPLETED });
      this.#stop.signal.throwIfAborted();
    }
  }

  /** Takes back what a prompt held that was stopped before it had entered the conversation. */
  #putBack(notes: string[], mail: Mail[]): void {
    const { roster } = this.#services;
    const { name } = this.#child;
    this.#notes.unshift(...notes);
    if (this.#outcome && dropsMail(this.#outcome)) this.#dropped.push(...mail);
    else
      for (const each of [...mail, ...roster.takeMail(this.#child)]) roster.record({ kind: "mailed", name, ...each });
  }

  #askToGoOn(why: "cut" | "empty"): void {
    if (++this.#requestsToGoOn > LIMITS.requestsToGoOn) {
      const message = noWholeReport(why, LIMITS.requestsToGoOn);
      throw new CrewError({ code: "EXECUTION_FAILED", reason: "no-whole-report", message });
    }
    this.#notes.push(GO_ON[why]);
  }

  async #awaitAnswer(text: string): Promise<void> {
    const { roster, news, changes } = this.#services;
    const { name } = this.#child;
    roster.change(this.#child, { question: text });
    news.postQuestion({ name, run: this.number, text });
    this.#limits.turns.record({ kind: "leave", child: name });
    this.#enter({ kind: "asking", question: text });
    await changes.until(() => this.stage !== "asking");
    await this.#awaitTurn();
  }

  /** Between two steps, gives the turn to an answered child if one waits, and waits to get one back. */
  async #offerTurn(): Promise<void> {
    this.#limits.turns.record({ kind: "step", child: this.#child.name });
    if (!this.#hasTurn) await this.#awaitTurn();
  }

  async #awaitTurn(): Promise<void> {
    this.#changed();
    if (!this.#stop.signal.aborted) await this.#limits.turns.whenServed(this.#child.name);
    this.#changed();
    this.#stop.signal.throwIfAborted();
  }

  #hooks(): ChildHooks {
    const { name } = this.#child;
    return {
      atBoundary: async (goesOn) => {
        this.#environment.notesRead?.();
        // A message handed over here would keep the child from pausing for its question.
        if (this.#outcome || this.#question !== undefined) return [];
        if (goesOn || this.#child.mailbox.length > 0) await this.#offerTurn().catch(() => {});
        if (this.#outcome || this.#step.signal.aborted) return [];
        return this.#services.roster.takeMail(this.#child).map(mailText);
      },
      notify: (text, important) => {
        requireText("message", text, LIMITS.messageBytes);
        requireCount("messages", ++this.#said.messages, LIMITS.notificationsPerRun);
        const message = { name, run: this.number, text, important };
        this.#services.roster.record({ kind: "said", name, message });
        this.#services.news.postMessage(message, important);
        this.#changed();
      },
      ask: (text) => {
        requireText("question", text, LIMITS.messageBytes);
        requireCount("questions", ++this.#said.questions, LIMITS.questionsPerRun);
        this.#enter({ kind: "working", question: text });
      },
      onEvent: (event) => this.#observe(event),
      paceRequest: this.#pacer.request,
    };
  }

  #shell(session: ChildSession): Shell {
    return {
      endProcesses: () => session.endProcesses(),
      run: async (label, command) => {
        this.#stop.signal.throwIfAborted();
        this.#observe({ kind: "tool-started", id: label, name: label, summary: command });
        try {
          return await session.runCommand(command, this.#child.state.budgetMinutes * 60, this.#stop.signal);
        } finally {
          this.#observe({ kind: "tool-ended", id: label });
        }
      },
    };
  }

  #observe(event: ChildEvent): void {
    this.#sessionActivity.observe(event);
    if (event.kind === "usage-changed") {
      this.usage = this.#session?.usage() ?? this.usage;
      this.#limits.onCost();
    }
    this.#changed();
  }

  /** Moves to a state, unless the conversation is over: whatever ends it first decides the outcome. */
  #enter(state: RunState): void {
    if (!this.#outcome) this.#state = state;
    this.#changed();
  }

  #changed(): void {
    const isHeldUp = !this.#hasTurn || this.#sessionActivity.awaitsApproval || this.#pacer.activity !== undefined;
    this.#budget?.count(this.#state.kind === "working" && !this.#preparation && !isHeldUp);
    this.#services.changes.announce();
  }
}
