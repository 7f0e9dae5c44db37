// A throwaway home folder in which a real Pi runs on a scripted model, apart from the user's settings and accounts.
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, realpathSync, writeFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import { ScriptedModel } from "./model.ts";
import { type Launch, RpcPi, type RpcRecord } from "./rpc.ts";

export const ROOT = join(import.meta.dirname, "..", "..");
export const PI = process.env.PI_CREWS_TEST_PI ?? join(ROOT, "node_modules", "@earendil-works", "pi-coding-agent");
const PACKAGE = process.env.PI_CREWS_TEST_PACKAGE ?? ROOT;
/** TMPDIR stays shared, because the compile caches of Node and of Pi's loader lie there. */
const INHERITED = ["TMPDIR", "LANG", "LC_ALL", "PI_CREWS_STORE", "NODE_V8_COVERAGE"];
const SHUTDOWN_MS = 20_000;

type RunOptions = { cwd?: string; args?: string[]; env?: Launch["env"]; pi?: string };
export type HomeOptions = RunOptions & {
  /** Merged over the defaults in `settings.json`. `packages: []` gives a Pi without pi-crews. */
  settings?: object;
  /** Text by path, relative to Pi's agent folder. */
  files?: Record<string, string>;
};
export type Finished = { code: number | null; stdout: string; stderr: string };

export class PiHome {
  readonly folder = realpathSync(mkdtempSync(join(tmpdir(), "pi-crews-home-")));
  readonly agentDir = join(this.folder, ".pi", "agent");
  readonly cwd: string;
  readonly model: ScriptedModel;
  readonly #options: RunOptions;
  readonly #processes = new Set<ChildProcess>();

  static async create(options: HomeOptions = {}): Promise<PiHome> {
    return new PiHome(await ScriptedModel.start(), options);
  }

  private constructor(model: ScriptedModel, { settings, files, ...options }: HomeOptions) {
    this.model = model;
    this.#options = options;
    this.cwd = options.cwd ?? join(this.folder, "project");
    mkdirSync(this.cwd, { recursive: true });
    writeFileSync(join(this.folder, ".gitconfig"), "[user]\n\tname = Scripted\n\temail = scripted@example.invalid\n");
    this.write({
      "models.json": JSON.stringify({ providers: { scripted: model.provider } }),
      "settings.json": JSON.stringify({
        defaultProvider: "scripted",
        defaultModel: "main",
        defaultThinkingLevel: "off",
        packages: [PACKAGE],
        retry: { baseDelayMs: 1 },
        quietStartup: true,
        ...settings,
      }),
      ...files,
    });
  }

  /** Writes files under Pi's agent folder, such as `agents/tester.md` or `extensions/policy.ts`. */
  write(files: Record<string, string>): void {
    for (const [name, content] of Object.entries(files)) {
      const path = join(this.agentDir, name);
      mkdirSync(dirname(path), { recursive: true });
      writeFileSync(path, content);
    }
  }

  /** How to start Pi here; with no arguments, its TUI. `env` is the whole environment. */
  launch({ cwd = this.cwd, args = [], env, pi = this.#options.pi ?? PI }: RunOptions = {}): Launch {
    return {
      command: process.execPath,
      args: [join(pi, "dist", "bundle", "cli.js"), ...(this.#options.args ?? []), ...args],
      cwd,
      env: {
        ...Object.fromEntries(Object.entries(process.env).filter(([name]) => INHERITED.includes(name))),
        PATH: dirname(process.execPath) + delimiter + process.env.PATH,
        HOME: this.folder,
        PI_CODING_AGENT_DIR: this.agentDir,
        PI_OFFLINE: "1",
        GIT_CONFIG_NOSYSTEM: "1",
        ...this.#options.env,
        ...env,
      },
    };
  }

  /** Returns at once: Pi reads its first command when it is ready. */
  rpc(options: RunOptions = {}): RpcPi {
    const pi = new RpcPi(this.launch({ ...options, args: ["--mode", "rpc", ...(options.args ?? [])] }), this.model);
    this.#processes.add(pi.process);
    return pi;
  }

  /** Ends `pi`, by quitting or as a crash would, and opens its session in a new process. */
  async reopen(pi: RpcPi, { crash = false, ...options }: RunOptions & { crash?: boolean } = {}): Promise<RpcPi> {
    const { sessionFile } = await pi.state();
    await (crash ? pi.kill() : pi.quit());
    return this.rpc({ ...options, args: ["--session", sessionFile, ...(options.args ?? [])] });
  }

  /** Runs `pi <args>` to its end, with standard input closed. */
  async run(args: string[], options: RunOptions = {}): Promise<Finished> {
    const launch = this.launch({ ...options, args: [...(options.args ?? []), ...args] });
    const pi = spawn(launch.command, launch.args, {
      cwd: launch.cwd,
      env: launch.env,
      stdio: ["ignore", "pipe", "pipe"],
    });
    this.#processes.add(pi);
    const [stdout, stderr, [code]] = await Promise.all([text(pi.stdout), text(pi.stderr), once(pi, "close")]);
    return { code, stdout, stderr };
  }

  print(prompt: string, options?: RunOptions): Promise<Finished> {
    return this.run(["-p", prompt], options);
  }

  async json(prompt: string, options?: RunOptions): Promise<Finished & { events: RpcRecord[] }> {
    const finished = await this.run(["--mode", "json", prompt], options);
    const lines = finished.stdout.split("\n").filter(Boolean);
    return { ...finished, events: lines.map((line) => JSON.parse(line)) };
  }

  async dispose(): Promise<void> {
    await Promise.all([...this.#processes].map(shutDown));
    await this.model.close();
    await rm(this.folder, { recursive: true, force: true, maxRetries: 3 });
  }
}

/** In good order if it can be, so that Pi ends the processes that it started. */
async function shutDown(pi: ChildProcess): Promise<void> {
  if (pi.exitCode !== null || pi.signalCode !== null) return;
  const exited = once(pi, "exit");
  pi.kill("SIGTERM");
  await Promise.race([exited, setTimeout(SHUTDOWN_MS, undefined, { ref: false })]);
  pi.kill("SIGKILL");
  await exited;
}
