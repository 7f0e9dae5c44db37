import { randomUUID } from "node:crypto";
import { CrewError, type ErrorCode } from "../contract/errors.ts";
import type { Pending, RosterEntry } from "../contract/results.ts";
import type { ChildView } from "../contract/views.ts";
import type { Checkout, Worktree } from "../engine/index.ts";
import { firstLine } from "../text/cut.ts";
import { noSuchChild } from "../text/refusals.ts";
import { userActionText } from "../text/user-actions.ts";
import { type Child, mayWrite } from "./child.ts";
import type { ChildState, CrewRecord, Mail } from "./records.ts";

const TASK_SUMMARY_BYTES = 120;

/** The children of one session, in the order they were admitted, and the one way in which their records are written. */
export class Roster {
  readonly #checkout: Checkout;
  readonly #children = new Map<string, Child>();
  readonly #journal: (record: CrewRecord) => void;

  constructor(checkout: Checkout, journal: (record: CrewRecord) => void) {
    this.#checkout = checkout;
    this.#journal = journal;
  }

  get all(): Child[] {
    return [...this.#children.values()];
  }

  get unfinished(): Child[] {
    return this.all.filter((child) => child.run);
  }

  /** The worktrees of the children that were given one of their own. */
  get worktrees(): Worktree[] {
    return this.all.flatMap(({ definition, worktree }) => (definition.workplace.kind === "own" ? worktree : []));
  }

  views(): ChildView[] {
    return this.all.map((child) => child.view(this.#checkout.statusOf(child.worktree)));
  }

  find(name: string): Child | undefined {
    return this.#children.get(name);
  }

  get(name: string, code: ErrorCode = "CHILD_NOT_FOUND"): Child {
    const child = this.find(name);
    if (child) return child;
    throw new CrewError({ code, reason: "no-such-child", message: noSuchChild(name, [...this.#children.keys()]) });
  }

  add(child: Child): void {
    this.#children.set(child.name, child);
  }

  forget(child: Child): void {
    this.#children.delete(child.name);
  }

  record(record: CrewRecord): void {
    this.applyRecord(record);
    this.#journal(record);
    if (record.kind === "ended" || record.kind === "amended") this.#ownerOf(this.get(record.name))?.evidence.write();
  }

  /** Has the parent told what the user did to a child of any session. `deed` completes "The user ...". */
  userDid(name: string, deed: string): void {
    this.#journal({ kind: "acted", name, id: randomUUID(), text: userActionText(deed) });
  }

  /** Takes in a record, new or restored. A review is evidence on the work of the child that was reviewed. */
  applyRecord(record: CrewRecord): void {
    const child = this.find(record.name);
    child?.applyRecord(record);
    if (record.kind !== "ended" || !child || mayWrite(child.definition)) return;
    const owner = this.#ownerOf(child);
    owner?.evidence.addReview(owner.state.run, record);
  }

  /** The child in whose worktree this one works. */
  #ownerOf(child: Child): Child | undefined {
    const { workplace } = child.definition;
    return workplace.kind === "target" ? this.find(workplace.owner) : child;
  }

  change(child: Child, changed: Partial<ChildState>): void {
    this.record({ kind: "changed", name: child.name, facts: changed });
  }

  takeMail({ name, mailbox }: Child): Mail[] {
    if (mailbox.length > 0) this.record({ kind: "emptied", name });
    return [...mailbox];
  }

  pending(): Pending[] {
    return this.unfinished.map(({ name, definition, run }) => {
      const state = run?.activity.state;
      return {
        name,
        agent: definition.agent,
        state: state === "queued" || state === "asking" ? state : "running",
        tools: (run?.tools ?? []).map((tool) => ({ name: tool.name, seconds: Math.floor(tool.ms / 1000) })),
      };
    });
  }

  /** Lists the children for the parent. Unapplied work and unfinished children come first, as a long list is cut. */
  entries(): RosterEntry[] {
    const rank = ({ work, activity }: ChildView) =>
      [work === "unapplied", activity.state !== "ended", true].indexOf(true);
    const states = new Map(this.pending().map(({ name, state }) => [name, state]));
    return this.views()
      .sort((a, b) => rank(a) - rank(b))
      .map(({ name, task, latest, work, unfinished }) => ({
        name,
        task: firstLine(task, TASK_SUMMARY_BYTES),
        state: states.get(name) ?? latest?.status ?? "failed",
        outputPath: latest?.outputPath,
        work,
        unfinished,
      }));
  }
}
