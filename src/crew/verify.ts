// Runs the `check` commands of some children's agents on their merged results, as each would run in its own worktree.
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { VerifyRun } from "../contract/results.ts";
import type { ReadyWorktree, Verdict, Verify, Worktree } from "../engine/index.ts";
import type { Child } from "./child.ts";
import type { ChildHooks } from "./child-port.ts";
import { keepOutput } from "./command-output.ts";
import { invalid } from "./input.ts";
import type { CrewServices } from "./run.ts";

/** No model runs in these sessions, so there is nothing to hear from them. */
const NO_HOOKS: ChildHooks = {
  atBoundary: async () => [],
  notify() {},
  ask() {},
  onEvent() {},
  paceRequest: () => Promise.reject(new Error("No model runs for a check.")),
};

type Checker = { child: Child; setup?: string; check: string; includes?: string[] };
type Step = { kind: VerifyRun["kind"]; command: string; child: Child };

/** Every setup and then every check, each command once. */
function stepsOf(checkers: Checker[]): Step[] {
  return (["setup", "check"] as const).flatMap((kind) =>
    checkers.flatMap(({ child, [kind]: command }, n) =>
      command && checkers.findIndex((other) => other[kind] === command) === n ? [{ kind, command, child }] : [],
    ),
  );
}

/** One `verify` of an apply. The commands go through a session of each child, so that the user's policies judge them. */
export class Verification implements Verify {
  readonly includes?: string[];
  /** The checks that passed on all results together, or else the one command that did not, as it ended last. */
  runs: VerifyRun[] = [];
  readonly signal: AbortSignal;
  readonly #host: CrewServices["host"];
  readonly #checkers: Checker[];
  /** Once a command has failed, the question is with which result it begins to, so only it is run again. */
  #retried?: Step[];

  /** Throws unless one of the worktrees belongs to a child of this session whose agent has a `check`. */
  constructor({ roster, host }: CrewServices, worktrees: Worktree[], signal: AbortSignal) {
    this.#host = host;
    this.signal = signal;
    this.#checkers = worktrees.flatMap(({ own, name }) => {
      const child = own ? roster.find(name) : undefined;
      const rules = child?.definition.workplace;
      return child && rules?.kind === "own" && rules.check ? [{ ...rules, check: rules.check, child }] : [];
    });
    const lists = this.#checkers.flatMap(({ includes }) => (includes ? [includes] : []));
    if (lists.length === this.#checkers.length) this.includes = [...new Set(lists.flat())];
    if (this.#checkers.length > 0) return;
    const names = worktrees.map(({ address }) => address).join(", ");
    throw invalid(
      "no-check",
      `Nothing was written: verify runs the check commands of this session's agents, and there is none for ${names}. Apply without verify and test afterwards, or give the agent's file a check for later children.`,
    );
  }

  /** Whether a command ran to its end and did not pass. */
  get failed(): boolean {
    return this.runs.some(({ exitCode, blocked }) => exitCode && !blocked);
  }

  async check(scratch: ReadyWorktree, merged: Worktree[]): Promise<Verdict> {
    const steps = this.#retried ?? stepsOf(this.#checkers);
    const passed: VerifyRun[] = [];
    for (const [n, { kind, command, child }] of steps.entries()) {
      const end = await this.#run(child, command, scratch);
      const { exitCode, blocked } = end;
      this.signal.throwIfAborted();
      const verdict = blocked || exitCode === null ? "unfinished" : "failed";
      // The output to show is that of the results, not that of the checkout alone.
      if (exitCode !== 0 && merged.length === 0) return verdict;
      const run = {
        kind,
        command,
        exitCode,
        blocked,
        ...(exitCode === 0 ? { tail: "" } : await keepOutput(end, join(child.worktree.folder, "verify.log"))),
      };
      if (exitCode !== 0) {
        this.runs = [run];
        this.#retried =
          kind === "check" ? stepsOf(this.#checkers.filter(({ check }) => check === command)) : steps.slice(0, n + 1);
        return verdict;
      }
      if (kind === "check") passed.push(run);
    }
    if (this.runs.length === 0) this.runs = passed;
    return "passed";
  }

  async #run({ name, definition, state }: Child, command: string, worktree: ReadyWorktree) {
    const folder = await mkdtemp(join(tmpdir(), "pi-crews-verify-"));
    try {
      const conversation = this.#host.conversation(folder, "fresh");
      const place = { cwd: worktree.cwd, worktree, conversation };
      const spec = { ...definition.profile, ...place, name, run: state.run, instructions: "" };
      const session = await this.#host.open(spec, NO_HOOKS, this.signal);
      return await session.runCommand(command, state.budgetMinutes * 60, this.signal).finally(() => session.close());
    } finally {
      await rm(folder, { recursive: true, force: true });
    }
  }
}
