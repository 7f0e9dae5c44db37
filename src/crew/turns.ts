// Decides which children may work now. A turn is one of the `concurrency` places, and has nothing to do with Pi's turns.

/** The lines in which children wait, in the order they are served. */
const LINES = ["answered", "steppedAside", "unstarted"] as const;
type Line = (typeof LINES)[number];

export type Turns = { readonly limit: number } & Readonly<Record<Line | "working", readonly string[]>>;

type TurnEvent =
  | { kind: "join"; child: string; line: "answered" | "unstarted" }
  /** A working child finished a step and has another to take. */
  | { kind: "step"; child: string }
  /** The child asked a question, ended, or was stopped while it waited. */
  | { kind: "leave"; child: string };

type Decision = { turns: Turns; granted: string[] };

export function noTurnsTaken(limit: number): Turns {
  return { limit, working: [], answered: [], steppedAside: [], unstarted: [] };
}

/** Gives the turns after an event, and the children that have just got one. It has no effect of its own. */
export function advance(before: Turns, event: TurnEvent): Decision {
  return grantFreeTurns(record(before, event));
}

function record(turns: Turns, event: TurnEvent): Turns {
  switch (event.kind) {
    case "join":
      return joined(turns, event.line, event.child);
    case "leave":
      return without(turns, event.child);
    case "step":
      // Nobody waits while a turn is free, so an answered child in line can only get one from a working child.
      return turns.answered.length > 0 ? joined(turns, "steppedAside", event.child) : turns;
  }
}

function joined(turns: Turns, line: Line, child: string): Turns {
  const others = without(turns, child);
  return { ...others, [line]: [...others[line], child] };
}

function without(turns: Turns, child: string): Turns {
  const others = (children: readonly string[]) => children.filter((name) => name !== child);
  return {
    limit: turns.limit,
    working: others(turns.working),
    answered: others(turns.answered),
    steppedAside: others(turns.steppedAside),
    unstarted: others(turns.unstarted),
  };
}

function grantFreeTurns(turns: Turns): Decision {
  const granted = LINES.flatMap((line) => turns[line]).slice(0, turns.limit - turns.working.length);
  return { turns: { ...granted.reduce(without, turns), working: [...turns.working, ...granted] }, granted };
}

/** Holds the current `Turns`, and lets a run wait until `advance` grants it one. */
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
