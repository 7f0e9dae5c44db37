// Brings news to a parent that is not waiting in one of the crew's tools.
import type {
  BoundaryResult,
  BoundaryState,
  ExtensionAPI,
  ExtensionContext,
  InputEventResult,
} from "@earendil-works/pi-coding-agent";
import { NEWS_MESSAGE, type News, USER_ACTION_MESSAGE } from "../contract/results.ts";
import type { Crew } from "../crew/crew.ts";
import type { UserAction } from "../crew/records.ts";
import { newsText } from "../text/report.ts";
import { watchPrompts } from "./internals.ts";

/** How often waiting news is offered again. No event marks the end of a compaction that the user started. */
const RETRY_MS = 100;
/** How long a prompt may take from the `input` handlers to its run. No event tells of one that fails in between. */
const SUBMISSION_MS = 5000;

export const endsWithTheTurn = (ctx: ExtensionContext): boolean => ctx.mode === "print" || ctx.mode === "json";

type NewsMessage = { customType: string; content: string; display: boolean; details: News };
/** News that was offered at the end of a step, when the session had `since` entries. Pi may not have kept it. */
type Proposal = { message: NewsMessage; wakes: boolean; since: number };

export class NewsDelivery {
  readonly #pi: ExtensionAPI;
  readonly #ctx: ExtensionContext;
  readonly #crew: Crew;
  readonly #proposals: Proposal[] = [];
  #retry?: NodeJS.Timeout;
  /** While a prompt is on its way in, Pi looks idle, but a wake-up would get that prompt rejected. */
  #promptsInHandlers = 0;
  #submittingUntil = 0;
  readonly #stopWatching: (() => void) | undefined;
  #stopped = false;

  constructor(pi: ExtensionAPI, ctx: ExtensionContext, crew: Crew) {
    this.#pi = pi;
    this.#ctx = ctx;
    this.#crew = crew;
    crew.subscribe(() => this.#wakeSoon());
    const { sessionManager } = ctx;
    this.#stopWatching = watchPrompts((of, handling) => {
      if (of.sessionManager === sessionManager) void this.#holdWakeUps(handling);
    });

    pi.on("input", ({ streamingBehavior }) => {
      if (streamingBehavior === "steer") crew.steer();
      // Where prompts cannot be watched, this event is the only sign of one, though it misses slow handlers before ours.
      if (!streamingBehavior && !this.#stopWatching) this.#submittingUntil = performance.now() + SUBMISSION_MS;
    });
    pi.on("before_agent_start", (event) => {
      this.#submittingUntil = 0;
      return event.messageType === "user" && crew.news !== "none" ? { message: this.#take() } : undefined;
    });
    pi.on("turn_end", (event, { signal }) => {
      if (event.outcome !== "completed" || signal?.aborted) return undefined;
      return crew.news === "waking" || event.toolResults.length > 0 ? this.#atBoundary(event) : undefined;
    });
    pi.on("agent_before_settle", async (event) => {
      if (endsWithTheTurn(ctx) && !event.continue) await this.#holdExit();
      return crew.news === "waking" ? this.#atBoundary(event) : undefined;
    });
    pi.on("agent_settled", ({ aborted }) => {
      for (const { message, wakes } of this.#discardedProposals()) {
        pi.sendMessage(message, { triggerTurn: wakes && !aborted });
      }
      // The user has just stopped the parent, so what was waiting is shown and starts no turn.
      while (aborted && crew.news === "waking") pi.sendMessage(this.#take(), { triggerTurn: false });
    });
  }

  stop(): void {
    this.#stopped = true;
    this.#stopWatching?.();
    clearTimeout(this.#retry);
  }

  /** Tells the parent what the user did, and starts no turn. A working parent reads it at the end of its step. */
  tellOf({ id, text }: UserAction): void {
    if (this.#stopped) return;
    const plainly = { triggerTurn: false };
    // Older news goes first. Otherwise a result would call work unapplied after the message that it was applied.
    while (this.#ctx.isIdle() && this.#crew.news === "quiet") this.#pi.sendMessage(this.#take(), plainly);
    this.#pi.sendMessage({ customType: USER_ACTION_MESSAGE, content: text, display: false, details: { id } }, plainly);
  }

  #take(): NewsMessage {
    const details = this.#crew.takeNews();
    return { customType: NEWS_MESSAGE, content: newsText(details), display: true, details };
  }

  /** Adds the news at the end of a step. `sendMessage` would put it in the steering queue, which Esc discards. */
  #atBoundary({ entries }: BoundaryState): BoundaryResult | undefined {
    if (this.#stopped || this.#crew.news === "none") return undefined;
    const wakes = this.#crew.news === "waking";
    const message = this.#take();
    this.#proposals.push({ message, wakes, since: this.#ctx.sessionManager.getEntries().length });
    return { entries: [...entries, { type: "custom_message", ...message }], ...(wakes && { continue: true }) };
  }

  /** The news that never arrived, because an extension that loads later returned its own entries instead of ours. */
  #discardedProposals(): Proposal[] {
    const proposals = this.#proposals.splice(0);
    if (proposals.length === 0 || this.#stopped) return [];
    const entries = this.#ctx.sessionManager.getEntries();
    const arrived = ({ message, since }: Proposal) =>
      entries.slice(since).some((entry) => entry.type === "custom_message" && entry.content === message.content);
    return proposals.filter((proposal) => !arrived(proposal));
  }

  /**
   * Keeps print mode from exiting until there is news. If all that is left is children whose questions the parent has
   * seen and not answered, they are cancelled.
   */
  async #holdExit(): Promise<void> {
    await this.#crew.untilNewsOrStandstill();
    if (this.#crew.news !== "waking") await this.#crew.cancelAll("parent");
  }

  async #holdWakeUps(handling: Promise<InputEventResult>): Promise<void> {
    this.#promptsInHandlers++;
    const result = await handling.catch(() => undefined);
    this.#promptsInHandlers--;
    if (result?.action !== "handled") this.#submittingUntil = performance.now() + SUBMISSION_MS;
  }

  /** Starts a turn with the news once the parent is free. It polls, since a parent can turn idle without an event. */
  #wakeSoon(delayMs = 0): void {
    if (this.#stopped || this.#retry || this.#crew.news !== "waking" || endsWithTheTurn(this.#ctx)) return;
    this.#retry = setTimeout(() => {
      this.#retry = undefined;
      const isFree = this.#ctx.isIdle() && this.#promptsInHandlers === 0 && performance.now() >= this.#submittingUntil;
      if (isFree && this.#crew.news === "waking") this.#pi.sendMessage(this.#take(), { triggerTurn: true });
      this.#wakeSoon(RETRY_MS);
    }, delayMs);
  }
}
