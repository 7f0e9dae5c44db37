import nodeModule from "node:module";
import { parentPort } from "node:worker_threads";
import type { JobReply, JobRequest } from "./job-thread.ts";

type Jobs = Record<string, (...args: unknown[]) => unknown>;

const modules = new Map<string, Jobs>();

async function load(module: string): Promise<Jobs> {
  const jobs = await import(module);
  modules.set(module, jobs);
  // The thread ends with the process, and would never get to write the cache.
  nodeModule.flushCompileCache?.();
  return jobs;
}

async function answer({ id, module, name, args }: JobRequest): Promise<JobReply> {
  try {
    const jobs = modules.get(module) ?? (await load(module));
    return { id, value: name ? await jobs[name](...args) : undefined };
  } catch (error) {
    const { message, code } = error as NodeJS.ErrnoException;
    return { id, error: { message, code } };
  }
}

parentPort?.on("message", async (request: JobRequest) => parentPort?.postMessage(await answer(request)));
