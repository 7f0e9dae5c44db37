// Drives one `pi --mode rpc` process whose model is scripted.
import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { Log } from "./log.ts";
import type { ScriptedModel } from "./model.ts";
import { call, type Reply } from "./replies.ts";

// biome-ignore lint/suspicious/noExplicitAny: records are read as Pi sent them, by any version of Pi
export type RpcRecord = Record<string, any>;
export type Launch = { command: string; args: string[]; cwd: string; env: Record<string, string | undefined> };
export type ToolResult = { name: string; text: string; details: RpcRecord; isError: boolean };
export type Turn = { events: RpcRecord[]; results: ToolResult[]; notices: string[] };
type Dialog = RpcRecord & { answer(value?: boolean | string): void };
type Match = string | ((event: RpcRecord) => boolean);

const DIALOGS = ["select", "confirm", "input", "editor"];
const isDialog = (event: RpcRecord) => event.type === "extension_ui_request" && DIALOGS.includes(event.method);
const isNotice = (event: RpcRecord) => event.type === "extension_ui_request" && event.method === "notify";
const matcher = (match: Match) => (typeof match === "string" ? (event: RpcRecord) => event.type === match : match);
const isNews = (item?: RpcRecord) => item?.customType === "crews-news";

export class RpcPi {
  readonly #log = new Log<RpcRecord>();
  readonly #taken = new WeakSet<RpcRecord>();
  #lastId = 0;
  readonly model: ScriptedModel;
  readonly process: ChildProcessWithoutNullStreams;
  /** The exit code, or the name of the signal. */
  readonly exited: Promise<number | string>;
  /** Everything that Pi has sent so far. */
  readonly events = this.#log.items;
  stderr = "";

  constructor({ command, args, cwd, env }: Launch, model: ScriptedModel) {
    this.model = model;
    this.process = spawn(command, args, { cwd, env });
    // A write to a Pi that has gone is reported through the wait for its answer.
    this.process.stdin.on("error", () => {});
    this.process.stderr.setEncoding("utf8").on("data", (text: string) => {
      this.stderr += text;
    });
    // Not readline, which also splits at U+2028 inside a JSON string.
    let unfinished = "";
    this.process.stdout.setEncoding("utf8").on("data", (text: string) => {
      const lines = (unfinished + text).split("\n");
      unfinished = lines.pop() ?? "";
      for (const line of lines) this.#log.add(JSON.parse(line));
    });
    this.exited = new Promise((resolve) => {
      this.process.once("close", (code, signal) => {
        this.#log.end(new Error(`Pi exited (${code ?? signal}).\n${this.stderr}`));
        resolve(code ?? String(signal));
      });
    });
  }

  /** Sends any RPC command and returns its data. */
  async send(type: string, fields: object = {}): Promise<RpcRecord> {
    const id = `rpc-${++this.#lastId}`;
    const since = this.events.length;
    this.#write({ id, type, ...fields });
    const response = await this.#log.find((event) => event.type === "response" && event.id === id, since);
    if (!response.success) throw new Error(`Pi refused ${type}: ${response.error}`);
    return response.data;
  }

  /** Types `message`, has the parent give `replies`, and waits until Pi is idle. A busy parent gets it afterwards. */
  async prompt(message: string, ...replies: Reply[]): Promise<Turn> {
    if (replies.length > 0) this.model.parentOn(message, ...replies);
    const since = this.events.length;
    const { disposition } = await this.send("prompt", { message, streamingBehavior: "followUp" });
    if (disposition !== "handled") {
      const typed = await this.event((event) => event.type === "message_end" && event.message.role === "user", since);
      await this.event("agent_settled", this.events.lastIndexOf(typed));
    }
    const events = this.events.slice(since);
    return { events, results: toolResults(events), notices: noticesIn(events) };
  }

  /** Has the parent call one tool and then end its turn. */
  async call(name: string, args: object = {}): Promise<ToolResult> {
    const reply = call(name, args);
    const { events } = await this.prompt(`Make ${reply.call.id}.`, reply, "Done.");
    const [result] = toolResults(events.filter((event) => event.toolCallId === reply.call.id));
    if (!result) throw new Error(`The parent's turn ended before it called ${name}.\n${this.stderr}`);
    return result;
  }

  /** Runs a slash command, and returns what it told the user. */
  async command(line: string): Promise<string> {
    return (await this.prompt(line)).notices.join("\n");
  }

  /** The first event of this type, or that passes this test, at or after index `since`: past or future. */
  event(match: Match, since = 0): Promise<RpcRecord> {
    return this.#log.find(matcher(match), since);
  }

  /** Like `event`, but each event is handed out once. */
  next(match: Match): Promise<RpcRecord> {
    const matches = matcher(match);
    return this.event((event) => !this.#taken.has(event) && matches(event) && Boolean(this.#taken.add(event)));
  }

  /** `answer` takes a boolean for a confirmation, a string for the others, and nothing to cancel. */
  async nextDialog(): Promise<Dialog> {
    const request = await this.next(isDialog);
    const answer = (value?: boolean | string) => {
      const key = typeof value === "boolean" ? "confirmed" : "value";
      const field = value === undefined ? { cancelled: true } : { [key]: value };
      this.#write({ type: "extension_ui_response", id: request.id, ...field });
    };
    return { ...request, answer };
  }

  async nextNotice(): Promise<string> {
    return (await this.next(isNotice)).message;
  }

  /** The next news message, with `content` and `details`. One delivered at a boundary comes as an entry. */
  async nextNews(): Promise<RpcRecord> {
    const event = await this.next(({ type, message, entry }) => isNews(type === "message_end" ? message : entry));
    return event.message ?? event.entry;
  }

  get notices(): string[] {
    return noticesIn(this.events);
  }

  async entries(): Promise<RpcRecord[]> {
    return (await this.send("get_entries")).entries;
  }

  /** Every news message that the session holds. */
  async news(): Promise<RpcRecord[]> {
    return (await this.entries()).filter(isNews);
  }

  /** Has `sessionId`, `sessionFile` and `isStreaming`, among others. */
  state(): Promise<RpcRecord> {
    return this.send("get_state");
  }

  quit(): Promise<number | string> {
    this.process.stdin.end();
    return this.exited;
  }

  kill(): Promise<number | string> {
    this.process.kill("SIGKILL");
    return this.exited;
  }

  #write(record: object): void {
    this.process.stdin.write(`${JSON.stringify(record)}\n`);
  }
}

function noticesIn(events: RpcRecord[]): string[] {
  return events.filter(isNotice).map((event) => event.message);
}

export function toolResults(events: RpcRecord[]): ToolResult[] {
  return events
    .filter((event) => event.type === "tool_execution_end")
    .map(({ toolName, result, isError }) => ({
      name: toolName,
      text: result.content.map((part: { text?: string }) => part.text ?? "").join("\n"),
      details: result.details,
      isError,
    }));
}
