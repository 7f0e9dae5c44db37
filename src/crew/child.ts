import { existsSync } from "node:fs";
import PQueue from "p-queue";
import { CrewError } from "../contract/errors.ts";
import type { Artifacts, Result, Usage } from "../contract/results.ts";
import type { Activity, ChildView, RunningTool } from "../contract/views.ts";
import { type Unfinished, unfinishedIn, type WorkStatus, type Worktree } from "../engine/index.ts";
import { MINUTE_MS } from "./budget.ts";
import { type Conversation, hasTool } from "./child-port.ts";
import { EvidenceLog, runEnding } from "./evidence-log.ts";
import type { ChildDefinition, ChildState, CrewRecord, Mail } from "./records.ts";

/** How a run ended, apart from what it wrote and left. */
export type Outcome = Pick<Result, "status" | "error" | "cancelledBy">;

/** What the rest of the crew sees of a run that has not ended, and may do to it. */
export type CurrentRun = {
  readonly number: number;
  readonly usage: Usage;
  readonly workedMs: number;
  readonly tools: RunningTool[];
  readonly activity: Activity;
  /** It is `over` once the conversation has ended or is being stopped. A message then belongs to the next run. */
  readonly stage: "unstarted" | "under-way" | "asking" | "over";
  /** Settles once the run has read what it needs of the checkout. */
  readonly based?: Promise<void>;
  /** Lets a run that asked a question go on. The answer must be in the mailbox. */
  resume(): void;
  /** Stops the step in progress, so that the child reads its mail at once. Says whether there was one. */
  interrupt(): boolean;
  stop(outcome: Outcome): void;
};

/** One child over all its runs. What outlives the process changes only through `applyRecord`, live and on restore alike. */
export class Child {
  /** Names the child's folder and results in the engine. Only a worker has a working copy there. */
  readonly worktree: Worktree;
  readonly definition: ChildDefinition;
  readonly conversation: Conversation;
  #state: ChildState;
  #mailbox: Mail[] = [];
  #latest?: Result;
  #saved?: Artifacts;
  #savedRun = 0;
  #workedMs = 0;
  #costOfEndedRuns = 0;
  readonly evidence: EvidenceLog;
  /** The `target` children without `write` or `edit` that are at work in its worktree. `line` lets one begin or end at a time. */
  readonly reviewers = { atWork: new Set<string>(), line: new PQueue({ concurrency: 1 }) };

  /** The run that has not ended yet. */
  run?: CurrentRun;
  /** Set while a rewind stops its run. That result must not wake a parent that has yet to hear of the rewind. */
  stopsForRewind = false;

  constructor(worktree: Worktree, definition: ChildDefinition, conversation: Conversation, budgetMinutes: number) {
    this.worktree = worktree;
    this.definition = definition;
    this.evidence = new EvidenceLog(worktree.results);
    this.conversation = conversation;
    this.#state = { run: 1, budgetMinutes, setUp: false, question: null };
  }

  get name(): string {
    return this.worktree.name;
  }

  /** The number of its next run. It skips any result that another process has saved since the last. */
  get nextRun(): number {
    return Math.max(this.#state.run, this.worktree.results.lastRun) + 1;
  }

  get state(): Readonly<ChildState> {
    return this.#state;
  }

  /** The messages that the child has not received. */
  get mailbox(): readonly Mail[] {
    return this.#mailbox;
  }

  get latest(): Result | undefined {
    return this.#latest;
  }

  /** The artifacts of the latest result that has any. */
  get saved(): Artifacts | undefined {
    return this.#saved;
  }

  get cost(): number {
    return this.#costOfEndedRuns + (this.run?.usage.cost ?? 0);
  }

  applyRecord(record: CrewRecord): void {
    if (record.kind === "changed") this.#state = { ...this.#state, ...record.facts };
    if (record.kind === "mailed") this.#mailbox.push({ text: record.text, from: record.from });
    if (record.kind === "emptied") this.#mailbox = [];
    if (record.kind !== "ended" && record.kind !== "amended") return;
    const { result } = record;
    this.#state = { ...this.#state, run: result.run, checkedCommit: undefined };
    this.#latest = result;
    this.#saved = result.artifacts ?? this.#saved;
    if (result.artifacts) this.#savedRun = result.run;
    this.#costOfEndedRuns += result.usage.cost;
    if (record.kind === "amended") {
      this.evidence.setEnding(result.run, record.ending);
      return;
    }
    this.#workedMs = record.workedMs;
    if (this.definition.workplace.kind !== "own") return;
    this.evidence.setEnding(result.run, runEnding(this.name, result));
    this.evidence.addCheck(record);
  }

  /** The runs that left its latest result unfinished, if any did. */
  get unfinished(): Unfinished[] | undefined {
    const runs = this.#saved ? unfinishedIn(this.evidence.byRun, this.name, this.#savedRun) : [];
    return runs.length > 0 ? runs : undefined;
  }

  view(status: WorkStatus): ChildView {
    return {
      name: this.name,
      agent: this.definition.agent,
      task: this.definition.task,
      run: this.#state.run,
      activity: this.run?.activity ?? { state: "ended", status: this.#latest?.status ?? "failed" },
      workedMs: this.run?.workedMs ?? this.#workedMs,
      budgetMs: this.#state.budgetMinutes * MINUTE_MS,
      cost: this.cost,
      folder: this.worktree.folder,
      worktreePath: this.worktree.state === "ready" ? this.worktree.path : undefined,
      work: status.work,
      unfinished: this.unfinished,
      changesSoFar: this.run && this.worktree.changesSoFar,
      forecast: status.forecast,
      latest: this.#latest,
    };
  }
}

export function mayWrite({ profile }: ChildDefinition): boolean {
  return hasTool(profile.tools, "write") || hasTool(profile.tools, "edit");
}

function unavailable(reason: string, message: string): CrewError {
  return new CrewError({ code: "WORKSPACE_UNAVAILABLE", reason, message });
}

/** Throws unless the child was given a worktree of its own. */
export function requireOwner({ name, definition: { workplace } }: Child): void {
  if (workplace.kind === "own") return;
  const instead =
    workplace.kind === "target" ? `${workplace.owner}, whose worktree it works in` : "a child that has one";
  throw unavailable("no-worktree", `${name} has no worktree of its own. Name ${instead}.`);
}

/** Throws unless the child's worktree is on disk. A child that belongs there never falls back to the user's checkout. */
export function requireWorktree(owner: Child): void {
  requireOwner(owner);
  const { path, state } = owner.worktree;
  if (state === "none") {
    throw unavailable(
      "never-made",
      `${owner.name} ended before its worktree was made. Continue it with send_agent first.`,
    );
  }
  if (state === "removed") {
    throw unavailable("removed", `The worktree of ${owner.name} was removed. Spawn a new child for further work.`);
  }
  if (!existsSync(path)) {
    throw unavailable(
      "missing",
      `The worktree of ${owner.name} is missing from ${path}. Spawn a new child for further work.`,
    );
  }
}
