// A chat-completions server on loopback that answers from scripts, so that a real Pi runs with no account.
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { Log } from "./log.ts";
import { Hold, type Reply, type Request, type TokenCounts } from "./replies.ts";

/** With the default token counts, each reply costs $0.002. */
const DOLLARS_PER_MILLION = { input: 10, output: 100, cacheRead: 1, cacheWrite: 0 };
const DEFAULT_TOKENS = { input: 100, output: 10, cacheRead: 0 };

type Scripts = Map<string, Reply[]>;

export class ScriptedModel {
  readonly #log = new Log<Request>();
  readonly #parent: Scripts = new Map();
  readonly #children: Scripts = new Map();
  readonly #summaries: Reply[] = [];
  readonly #server = createServer((incoming, response) => void this.#serve(incoming, response));
  /** Every request so far, in order of arrival. */
  readonly requests = this.#log.items;
  /** What is said when a conversation has no script, or its script has run out. */
  otherwise: Reply = "Done.";

  static async start(): Promise<ScriptedModel> {
    const model = new ScriptedModel();
    // Closing an idle connection just as Pi reuses it would fail a request that no script knows of.
    model.#server.keepAliveTimeout = 0;
    await once(model.#server.listen(0, "127.0.0.1"), "listening");
    return model;
  }

  /** Its entry in Pi's `models.json`. "main" supports thinking up to "high"; "small" does not think. */
  get provider() {
    const { port } = this.#server.address() as AddressInfo;
    const shared = { cost: DOLLARS_PER_MILLION, contextWindow: 200_000 };
    return {
      baseUrl: `http://127.0.0.1:${port}/v1`,
      api: "openai-completions",
      apiKey: "scripted-key",
      models: [
        { id: "main", reasoning: true, ...shared },
        { id: "small", ...shared },
      ],
    };
  }

  /** The parent's next replies, one per request, whatever starts its turn. */
  parent(...replies: Reply[]): void {
    this.parentOn("", ...replies);
  }

  /** Replies that go first once a user message of the parent holds `cue`. */
  parentOn(cue: string, ...replies: Reply[]): void {
    append(this.#parent, cue, replies);
  }

  /** The next replies of the child whose task, or a later message to it, holds `cue`. */
  child(cue: string, ...replies: Reply[]): void {
    append(this.#children, cue, replies);
  }

  /** The next replies to Pi's requests for a summary, as in a compaction. */
  summary(...replies: Reply[]): void {
    this.#summaries.push(...replies);
  }

  get parentRequests(): Request[] {
    return this.requests.filter((request) => request.from === "parent");
  }

  childRequests(cue: string): Request[] {
    return this.requests.filter((request) => request.from === "child" && request.cue === cue);
  }

  /** The first request that matches, past or future. */
  requested(matches: (request: Request) => boolean): Promise<Request> {
    return this.#log.find(matches);
  }

  async close(): Promise<void> {
    this.#server.closeAllConnections();
    await once(this.#server.close(), "close");
  }

  async #serve(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const closed = new Promise((resolve) => response.once("close", resolve));
    const bytes = await buffer(incoming).catch(() => undefined);
    if (!bytes) return; // Pi gave up while it was still sending.
    const request = describe(incoming, bytes);
    const reply = this.#takeReply(request) ?? this.otherwise;
    this.#log.add(request);
    await streamReply(reply, request, response, closed);
  }

  #takeReply(request: Request): Reply | undefined {
    if (request.from === "summary") return this.#summaries.shift() ?? "A summary.";
    const scripts = request.from === "child" ? this.#children : this.#parent;
    // A child stays with its script once that has run out. The parent goes on to any other.
    const cues = [...scripts].filter(([, left]) => request.from === "child" || left.length > 0).map(([cue]) => cue);
    request.cue = latestCue(request, cues);
    return scripts.get(request.cue ?? "")?.shift();
  }
}

function append(scripts: Scripts, cue: string, replies: Reply[]): void {
  scripts.set(cue, [...(scripts.get(cue) ?? []), ...replies]);
}

/** The newest message wins, since a fork inherits older ones; then the longest cue, so "task 1" is not "task 10". */
function latestCue(request: Request, cues: string[]): string | undefined {
  const longestFirst = cues.filter(Boolean).sort((a, b) => b.length - a.length);
  for (const { role, text } of request.messages.toReversed()) {
    const cue = role === "user" && longestFirst.find((candidate) => text.includes(candidate));
    if (cue) return cue;
  }
  return undefined;
}

type WireMessage = { role: string; content: string | { text?: string }[] | null };
type WireRequest = { model: string; messages: WireMessage[]; tools?: { function: { name: string } }[] };

function describe(incoming: IncomingMessage, bytes: Buffer): Request {
  const body: WireRequest = JSON.parse(bytes.toString());
  const all = body.messages.map(({ role, content }) => ({
    role: role === "developer" ? "system" : role,
    text: Array.isArray(content) ? content.map((part) => part.text ?? "").join("\n") : (content ?? ""),
  }));
  const briefings = all.filter(({ role, text }) => role === "user" && text.startsWith("<child_briefing>"));
  const messages = all.filter((message) => message.role !== "system" && !briefings.includes(message));
  const tools = body.tools?.map((tool) => tool.function.name) ?? [];
  return {
    from: tools.includes("ask_parent") ? "child" : tools.length > 0 ? "parent" : "summary",
    model: body.model,
    system: all.flatMap(({ role, text }) => (role === "system" ? [text] : [])).join("\n"),
    briefing: briefings.at(-1)?.text ?? "",
    messages,
    latest: messages.slice(messages.findLastIndex(({ role }) => role === "assistant") + 1).map(({ text }) => text),
    tools,
    headers: incoming.headers,
    body,
    bytes: bytes.length,
  };
}

async function streamReply(reply: Reply, request: Request, response: ServerResponse, closed: Promise<unknown>) {
  let counts: Required<TokenCounts> = DEFAULT_TOKENS;
  let calls = 0;
  let finishReason: string | undefined;
  const send = (delta: object, finish: string | null = null, usage?: object) => {
    if (!response.headersSent) response.writeHead(200, { "content-type": "text/event-stream" });
    const choices = [{ index: 0, delta, finish_reason: finish }];
    response.write(`data: ${JSON.stringify({ id: "scripted", model: request.model, choices, usage })}\n\n`);
  };

  const parts = [reply];
  for (let part = parts.shift(); part !== undefined; part = parts.shift()) {
    if (typeof part === "string") send({ content: part });
    else if (typeof part === "function") parts.unshift(await part(request));
    else if (Array.isArray(part)) parts.unshift(...part);
    else if (part instanceof Hold) {
      if (!(await part.wait(request, closed))) return;
      parts.unshift(part.rest);
    } else if ("thinking" in part) send({ reasoning_content: part.thinking });
    else if ("tokens" in part) counts = { ...counts, ...part.tokens };
    else if ("finish" in part) finishReason = part.finish;
    else if ("call" in part) {
      const { id, name, args } = part.call;
      const invoked = { name, arguments: JSON.stringify(args) };
      send({ tool_calls: [{ index: calls++, id, type: "function", function: invoked }] });
    } else {
      const error = JSON.stringify({ error: { message: part.failure.message } });
      if (response.headersSent) response.end(`data: ${error}\n\n`);
      else response.writeHead(part.failure.status, { "content-type": "application/json" }).end(error);
      return;
    }
  }
  send({}, finishReason ?? (calls > 0 ? "tool_calls" : "stop"), {
    prompt_tokens: counts.input + counts.cacheRead,
    completion_tokens: counts.output,
    prompt_tokens_details: { cached_tokens: counts.cacheRead },
  });
  response.end("data: [DONE]\n\n");
}
