import { CrewError, messageOf } from "../contract/errors.ts";
import { listPaths, type Paths } from "../contract/paths.ts";
import type { Artifacts, Check } from "../contract/results.ts";
import type { Captured } from "../engine/outcomes.ts";
import { allEnded, type Effort } from "../engine/system/effort.ts";
import { watchCheckout } from "../engine/working-copy/watch.ts";
import { createWorktree, openWorktree, type ReadyWorktree, recordSetup } from "../engine/worktree/creation/create.ts";
import { type Base, releaseReservation, reserveWorktrees } from "../engine/worktree/creation/reservation.ts";
import { worktreeChanges } from "../engine/worktree/work/capture.ts";
import { restoreWorktree } from "../engine/worktree/work/restore.ts";
import { takeBackChanges } from "../engine/worktree/work/take-back.ts";
import { lastBytes } from "../text/cut.ts";
import { checkLost, setupFailed } from "../text/refusals.ts";
import type { Child } from "./child.ts";
import type { OwnWorktreeRules } from "./records.ts";
import { markRefreshRead, refreshChild, refreshNotes } from "./refresh.ts";
import type { Roster } from "./roster.ts";
import { capture, captureFailed, noteBegun, updateForecast } from "./work-state.ts";
import { NOT_WATCHED, type Saved, type Shell, type Site, type Workplace } from "./workplace.ts";

const OUTPUT_TAIL_BYTES = 1536;

/** `base` is the snapshot reserved at admission; `refresh` moves an existing worktree onto a new one. */
export type Start = { base?: Base; refresh?: boolean };

/** One run of a child in the worktree that it owns. */
export class OwnWorktree implements Workplace {
  readonly #child: Child;
  readonly #rules: OwnWorktreeRules;
  readonly #roster: Roster;
  readonly #refresh: boolean;
  #base?: Base;
  #watching?: ReturnType<typeof watchCheckout>;
  /** What a new worktree has or lacks apart from its base. Only its first result says so. */
  #start: Pick<Artifacts, "skippedEnvironments" | "secrets" | "leftOut"> = {};
  #setupChanged?: Paths;
  /** `tree` is the result that the check ran on, if it ran on one. */
  #checked?: { check: Check; tree?: string };
  /** Set when the worktree still holds what `check` changed, which must not become the result. */
  #beforeCheck?: Captured;

  constructor(child: Child, rules: OwnWorktreeRules, roster: Roster, { base, refresh = false }: Start) {
    this.#child = child;
    this.#rules = rules;
    this.#roster = roster;
    this.#base = base;
    this.#refresh = refresh;
  }

  async takeBase(effort: Effort): Promise<void> {
    const { place, worktree } = this.#child;
    if (worktree === "none") this.#base ??= await reserveWorktrees([{ place, includes: this.#rules.includes }], effort);
    else if (this.#refresh) await refreshChild(this.#child, this.#roster, effort);
  }

  async prepare(effort: Effort, waited: boolean): Promise<Site> {
    const { place } = this.#child;
    // A run that starts at once is watched from the scan that its snapshot just made.
    this.#watching = watchCheckout(place, waited ? undefined : this.#base?.since);
    noteBegun(this.#child, this.#child.facts.run, this.#child);
    const worktree = this.#base ? await this.#create(this.#base, effort) : await openWorktree(place);
    return { cwd: worktree.cwd, worktree, notes: await refreshNotes(this.#child, worktree.baseCommit) };
  }

  notesRead(): void {
    markRefreshRead(this.#child, this.#roster);
  }

  async #create(base: Base, effort: Effort): Promise<ReadyWorktree> {
    const { place } = this.#child;
    this.#base = undefined;
    const worktree = await createWorktree(place, base, effort);
    this.#child.worktree = "ready";
    const { skippedEnvironments, secrets, leftOut } = worktree;
    this.#start = {
      ...(skippedEnvironments.length > 0 && { skippedEnvironments }),
      ...(secrets.length > 0 && { secrets: listPaths(secrets) }),
      ...(leftOut.length > 0 && { leftOut: listPaths(leftOut) }),
    };
    return worktree;
  }

  async beforeWork(shell: Shell): Promise<void> {
    await this.#watching;
    const { setup } = this.#rules;
    if (!setup || this.#child.facts.setUp) return;
    const end = await shell.run("setup", setup);
    if (end.exitCode !== 0) {
      const message = setupFailed(setup, { ...end, output: lastBytes(end.output, OUTPUT_TAIL_BYTES) });
      throw new CrewError({ code: "EXECUTION_FAILED", reason: "setup-failed", message });
    }
    await recordSetup(this.#child.place);
    this.#roster.change(this.#child, { setUp: true });
    const { changed } = await worktreeChanges(this.#child.place);
    if (changed.paths.length > 0) this.#setupChanged = changed;
  }

  /** The work is captured first, so that the check runs on a known commit and its own changes can be told apart. */
  async afterWork(shell: Shell): Promise<void> {
    const { check: command } = this.#rules;
    if (!command) return;
    try {
      await shell.endProcesses();
      this.#beforeCheck = await capture(this.#child, this.#child.facts.run);
    } catch {
      return; // `save` tries again, and reports the failure.
    }
    const { tree, leftBase } = this.#beforeCheck;
    // A child that moved to another commit has other files than its result, and the check runs on those.
    const commit = leftBase?.filesCommit ?? this.#beforeCheck.commit;
    this.#roster.change(this.#child, { checkedCommit: commit });
    const { exitCode, output } = await shell
      .run("check", command)
      .catch((error) => ({ exitCode: null, output: messageOf(error) }));
    const check = { command, exitCode, commit, tail: lastBytes(output, OUTPUT_TAIL_BYTES) };
    this.#checked = { check, tree: leftBase ? undefined : tree };
    try {
      await shell.endProcesses();
      await restoreWorktree(this.#child.place, commit);
      this.#beforeCheck = undefined;
    } catch (error) {
      check.tail += `\n[The check's changes are still in the worktree, and not in the result: ${messageOf(error)}]`;
    }
  }

  async save(): Promise<Saved> {
    const child = this.#child;
    try {
      if (this.#base) await releaseReservation(child.place);
      if (child.worktree !== "ready") return {};
      const lostCheck = await this.#undoLostCheck();
      const [captured, watched] = await this.#captureAndCompare();
      const checked = this.#checked;
      // Capturing the same tree again replaced the commit that the check ran on.
      if (checked && checked.tree === captured.tree) checked.check.commit = captured.commit;
      const artifacts = {
        ...captured,
        sourceChanges: watched?.sourceChanges ?? NOT_WATCHED,
        check: checked?.check ?? (lostCheck && { ...lostCheck, commit: captured.commit }),
        setupChanged: this.#setupChanged,
        ...this.#start,
      };
      return { artifacts, stash: watched?.stash, checkedTree: checked?.tree };
    } catch (error) {
      return captureFailed(child, error);
    }
  }

  /** After a crash in the middle of `check`. The user may have edited the worktree since, so what is undone is kept. */
  async #undoLostCheck(): Promise<Omit<Check, "commit"> | undefined> {
    const { place, facts } = this.#child;
    const { check: command } = this.#rules;
    if (!command || !facts.checkedCommit || this.#checked) return undefined;
    return { command, exitCode: null, tail: checkLost(await takeBackChanges(place, facts.run, facts.checkedCommit)) };
  }

  /** Storing the work leaves cores idle, so the checkout is read then, by one scan for the watch and the forecast. */
  async #captureAndCompare() {
    const child = this.#child;
    const { promise: scanned, resolve: onScanned } = Promise.withResolvers<void>();
    const capturing = Promise.resolve(this.#beforeCheck ?? capture(child, child.facts.run, { onScanned }));
    await Promise.race([scanned, capturing]);
    const since = performance.now();
    return allEnded([
      capturing.then(async (captured) => ({ ...captured, ...(await updateForecast(child, this.#roster, since)) })),
      this.#watching?.then((watch) => watch.finish()),
    ]);
  }
}
