import { advance, noTurnsTaken, type TurnEvent, type Turns } from "./turns.ts";

/** Feeds events to the scheduler, and lets a run wait for the turn that it decides on. */
export class TurnKeeper {
  #turns: Turns;
  readonly #waiting = new Map<string, () => void>();

  constructor(limit: number) {
    this.#turns = noTurnsTaken(limit);
  }

  holds(child: string): boolean {
    return this.#turns.working.includes(child);
  }

  record(event: TurnEvent): void {
    const { turns, granted } = advance(this.#turns, event);
    this.#turns = turns;
    for (const child of event.kind === "leave" ? [event.child, ...granted] : granted) {
      this.#waiting.get(child)?.();
      this.#waiting.delete(child);
    }
  }

  /** Resolves when a child in line gets its turn, or leaves the line. */
  async whenServed(child: string): Promise<void> {
    if (!this.holds(child)) await new Promise<void>((resolve) => this.#waiting.set(child, resolve));
  }
}
