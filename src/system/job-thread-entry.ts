import { parentPort } from "node:worker_threads";
import type { JobReply, JobRequest } from "./job-thread.ts";

const modules = new Map<string, Record<string, (...args: unknown[]) => unknown>>();

async function answer({ id, module, name, args }: JobRequest): Promise<JobReply> {
  try {
    const jobs = modules.get(module) ?? (await import(module));
    modules.set(module, jobs);
    return { id, value: await jobs[name](...args) };
  } catch (error) {
    const { message, code } = error as NodeJS.ErrnoException;
    return { id, error: { message, code } };
  }
}

parentPort?.on("message", async (request: JobRequest) => parentPort?.postMessage(await answer(request)));
