import type { Activity, ChildView } from "../../contract/views.ts";
import type { Crew } from "../../crew/crew.ts";

const URGENCY: Record<Activity["state"], number> = {
  approval: 0,
  asking: 1,
  retrying: 2,
  "rate-limited": 2,
  preparing: 2,
  running: 2,
  finishing: 2,
  queued: 3,
  ended: 4,
};

/** Sorts the children that need an answer first. Those of equal urgency stay in the order in which they were made. */
export function byUrgency(children: ChildView[]): ChildView[] {
  return children.toSorted((a, b) => URGENCY[a.activity.state] - URGENCY[b.activity.state]);
}

/** The child that the user has picked in the panel or the conversation screen. It freezes the order, so that no row moves. */
export class Selection {
  name: string;
  readonly #crew: Pick<Crew, "children">;
  readonly #order: Set<string>;

  constructor(crew: Pick<Crew, "children">) {
    this.#crew = crew;
    this.#order = new Set(byUrgency(crew.children()).map(({ name }) => name));
    [this.name] = this.#order;
  }

  children(): ChildView[] {
    const byName = new Map(this.#crew.children().map((child) => [child.name, child]));
    for (const name of byName.keys()) this.#order.add(name);
    return [...this.#order].flatMap((name) => byName.get(name) ?? []);
  }

  get index(): number {
    return this.children().findIndex(({ name }) => name === this.name);
  }

  move(step: number): void {
    this.name = this.children()[this.index + step]?.name ?? this.name;
  }
}
