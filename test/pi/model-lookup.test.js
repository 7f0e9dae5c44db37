import { InMemoryCredentialStore } from "@earendil-works/pi-ai";
import { ModelRegistry, ModelRuntime } from "@earendil-works/pi-coding-agent";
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
register("closed", "$PI_CREWS_UNSET_KEY", ["twice", "locked"]);
register("acme", "key", ["deep", "plain", "twice"]);
register("gateway", "key", ["acme/deep", "org/far"]);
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

for (const [wanted, code, message] of [
  [{ model: "org/fa" }, "MODEL_NOT_FOUND", /no model "org\/fa"\..* one of: gateway\/org\/far\.$/],
  [{ model: "twice" }, "MODEL_AMBIGUOUS", /in full: acme\/twice, closed\/twice\.$/],
  [{ model: "locked" }, "MODEL_UNAVAILABLE", /no login or API key for closed\/locked/],
  [{ model: "acme/routed" }, "MODEL_UNAVAILABLE", /is a virtual model/],
  [{ thinkingLevel: "max" }, "MODEL_UNAVAILABLE", /"max"\..* one of: off, minimal, low, medium, high\.$/],
  [{ model: "acme/plain" }, "MODEL_UNAVAILABLE", /"low", which is the main agent's\..* one of: off\.$/],
]) {
  test(`${JSON.stringify(wanted)} is refused with ${code} and what to choose instead`, (t) => {
    t.throws(() => resolve(wanted), { code, message });
  });
}
