import { existsSync } from "node:fs";
import { basename } from "node:path";
import type { Task } from "../contract/results.ts";
import { childPlace, type Place, projectOf, type SessionPlace, sessionsFolder } from "../engine/storage.ts";
import type { Effort } from "../engine/system/effort.ts";
import { type Base, releaseReservation, reserveWorktrees } from "../engine/worktree/creation/reservation.ts";
import { charterOf, checkTasks, chooseNames, type Hire } from "./admission.ts";
import { Child, claimsOf } from "./child.ts";
import type { ChildHost } from "./child-port.ts";
import type { Claim } from "./claims.ts";
import type { Charter } from "./records.ts";
import type { Roster } from "./roster.ts";
import type { Runs } from "./runs.ts";
import type { SessionFolders } from "./session-folders.ts";

type Recruit = { place: Place; charter: Charter; budgetMinutes: number; context: "fresh" | "fork"; claims: Claim[] };

export type Parts = { session: SessionPlace; host: ChildHost; roster: Roster; runs: Runs; folders: SessionFolders };

/** Turns the tasks of one call into children: all of them, or none and no trace. */
export class Recruiter {
  readonly #parts: Parts;
  /** Calls of one message run side by side, so a name is taken before the snapshot is awaited. */
  readonly #namesBeingAdmitted = new Set<string>();

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  async admit(tasks: Task[], hire: (task: Task) => Hire, effort: Effort): Promise<string[]> {
    const { session, host, runs, folders } = this.#parts;
    const recruits = this.#plan(tasks, hire);
    const names = recruits.map(({ place }) => place.name);
    const claims = recruits.flatMap((recruit) => recruit.claims);
    const worktrees = recruits.flatMap(({ place, charter: { workplace } }) =>
      workplace.kind === "own" ? [{ place, includes: workplace.includes }] : [],
    );
    const targets = tasks.flatMap(({ target }) => target ?? []);
    runs.claim(claims, targets);
    for (const name of names) this.#namesBeingAdmitted.add(name);

    let base: Base | undefined;
    let children: Child[];
    try {
      // The snapshot comes first, so that a folder which is no repository leaves nothing behind.
      if (worktrees.length > 0) base = await reserveWorktrees(worktrees, effort);
      await folders.own(session);
      runs.requireOpen();
      effort.signal?.throwIfAborted();
      children = recruits.map(({ place, charter, budgetMinutes, context }) => {
        return new Child(place, charter, host.conversation(sessionsFolder(place), context), budgetMinutes);
      });
    } catch (error) {
      if (base) await Promise.allSettled(worktrees.map(({ place }) => releaseReservation(place)));
      runs.claims.release(claims);
      throw error;
    } finally {
      for (const name of names) this.#namesBeingAdmitted.delete(name);
    }
    for (const [index, child] of children.entries()) this.#enlist(child, recruits[index].claims, base);
    return names;
  }

  #plan(tasks: Task[], hire: (task: Task) => Hire): Recruit[] {
    checkTasks(tasks);
    this.#parts.runs.requireOpen();
    const hires = tasks.map(hire);
    return chooseNames(tasks, (name) => this.#isInUse(name)).map((name, index) => {
      const { budgetMinutes = hires[index].budgetMinutes, context = "fresh" } = tasks[index];
      const charter = charterOf(tasks[index], hires[index]);
      const place = childPlace(this.#parts.session, name);
      return { place, charter, budgetMinutes, context, claims: claimsOf(name, charter) };
    });
  }

  /** A folder without a child is what a damaged record or a crash left. It may hold work, so its name stays taken. */
  #isInUse(name: string): boolean {
    if (this.#parts.roster.find(name) || this.#namesBeingAdmitted.has(name)) return true;
    return existsSync(childPlace(this.#parts.session, name).folder);
  }

  #enlist(child: Child, claims: Claim[], base: Base | undefined): void {
    const { session, roster, runs } = this.#parts;
    const { name, charter, facts } = child;
    const project = basename(projectOf(session));
    roster.add(child);
    roster.record({ kind: "admitted", name, project, charter, budgetMinutes: facts.budgetMinutes });
    runs.start(child, claims, { base });
  }
}
