import type { ChildView } from "../../contract/views.ts";
import type { Crew } from "../../crew/crew.ts";
import { byUrgency } from "./panel-rows.ts";

/** The user's place in the panel, which the conversation screen shares. No row moves while it exists. */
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
