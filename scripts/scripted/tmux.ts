// Pi's TUI in tmux, on a private socket: keys go in, and the screen comes out.
import { execFile } from "node:child_process";
import { setTimeout } from "node:timers/promises";
import { promisify } from "node:util";
import { shellWord } from "../../src/text/lists.ts";
import type { Launch } from "./rpc.ts";

const run = promisify(execFile);
const PATIENCE_MS = 60_000;

/** The last letter of each cursor key's sequence. */
const CURSOR_KEYS: Record<string, string> = { up: "A", down: "B", right: "C", left: "D", home: "H", end: "F" };
const TILDE_KEYS: Record<string, number> = { pageUp: 5, pageDown: 6 };
const CHARACTERS: Record<string, string> = { enter: "\r", escape: "\x1b", space: " ", tab: "\t", backspace: "\x7f" };

function plain(key: string, cursorPrefix = "\x1b["): string {
  if (key in CURSOR_KEYS) return cursorPrefix + CURSOR_KEYS[key];
  if (key in TILDE_KEYS) return `\x1b[${TILDE_KEYS[key]}~`;
  if (key.startsWith("ctrl+")) return String.fromCharCode(key.charCodeAt(5) - 96);
  return CHARACTERS[key] ?? key;
}

const KITTY_EVENTS = { press: 1, repeat: 2, release: 3 };

export function kitty(key: string, kind: keyof typeof KITTY_EVENTS): string {
  const event = KITTY_EVENTS[kind];
  if (key in CURSOR_KEYS) return `\x1b[1;1:${event}${CURSOR_KEYS[key]}`;
  if (key in TILDE_KEYS) return `\x1b[${TILDE_KEYS[key]};1:${event}~`;
  if (key.startsWith("ctrl+")) return `\x1b[${key.charCodeAt(5)};5:${event}u`;
  const character = CHARACTERS[key] ?? key;
  const base = character.toLowerCase();
  if (base === character) return `\x1b[${base.codePointAt(0)};1:${event}u`;
  return `\x1b[${base.codePointAt(0)}:${character.codePointAt(0)};2:${event}u`;
}

export const ENCODINGS = {
  plain: (key: string) => plain(key),
  application: (key: string) => plain(key, "\x1bO"),
  kitty: (key: string) => kitty(key, "press") + kitty(key, "release"),
};

type TerminalOptions = { columns?: number; rows?: number; keys?: keyof typeof ENCODINGS };
type Sight = string | RegExp | ((screen: string) => boolean);

function shows(screen: string, sight: Sight): boolean {
  if (typeof sight === "function") return sight(screen);
  return typeof sight === "string" ? screen.includes(sight) : sight.test(screen);
}

/** For `see`. */
export function without(unwanted: Sight): Sight {
  return Object.assign((screen: string) => !shows(screen, unwanted), { toString: () => `no ${unwanted}` });
}

export class TmuxPi {
  readonly #socket: string;
  #encode = ENCODINGS.plain;

  constructor(socket: string) {
    this.#socket = socket;
  }

  async #tmux(...args: string[]): Promise<string> {
    const env = { PATH: process.env.PATH };
    return (await run("tmux", ["-u", "-S", this.#socket, "-f", "/dev/null", ...args], { env })).stdout;
  }

  async start({ command, args, cwd, env }: Launch, { columns = 80, rows = 24, keys = "plain" }: TerminalOptions) {
    const variables = Object.entries({ TERM: "xterm-256color", COLORTERM: "truecolor", ...env });
    const pi = ["env", "-i", ...variables.map(([name, value]) => `${name}=${value}`), command, ...args];
    const options = ["set", "-g", "status", "off", ";", "set", "-g", "remain-on-exit", "on", ";"];
    await this.#tmux(...options, "new-session", "-d", "-x", `${columns}`, "-y", `${rows}`, "-c", cwd, ...pi);
    // The footer shows the scripted model's context window.
    await this.see("/200k");
    // What a terminal with the kitty protocol answers to Pi's query.
    if (keys === "kitty") await this.type("\x1b[?7u");
    this.#encode = ENCODINGS[keys];
  }

  async type(text: string): Promise<void> {
    await this.#tmux("send-keys", "-H", ...[...Buffer.from(text)].map((byte) => byte.toString(16)));
  }

  /** After a plain Esc, wait for its effect: with a key close behind, it reads as Alt. */
  press(...keys: string[]): Promise<void> {
    return this.type(keys.map(this.#encode).join(""));
  }

  /** Pasted, so that no completion menu opens and takes the Enter. */
  submit(text: string): Promise<void> {
    return this.type(`\x1b[200~${text}\x1b[201~${this.#encode("enter")}`);
  }

  screen({ colours = false } = {}): Promise<string> {
    return this.#tmux("capture-pane", "-p", ...(colours ? ["-e", "-N"] : []));
  }

  /** From now on, every byte that Pi writes to the terminal is added to `file`. */
  async record(file: string): Promise<void> {
    await this.#tmux("pipe-pane", `cat >> ${shellWord(file)}`);
  }

  title(): Promise<string> {
    return this.#tmux("display-message", "-p", "#{pane_title}");
  }

  async resize(columns: number, rows: number): Promise<void> {
    await this.#tmux("resize-window", "-x", `${columns}`, "-y", `${rows}`);
  }

  /** Resolves with the first screen that shows all of them. */
  see(...sights: Sight[]): Promise<string> {
    return this.#watch(sights, false);
  }

  seeInColour(...sights: Sight[]): Promise<string> {
    return this.#watch(sights, true);
  }

  async #watch(sights: Sight[], colours: boolean): Promise<string> {
    const deadline = Date.now() + PATIENCE_MS;
    for (let pause = 15; ; pause = Math.min(pause * 1.5, 250)) {
      await setTimeout(pause);
      const screen = await this.screen({ colours });
      if (sights.every((sight) => shows(screen, sight))) return screen;
      if (Date.now() > deadline) throw new Error(`Never saw ${sights.join(" and ")} on:\n${screen}`);
    }
  }

  /** In good order, so that Pi ends the processes that it started. */
  async quit(): Promise<void> {
    const status = () => this.#tmux("display-message", "-p", "#{pane_dead} #{pane_pid}").catch(() => "1");
    const [dead, pid] = (await status()).split(" ");
    if (dead === "0") process.kill(Number(pid));
    const deadline = Date.now() + PATIENCE_MS;
    while ((await status()).startsWith("0") && Date.now() < deadline) await setTimeout(50);
    await this.#tmux("kill-server").catch(() => {});
  }
}
