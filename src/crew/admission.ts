import { existsSync } from "node:fs";
import { join } from "node:path";
import { CrewError } from "../contract/errors.ts";
import type { Task } from "../contract/results.ts";
import { type Base, EngineError, type LeasedWorktree, type OperationOptions, type Worktree } from "../engine/index.ts";
import { Child, requireOwner } from "./child.ts";
import type { ChildProfile } from "./child-port.ts";
import { checkTasks, MAX_NAME_LENGTH } from "./input.ts";
import type { ChildDefinition, OwnWorktreeRules } from "./records.ts";
import type { CrewServices } from "./run.ts";
import type { Runs } from "./runs.ts";

/** A task's agent, resolved against the parent. */
export type ResolvedAgent = { role: string; profile: ChildProfile; budgetMinutes: number; worktree?: OwnWorktreeRules };

/** A task that has passed the checks, before it becomes a child. */
type Planned = {
  worktree: Worktree;
  definition: ChildDefinition;
  budgetMinutes: number;
  context: "fresh" | "fork";
  lease?: LeasedWorktree;
};

/** Where a child's own conversation is kept. */
export const conversationFolder = ({ folder }: Worktree): string => join(folder, "sessions");

/** Turns the tasks of one call into children: all of them, or none and no trace. */
export class Admission {
  readonly #services: CrewServices;
  readonly #runs: Runs;
  /** Calls of one message run side by side, so a name is taken before the snapshot is awaited. */
  readonly #namesBeingAdmitted = new Set<string>();

  constructor(services: CrewServices, runs: Runs) {
    this.#services = services;
    this.#runs = runs;
  }

  async admit(
    tasks: Task[],
    resolveAgent: (task: Task) => ResolvedAgent,
    options: OperationOptions,
  ): Promise<string[]> {
    const { repository, host } = this.#services;
    const planned = this.#plan(tasks, resolveAgent);
    const names = planned.map(({ worktree }) => worktree.name);
    const workers = planned.filter(({ definition }) => definition.workplace.kind === "own");
    for (const name of names) this.#namesBeingAdmitted.add(name);

    let base: Base | undefined;
    let children: Child[];
    try {
      // This comes first, so that a folder which is no repository leaves nothing behind.
      if (workers.length > 0) await repository.top();
      for (const [index, { from }] of tasks.entries()) if (from) await this.#pinStart(planned[index], from, names);
      for (const child of planned) child.lease = this.#lease(child, names);
      const leases = workers.flatMap(({ lease }) => lease ?? []);
      if (leases.length > 0) base = await repository.checkout.reserve(leases, options);
      await planned[0].worktree.session.claim();
      this.#runs.requireOpen();
      options.signal?.throwIfAborted();
      children = planned.map(({ worktree, definition, budgetMinutes, context }) => {
        return new Child(worktree, definition, host.conversation(conversationFolder(worktree), context), budgetMinutes);
      });
    } catch (error) {
      if (base) await Promise.allSettled(workers.map(({ lease }) => lease?.cancelReservation()));
      for (const { lease } of planned) lease?.release();
      throw error;
    } finally {
      for (const name of names) this.#namesBeingAdmitted.delete(name);
    }
    for (const [index, child] of children.entries()) this.#start(child, planned[index].lease, base);
    return names;
  }

  /** Settles which result a child starts on, since its source may run again while the child waits for its turn. */
  async #pinStart({ definition: { workplace } }: Planned, from: string, names: string[]): Promise<void> {
    if (names.includes(from)) {
      const message = `${from} starts in this same call, so it has no result to start from. Wait for its result, then spawn with from.`;
      throw new CrewError({ code: "WORKSPACE_BUSY", reason: "leased", message });
    }
    const source = this.#services.roster.get(from);
    requireOwner(source);
    if (workplace.kind === "own") workplace.from = { name: from, run: await source.worktree.runToStartFrom() };
  }

  /** Leases the worktree that a child will work in. `names` are the children of this call, which cannot be waited for. */
  #lease({ worktree, definition }: Planned, names: string[]): LeasedWorktree | undefined {
    const { workplace } = definition;
    if (workplace.kind === "target" && names.includes(workplace.owner)) {
      const message = `${workplace.owner} is spawned in the same call, so it has no work to look at yet. Spawn ${worktree.name} when it has ended.`;
      throw new CrewError({ code: "WORKSPACE_BUSY", reason: "leased", message });
    }
    try {
      return this.#runs.lease(worktree, definition);
    } catch (error) {
      const problem = error instanceof EngineError && error.problem.reason === "leased" ? error.problem : undefined;
      if (!problem?.users.length || !problem.users.every((user) => names.includes(user))) throw error;
      const message = `A child with write or edit needs the worktree of ${problem.address} alone, and ${problem.users.join(", ")} in the same call targets it too. Spawn them one after the other.`;
      throw new CrewError({ code: "WORKSPACE_BUSY", reason: "leased", message });
    }
  }

  #plan(tasks: Task[], resolveAgent: (task: Task) => ResolvedAgent): Planned[] {
    checkTasks(tasks);
    this.#runs.requireOpen();
    const agents = tasks.map(resolveAgent);
    return chooseNames(tasks, (name) => this.#isInUse(name)).map((name, index) => {
      const { budgetMinutes = agents[index].budgetMinutes, context = "fresh" } = tasks[index];
      const definition = definitionOf(tasks[index], agents[index]);
      return { worktree: this.#worktree(name), definition, budgetMinutes, context };
    });
  }

  /** A folder without a child is what a damaged record or a crash left. It may hold work, so its name stays taken. */
  #isInUse(name: string): boolean {
    if (this.#services.roster.find(name) || this.#namesBeingAdmitted.has(name)) return true;
    return existsSync(this.#worktree(name).folder);
  }

  #worktree(name: string): Worktree {
    return this.#services.repository.worktree({ sessionId: this.#services.sessionId, name });
  }

  #start(child: Child, lease: LeasedWorktree | undefined, base: Base | undefined): void {
    const { repository, roster } = this.#services;
    const { name, definition, state } = child;
    const project = repository.projectOf(child.worktree);
    roster.add(child);
    roster.record({ kind: "admitted", name, project, charter: definition, budgetMinutes: state.budgetMinutes });
    this.#runs.start(child, lease, { base });
  }
}

/** Gives each task its child's name. Names that were asked for come first, so that a default never takes one of them. */
function chooseNames(tasks: Task[], inUse: (name: string) => boolean): string[] {
  const chosen = new Set<string>();
  const isFree = (name: string) => !chosen.has(name) && !inUse(name);
  for (const { name } of tasks) {
    if (name === undefined) continue;
    if (!isFree(name)) {
      const message = chosen.has(name)
        ? `Two tasks of this call are named ${name}. Give each its own name.`
        : `A child named ${name} exists already. Choose another name, or continue that child with send_agent.`;
      throw new CrewError({ code: "NAME_TAKEN", reason: "name-taken", message });
    }
    chosen.add(name);
  }
  return tasks.map(({ name, agent }) => {
    if (name !== undefined) return name;
    let candidate = agent;
    for (let n = 2; !isFree(candidate); n++) candidate = `${agent.slice(0, MAX_NAME_LENGTH - `-${n}`.length)}-${n}`;
    chosen.add(candidate);
    return candidate;
  });
}

function definitionOf({ agent, task, target }: Task, { role, profile, worktree }: ResolvedAgent): ChildDefinition {
  const terms = { agent, task, role, profile };
  if (target !== undefined) return { ...terms, workplace: { kind: "target", owner: target } };
  return { ...terms, workplace: worktree ? { kind: "own", ...worktree } : { kind: "shared" } };
}
