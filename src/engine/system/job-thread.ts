import nodeModule from "node:module";
import { fileURLToPath } from "node:url";
import { Worker } from "node:worker_threads";
import { processWide } from "./process-wide.ts";

export type JobRequest = { id: number; module: string; name: string; args: unknown[] };
export type JobReply = { id: number; value?: unknown; error?: { message: string; code?: string } };

/** The address of the package's folder, whether this module is the source or the compiled copy. */
const PACKAGE = import.meta.url.replace(/^(.*\/)(src|dist)\/.*$/, "$1");

/** Node strips no types under node_modules, so an installed package runs the compiled copy that it ships. */
function loadableByThreads(module: string): string {
  return module.includes("/node_modules/") ? module.replace(/^(.*)\/src\/(.+)\.ts$/, "$1/dist/$2.js") : module;
}

/**
 * `processWide` for threads. They outlive a reload, and after an upgrade would run old code, so each version has its
 * own.
 */
export function keptThreads<T>(name: string, make: () => T): T {
  return processWide(`${name}@${VERSION}`, make);
}

const VERSION: string = nodeModule.createRequire(import.meta.url)(fileURLToPath(`${PACKAGE}package.json`)).version;

/** A worker thread that calls exported functions. It starts on first use, and never keeps the process alive idly. */
export class JobThread {
  readonly #waiting = new Map<number, PromiseWithResolvers<unknown>>();
  #worker: Worker | undefined;
  #lastId = 0;

  get load(): number {
    return this.#waiting.size;
  }

  get started(): boolean {
    return this.#worker !== undefined;
  }

  /** Has the thread load a module ahead of need. The first real call reports any failure. */
  prepare(module: string): void {
    this.call(module, "", []).catch(() => {});
  }

  call(module: string, name: string, args: unknown[]): Promise<unknown> {
    this.#worker ??= this.#start();
    const request: JobRequest = { id: ++this.#lastId, module: loadableByThreads(module), name, args };
    const reply = Promise.withResolvers<unknown>();
    this.#worker.postMessage(request);
    this.#worker.ref();
    this.#waiting.set(request.id, reply);
    return reply.promise;
  }

  /** Ends the thread unless it has work. The next call starts another. */
  async stopIfIdle(): Promise<void> {
    const worker = this.#worker;
    if (!worker || this.load > 0) return;
    this.#worker = undefined;
    await worker.terminate();
  }

  #start(): Worker {
    const entry = loadableByThreads(import.meta.url).replace(/job-thread(\.\w+)$/, "job-thread-entry$1");
    // Threads do not go through the host's module loader, and some distributions build Node without type stripping.
    const needsStripper = entry.endsWith(".ts") && !process.features.typescript && !process.versions.bun;
    const worker = new Worker(new URL(entry), {
      // A warning would be printed over the host's screen.
      execArgv: ["--no-warnings", ...(needsStripper ? ["--import", `${PACKAGE}entries/strip-types.js`] : [])],
      // With the host's compile cache a thread need not load the type stripper, which would triple its start.
      env: { ...process.env, NODE_COMPILE_CACHE: nodeModule.getCompileCacheDir?.() ?? "" },
      // Jobs make only short-lived objects, and the default young generation would cost 50 MB a thread.
      resourceLimits: { maxYoungGenerationSizeMb: 6 },
    });
    let crash: unknown;
    worker.on("message", ({ id, value, error }: JobReply) => {
      const reply = this.#waiting.get(id);
      this.#waiting.delete(id);
      if (this.#waiting.size === 0) worker.unref();
      if (error) reply?.reject(Object.assign(new Error(error.message), { code: error.code }));
      else reply?.resolve(value);
    });
    worker.on("error", (error) => {
      crash = error;
    });
    worker.on("exit", () => {
      if (this.#worker !== worker) return;
      this.#worker = undefined;
      for (const reply of this.#waiting.values()) reply.reject(crash ?? new Error("A worker thread ended early."));
      this.#waiting.clear();
    });
    return worker;
  }
}
