import { CrewError } from "../contract/errors.ts";
import { LIMITS } from "../contract/limits.ts";
import { NO_USAGE, type Usage } from "../contract/results.ts";
import type { Activity, RunningTool } from "../contract/views.ts";
import type { Clock, Progress } from "../engine/index.ts";
import { GO_ON, wrapUpNotice } from "../text/child-notices.ts";
import { childInstructions } from "../text/child-rules.ts";
import { failureOf } from "../text/failures.ts";
import { noWholeReport, outOfTime } from "../text/refusals.ts";
import { Budget, wrapUpMinutes } from "./budget.ts";
import type { ChangeNotifier } from "./change-notifier.ts";
import type { Child } from "./child.ts";
import type { ChildEvent, ChildHooks, ChildHost, ChildSession } from "./child-port.ts";
import { requireCount, requireText } from "./input.ts";
import type { NewsQueue } from "./news-queue.ts";
import type { Ending } from "./records.ts";
import { endingOf, type Outcome } from "./result.ts";
import type { Roster } from "./roster.ts";
import type { PreparedEnvironment, RunEnvironment, Shell } from "./run-environment.ts";
import { RunText } from "./run-text.ts";
import { SessionActivity } from "./session-activity.ts";
import type { TurnKeeper } from "./turn-keeper.ts";

export type RunServices = {
  host: ChildHost;
  clock: Clock;
  turns: TurnKeeper;
  roster: Roster;
  news: NewsQueue;
  changes: ChangeNotifier;
  onCost(): void;
};

type Phase = "unstarted" | "preparing" | "working" | "command" | "finishing";

/** One run of a child, from the line for its first turn until its work is saved. */
export class Run {
  readonly number: number;
  usage: Usage = NO_USAGE;
  /** Settles once the run has read what it needs of the checkout. */
  based?: Promise<void>;
  readonly #child: Child;
  readonly #environment: RunEnvironment;
  readonly #services: RunServices;
  readonly #sessionActivity: SessionActivity;
  readonly #stop = new AbortController();
  /** Stops only the step in progress, for the wrap-up notice. */
  #step = new AbortController();
  #phase: Phase = "unstarted";
  #progress?: Progress;
  #budget?: Budget;
  #session?: ChildSession;
  /** Set once, by whatever ends the conversation first. */
  #outcome?: Outcome;
  /** What the crew itself has to tell the child with its next prompt. */
  #notes: string[] = [];
  /** A question whose step has not ended yet. */
  #question?: string;
  readonly #written = new RunText();
  #requestsToGoOn = 0;
  #wrappedUp?: true;
  #dropped = 0;
  readonly #said = { messages: 0, questions: 0 };

  constructor(child: Child, environment: RunEnvironment, services: RunServices) {
    this.number = child.state.run;
    this.#child = child;
    this.#environment = environment;
    this.#services = services;
    this.#sessionActivity = new SessionActivity(services.clock);
  }

  get workedMs(): number {
    return this.#budget?.workedMs ?? 0;
  }

  get tools(): RunningTool[] {
    return this.#sessionActivity.tools;
  }

  /** `over`: the conversation has ended or is being stopped, so a message sent now belongs to the next run. */
  get stage(): "unstarted" | "under-way" | "asking" | "over" {
    if (this.#outcome) return "over";
    if (this.#child.state.question !== null) return "asking";
    return this.#phase === "unstarted" ? "unstarted" : "under-way";
  }

  get activity(): Activity {
    const { question } = this.#child.state;
    if (this.#phase === "finishing") return { state: "finishing" };
    if (question !== null) return { state: "asking", question };
    if (!this.#services.turns.holds(this.#child.name)) return { state: "queued" };
    if (this.#phase === "unstarted" || this.#phase === "preparing")
      return { state: "preparing", progress: this.#progress };
    return this.#sessionActivity.current;
  }

  /** The answer itself is in the mailbox. */
  resume(): void {
    this.#services.roster.change(this.#child, { question: null });
    this.#services.turns.record({ kind: "join", child: this.#child.name, line: "answered" });
    this.#changed();
  }

  stop(outcome: Outcome): void {
    const { name } = this.#child;
    // Nobody decided against the messages of a lost run, so they wait for the child to be continued.
    if (outcome.error?.code !== "RUNTIME_LOST") this.#dropped += this.#takeMail().length;
    this.#outcome ??= outcome;
    this.#stop.abort();
    // A child that is working keeps its turn until its step has really stopped.
    if (!this.#services.turns.holds(name)) this.#services.turns.record({ kind: "leave", child: name });
    this.#changed();
  }

  /** Never rejects. */
  async execute(): Promise<Ending> {
    try {
      await this.#work();
    } catch (error) {
      if (!this.#outcome) this.stop({ status: "failed", error: failureOf(error) });
    }
    this.#services.turns.record({ kind: "leave", child: this.#child.name });
    this.#services.news.dropQuestions(this.#child.name);
    this.#enter("finishing");
    await this.#session?.close();
    this.usage = this.#session?.usage() ?? this.usage;
    const outcome = { ...(this.#outcome ?? { status: "completed" }), wrappedUp: this.#wrappedUp };
    const saved = await this.#environment.save(outcome);
    const droppedMessages = this.#dropped || undefined;
    const { usage, workedMs } = this;
    const finished = { ...outcome, text: this.#written.text, usage, workedMs, droppedMessages };
    return endingOf(this.#child, finished, saved);
  }

  async #work(): Promise<void> {
    this.#services.turns.record({ kind: "join", child: this.#child.name, line: "unstarted" });
    const onProgress = (progress: Progress): void => {
      this.#progress = progress;
      this.#changed();
    };
    const options = { signal: this.#stop.signal, onProgress };
    this.based = this.#environment.takeBase?.(options);
    if (this.based) await this.based;
    await this.#awaitTurn();
    this.#startBudget();
    this.#enter("preparing");
    const prepared = await this.#environment.prepare(options);
    this.#stop.signal.throwIfAborted();
    this.#enter("working");
    const session = await this.#open(prepared);
    this.#session = session;
    this.#notes.unshift(...prepared.notes, ...(session.isBriefed() ? [] : [this.#child.definition.task]));
    this.#enter("command");
    await this.#environment.beforeWork?.(this.#shell(session));
    this.#enter("working");
    await this.#converse(session);
    this.#enter("command");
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

  #open({ cwd, worktree }: PreparedEnvironment): Promise<ChildSession> {
    const { name, definition, conversation, state } = this.#child;
    const owner = definition.workplace.kind === "target" ? definition.workplace.owner : undefined;
    const instructions = childInstructions({
      name,
      role: definition.role,
      budgetMinutes: state.budgetMinutes,
      worktree,
      owner,
    });
    const spec = { ...definition.profile, name, run: this.number, cwd, worktree, instructions, conversation };
    return this.#services.host.open(spec, this.#hooks(), this.#stop.signal);
  }

  async #converse(session: ChildSession): Promise<void> {
    this.#stop.signal.throwIfAborted();
    while (!this.#outcome) {
      this.#step = new AbortController();
      const text = [...this.#notes.splice(0), ...this.#takeMail()].join("\n\n");
      const end = await session.prompt(text, AbortSignal.any([this.#stop.signal, this.#step.signal]));
      this.#written.add(end);
      this.#stop.signal.throwIfAborted();
      if (end.kind === "failed") throw new CrewError({ ...end.failure, reason: "prompt-failed" });
      if (end.kind === "cut" || end.kind === "empty") this.#askToGoOn(end.kind);

      if (this.#question !== undefined) await this.#awaitAnswer(this.#question);
      else if (end.kind !== "settled" || this.#child.mailbox.length > 0) await this.#offerTurn();
      else this.#outcome = { status: "completed" };
      this.#stop.signal.throwIfAborted();
    }
  }

  #askToGoOn(why: "cut" | "empty"): void {
    if (++this.#requestsToGoOn > LIMITS.requestsToGoOn) {
      const message = noWholeReport(why, LIMITS.requestsToGoOn);
      throw new CrewError({ code: "EXECUTION_FAILED", reason: "no-whole-report", message });
    }
    this.#notes.push(GO_ON[why]);
  }

  async #awaitAnswer(text: string): Promise<void> {
    const { roster, news, turns, changes } = this.#services;
    const { name } = this.#child;
    this.#question = undefined;
    roster.change(this.#child, { question: text });
    news.postQuestion({ name, run: this.number, text });
    turns.record({ kind: "leave", child: name });
    this.#changed();
    await changes.until(() => this.stage !== "asking");
    await this.#awaitTurn();
  }

  /** Between two steps, gives the turn to an answered child if one waits, and waits to get one back. */
  async #offerTurn(): Promise<void> {
    this.#services.turns.record({ kind: "step", child: this.#child.name });
    if (!this.#services.turns.holds(this.#child.name)) await this.#awaitTurn();
  }

  async #awaitTurn(): Promise<void> {
    this.#changed();
    if (!this.#stop.signal.aborted) await this.#services.turns.whenServed(this.#child.name);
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
        return this.#outcome || this.#step.signal.aborted ? [] : this.#takeMail();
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
        this.#question = text;
      },
      onEvent: (event) => this.#observe(event),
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
      this.#services.onCost();
    }
    this.#changed();
  }

  #takeMail(): string[] {
    return this.#services.roster.takeMail(this.#child);
  }

  #enter(phase: Phase): void {
    this.#phase = phase;
    this.#changed();
  }

  #changed(): void {
    const hasTurn = this.#services.turns.holds(this.#child.name);
    this.#budget?.count(
      this.#phase === "working" && hasTurn && !this.#outcome && !this.#sessionActivity.awaitsApproval,
    );
    this.#services.changes.announce();
  }
}
