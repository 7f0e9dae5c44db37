// The requests that Pi's own adapters make for a parent and its children, as a server on loopback receives them.
import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { zstdDecompressSync } from "node:zlib";
import test from "ava";
import { aHome, bash, call, startPi } from "../support/pi.js";
import { aRepo } from "../support/repos.js";

const RULE = "Indent with seven spaces.";
const PROJECT = {
  "AGENTS.md": `${RULE}\n`,
  ".pi/skills/baking/SKILL.md": "---\nname: baking\ndescription: Bakes bread\n---\n",
};
const claims = { "https://api.openai.com/auth": { chatgpt_account_id: "nobody" } };
/** The Codex adapter reads an account from its key. */
const KEY = `a.${btoa(JSON.stringify(claims))}.c`;

function anthropicEvents({ name, args }, id) {
  const usage = { input_tokens: 1, output_tokens: 1 };
  const [block, delta] = name
    ? [
        { type: "tool_use", id, name, input: {} },
        { type: "input_json_delta", partial_json: JSON.stringify(args) },
      ]
    : [
        { type: "text", text: "" },
        { type: "text_delta", text: "Done." },
      ];
  return [
    { type: "message_start", message: { id, role: "assistant", content: [], usage } },
    { type: "content_block_start", index: 0, content_block: block },
    { type: "content_block_delta", index: 0, delta },
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason: name ? "tool_use" : "end_turn" }, usage },
    { type: "message_stop" },
  ];
}

function responsesEvents({ name, args }, id) {
  const item = name
    ? { type: "function_call", id: `fc_${id}`, call_id: id, name, arguments: JSON.stringify(args) }
    : { type: "message", id: `msg_${id}`, role: "assistant", content: [{ type: "output_text", text: "Done." }] };
  return [
    { type: "response.output_item.added", output_index: 0, item },
    { type: "response.output_item.done", output_index: 0, item },
    { type: "response.completed", response: { id, status: "completed", output: [item] } },
  ];
}

function googleEvents({ name, args }) {
  const parts = [name ? { functionCall: { name, args } } : { text: "Done." }];
  return [{ candidates: [{ content: { role: "model", parts }, finishReason: "STOP" }] }];
}

/** `keepsPrefix` is whether the adapter can change the tools and the system prompt in mid-conversation. */
const ADAPTERS = [
  { provider: "anthropic", model: "claude-opus-4-8", events: anthropicEvents, keepsPrefix: true },
  { provider: "openai", model: "gpt-6-sol", events: responsesEvents, keepsPrefix: true },
  { provider: "openai-codex", model: "gpt-6-sol", events: responsesEvents, keepsPrefix: true },
  { provider: "google", model: "gemini-3.1-pro-preview", events: googleEvents, keepsPrefix: false },
];

/** A request in the order in which a provider reads it, without the cache marks that move from one to the next. */
function promptOf({ tools, system, systemInstruction, messages, input, contents }) {
  const parts = [tools, system ?? systemInstruction, ...(messages ?? input ?? contents)];
  const plain = (key, value) => {
    if (key === "cache_control") return undefined;
    return key === "content" && typeof value === "string" ? [{ type: "text", text: value }] : value;
  };
  return parts.map((part) => JSON.stringify(part ?? "", plain)).join("\n");
}

function sharedLength(a, b) {
  let length = 0;
  while (length < a.length && a[length] === b[length]) length++;
  return length;
}

/** `refuses` may answer a request itself, and then returns true. */
async function aProvider(t, { provider, model, events }, { refuses, settings } = {}) {
  const requests = [];
  const calls = [];
  const server = createServer(async (incoming, response) => {
    const bytes = await buffer(incoming);
    const body = JSON.parse(incoming.headers["content-encoding"] === "zstd" ? zstdDecompressSync(bytes) : bytes);
    const prompt = promptOf(body);
    const child = /You are ([\w-]+)\.\\n/.exec(prompt)?.[1];
    requests.push({ body, prompt, child, at: performance.now() });
    if (refuses?.(child, response)) return;
    response.writeHead(200, { "content-type": "text/event-stream" });
    for (const event of events((!child && calls.shift()) || {}, `id${requests.length}`)) {
      response.write(`${event.type ? `event: ${event.type}\n` : ""}data: ${JSON.stringify(event)}\n\n`);
    }
    response.end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.teardown(() => server.close());

  const baseUrl = `http://127.0.0.1:${server.address().port}`;
  const home = await aHome(t, {
    cwd: aRepo(t, PROJECT).path,
    args: ["--approve"],
    files: { "models.json": JSON.stringify({ providers: { [provider]: { baseUrl, apiKey: KEY } } }) },
    settings: { defaultProvider: provider, defaultModel: model, transport: "sse", cacheWarming: "off", ...settings },
  });
  return { home, requests, calls, of: (name) => requests.filter(({ child }) => child === name) };
}

/** The declaration of a tool, wherever the adapter has put it. */
function toolIn(value, name) {
  if (typeof value !== "object" || value === null) return undefined;
  if (value.name === name && value.description) return value;
  return Object.values(value).reduce((found, inner) => found ?? toolIn(inner, name), undefined);
}

for (const adapter of ADAPTERS) {
  test(`${adapter.provider}: children share their prompt, and a call may leave parameters out`, async (t) => {
    const { home, calls, of } = await aProvider(t, adapter);
    const worker = (name, more) => ({ agent: "worker", name, task: `Do the part of ${name}.`, ...more });
    const unset = { context: null, target: null, budgetMinutes: 0, model: null };
    const tasks = [
      worker("one", unset),
      worker("two", { budgetMinutes: 9, model: adapter.model }),
      worker("fork", { context: "fork" }),
    ];
    calls.push(
      { name: "spawn_agent", args: { tasks, background: null } },
      { name: "send_agent", args: { name: "one", message: "Go on.", budgetMinutes: 7, refresh: null } },
      { name: "wait_agent", args: { names: null, until: null, timeoutSeconds: null } },
    );
    const { code, stderr } = await home.print("Delegate.");
    t.is(code, 0, stderr);
    const [[parent], [one, continued], [two], [fork]] = [undefined, "one", "two", "fork"].map(of);

    const share = sharedLength(one.prompt, two.prompt) / Math.max(one.prompt.length, two.prompt.length);
    t.log(`Two workers share ${(100 * share).toFixed(1)}% of ${one.prompt.length} characters.`);
    t.true(share >= 0.85);
    t.true(
      sharedLength(one.prompt, two.prompt) > one.prompt.indexOf("Do the part of"),
      "They differ from the task on.",
    );
    t.regex(one.prompt, /30 minutes of working time/);
    t.true(continued.prompt.startsWith(one.prompt));
    t.regex(continued.prompt.slice(one.prompt.length), /7 minutes of working time/);

    for (const { prompt } of [one, fork]) for (const text of [RULE, "Bakes bread"]) t.is(prompt.split(text).length, 2);
    t.is(fork.prompt.startsWith(parent.prompt), adapter.keepsPrefix);
    t.is(fork.body.prompt_cache_key, parent.body.prompt_cache_key);
    if (adapter.provider.startsWith("openai")) t.not(one.body.prompt_cache_key, parent.body.prompt_cache_key);

    for (const name of ["spawn_agent", "wait_agent", "send_agent"]) {
      t.is(toolIn(parent.body, name).strict, adapter.provider.startsWith("openai") || undefined);
    }
    const { parameters, input_schema, parametersJsonSchema } = toolIn(parent.body, "send_agent");
    const { required, properties } = parameters ?? input_schema ?? parametersJsonSchema;
    t.true(!required.includes("budgetMinutes") || properties.budgetMinutes.anyOf.some(({ type }) => type === "null"));
  });
}

for (const adapter of ADAPTERS) {
  test(`${adapter.provider}: children wait out a 429 that names a time, without any of Pi's retries`, async (t) => {
    let limitedUntil;
    const refuses = (child, response) => {
      if (!child) return false;
      limitedUntil ??= performance.now() + 1000;
      if (performance.now() >= limitedUntil) return false;
      const error = { code: 429, type: "rate_limit_error", message: "Slow down.", details: [{ retryDelay: "1.5s" }] };
      response.writeHead(429, { "content-type": "application/json", "retry-after": "1.5" });
      return response.end(JSON.stringify({ error }));
    };
    const { home, calls, of } = await aProvider(t, adapter, { refuses, settings: { retry: { enabled: false } } });
    const tasks = ["one", "two"].map((name) => ({ agent: "scout", name, task: "Look." }));
    calls.push({ name: "spawn_agent", args: { tasks } });
    const { stderr } = await home.print("Delegate.");
    t.regex(stderr, /^pi-crews: total cost \S+\n$/);
    const [refused, ...later] = [...of("one"), ...of("two")].sort((a, b) => a.at - b.at);
    t.is(later.filter(({ at }) => at >= refused.at + 1490).length, 2);
    t.true(later.length <= 3);
  });
}

test("a child still has its briefing after a compaction, and a new budget then changes nothing before it", async (t) => {
  const compacts = `export default (pi) => pi.on("tool_result", (event, ctx) => {
    if (event.toolName === "bash") ctx.compact();
  });`;
  const settings = { compaction: { keepRecentTokens: 1 } };
  const { pi, model } = await startPi(t, { files: { "extensions/compacts.ts": compacts }, settings });
  model.child("Look around", call("ls", { path: "." }), bash("true"));
  await pi.call("spawn_agent", { tasks: [{ agent: "reviewer", name: "a", task: "Look around" }] });
  await pi.call("send_agent", { name: "a", message: "Go on.", budgetMinutes: 7 });
  await pi.nextNews();

  const requests = model.requests.filter(({ from }) => from === "child");
  const [compacted, continued] = requests.slice(-2);
  t.false(compacted.messages.some(({ text }) => text === "Look around"));
  t.is(compacted.briefing, requests[0].briefing);
  t.regex(compacted.briefing, /You are a\./);
  t.true(promptOf(continued.body).startsWith(promptOf(compacted.body)));
  t.regex(continued.briefing, /7 minutes/);
});
