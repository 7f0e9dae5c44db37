import { InMemoryCredentialStore } from "@earendil-works/pi-ai";
import { ModelRegistry, ModelRuntime, resolveCliModel } from "@earendil-works/pi-coding-agent";
import test from "ava";
import { resolveModel } from "../../src/pi/models.ts";

const credentials = new InMemoryCredentialStore();
const runtime = await ModelRuntime.create({ credentials, modelsPath: null, refreshOnCreate: false });
const modelRegistry = new ModelRegistry(runtime);
const cost = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };

function register(provider, apiKey, ids) {
  const models = ids.map((id) => ({ id, name: id, reasoning: id !== "plain", input: ["text"], cost }));
  modelRegistry.registerProvider(provider, {
    baseUrl: "http://127.0.0.1:1",
    api: "openai-completions",
    apiKey,
    models,
  });
}
register("closed", "$PI_CREWS_UNSET_KEY", ["twice", "thrice", "locked", "far"]);
register("acme", "key", ["deep", "plain", "twice", "thrice"]);
register("gateway", "key", ["acme/deep", "org/far", "thrice", "closed/far"]);
modelRegistry.registerVirtualModel({ provider: "acme", id: "routed", name: "Routed", route: () => ({}) });
await modelRegistry.refresh({ allowNetwork: false });

const parent = { modelRegistry, model: modelRegistry.find("acme", "deep"), thinkingLevel: "low" };
const resolve = (wanted) => resolveModel(wanted, parent);

test("an agent that sets neither gets the parent's model and thinking level", (t) => {
  t.deepEqual(resolve({}), { model: { provider: "acme", id: "deep" }, thinkingLevel: "low" });
  t.is(resolve({ thinkingLevel: "high" }).thinkingLevel, "high");
});

test("provider/id wins over an id that looks the same, and an id may hold a slash", (t) => {
  t.deepEqual(resolve({ model: "acme/deep" }).model, { provider: "acme", id: "deep" });
  t.deepEqual(resolve({ model: "gateway/acme/deep" }).model, { provider: "gateway", id: "acme/deep" });
  t.deepEqual(resolve({ model: "org/far" }).model, { provider: "gateway", id: "org/far" });
  t.deepEqual(resolve({ model: "Acme/Deep" }).model, { provider: "acme", id: "deep" });
});

test("a name that several providers have means the one that is logged in, as it does to Pi", (t) => {
  for (const [name, provider] of Object.entries({ twice: "acme", "closed/far": "gateway", "acme/deep": "acme" })) {
    const { model } = resolveCliModel({ cliModel: name, modelRuntime: runtime });
    t.deepEqual(resolve({ model: name }).model, { provider, id: model.id });
    t.is(model.provider, provider);
  }
});

test("a model that lacks the main agent's thinking level gets its nearest", (t) => {
  t.is(resolve({ model: "acme/plain" }).thinkingLevel, "off");
  t.is(resolveModel({ model: "org/far" }, { ...parent, thinkingLevel: "max" }).thinkingLevel, "high");
});

for (const [wanted, code, message] of [
  [{ model: "org/fa" }, "MODEL_NOT_FOUND", /no model "org\/fa"\..* one of: gateway\/org\/far\.$/],
  [{ model: "thrice" }, "MODEL_AMBIGUOUS", /in full: acme\/thrice, gateway\/thrice\.$/],
  [{ model: "locked" }, "MODEL_UNAVAILABLE", /no login or API key for closed\/locked/],
  [{ model: "acme/routed" }, "MODEL_UNAVAILABLE", /is a virtual model/],
  [{ thinkingLevel: "max" }, "MODEL_UNAVAILABLE", /"max"\..* one of: off, minimal, low, medium, high\.$/],
  [{ model: "acme/plain", thinkingLevel: "low" }, "MODEL_UNAVAILABLE", /"low"\..* one of: off\.$/],
]) {
  test(`${JSON.stringify(wanted)} is refused with ${code} and what to choose instead`, (t) => {
    t.throws(() => resolve(wanted), { code, message });
  });
}
