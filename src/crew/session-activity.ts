import type { Activity, RunningTool } from "../contract/views.ts";
import type { Clock } from "../engine/index.ts";
import type { ChildEvent } from "./child-port.ts";

/** What an open session is doing, put together from its events. */
export class SessionActivity {
  readonly #clock: Clock;
  readonly #tools = new Map<string, { name: string; summary: string; since: number }>();
  #openApprovals = 0;
  #retry?: Activity;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  get tools(): RunningTool[] {
    const now = this.#clock.now();
    return [...this.#tools.values()].map(({ name, summary, since }) => ({ name, summary, ms: now - since }));
  }

  get awaitsApproval(): boolean {
    return this.#openApprovals > 0;
  }

  get current(): Activity {
    if (this.awaitsApproval) return { state: "approval" };
    return this.#retry ?? { state: "running", tools: this.tools };
  }

  observe(event: ChildEvent): void {
    switch (event.kind) {
      case "tool-started":
        this.#tools.set(event.id, { name: event.name, summary: event.summary, since: this.#clock.now() });
        break;
      case "tool-ended":
        this.#tools.delete(event.id);
        break;
      case "retrying":
        this.#retry = {
          state: "retrying",
          attempt: event.attempt,
          maxAttempts: event.maxAttempts,
          reason: event.reason,
        };
        break;
      case "retry-ended":
        this.#retry = undefined;
        break;
      case "approval-started":
        this.#openApprovals++;
        break;
      case "approval-ended":
        this.#openApprovals--;
        break;
    }
  }
}
