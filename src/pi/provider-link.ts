// A child's models. Every request goes through the parent's registry, so the child never holds a credential.
import {
  type AnyModel,
  type Api,
  type AssistantMessageEventStream,
  InMemoryCredentialStore,
  lazyStream,
  type Model,
  type Provider,
  type ProviderResponse,
  type StreamOptions,
} from "@earendil-works/pi-ai";
import { type ModelRegistry, ModelRuntime } from "@earendil-works/pi-coding-agent";
import type { PaceRequest } from "../crew/child-port.ts";
import { isVirtualModel, replaceAuth } from "./internals.ts";

const CLOSED = "This child's session has closed.";

export class ProviderLink {
  readonly runtime: ModelRuntime;
  readonly #providers: Provider[];
  readonly #pace: PaceRequest;
  #parent: ModelRegistry | undefined;

  /** Links to the models that the parent has now. The parent authenticates each request when it is made. */
  static async open(parent: ModelRegistry, pace: PaceRequest): Promise<ProviderLink> {
    const [runtime, classifiers, imageModels] = await Promise.all([
      ModelRuntime.create({ credentials: new InMemoryCredentialStore(), modelsPath: null, refreshOnCreate: false }),
      parent.getAvailableOfType("classifier"),
      parent.getAvailableOfType("image"),
    ]);
    const chatModels = parent.getAvailable().filter((model) => !isVirtualModel(model));
    const link = new ProviderLink(parent, runtime, [...chatModels, ...classifiers, ...imageModels], pace);
    // Pi learns in the background that a new provider is usable, and until then refuses to route or switch to it.
    await runtime.refresh({ allowNetwork: false });
    return link;
  }

  private constructor(parent: ModelRegistry, runtime: ModelRuntime, models: AnyModel[], pace: PaceRequest) {
    this.runtime = runtime;
    this.#pace = pace;
    this.#parent = parent;
    this.#providers = [...Map.groupBy(models, (model) => model.provider)].map(([id, own]) => this.#forward(id, own));
    this.restore();
  }

  /** Registers the link again. A user's extension also runs in the child, where its `registerProvider` replaces it. */
  restore(): void {
    for (const provider of this.#providers) {
      if (this.runtime.getRegisteredNativeProvider(provider.id) !== provider) {
        this.runtime.registerNativeProvider(provider);
      }
    }
  }

  /** Gives the parent's credentials to extensions that make requests themselves, as an MCP server with a token does. */
  shareAuth(child: ModelRegistry): void {
    replaceAuth(child, {
      getApiKeyAndHeaders: async (model) => this.#parent?.getApiKeyAndHeaders(model) ?? { ok: false, error: CLOSED },
      getApiKeyForProvider: async (provider) => this.#parent?.getApiKeyForProvider(provider),
      getProviderAuth: async (provider) => this.#parent?.getProviderAuth(provider),
    });
  }

  /** Cuts the link, so that an extension's timer that outlives the session can make no request. */
  close(): void {
    this.restore();
    this.#parent = undefined;
  }

  #open(): ModelRegistry {
    if (!this.#parent) throw new Error(CLOSED);
    return this.#parent;
  }

  /** Makes a request through the pacer. A refusal that it waits out never reaches Pi, and so uses up none of its retries. */
  #paced<Options extends Pick<StreamOptions, "signal" | "onResponse">>(
    model: Model<Api>,
    options: Options | undefined,
    start: (options: Options | undefined) => AssistantMessageEventStream,
  ): AssistantMessageEventStream {
    const attempt = async () => {
      let latest: ProviderResponse | undefined;
      const onResponse: StreamOptions["onResponse"] = (response, from) => {
        latest = response;
        return options?.onResponse?.(response, from);
      };
      const stream = start({ ...options, onResponse } as Options);
      const events = stream[Symbol.asyncIterator]();
      const first = await events.next();
      const answer = {
        result: () => stream.result(),
        async *[Symbol.asyncIterator]() {
          for (let next = first; !next.done; next = await events.next()) yield next.value;
        },
      };
      if (first.done || first.value.type !== "error" || latest?.status !== 429) return { answer };
      return { answer, retryAfterMs: pauseAskedBy(latest, first.value.error.errorMessage) };
    };
    return lazyStream(model, () => this.#pace(model.provider, attempt, options?.signal), undefined, options?.signal);
  }

  #forward(id: string, models: AnyModel[]): Provider {
    const chatModels = models.filter((model): model is Model<Api> => (model.type ?? "chat") === "chat");
    return {
      id,
      name: this.#open().getProviderDisplayName(id),
      // This resolves to no key at all, since even a placeholder would be sent instead of the parent's.
      auth: { apiKey: { name: "parent", resolve: async () => ({ auth: {} }) } },
      getModels: () => chatModels,
      getAllModels: () => models,
      stream: (model, context, options) =>
        this.#paced(model, options, (each) => this.#open().stream(model, context, each as never)),
      streamSimple: (model, context, options) =>
        this.#paced(model, options, (each) => this.#open().streamSimple(model, context, each)),
      classify: (model, context, options) => this.#open().classify(model, context, options),
      generateImages: (model, context, options) => this.#open().generateImages(model, context, options),
    };
  }
}

/** Reads how many milliseconds a refusal asks to wait. `retry-after` holds seconds or a date, and Google uses the body. */
function pauseAskedBy({ headers }: ProviderResponse, body = ""): number | undefined {
  const { "retry-after-ms": ms, "retry-after": after = /retryDelay\W+([\d.]+)s/.exec(body)?.[1] ?? "" } = headers;
  return [Number.parseFloat(ms), Number(after || Number.NaN) * 1000, Date.parse(after) - Date.now()].find(
    Number.isFinite,
  );
}
