import type { Message, News, Question, Result } from "../contract/results.ts";
import { type Forecast, withRivals } from "../engine/index.ts";
import { fitBatch } from "../text/batch.ts";

type Item = { name: string; wakes: boolean } & (
  | { kind: "result"; news: Result }
  | { kind: "question"; news: Question }
  | { kind: "message"; news: Message }
);

type Among = (name: string) => boolean;

/** The forecast for a result as it stands now, if that is known. */
type ForecastOf = (result: Result) => Forecast | undefined;

/** Brings each result's forecast up to date, since one from the end of its run knows of no later result or apply. */
function withAgreeingForecasts(results: Result[], forecastOf: ForecastOf): Result[] {
  const forecasts = results.map((result) => result.artifacts?.merge && (forecastOf(result) ?? result.artifacts.merge));
  return results.map((result, n) => {
    const [own, { artifacts, name }] = [forecasts[n], result];
    if (!own || !artifacts) return result;
    const added = results.flatMap(({ name: address }, other) => {
      const paths = forecasts[other]?.rivals?.find((rival) => rival.address === name)?.paths;
      return paths && own.state !== "empty" && !own.conflictsWith.includes(address) ? [{ address, paths }] : [];
    });
    const merge = added.length > 0 ? withRivals(own, [...(own.rivals ?? []), ...added]) : own;
    return merge === artifacts.merge ? result : { ...result, artifacts: { ...artifacts, merge } };
  });
}

/** News that the parent has not received. Taking a piece removes it, which is what makes each arrive once. */
export class NewsQueue {
  readonly #forecastOf: ForecastOf;
  #items: Item[] = [];

  constructor(forecastOf: ForecastOf) {
    this.#forecastOf = forecastOf;
  }

  postResult(news: Result, wakes: boolean): void {
    this.#items.push({ kind: "result", name: news.name, news, wakes });
  }

  postQuestion(news: Question): void {
    this.#items.push({ kind: "question", name: news.name, news, wakes: true });
  }

  postMessage(news: Message, wakes: boolean): void {
    this.#items.push({ kind: "message", name: news.name, news, wakes });
  }

  /** Drops a child's undelivered questions, since nobody can answer them once its run has ended. */
  dropQuestions(name: string): void {
    this.#items = this.#items.filter((item) => item.kind !== "question" || item.name !== name);
  }

  get state(): "none" | "quiet" | "waking" {
    if (this.#items.length === 0) return "none";
    return this.#items.some((item) => item.wakes) ? "waking" : "quiet";
  }

  has(kind: Item["kind"], among: Among = () => true): boolean {
    return this.#items.some((item) => item.kind === kind && among(item.name));
  }

  get hasImportantMessage(): boolean {
    return this.#items.some((item) => item.kind === "message" && item.wakes);
  }

  /** Takes as much as one response holds once `render` has made text of it. The rest stays for the next batch. */
  take<T extends News>(frame: T, render: (batch: T) => string, among: Among = () => true): T {
    const items = this.#items.filter((item) => among(item.name));
    const offered = {
      results: items.flatMap((item) => (item.kind === "result" ? [item.news] : [])),
      questions: items.flatMap((item) => (item.kind === "question" ? [item.news] : [])),
      messages: items.flatMap((item) => (item.kind === "message" ? [item.news] : [])),
    };
    const batch = fitBatch(
      { ...frame, ...offered, results: withAgreeingForecasts(offered.results, this.#forecastOf) },
      render,
    );
    const taken = new Set<Item["news"]>([
      ...offered.results.slice(0, batch.results.length),
      ...batch.questions,
      ...batch.messages,
    ]);
    this.#items = this.#items.filter((item) => !taken.has(item.news));
    return batch;
  }
}
