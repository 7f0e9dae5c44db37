// What a scripted model can say, and what it is told.

export type ToolCall = { id: string; name: string; args: unknown };
export type TokenCounts = { input?: number; output?: number; cacheRead?: number };

/** A request as the model saw it. `body` is the chat-completions request itself. */
export type Request = {
  from: "parent" | "child" | "summary";
  /** The cue of the script that answered, if one did. */
  cue?: string;
  model: string;
  system: string;
  /** The latest message that tells a child its name, folder and budget, or "". */
  briefing: string;
  /** Without the system prompt and the briefings. A tool's result has the role "tool". */
  messages: { role: string; text: string }[];
  /** The texts that came after the model's last message: what it is now answering. */
  latest: string[];
  tools: string[];
  headers: Record<string, string | string[] | undefined>;
  body: Record<string, unknown>;
  bytes: number;
};

type Part =
  | string
  | { call: ToolCall }
  | { thinking: string }
  | { tokens: TokenCounts }
  | { finish: string }
  | { failure: { status: number; message: string } }
  | Hold;

/** One message. A list is streamed part by part, and a function is asked when the request arrives. */
export type Reply = Part | Reply[] | ((request: Request) => Reply | Promise<Reply>);

export function call(name: string, args: unknown = {}): { call: ToolCall } {
  return { call: { id: `call_${crypto.randomUUID().slice(0, 8)}`, name, args } };
}

export const bash = (command: string): Reply => call("bash", { command });
export const write = (path: string, content: string): Reply => call("write", { path, content });
export const thinking = (text: string): Reply => ({ thinking: text });
export const tokens = (counts: TokenCounts): Reply => ({ tokens: counts });
/** An answer that the model's output limit ends. */
export const cut = (text: string): Reply => [text, { finish: "length" }];

/** Pi retries a status of 500 or more, and gives up on 400 at once. */
export const failure = (message: string, status = 400): Reply => ({ failure: { status, message } });

export class Hold {
  readonly #reached = Promise.withResolvers<Request>();
  readonly #released = Promise.withResolvers<void>();
  readonly #dropped = Promise.withResolvers<void>();
  /** Resolves once the model is waiting here. */
  readonly reached = this.#reached.promise;
  /** Resolves if Pi gives up on the request before the release. */
  readonly dropped = this.#dropped.promise;
  readonly rest: Reply;

  constructor(rest: Reply) {
    this.rest = rest;
  }

  release(): void {
    this.#released.resolve();
  }

  /** The server's side: true once released, false if the connection closed first. */
  async wait(request: Request, closed: Promise<unknown>): Promise<boolean> {
    this.#reached.resolve(request);
    const released = await Promise.race([this.#released.promise.then(() => true), closed.then(() => false)]);
    if (!released) this.#dropped.resolve();
    return released;
  }
}

/** Holds `rest` back until `release()`. Parts before it in a list have been streamed by then. */
export const held = (rest: Reply = "Done."): Hold => new Hold(rest);
