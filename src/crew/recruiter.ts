import { existsSync } from "node:fs";
import { join } from "node:path";
import { CrewError } from "../contract/errors.ts";
import type { Task } from "../contract/results.ts";
import {
  type Base,
  EngineError,
  type LeasedWorktree,
  type OperationOptions,
  type Repository,
  type Worktree,
} from "../engine/index.ts";
import { checkTasks, chooseNames, definitionOf, type ResolvedAgent } from "./admission.ts";
import { Child } from "./child.ts";
import type { ChildHost } from "./child-port.ts";
import type { ChildDefinition } from "./records.ts";
import type { Roster } from "./roster.ts";
import type { Runs } from "./runs.ts";

type Recruit = {
  worktree: Worktree;
  definition: ChildDefinition;
  budgetMinutes: number;
  context: "fresh" | "fork";
  lease?: LeasedWorktree;
};

export type Parts = { repository: Repository; sessionId: string; host: ChildHost; roster: Roster; runs: Runs };

/** Where a child's own conversation is kept. */
export const conversationFolder = ({ folder }: Worktree): string => join(folder, "sessions");

/** Turns the tasks of one call into children: all of them, or none and no trace. */
export class Admission {
  readonly #parts: Parts;
  /** Calls of one message run side by side, so a name is taken before the snapshot is awaited. */
  readonly #namesBeingAdmitted = new Set<string>();

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  async admit(
    tasks: Task[],
    resolveAgent: (task: Task) => ResolvedAgent,
    options: OperationOptions,
  ): Promise<string[]> {
    const { repository, host, runs } = this.#parts;
    const recruits = this.#plan(tasks, resolveAgent);
    const names = recruits.map(({ worktree }) => worktree.name);
    const workers = recruits.filter(({ definition }) => definition.workplace.kind === "own");
    for (const name of names) this.#namesBeingAdmitted.add(name);

    let base: Base | undefined;
    let children: Child[];
    try {
      // This comes first, so that a folder which is no repository leaves nothing behind.
      if (workers.length > 0) await repository.top();
      for (const recruit of recruits) recruit.lease = this.#lease(recruit, names);
      const leases = workers.flatMap(({ lease }) => lease ?? []);
      if (leases.length > 0) base = await repository.checkout.reserve(leases, options);
      await recruits[0].worktree.session.claim();
      runs.requireOpen();
      options.signal?.throwIfAborted();
      children = recruits.map(({ worktree, definition, budgetMinutes, context }) => {
        return new Child(worktree, definition, host.conversation(conversationFolder(worktree), context), budgetMinutes);
      });
    } catch (error) {
      if (base) await Promise.allSettled(workers.map(({ lease }) => lease?.cancelReservation()));
      for (const { lease } of recruits) lease?.release();
      throw error;
    } finally {
      for (const name of names) this.#namesBeingAdmitted.delete(name);
    }
    for (const [index, child] of children.entries()) this.#enlist(child, recruits[index].lease, base);
    return names;
  }

  /** `names` are those of the same call, for which waiting would not help. */
  #lease({ worktree, definition }: Recruit, names: string[]): LeasedWorktree | undefined {
    try {
      return this.#parts.runs.lease(worktree, definition);
    } catch (error) {
      const problem = error instanceof EngineError && error.problem.reason === "leased" ? error.problem : undefined;
      if (!problem?.users.length || !problem.users.every((user) => names.includes(user))) throw error;
      const message = `A child with write or edit needs the worktree of ${problem.address} alone, and ${problem.users.join(", ")} in the same call targets it too. Spawn them one after the other.`;
      throw new CrewError({ code: "WORKSPACE_BUSY", reason: "leased", message });
    }
  }

  #plan(tasks: Task[], resolveAgent: (task: Task) => ResolvedAgent): Recruit[] {
    checkTasks(tasks);
    this.#parts.runs.requireOpen();
    const agents = tasks.map(resolveAgent);
    return chooseNames(tasks, (name) => this.#isInUse(name)).map((name, index) => {
      const { budgetMinutes = agents[index].budgetMinutes, context = "fresh" } = tasks[index];
      const definition = definitionOf(tasks[index], agents[index]);
      return { worktree: this.#worktree(name), definition, budgetMinutes, context };
    });
  }

  /** A folder without a child is what a damaged record or a crash left. It may hold work, so its name stays taken. */
  #isInUse(name: string): boolean {
    if (this.#parts.roster.find(name) || this.#namesBeingAdmitted.has(name)) return true;
    return existsSync(this.#worktree(name).folder);
  }

  #worktree(name: string): Worktree {
    return this.#parts.repository.worktree({ sessionId: this.#parts.sessionId, name });
  }

  #enlist(child: Child, lease: LeasedWorktree | undefined, base: Base | undefined): void {
    const { repository, roster, runs } = this.#parts;
    const { name, definition, state } = child;
    const project = repository.projectOf(child.worktree);
    roster.add(child);
    roster.record({ kind: "admitted", name, project, charter: definition, budgetMinutes: state.budgetMinutes });
    runs.start(child, lease, { base });
  }
}
