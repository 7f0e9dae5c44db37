import { LIMITS } from "../contract/limits.ts";
import type { Report } from "../contract/results.ts";
import { reportText } from "../text/report.ts";
import type { ChangeNotifier } from "./change-notifier.ts";
import type { Child } from "./child.ts";
import { invalid } from "./input.ts";
import type { NewsQueue } from "./news-queue.ts";
import type { Roster } from "./roster.ts";

export type WaitRequest = { names?: string[]; until?: "all" | "any"; timeoutSeconds?: number };

type Wait = { watched: Child[]; until: "all" | "any"; steered: boolean };

/** The parent's calls that are waiting for children. */
export class Waits {
  readonly #roster: Roster;
  readonly #news: NewsQueue;
  readonly #changes: ChangeNotifier;
  readonly #waits = new Set<Wait>();

  constructor(roster: Roster, news: NewsQueue, changes: ChangeNotifier) {
    this.#roster = roster;
    this.#news = news;
    this.#changes = changes;
  }

  steer(): void {
    for (const wait of this.#waits) wait.steered = true;
    this.#changes.announce();
  }

  /** Waits, then takes the news. A call whose signal aborts takes none, since the parent may never read its answer. */
  async wait(request: WaitRequest, signal?: AbortSignal): Promise<Report> {
    const { names, until = "all", timeoutSeconds = LIMITS.waitSeconds } = request;
    if (!(timeoutSeconds >= 0 && timeoutSeconds <= LIMITS.waitSeconds)) {
      throw invalid(
        "timeout",
        `timeoutSeconds is ${timeoutSeconds}. Give 0 to ${LIMITS.waitSeconds}, or leave it out.`,
      );
    }
    const watched =
      names?.map((name) => this.#roster.get(name)) ??
      this.#roster.all.filter((child) => child.run || this.#news.has("result", (name) => name === child.name));
    const wait = { watched, until, steered: false };
    this.#waits.add(wait);
    const ended = await this.#changes.until(() => this.#endOf(wait), { ms: timeoutSeconds * 1000, signal });
    this.#waits.delete(wait);

    const pending = this.#roster.pending();
    const frame: Report = { ended: ended ?? "timeout", results: [], questions: [], messages: [], pending };
    if (signal?.aborted) return { ...frame, ended: "steered" };
    if (timeoutSeconds === 0) frame.children = this.#roster.entries();
    const report = this.#news.take(frame, reportText, (name) => watches(wait, name) || !this.#isWatched(name));
    // In the order of the call's tasks or names, whichever child ended first.
    const order = [...watched, ...this.#roster.all].map((child) => child.name);
    report.results.sort((a, b) => order.indexOf(a.name) - order.indexOf(b.name));
    return report;
  }

  #isWatched(name: string): boolean {
    return [...this.#waits].some((wait) => watches(wait, name));
  }

  /** Says why a wait is over, if it is. Any question ends all waits, as the parent cannot answer while a call is open. */
  #endOf(wait: Wait): Report["ended"] | undefined {
    const runs = wait.watched.flatMap((child) => child.run ?? []);
    if (runs.length === 0) return "done";
    if (wait.until === "any" && this.#news.has("result", (name) => watches(wait, name))) return "done";
    if (this.#news.has("question") || runs.every((run) => run.stage === "asking")) return "question";
    if (this.#news.hasImportantMessage) return "message";
    return wait.steered ? "steered" : undefined;
  }
}

function watches(wait: Wait, name: string): boolean {
  return wait.watched.some((child) => child.name === name);
}
