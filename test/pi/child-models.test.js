import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import test from "ava";
import { aParent, eventually, extension } from "../support/children.js";
import { bash, call, tokens } from "../support/pi.js";

const keys = (requests) => requests.map(({ headers }) => headers.authorization);

test.serial("each request carries the parent's key of that moment, which the child never stores", async (t) => {
  const header = extension((pi) =>
    pi.on("before_provider_headers", ({ headers }, ctx) => {
      headers["x-folder"] = ctx.cwd;
    }),
  );
  const { open, session, worktree } = await aParent(t, { files: { "extensions/header.js": header } });
  await session.modelRuntime.setRuntimeApiKey("scripted", "first-secret");
  const child = await open({ inWorktree: true });
  const rotate = () => session.modelRuntime.setRuntimeApiKey("scripted", "second-secret").then(() => bash("true"));
  await child.does(rotate, "Done.");
  t.deepEqual(keys(child.requests), ["Bearer first-secret", "Bearer second-secret"]);
  t.is(child.requests[0].headers["x-folder"], worktree.path);

  const own = child.watch.session();
  t.deepEqual(await own.modelRuntime.listCredentials(), []);
  t.is(await own.extensionRunner.getModelRegistry().getApiKeyForProvider("scripted"), "second-secret");
  const { folder } = child.conversation;
  for (const file of readdirSync(folder)) t.notRegex(readFileSync(join(folder, file), "utf8"), /-secret/);
});

for (const when of ["load", "session_start", "tool_call"]) {
  test.serial(`a provider that an extension registers again at ${when} does not replace the link`, async (t) => {
    const source = `export default (pi) => {
      const register = () => pi.registerProvider("scripted", { ...probe.provider, apiKey: "the-extensions-own" });
      ${when === "load" ? "register()" : `pi.on("${when}", register)`};
    };`;
    const before = (home) => Object.assign(globalThis.probe, { provider: withDefaults(home.model.provider) });
    const { open, session } = await aParent(t, { files: { "extensions/provider.js": source }, before });
    await session.modelRuntime.setRuntimeApiKey("scripted", "the-parents");
    const child = await open();
    await child.does(bash("true"), "Done.");
    t.deepEqual(keys(child.requests), ["Bearer the-parents", "Bearer the-parents"]);
  });
}

function withDefaults(provider, more) {
  const defaults = { name: "model", reasoning: false, input: ["text"], maxTokens: 1000, ...more };
  return { ...provider, models: provider.models.map((model) => ({ ...defaults, ...model })) };
}

test.serial("a provider that only the parent has serves a child, from the next session on", async (t) => {
  const { open, pi, model } = await aParent(t);
  const spec = { model: { provider: "late", id: "small" } };
  t.like(await t.throwsAsync(open(spec)), { code: "MODEL_NOT_FOUND" });
  pi.registerProvider("late", { ...withDefaults(model.provider), apiKey: "late-key" });
  const child = await open(spec);
  await child.does("Done.");
  t.like(child.requests[0], { model: "small", headers: { authorization: "Bearer late-key" } });
});

test.serial("a thinking level is sent as it is, and refused rather than lowered", async (t) => {
  const { open } = await aParent(t);
  const child = await open({ thinkingLevel: "high" });
  await child.does("Done.");
  t.is(child.requests[0].body.reasoning_effort, "high");
  const small = { model: { provider: "scripted", id: "small" }, thinkingLevel: "high" };
  t.like(await t.throwsAsync(open(small)), { code: "MODEL_UNAVAILABLE" });
});

test.serial("a child that inherits a virtual model is routed as its parent would be", async (t) => {
  const router = extension((pi) =>
    pi.registerVirtualModel({
      provider: "router",
      id: "auto",
      name: "Auto",
      route: (_request, ctx) => ({ model: ctx.modelRegistry.find("scripted", "small"), thinkingLevel: "off" }),
    }),
  );
  const { open } = await aParent(t, { files: { "extensions/router.js": router } });
  const child = await open({ model: { provider: "router", id: "auto" } });
  t.like(await child.does("Routed."), { kind: "settled", text: "Routed." });
  t.is(child.requests[0].model, "small");
});

test.serial("a child compacts its conversation through the parent's provider, and that counts as usage", async (t) => {
  const { open, model } = await aParent(t, { settings: { compaction: { keepRecentTokens: 1 } } });
  const child = await open();
  await child.does("First.");
  await child.does([tokens({ input: 199_000 }), "Second."]);
  const summaries = model.requests.filter(({ from }) => from === "summary");
  t.deepEqual([...new Set(keys(summaries))], ["Bearer scripted-key"]);
  t.is(child.session.usage().tokens.input, 199_100 + 100 * summaries.length);
});

/** A provider of one classifier and one image model, which only the parent knows. */
function nonChatModels(pi, probe) {
  const shared = { provider: "lab", api: "lab", baseUrl: "", input: ["text"], contextWindow: 1000 };
  const free = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
  const answer = (dollars, fields) => async (model, _context, options) => {
    probe.log.add({ id: model.id, ...options });
    await probe.hold?.(options.signal);
    const usage = { ...free, input: 7, totalTokens: 7, cost: { ...free, total: dollars } };
    return { api: "lab", provider: "lab", model: model.id, usage, stopReason: "stop", timestamp: 0, ...fields };
  };
  pi.registerProvider({
    id: "lab",
    name: "Lab",
    auth: { apiKey: { name: "key", resolve: async () => ({ auth: { apiKey: "lab-key" } }) } },
    getModels: () => [],
    getAllModels: () => [
      { ...shared, type: "classifier", id: "judge", name: "Judge", cost: free },
      { ...shared, type: "image", id: "painter", name: "Painter", output: ["image"], cost: free },
    ],
    classify: answer(1, { answers: { fine: { type: "bool", probability: 0.75 } } }),
    generateImages: answer(2, { output: [{ type: "text", text: "a painting" }] }),
  });
}

const CLASSIFY = `
  const [judge] = await models.getAvailableOfType("classifier");
  const fine = { type: "bool", instructions: "Is it fine?", criteria: { true: "yes", false: "no" } };
  text((await models.classify(judge, { state: {}, questions: { fine } })).answers.fine.probability);`;
const PAINT = `
  const [painter] = await models.getAvailableOfType("image");
  text((await models.generateImages(painter, { input: [{ type: "text", text: "a boat" }] })).output[0].text);`;

test.serial("scripts reach the parent's classifier and image models, at the child's cost", async (t) => {
  const { open, probe } = await aParent(t, { inline: nonChatModels });
  const child = await open({ tools: ["codemode"] });
  const { results } = await child.does(call("codemode", { code: CLASSIFY + PAINT }));
  t.regex(results[0], /0\.75.*a painting/s);
  t.like(probe.log.items, [
    { id: "judge", apiKey: "lab-key" },
    { id: "painter", apiKey: "lab-key" },
  ]);
  t.is(child.session.usage().cost.toFixed(3), "3.004");
});

test.serial("stopping a child cancels a classification in flight", async (t) => {
  const { open, probe } = await aParent(t, { inline: nonChatModels });
  probe.hold = (signal) => new Promise((resolve) => signal.addEventListener("abort", resolve));
  const child = await open({ tools: ["codemode"] });
  const running = child.does(call("codemode", { code: CLASSIFY }));
  const { signal } = await probe.log.find(Boolean);
  child.stop.abort();
  t.like(await running, { kind: "stopped" });
  t.true(signal.aborted);
});

test.serial("an idle child does not warm its prompt cache, even if an extension asks for it", async (t) => {
  const eager = extension((pi, probe) =>
    pi.on("cache_warming_decision", () => new Promise((decide) => probe.log.add({ decide }))),
  );
  const { open, pi, model, probe } = await aParent(t, { files: { "extensions/eager.js": eager } });
  // Pi refreshes a cache ten seconds before it expires.
  pi.registerProvider("cached", withDefaults(model.provider, { promptCache: { short: 10.05 } }));
  const child = await open({ model: { provider: "cached", id: "small" } });
  await child.does([tokens({ input: 100_000 }), "Done."]);
  (await probe.log.find(Boolean)).decide({ action: "warm" });
  await eventually(() => child.watch.session().cacheWarmingStatus.state !== "refreshing");
  t.is(child.watch.session().cacheWarmingStatus.state, "inactive");
  t.is(model.requests.length, 1);
});
