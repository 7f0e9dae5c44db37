// A child's models. Every request goes through the parent's registry, so the child never holds a credential.
import { type AnyModel, type Api, InMemoryCredentialStore, type Model, type Provider } from "@earendil-works/pi-ai";
import { type ModelRegistry, ModelRuntime } from "@earendil-works/pi-coding-agent";
import { isVirtualModel } from "./internals.ts";

const CLOSED = "This child's session has closed.";

export class ProviderLink {
  readonly runtime: ModelRuntime;
  readonly #providers: Provider[];
  #parent: ModelRegistry | undefined;

  /** The catalogs are the parent's as they are now. Authentication is resolved for each request. */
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

  /** A user's extension runs again in the child, where its `registerProvider` replaces the link. */
  restore(): void {
    for (const provider of this.#providers) {
      if (this.runtime.getRegisteredNativeProvider(provider.id) !== provider) {
        this.runtime.registerNativeProvider(provider);
      }
    }
  }

  /** For extensions that make requests themselves, such as MCP servers that take a provider's token. */
  shareAuth(child: ModelRegistry): void {
    child.getApiKeyAndHeaders = async (model) =>
      this.#parent?.getApiKeyAndHeaders(model) ?? { ok: false, error: CLOSED };
    child.getApiKeyForProvider = async (provider) => this.#parent?.getApiKeyForProvider(provider);
    child.getProviderAuth = async (provider) => this.#parent?.getProviderAuth(provider);
  }

  /** Nothing that outlives the session can make a request afterwards. */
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
      // No placeholder key: an explicit one would win over the parent's.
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
