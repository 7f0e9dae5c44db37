import { join } from "node:path";
import { CrewError } from "../contract/errors.ts";
import type { Artifacts, Check } from "../contract/results.ts";
import {
  type Base,
  type Captured,
  type Checkout,
  type LeasedWorktree,
  listPaths,
  type OperationOptions,
  type Paths,
  type ReadyWorktree,
  type RunFacts,
  type SharedStateWatch,
  type Watch,
  type Worktree,
} from "../engine/index.ts";
import { errorText } from "../text/failures.ts";
import { checkLost, setupFailed } from "../text/refusals.ts";
import type { Child } from "./child.ts";
import { keepOutput } from "./command-output.ts";
import type { OwnWorktreeRules } from "./records.ts";
import { markRefreshRead, refreshChild, refreshNotes } from "./refresh.ts";
import { catchUpWithRewind } from "./rewind.ts";
import type { Roster } from "./roster.ts";
import {
  artifactsOf,
  captureFailed,
  type PreparedEnvironment,
  type PrepareOptions,
  type RunEnvironment,
  type Saved,
  type Shell,
  type WorktreeServices,
} from "./run-environment.ts";
import { finishSharedState } from "./shared-state.ts";

/** `base` is the snapshot reserved at admission; `refresh` moves an existing worktree onto a new one. */
export type Start = { base?: Base; refresh?: boolean };

/** One run of a child in the worktree that it owns. */
export class OwnWorktree implements RunEnvironment {
  readonly #child: Child;
  readonly #rules: OwnWorktreeRules;
  readonly #roster: Roster;
  readonly #checkout: Checkout;
  readonly #lease: LeasedWorktree;
  readonly #refresh: boolean;
  /** The worktree on whose result a child with `from` starts. */
  readonly #source?: Worktree;
  #base?: Base;
  /** About when the base is taken, in milliseconds since 1970. */
  readonly #snapshotAt = Date.now();
  #watch?: Watch;
  #sharedState?: SharedStateWatch;
  /** What a new worktree has or lacks apart from its base. Only its first result says so. */
  #copyNotes: Pick<Artifacts, "didNotFit" | "secrets" | "leftOut" | "notCopied"> = {};
  #setupChanged?: Paths;
  /** `tree` is the result that the check ran on, if it ran on one. */
  #checked?: { check: Check; tree?: string };
  /** Set when the worktree still holds what `check` changed, which must not become the result. */
  #beforeCheck?: Captured;

  constructor(
    child: Child,
    rules: OwnWorktreeRules,
    { roster, checkout, lease, source }: WorktreeServices & { source?: Worktree },
    { base, refresh = false }: Start,
  ) {
    this.#child = child;
    this.#rules = rules;
    this.#roster = roster;
    this.#checkout = checkout;
    this.#lease = lease;
    this.#source = source;
    this.#base = base;
    this.#refresh = refresh;
  }

  async takeBase(options: OperationOptions): Promise<void> {
    if (this.#child.worktree.state === "none") this.#base ??= await this.#checkout.reserve([this.#lease], options);
    else if (this.#refresh) await refreshChild(this.#child, this.#lease, this.#roster, options);
  }

  async prepare({ wasQueued, ...options }: PrepareOptions): Promise<PreparedEnvironment> {
    const { name, state, evidence } = this.#child;
    const base = this.#base;
    const watch = this.#checkout.watch(wasQueued ? undefined : base);
    this.#watch = watch;
    evidence.noteBegun(state.run, name);
    const { aroundCommand } = this.#watchSharedState();
    const { checkpoints } = this.#lease;
    const { setup, from } = this.#rules;
    // `setup` needs the files, and another worker's result may bring other instructions than the checkout has.
    const planned = base && !setup && !from && this.#lease.planned(base);
    const ready = (base ? this.#create(base, options) : this.#lease.open()).finally(() => watch.started);
    if (planned) {
      const pending = { ready, snapshotAt: this.#snapshotAt, hasFile: planned.hasFile };
      return { cwd: planned.cwd, worktree: planned, pending, notes: [], aroundCommand, checkpoints };
    }
    let worktree = await ready;
    if (this.#source) worktree = await this.#lease.startFrom(this.#source, from?.run, options);
    await catchUpWithRewind(this.#child, this.#lease);
    const notes = await refreshNotes(this.#child, this.#lease, worktree.baseCommit);
    return { cwd: worktree.cwd, worktree, notes, aroundCommand, checkpoints };
  }

  #watchSharedState(): SharedStateWatch {
    const { worktree, state } = this.#child;
    this.#sharedState ??= this.#checkout.watchSharedState(worktree, state.run, worktree);
    return this.#sharedState;
  }

  notesRead(): void {
    markRefreshRead(this.#child, this.#roster);
  }

  async #create(base: Base, options: OperationOptions): Promise<ReadyWorktree> {
    this.#base = undefined;
    const worktree = await this.#lease.create(base, { ...options, includes: this.#rules.includes });
    const { didNotFit, secrets, leftOut, notCopied } = worktree;
    this.#copyNotes = {
      ...(didNotFit.length > 0 && { didNotFit: listPaths(didNotFit) }),
      ...(secrets.length > 0 && { secrets: listPaths(secrets) }),
      ...(leftOut.length > 0 && { leftOut: listPaths(leftOut) }),
      ...(notCopied.length > 0 && { notCopied: listPaths(notCopied) }),
    };
    return worktree;
  }

  async beforeWork(shell: Shell): Promise<void> {
    const { setup } = this.#rules;
    if (!setup || this.#child.state.setUp) return;
    const end = await shell.run("setup", setup);
    if (end.exitCode !== 0) {
      const message = setupFailed(setup, { ...end, ...(await keepOutput(end, this.#logOf("setup"))) });
      throw new CrewError({ code: "EXECUTION_FAILED", reason: "setup-failed", message });
    }
    await this.#lease.recordSetup();
    this.#roster.change(this.#child, { setUp: true });
    const { changed } = await this.#lease.changes();
    if (changed.paths.length > 0) this.#setupChanged = changed;
  }

  /** The work is captured first, so that the check runs on a known commit and its own changes can be told apart. */
  async afterWork(shell: Shell): Promise<void> {
    const { check: command } = this.#rules;
    if (!command) return;
    try {
      await shell.endProcesses();
      await this.#sharedState?.putBackHarmful();
      this.#beforeCheck = await this.#lease.capture(this.#runFacts());
    } catch {
      return; // `save` tries again, and reports the failure.
    }
    const { tree, leftBase } = this.#beforeCheck;
    // A child that moved to another commit has other files than its result, and the check runs on those.
    const commit = leftBase?.filesCommit ?? this.#beforeCheck.commit;
    this.#roster.change(this.#child, { checkedCommit: commit });
    const end = await shell.run("check", command).catch((error) => ({ exitCode: null, output: errorText(error) }));
    const check = { command, exitCode: end.exitCode, commit, ...(await keepOutput(end, this.#logOf("check"))) };
    this.#checked = { check, tree: leftBase ? undefined : tree };
    try {
      await shell.endProcesses();
      await this.#lease.restore(commit);
      this.#beforeCheck = undefined;
    } catch (error) {
      check.tail += `\n[The check's changes are still in the worktree, and not in the result: ${errorText(error)}]`;
    }
  }

  async save(): Promise<Saved> {
    // This comes first, since git cannot capture anything under a `core.bare` that the child has set.
    const shared = await finishSharedState(
      this.#child,
      this.#child.worktree.state === "ready" ? this.#watchSharedState() : undefined,
    );
    return { ...(await this.#capture().finally(() => this.#watch?.close())), ...shared };
  }

  async #capture(): Promise<Saved> {
    const child = this.#child;
    try {
      if (this.#base) await this.#lease.cancelReservation();
      if (child.worktree.state !== "ready") return {};
      const lostCheck = await this.#undoLostCheck();
      const among = { watch: this.#watch, others: this.#roster.worktrees };
      const finished = await this.#checkout.finishRun(this.#lease, this.#beforeCheck ?? this.#runFacts(), among);
      const captured = finished.result;
      const checked = this.#checked;
      // Capturing the same tree again replaced the commit that the check ran on.
      if (checked && checked.tree === captured.tree) checked.check.commit = captured.commit;
      const artifacts = {
        ...artifactsOf(finished),
        check: checked?.check ?? (lostCheck && { ...lostCheck, commit: captured.commit }),
        setupChanged: this.#setupChanged,
        ...this.#copyNotes,
      };
      return { artifacts, stash: finished.changes?.stash, checkedTree: checked?.tree };
    } catch (error) {
      return captureFailed(child.worktree, error);
    }
  }

  /** Undoes what a `check` changed before Pi crashed. That is kept as a patch, since the user may have edited too. */
  async #undoLostCheck(): Promise<Omit<Check, "commit"> | undefined> {
    const { state } = this.#child;
    const { check: command } = this.#rules;
    if (!command || !state.checkedCommit || this.#checked) return undefined;
    return { command, exitCode: null, tail: checkLost(await this.#lease.takeBack(state.run, state.checkedCommit)) };
  }

  #logOf(command: "setup" | "check"): string {
    return join(this.#child.worktree.results.folderOf(this.#child.state.run), `${command}.log`);
  }

  #runFacts(): RunFacts {
    const { state, definition } = this.#child;
    return { run: state.run, agent: definition.agent, task: definition.task };
  }
}
