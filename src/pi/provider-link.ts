// A child's models. Every request goes through the parent's registry, so the child never holds a credential.
import { type AnyModel, type Api, InMemoryCredentialStore, type Model, type Provider } from "@earendil-works/pi-ai";
import { type ModelRegistry, ModelRuntime } from "@earendil-works/pi-coding-agent";
import { isVirtualModel, replaceAuth } from "./internals.ts";

const CLOSED = "This child's session has closed.";

export class ProviderLink {
  readonly runtime: ModelRuntime;
  readonly #providers: Provider[];
  #parent: ModelRegistry | undefined;

  /** Links to the models that the parent has now. The parent authenticates each request when it is made. */
  static async open(parent: ModelRegistry): Promise<ProviderLink> {
    const [runtime, classifiers, imageModels] = await Promise.all([
      ModelRuntime.create({ credentials: new InMemoryCredentialStore(), modelsPath: null, refreshOnCreate: false }),
      parent.getAvailableOfType("classifier"),
      parent.getAvailableOfType("image"),
    ]);
    const chatModels = parent.getAvailable().filter((model) => !isVirtualModel(model));
    const link = new ProviderLink(parent, runtime, [...chatModels, ...classifiers, ...imageModels]);
    // Pi learns in the background that a new provider is usable, and until then refuses to route or switch to it.
    await runtime.refresh({ allowNetwork: false });
    return link;
  }

  private constructor(parent: ModelRegistry, runtime: ModelRuntime, models: AnyModel[]) {
    this.runtime = runtime;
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

  #forward(id: string, models: AnyModel[]): Provider {
    const chatModels = models.filter((model): model is Model<Api> => (model.type ?? "chat") === "chat");
    return {
      id,
      name: this.#open().getProviderDisplayName(id),
      // This resolves to no key at all, since even a placeholder would be sent instead of the parent's.
      auth: { apiKey: { name: "parent", resolve: async () => ({ auth: {} }) } },
      getModels: () => chatModels,
      getAllModels: () => models,
      stream: (model, context, options) => this.#open().stream(model, context, options as never),
      streamSimple: (model, context, options) => this.#open().streamSimple(model, context, options),
      classify: (model, context, options) => this.#open().classify(model, context, options),
      generateImages: (model, context, options) => this.#open().generateImages(model, context, options),
    };
  }
}
